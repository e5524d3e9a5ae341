"""The options of `show`."""

from fairpost.options.shared import PrintingOptions


class ShowOptions(PrintingOptions):
    """Print what POLICY reads and how it decides.

    \b
    fairpost show policy.json
    """

    command = "show"
    summary = "Print a policy in plain words."
