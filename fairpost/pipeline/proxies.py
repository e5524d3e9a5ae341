"""The pass that finds how well the --feature columns predict the groups."""

from collections.abc import Sequence
from functools import partial

from fairpost.metrics.proxies import Proxy, strongest_proxy
from fairpost.names import canonical
from fairpost.tables.batch import Batch
from fairpost.tables.features import Feature, feature_matrix, feature_names
from fairpost.tables.sample import Sample, Sampler
from fairpost.tables.scan import scan
from fairpost.tables.source import Source

_ROWS = 10_000


def find_proxies(
    source: Source, features: Sequence[Feature], groups: Sequence[str], key: Sequence[str] = ()
) -> list[Proxy]:
    """Takes one pass, unless there are no features or no groups."""
    names = feature_names(features)
    groups = [column for column in groups if canonical(column) not in source.reading.groupings]
    if not (names and groups):
        return []
    sample = scan(source, partial(_sample, features, groups, Sampler(_ROWS, key))).spread()
    found = (strongest_proxy(sample[""], names, column, sample[column]) for column in groups)
    return [proxy for proxy in found if proxy]


def _sample(
    features: Sequence[Feature], groups: Sequence[str], sampler: Sampler, batch: Batch
) -> Sample:
    columns = {column: batch.categories(column) for column in groups}
    return sampler.draw(batch, {"": feature_matrix(features, batch), **columns})
