"""What a command works with while it runs: its options, its input and a place for its rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import pyarrow as pa

from fairpost.names import canonical
from fairpost.options.shared import RowOptions, RunOptions
from fairpost.tables.roles import Roles
from fairpost.tables.source import Source
from fairpost.tables.write.layout import Layout
from fairpost.tables.write.output import Output

CommandOptions = TypeVar("CommandOptions", bound=RunOptions, covariant=True)
Destination = Callable[[Layout, Roles | None], Output]


@dataclass
class Run(Generic[CommandOptions]):
    options: CommandOptions
    source: Source
    destination: Destination | None = None  # None where the decided rows go nowhere
    last_output: Output | None = None

    def output(self, added: Sequence[pa.Field], roles: Roles | None = None) -> Output | None:
        """Where rows with these further columns go, if anywhere."""
        kept = self.source.columns(self.options.part(RowOptions).keep)
        layout = Layout(frozenset(map(canonical, kept)) if kept else None, added)
        self.last_output = self.destination(layout, roles) if self.destination else None
        return self.last_output
