"""Where a run's rows go: a table in memory, a folder, a file or a stream."""

import os
from contextlib import ExitStack

from fairpost.pipeline.run import Destination
from fairpost.tables.source import Source
from fairpost.tables.write.choice import choose_format
from fairpost.tables.write.folder import FolderOutput
from fairpost.tables.write.output import FileOutput, MemoryOutput
from fairpost.tables.write.staging import Staging, is_folder, is_stream, open_stream


def open_destination(
    path: str | None, source: Source, products: Staging, stack: ExitStack, streams: bool
) -> Destination:
    if not path:
        return lambda layout, _: MemoryOutput.like(layout, source)
    if is_folder(path):
        folder = products.folder(path)
        return lambda layout, _: FolderOutput.under(layout, source, *folder)
    staged = not (is_stream(path) and (streams or path == os.devnull))
    file = products.file(path) if staged else stack.enter_context(open_stream(path))
    return lambda layout, roles: FileOutput(
        layout, choose_format(path, layout, source, roles), file, staged
    )
