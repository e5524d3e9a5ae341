"""One pass over the rows: a pure function of each batch, and its results merged in order.

Reading, the work and writing overlap on threads, with a bounded number of batches in flight.
Results merge within each part and then across parts, so one core and a cluster add the same
numbers in the same order.
"""

from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Sequence, Sized
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, closing, nullcontext
from functools import partial
from itertools import groupby
from queue import Queue
from threading import Event, Thread
from typing import Any, Protocol, TypeVar

import numpy as np
import pyarrow as pa

from fairpost.errors import FairpostError
from fairpost.tables.batch import Batch, InvalidCells
from fairpost.tables.source import Source

_KEPT_BYTES = 24 << 20
T = TypeVar("T")
_MERGE_EVERY, _MERGE_ENTRIES = 16, 300_000
_MAX_THREADS = 16
_WIDE_BYTES = 6 << 20  # fewer such batches wait for a thread


class Sink(Protocol):
    """What a pass needs of the place that its rows are written to (see write/output.py)."""

    @property
    def by_part(self) -> bool: ...
    @property
    def decoded(self) -> frozenset[str] | None: ...
    def encode(self, batch: Batch, added: Sequence[pa.Array]) -> Any: ...
    def writer(self, part: str) -> AbstractContextManager[Callable[[Any], object]]: ...


def scan(source: Source, work: Callable[[Batch], T], *, last: bool = False) -> T:
    """`work` of all the rows. `last` promises that no other pass follows.

    `work` first sees an empty batch, and the pass reads only the columns that it asks of that
    one. It must be picklable. It returns what `merge` can merge.
    """
    probe = source.empty()
    work(probe)
    # glibc keeps as much freed memory as twice the largest block that was ever freed. After this
    # one, a batch's arrays are used again and not paged in anew, which took a third of some passes.
    np.empty(_KEPT_BYTES // 2, np.uint8)
    result = _run(source, work, probe.asked, None, last)
    if not last:  # a fit follows, whose large arrays would come on top of what the pass has freed
        pa.default_memory_pool().release_unused()
    return result


def scan_and_write(
    source: Source,
    work: Callable[[Batch], tuple[Sequence[pa.Array], T]],
    output: Sink,
    *,
    last: bool = False,
) -> T:
    """As `scan`, for a `work` that also returns the columns to add to the batch's rows."""
    probe = source.empty()
    work(probe)
    decoded = output.decoded
    columns = None if decoded is None else probe.asked | decoded
    return _run(source, work, columns, output, last)


def merge(results: Sequence[Any]) -> Any:
    """Tuples merge by position, an object by its class's `merge`, numbers and arrays by sum."""
    first = results[0]
    if first is None or len(results) == 1:
        return first
    if hasattr(first, "merge"):
        return type(first).merge(results)
    if isinstance(first, tuple):
        return tuple(merge(column) for column in zip(*results, strict=True))
    return sum(results[1:], first)


def _run(
    source: Source, work: Any, columns: Collection[str] | None, output: Sink | None, last: bool
) -> Any:
    if not source.running.scheduler:
        return _merge_stream(_part_results(source, work, columns, output, last))
    from fairpost.tables.cluster import run_on_cluster

    if output and not output.by_part:
        raise FairpostError("a cluster writes one part per input part. Pass -o FOLDER/.")
    task = partial(_run, work=work, columns=columns, output=output, last=last)
    return _merge_stream(run_on_cluster(source, task))


def _merge_stream(results: Iterable[Any]) -> Any:
    pending: list[Any] = []
    for result in results:
        pending.append(result)
        waiting = sum(map(_entries, pending[1:]))
        if len(pending) == _MERGE_EVERY or waiting > max(_MERGE_ENTRIES, _entries(pending[0])):
            pending = [merge(pending)]
    return merge(pending)


def _entries(result: Any) -> int:
    if isinstance(result, tuple):
        return sum(map(_entries, result))
    is_long = isinstance(result, Sized) and hasattr(result, "merge")
    return getattr(result, "footprint", len(result) if is_long else 0)


def _part_results(
    source: Source, work: Any, columns: Collection[str] | None, output: Sink | None, last: bool
) -> Iterator[Any]:
    def run(batch: Batch) -> tuple[Any, int, Any, Any]:
        batch, result = attempt(work, batch)
        encoded = None
        if output:
            added, result = result
            encoded = output.encode(batch, added)
        return batch.part, len(batch.table), encoded, result

    def written(items: Iterable[tuple[Any, int, Any, Any]], write: Any) -> Iterator[Any]:
        for _, rows, encoded, result in items:
            if write:
                write(encoded)
            progress.rows = (progress.rows or 0) + rows
            yield result

    progress = source.running.progress
    threads = source.running.jobs or min(_MAX_THREADS, pa.cpu_count())
    done = _in_order(run, source.batches(columns, last=last), threads)
    with closing(done):
        for part, items in groupby(done, key=lambda item: item[0].name):
            with output.writer(part) if output else nullcontext() as write:
                result = _merge_stream(written(items, write))
            yield result
    progress.rows = None


def attempt(work: Callable[[Batch], T], batch: Batch) -> tuple[Batch, T]:
    """The work's result, and the batch without the rows that --skip-invalid left out."""
    while True:
        try:
            return batch, work(batch)
        except InvalidCells as invalid:
            batch = batch.only(~invalid.rows)


def _in_order(run: Callable[[Batch], T], batches: Iterator[Batch], threads: int) -> Generator[T]:
    if threads == 1:
        yield from map(run, batches)
        return
    queue: Queue[Future[T] | BaseException | None] = Queue()
    stopped = Event()

    def feed() -> None:
        try:
            for batch in batches:
                # Two more are outside the queue: one is awaited, and one waits to join it.
                is_wide = batch.table.get_total_buffer_size() > _WIDE_BYTES
                queue.maxsize = threads + (1 if is_wide else 3) - 2
                queue.put(pool.submit(run, batch))
                if stopped.is_set():
                    return
            queue.put(None)
        except BaseException as error:
            queue.put(error)

    with ThreadPoolExecutor(threads) as pool:
        # A daemon, because it may be waiting on a pipe when the run ends.
        Thread(target=feed, daemon=True).start()
        try:
            while (item := queue.get()) is not None:
                if isinstance(item, BaseException):
                    raise item
                yield item.result()
        finally:
            stopped.set()
            while not queue.empty():
                queue.get()
