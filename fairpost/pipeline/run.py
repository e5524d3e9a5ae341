"""One command's run: its input, and outputs that appear together at its end."""

from __future__ import annotations

import hashlib
import os
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from typing import IO, Any, Generic, TypeVar

import pyarrow as pa

from fairpost.errors import Status
from fairpost.names import canonical
from fairpost.options.kinds import Rows
from fairpost.options.shared import FitOptions, RowOptions, RunOptions
from fairpost.pipeline.inputs import open_source
from fairpost.pipeline.paths import check_paths
from fairpost.policies import storage
from fairpost.policies.policy import PolicyDefinition
from fairpost.reports.formats import format_of, render
from fairpost.reports.model import Provenance, Report
from fairpost.tables.read.frames import like
from fairpost.tables.read.parts import TablePart
from fairpost.tables.roles import Roles
from fairpost.tables.source import Source
from fairpost.tables.write.choice import choose_format
from fairpost.tables.write.folder import FolderOutput
from fairpost.tables.write.layout import Layout
from fairpost.tables.write.output import FileOutput, MemoryOutput, Output
from fairpost.tables.write.staging import Staging, is_folder, is_stream, open_stream
from fairpost.version import __version__

CommandOptions = TypeVar("CommandOptions", bound=RunOptions, covariant=True)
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


@dataclass
class Run(Generic[CommandOptions]):
    options: CommandOptions
    data: Any
    source: Source
    arguments: Sequence[str]  # as they stand before the options on a command line
    _products: Staging  # the rows and the policy: written only on success
    _reports: Staging
    _report_files: list[tuple[str, IO[bytes]]] = field(default_factory=list)
    _policy_file: IO[bytes] | None = None
    _rows_file: IO[bytes] | None = None
    _rows_staged: bool = True
    _folder: tuple[Any, str] | None = None
    _memory: MemoryOutput | None = None

    def output(self, added: Sequence[pa.Field], roles: Roles | None = None) -> Output | None:
        """Where rows with these further columns go, if anywhere."""
        options = self.options.part(RowOptions)
        kept = self.source.columns(options.keep)
        layout = Layout(frozenset(map(canonical, kept)) if kept else None, added)
        if self._folder:
            return FolderOutput.under(layout, self.source, *self._folder)
        if self._rows_file:
            format = choose_format(str(options.output), layout, self.source, roles)
            return FileOutput(layout, format, self._rows_file, self._rows_staged)
        if isinstance(self.source.parts[0], TablePart):
            self._memory = MemoryOutput.like(layout, self.source)
        return self._memory

    @property
    def formats(self) -> set[str]:
        return {self.options.format, *(format for format, _ in self._report_files)}

    @property
    def _writes_files(self) -> bool:
        return bool(self._report_files or self._policy_file or self._rows_file or self._folder)

    def finish(self, report: Report, policy: PolicyDefinition | None = None) -> Finished:
        return self.finish_later(report.status, lambda: report, policy)

    def finish_later(
        self, status: Status, report: Callable[[], Report], policy: PolicyDefinition | None
    ) -> Finished:
        """Write the reports and, with the status OK, the rows and the policy."""
        options, succeeded = self.options, status == Status.OK
        line = shlex.join(["fairpost", options.command, *self.arguments, *options.command_line()])
        provenance = Provenance(line, __version__, self._digest() if "html" in self.formats else "")
        finished = Finished(
            status,
            policy if succeeded else None,
            None,
            lambda: replace(report(), provenance=provenance),
        )
        for format, file in self._report_files:
            file.write(render(finished.report(), format).encode())
        self._reports.flush()
        # Whatever can still fail comes before any file is replaced: the printed report, too.
        if not self.options.quiet and self._writes_files:
            render(finished.report(), options.format)
        if succeeded and self._memory:
            table, layout = self._memory.table(), self._memory.layout
            finished.rows = like(self.data, table, len(layout.added), whole=layout.keep is None)
        if succeeded:
            if policy and self._policy_file:
                self._policy_file.write(storage.dumps(policy))
            self._products.commit()
        self._reports.commit()
        return finished

    def _digest(self) -> str:
        """One file's SHA-256; for several, that of their digests end to end."""
        digests = [part.sha256() for part in self.source.parts]
        joined = hashlib.sha256("".join(digests).encode()).hexdigest()
        return f"sha256:{joined if digests[1:] else digests[0]}"


@contextmanager
def start(
    data: Any,
    options: Started,
    *,
    also_reads: Mapping[str, Any] | None = None,
    also_writes: Sequence[tuple[str, str, str]] = (),
    bins: Mapping[str, Sequence[float]] | None = None,
    missing: Sequence[str] | None = None,
    streams: bool = False,
    leading: Sequence[str] = (),
) -> Iterator[Run[Started]]:
    """Open the input and every output, so that a bad path stops the run before its work.

    `also_reads` gives other inputs by their role ("the policy"), `also_writes` further reports as
    (option, path, format). `streams` lets rows go down a pipe as they are decided; otherwise
    they wait for `finish`.
    """
    reports = [("--report", path, format_of(path)) for path in options.report] + [*also_writes]
    rows = options.output if isinstance(options, RowOptions) else None
    saved = options.policy if isinstance(options, FitOptions) else None
    source = open_source(data, options, bins, missing)
    outputs = [(option, path) for option, path in (("-o", rows), ("--policy", saved)) if path]
    further = {
        f"the {name}": options.given.get(name)
        for name, option in options.declared().items()
        if isinstance(option, Rows)
    }
    _check_paths(
        source,
        data,
        options,
        outputs + [r[:2] for r in reports],
        {"the spec": options.spec and options.spec.path, **further, **(also_reads or {})},
    )
    with ExitStack() as stack:
        products, staged_reports = stack.enter_context(Staging()), stack.enter_context(Staging())
        run = Run(options, data, source, [*leading, source.name], products, staged_reports)
        run._report_files = [(format, staged_reports.file(path)) for _, path, format in reports]
        run._policy_file = products.file(saved) if saved else None
        if rows and is_folder(rows):
            run._folder = products.folder(rows)
        elif (
            rows
            and is_stream(rows)
            and ((streams and not (reports or saved)) or rows == os.devnull)
        ):
            run._rows_file, run._rows_staged = stack.enter_context(open_stream(rows)), False
        elif rows:
            run._rows_file = products.file(rows)
        if isinstance(options, RowOptions):
            output = run.output([pa.field(options.as_, pa.string())])
            for name in options.about_rows() if output is None else ():
                options.refuse_unused(name, "no rows are written. Add -o FILE")
        # Not where rows are going to the same terminal.
        if not options.quiet and os.isatty(2) and not (rows == "-" and os.isatty(1)):
            stack.enter_context(source.running.progress.shown())
        yield run


def _check_paths(
    source: Source,
    data: Any,
    options: RunOptions,
    outputs: Sequence[tuple[str, str]],
    also_reads: Mapping[str, Any],
) -> None:
    paths = {
        os.fspath(p): role for role, p in also_reads.items() if isinstance(p, str | os.PathLike)
    }
    replaceable = None
    if isinstance(data, str | os.PathLike):
        named = [os.fspath(data), *(part.name for part in source.parts)]
        paths = dict.fromkeys(named, "the input") | paths
        whole = isinstance(options, RowOptions) and not options.keep
        replaceable = named[0] if whole and source.parts[0].name == source.name else None
    check_paths(outputs, paths, replaceable=replaceable)
