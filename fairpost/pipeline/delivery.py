"""The start and the end of a run: its outputs are opened first, and appear together at its end."""

from __future__ import annotations

import hashlib
import os
import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import IO, TYPE_CHECKING, Any, TypeVar

import pyarrow as pa

from fairpost.errors import Status, warn
from fairpost.names import canonical
from fairpost.options.kinds import FileName
from fairpost.options.shared import FitOptions, RowOptions, RunOptions
from fairpost.pipeline.inputs import open_source
from fairpost.pipeline.paths import check_paths
from fairpost.pipeline.run import CommandOptions, Run
from fairpost.reports.formats import format_of, render
from fairpost.reports.model import Provenance
from fairpost.reports.report import Report
from fairpost.tables.read.frames import like
from fairpost.tables.read.parts import TablePart
from fairpost.tables.source import Source
from fairpost.tables.write.output import MemoryOutput
from fairpost.tables.write.staging import Staging
from fairpost.version import __version__

if TYPE_CHECKING:
    from fairpost.policies.policy import PolicyDefinition

Started = TypeVar("Started", bound=RunOptions)


@dataclass
class Finished:
    """How a run ended. There is a policy, and there are rows, only with the status OK."""

    status: Status
    policy: PolicyDefinition | None
    rows: Any  # as a table of the input's kind, where no output was named
    _report: Report | Callable[[], Report]

    def report(self) -> Report:
        """Made when it is first asked for."""
        if callable(self._report):
            self._report = self._report()
        return self._report

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_report": self.report()}


@dataclass(kw_only=True)
class OpenRun(Run[CommandOptions]):
    """A run with its staged files, for whoever started it and is to finish it."""

    data: Any
    arguments: Sequence[str]  # as they stand before the options on a command line
    products: Staging  # the rows and the policy, which are written only on success
    reports: Staging
    report_files: Sequence[tuple[str, IO[bytes]]]  # each with its format
    policy_file: IO[bytes] | None

    @property
    def formats(self) -> set[str]:
        return {self.options.format, *(format for format, _ in self.report_files)}

    def finish(
        self, status: Status, report: Callable[[], Report], policy: PolicyDefinition | None = None
    ) -> Finished:
        """Write the reports and, with the status OK, the rows and the policy."""
        options, succeeded = self.options, status == Status.OK
        line = shlex.join(["fairpost", options.command, *self.arguments, *options.command_line()])
        digest = _digest(self.source) if "html" in self.formats else ""
        provenance = Provenance(line, __version__, digest)
        finished = Finished(
            status,
            policy if succeeded else None,
            None,
            lambda: replace(report(), status=status, provenance=provenance, full=options.full),
        )
        for format, file in self.report_files:
            file.write(render(finished.report(), format).encode())
        self.reports.flush()
        # Whatever can still fail comes before any file is replaced: the printed report, too.
        writes = self.report_files or self.policy_file or options.part(RowOptions).output
        if writes and not options.quiet:
            render(finished.report(), options.format, printed=True)
        if succeeded:
            if isinstance(self.last_output, MemoryOutput):
                table, layout = self.last_output.table(), self.last_output.layout
                finished.rows = like(self.data, table, len(layout.added), whole=layout.keep is None)
            if policy and self.policy_file:
                from fairpost.policies import storage

                self.policy_file.write(storage.dumps(policy))
            self.products.commit()
        self.reports.commit()
        return finished


@contextmanager
def start(
    data: Any,
    options: Started,
    *,
    policy: PolicyDefinition | None = None,
    policy_path: FileName | None = None,
    junit: str | None = None,
    streams: bool = False,
) -> Iterator[OpenRun[Started]]:
    """Open the input and every output, so that a bad path stops the run before its work.

    `policy` is a saved one that is to decide the rows. `streams` lets rows go down a pipe as they
    are decided; otherwise they wait for `finish`.
    """
    reports = [("--report", path, format_of(path)) for path in options.report]
    if junit:
        reports.append(("--junit", junit, "junit"))
    rows, saved = options.part(RowOptions).output, options.part(FitOptions).policy
    source = open_source(data, options, policy)
    outputs = [("-o", rows), ("--policy", saved), *(report[:2] for report in reports)]
    check_paths(data, source, options, policy_path, outputs)
    has_table = isinstance(source.parts[0], TablePart)
    if gives_rows := isinstance(options, RowOptions) and (rows or has_table):
        options = _beside_the_score(options, policy)
    leading = [os.fspath(policy_path or "POLICY")] if policy else []
    with ExitStack() as stack:
        products, staged_reports = stack.enter_context(Staging()), stack.enter_context(Staging())
        run = OpenRun(
            options,
            source,
            data=data,
            arguments=[*leading, source.name],
            products=products,
            reports=staged_reports,
            report_files=[(format, staged_reports.file(path)) for _, path, format in reports],
            policy_file=products.file(saved) if saved else None,
        )
        if gives_rows:
            from fairpost.pipeline.destination import open_destination

            streams = streams and not (reports or saved)
            run.destination = open_destination(rows, source, products, stack, streams)
        # A trial, so that an output that cannot be made is refused before the work.
        if isinstance(options, RowOptions) and not run.output([pa.field(options.as_, pa.string())]):
            for name in options.about_rows():
                options.refuse_unused(name, "no rows are written. Add -o FILE")
        # Progress is not drawn where rows are going to the same terminal.
        if not options.quiet and os.isatty(2) and not (rows == "-" and os.isatty(1)):
            stack.enter_context(source.running.progress.shown())
        yield run


def _beside_the_score(options: Started, policy: PolicyDefinition | None) -> Started:
    """Where the score is a column "decision", as from `calibrate`, the new one is named apart."""
    scores = options.score or (policy.scores.columns if policy and policy.scores else ())
    written = options.part(RowOptions)
    is_kept = not written.keep or "decision" in map(canonical, written.keep)
    if "as_" in options.given or not is_kept or "decision" not in map(canonical, scores):
        return options
    warn('the score is the column "decision", so the new one is "decision_2".')
    return options.changed(as_="decision_2")


def _digest(source: Source) -> str:
    """One file's SHA-256; for several, that of their digests end to end."""
    digests = [part.sha256() for part in source.parts]
    joined = hashlib.sha256("".join(digests).encode()).hexdigest()
    return f"sha256:{joined if digests[1:] else digests[0]}"
