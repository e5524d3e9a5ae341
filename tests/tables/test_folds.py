from collections import Counter

import numpy as np
import pytest
from scipy import stats

from fairpost.tables.folds import folds, row_units, rows_by_fold, stratified_folds
from fairpost.tables.sample import row_identity


def folds_of(values, count):
    return folds(row_units(row_identity(values)), count)


@pytest.mark.parametrize("count", [2, 5, 1000])
@pytest.mark.parametrize("values", [np.arange(50_000), np.zeros(50_000), np.arange(50_000) % 7])
def test_folds_are_uniform_whether_or_not_rows_repeat(values, count):
    sizes = np.bincount(folds_of(values, count))
    assert len(sizes) == count and stats.chisquare(sizes).pvalue > 1e-4


def test_the_order_of_the_rows_does_not_matter():
    values = np.random.default_rng(0).integers(0, 300, 2000)
    one, two = (Counter(zip(x, folds_of(x, 5), strict=True)) for x in (values, np.sort(values)))
    assert one == two


def test_copies_of_a_row_vary_between_folds_as_independent_rows_would():
    values = np.repeat(np.arange(2000), 50)
    in_first = np.bincount(values, folds_of(values, 5) == 0)
    assert in_first.var() == pytest.approx(50 * 0.2 * 0.8, rel=0.1)


def test_stratified_folds_share_out_a_rare_class_and_keep_a_unit_together():
    units = np.repeat(np.arange(1000, dtype=np.uint64), 2)
    rare = units < 10
    fold = stratified_folds(units, rare.astype(int), 5)
    assert np.bincount(fold[rare]).tolist() == [4] * 5
    assert (fold[::2] == fold[1::2]).all()
    assert (stratified_folds(units[::-1], rare[::-1].astype(int), 5)[::-1] == fold).all()


def test_a_tallys_rows_each_fall_in_one_fold():
    rows = np.full(4000, 50)
    parts = np.array(list(rows_by_fold(rows, 5)))
    assert (parts.sum(axis=0) == rows).all()
    assert parts.mean(axis=1) == pytest.approx([10] * 5, rel=0.03)
    assert parts.var(axis=1) == pytest.approx([8] * 5, rel=0.1)
