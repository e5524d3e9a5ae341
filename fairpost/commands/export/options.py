"""The options of `export`."""

from typing import Literal

from fairpost.errors import FairpostError
from fairpost.options.declaration import Options
from fairpost.options.kinds import Choice, Flag, Text


class DecidingOptions(Options):
    """What `apply` lets through on request, for the routes that see one row at a time."""

    command = "decide"

    unseen: Choice[Literal["refuse", "pooled"] | None] = Choice(
        "What to do with a --using value that the fit never saw: give NULL, or use the rule that "
        "was fitted on all rows.",
        otherwise="refuse; in a prepend policy, pooled",
    )
    allow_drift: Flag = Flag("Decide a score outside 0 to 1 although the fitted ones lay inside.")


class ExportOptions(DecidingOptions):
    """Print POLICY as one SELECT that returns a table's columns and a decision column.

    The query decides each row as `apply` does, and gives NULL to a row that `apply` would refuse.
    A policy with a lottery takes integer keys only. Networks, sleeping experts and --cluster
    columns cannot be exported.

    \b
    fairpost export policy.json --dialect duckdb --table scored
    """

    command = "export"
    summary = "Print a policy as SQL."

    dialect: Choice[Literal["duckdb", "postgres", "spark"]] = Choice(
        "The engine that is to run the query."
    )
    table: Text[str] = Text("The table or view that holds the rows.", metavar="[SCHEMA.]NAME")
    as_: Text[str] = Text("The name of the added column.", default="decision", metavar="NAME")

    def check(self) -> None:
        super().check()
        if not self.given.keys() >= {"dialect", "table"}:
            raise FairpostError(
                "export needs an engine and a table, as in --dialect duckdb --table scored."
            )
