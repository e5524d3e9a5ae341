"""The judging of --require, which `check` and `apply` share so that they cannot differ."""

from collections.abc import Mapping, Sequence
from dataclasses import field, replace

from fairpost.commands.options import GateOptions
from fairpost.errors import FairpostError, quote
from fairpost.frozen import frozen
from fairpost.metrics.catalogue import CATALOGUE
from fairpost.metrics.contents import metrics_in, names_decision
from fairpost.metrics.idle import refuse_idle
from fairpost.metrics.intervals import Intervals
from fairpost.metrics.labelled_tally import DECISION, LabelledTally
from fairpost.metrics.language import Requirement
from fairpost.metrics.plan import TallyPlan
from fairpost.metrics.verdicts import Verdict, judge
from fairpost.names import canonical
from fairpost.pipeline.direction import against_labels, failing_figure_if_reversed, favorable_doubt
from fairpost.pipeline.inputs import wrong_way
from fairpost.tables.scores import Scores
from fairpost.tables.source import Source


@frozen
class Origin:
    """What is known of where the judged decisions come from."""

    scored: bool  # the rows have a score
    if_reversed: str | None  # the way out where they oppose the labels; None if that is meant
    unexplained: bool = False  # they are a column whose meaning the user has not stated
    reversed_scores: Mapping[str, str] = field(default_factory=dict)  # see `reversed_scores`


def reversed_scores(source: Source, plan: TallyPlan) -> dict[str, str]:
    """By name ("" for the model's own), a sentence on each score that runs against the labels."""
    found = {
        name: wrong_way(source, replace(plan.roles, scores=scores))
        for name, scores in plan.scores.scores.items()
        if type(scores) is Scores  # and not a policy's outputs
    }
    return {name: problem for name, problem in found.items() if problem}


def judge_gate(
    requirements: Sequence[Requirement],
    tallied: LabelledTally,
    intervals: Intervals,
    options: GateOptions,
    origin: Origin,
) -> list[Verdict]:
    """A verdict for each requirement. Decisions that run against the labels are refused."""
    # The number of classes narrows some ranges, as do the amounts.
    classes = len(tallied.classes) if tallied.classes else None
    refuse_idle(options.require, gate=True, classes=classes, tallied=tallied)
    if origin.if_reversed:
        _require_with_labels(requirements, tallied, origin.if_reversed)
    rows, cut_short = tallied.rows + tallied.tally.skipped, None
    if options.expect_rows not in (None, rows):
        cut_short = f"there are {rows:,} rows and --expect-rows is {options.expect_rows:,}"
    verdicts = []
    for requirement in requirements:
        verdict = judge(
            requirement,
            tallied,
            intervals=intervals,
            by_interval=options.confidence is not None,
            max_excluded=options.max_excluded,
        )
        if verdict.outcome == "pass":
            doubt = cut_short or _score_doubt(requirement, origin)
            if not doubt and (origin.scored or tallied.label is not None):
                doubt = favorable_doubt(requirement, tallied)
            if not doubt and origin.unexplained:
                doubt = _meaning_doubt(requirement, tallied)
            verdict = replace(verdict, outcome="unsure", reason=doubt) if doubt else verdict
        verdicts.append(verdict)
    return verdicts


def _score_doubt(requirement: Requirement, origin: Origin) -> str | None:
    """Any model beats a score that is read the wrong way round."""
    for metric in metrics_in([requirement.difference]):
        problem = origin.reversed_scores.get(canonical(metric.of_score or ""))
        if problem and CATALOGUE[metric.name].reads_score:
            if metric.of_score:
                problem = f"{problem.rpartition('. ')[0]}. Turn it to run as the model's score does"
            return problem.removesuffix(".")
    return None


def _meaning_doubt(requirement: Requirement, tallied: LabelledTally) -> str | None:
    """Why a requirement is in doubt where only the unfavorable decision has labels.

    That is how a lender's approvals look when they are misread as predicted defaults, and such
    labels cannot show that the decisions run against them.
    """
    classes, only = tallied.classes, tallied.only_labelled_decision(DECISION)
    if classes is None or classes.actions or len(classes) != 2:
        return None
    if only is None or only in classes.favored:
        return None
    if (figure := failing_figure_if_reversed(requirement, tallied)) is None:
        return None
    name, other = classes.names[only], classes.names[1 - only]
    return (
        f"only rows decided {quote(name)} have labels, as if that were the approval, and then it "
        f"fails at {figure:.4g}. Say which with --decision-means {name}={other} or {name}={name}"
    )


def _require_with_labels(
    requirements: Sequence[Requirement], tallied: LabelledTally, way_out: str
) -> None:
    """Refuse the decisions that the requirements judge, if they plainly run against the labels."""
    asked = [requirement.difference for requirement in requirements]
    columns = [m.of_column for m in metrics_in(asked) if CATALOGUE[m.name].needs_decision]
    if names_decision(asked):
        columns.append(None)
    for column in dict.fromkeys(columns):
        if problem := against_labels(tallied, column):
            advice = "Recode that column, or check --decision-means." if column else way_out
            raise FairpostError(f"{problem} {advice}")
