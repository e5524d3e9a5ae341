"""Running one task per part on an existing Dask cluster."""

from collections.abc import Callable
from typing import Any

from fairpost.errors import FairpostError
from fairpost.tables.read.csv import StreamPart
from fairpost.tables.read.parts import TablePart
from fairpost.tables.source import Source


def run_on_cluster(source: Source, task: Callable[[Source], Any]) -> list[Any]:
    """The task's result for each part, in order. Dask reruns the parts of a worker that dies."""
    from joblib import Parallel, delayed, parallel_config

    try:
        from distributed import Client
    except ImportError:
        raise FairpostError("--scheduler needs Dask. Install the extra fairpost[dask].") from None
    if source.name == "standard input" or isinstance(source.parts[0], StreamPart | TablePart):
        raise FairpostError(f"workers cannot read {source.name}. Give them files or a folder.")
    try:
        client = Client(source.running.scheduler, timeout=10)
    except OSError as error:
        raise FairpostError(f"no Dask scheduler answers at {source.running.scheduler}.") from error
    with client, parallel_config(backend="dask", wait_for_workers_timeout=60):
        return Parallel(n_jobs=-1, batch_size=1, pre_dispatch="all")(
            delayed(task)(source.of_part(part)) for part in source.parts
        )
