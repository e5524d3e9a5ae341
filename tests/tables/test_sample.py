from collections import Counter

import numpy as np
import pyarrow as pa
import pytest

from fairpost.options.shared import RunOptions
from fairpost.pipeline.inputs import open_source
from fairpost.tables.folds import folds, key_units
from fairpost.tables.sample import Sampler
from fairpost.tables.scan import scan


def source_of(columns, batch_rows=10**6, **options):
    table = pa.Table.from_batches(pa.table(columns).to_batches(batch_rows))
    return open_source(table, RunOptions(**options))


def drawn(source, limit, key=()):
    sampler = Sampler(limit, key)

    def draw(batch):
        x = batch.numbers("x")
        ids = batch.numbers("id") if key else x
        return sampler.draw(batch, {"x": x, "id": ids}, among=x >= 0)

    return scan(source, draw)


def rows(size=5000):
    random = np.random.default_rng(0)
    return {"x": random.integers(-100, 900, size) * 1.0, "id": random.integers(0, 700, size)}


def test_a_sample_of_few_different_rows_keeps_their_proportions():
    x = np.repeat([1.0, 2.0, 3.0], [7000, 2000, 1000])
    sample = drawn(source_of({"x": x, "id": x}, 2500), 100)
    assert Counter(sample.spread()["x"]) == {1: 70, 2: 20, 3: 10}


@pytest.mark.parametrize("key", [(), ("id",)])
@pytest.mark.parametrize("batch_rows", [70, 900, 5000])
def test_a_sample_is_the_first_of_all_the_rows_in_any_order_and_batches(key, batch_rows):
    columns = rows()
    every = drawn(source_of(columns), 10**6, key)
    kept = columns["x"][columns["x"] >= 0]
    assert Counter(np.repeat(every["x"], every.copies)) == Counter(kept)
    backwards = {name: values[::-1] for name, values in columns.items()}
    sample = drawn(source_of(backwards, batch_rows), 50, key)
    assert sample["x"].tolist() == every["x"][:50].tolist()
    assert sample.copies.tolist() == every.copies[:50].tolist()
    assert sample.population == len(kept)


def test_rows_that_are_skipped_after_the_draw_do_not_crowd_out_others():
    x, sampler = np.arange(2000.0), Sampler(50)

    def draw(batch):
        sample = sampler.draw(batch, {"x": batch.numbers("x")})
        batch.numbers("y")
        return sample

    source = source_of({"x": x, "y": np.where(x % 2, np.nan, 1)}, 300, skip_invalid=True)
    clean = source_of({"x": x[::2]}).head("x")
    expected = Sampler(50).draw(clean, {"x": clean.numbers("x")})
    assert scan(source, draw)["x"].tolist() == expected["x"].tolist()


def test_a_key_has_the_same_fold_in_a_sample_as_in_a_batch():
    source = source_of(rows())
    batch, sample = source.head("id"), drawn(source, 1000, ("id",)).spread()
    by_key = dict(zip(batch.numbers("id"), folds(key_units(batch, ["id"]), 5), strict=True))
    assert sample.folds(5).tolist() == [by_key[key] for key in sample["id"]]


def test_without_a_key_equal_rows_of_a_sample_are_in_every_fold():
    sample = drawn(source_of({"x": np.ones(1000), "id": np.ones(1000)}, 300), 1000).spread()
    assert np.bincount(sample.folds(5)) == pytest.approx([200] * 5, abs=45)
