"""The options of `postshift`."""

import math
import os
import shlex
from dataclasses import dataclass, field
from typing import Any

from fairpost.errors import FairpostError
from fairpost.methods.postshift.choose import Weights
from fairpost.metrics.language import Expression, parse_expression
from fairpost.workflows.options import FitOptions


@dataclass(frozen=True, kw_only=True)
class PostshiftOptions(FitOptions):
    oracle: Any = None  # a path or a table
    oracle_label: str | None = None
    maximize: str | None = None
    minimize: str | None = None
    oracle_command: str | None = field(default=None, metadata={"private": True})
    oracle_timeout: float = 600.0
    max_queries: int | None = None
    weights: Weights = "auto"
    clusters: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_choice("weights", "auto", "full", "diagonal")
        if self.oracle is None:
            raise FairpostError("name the trusted rows with --oracle FILE.")
        if [self.maximize, self.minimize, self.oracle_command].count(None) != 2:
            raise FairpostError("give exactly one of --maximize, --minimize and --oracle-command.")
        if self.oracle_command is not None and not self.command_words():
            raise FairpostError("--oracle-command is empty. Name the program to run.")
        if not 0 < self.oracle_timeout < math.inf:
            raise FairpostError(f"--oracle-timeout {self.oracle_timeout:g}: give seconds above 0.")
        if self.oracle_command is None:
            self.refuse_unused(
                "oracle_timeout", "only a program has a time limit. Add --oracle-command"
            )
        if self.clusters is not None and not (self.feature and 2 <= self.clusters <= 50):
            raise FairpostError("--clusters takes a number from 2 to 50, and needs --feature.")

    def about_rows(self) -> tuple[str, ...]:
        """--as also names a column of the file that an --oracle-command is given."""
        return ("explain", "keep") if self.oracle_command else super().about_rows()

    def objective(self) -> Expression | None:
        """None where the oracle is a command."""
        text = self.minimize if self.maximize is None else self.maximize
        return None if text is None else parse_expression(text)

    def command_words(self) -> list[str]:
        try:
            return shlex.split(self.oracle_command or "")
        except ValueError as error:
            raise FairpostError(
                f"--oracle-command: {str(error).lower()}. Check its quotes."
            ) from None

    @property
    def program(self) -> str:
        """All that is ever shown of the command: its arguments may hold secrets."""
        return os.path.basename(self.command_words()[0])
