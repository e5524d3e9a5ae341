"""The options of `calibrate`."""

from fairpost.options.shared import ClassOptions, FeatureOptions, FitOptions, UsingOptions


class CalibrateOptions(UsingOptions, FeatureOptions, ClassOptions, FitOptions):
    """Turn a score into a probability that is right on every group, named or not.

    The groups are all those that the --using and --feature columns and the score can describe.
    With no columns, the score alone is calibrated and keeps its order. The model stays as it is
    unless a change gains on held-out rows beyond chance. The rows get the probability as their
    decision or, with three or more classes, a column decision_CLASS for each. --key keeps each
    person's rows together when rows are held out. Two to four passes; large files are sampled.

    \b
    fairpost calibrate scores.parquet --using sex --using race --feature age --policy odds.json
    """

    command = "calibrate"
    summary = "Make probabilities right on every group that some columns describe."
