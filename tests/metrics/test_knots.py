"""The pieces of a row hold exactly its amounts, and vary about as much as the rows do."""

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fairpost.commands.report.options import ReportOptions
from fairpost.metrics.amounts import Amount
from fairpost.metrics.knots import KNOTS, Knots
from fairpost.metrics.tally import Tally
from fairpost.pipeline.inputs import open_source
from fairpost.tables.classes import Classes

CELL = st.none() | st.floats(-1e9, 1e9).map(lambda x: round(x, 4)) | st.sampled_from([0.0, 1.0])


def shared_out(columns):
    table = pa.table({name: pa.array(cells, pa.float64()) for name, cells in columns.items()})
    source = open_source(table, ReportOptions())
    amounts = [Amount(name, name) for name in columns]
    knots = Knots.of(source, amounts, Classes(("0", "1"), "1", "1"))
    return knots(source.head(*columns)), list(knots.values().values())


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.tuples(CELL, CELL, CELL), min_size=1, max_size=30))
def test_a_rows_pieces_hold_its_amounts(rows):
    columns = dict(zip("abc", zip(*rows, strict=True), strict=True))
    axis, values = shared_out(columns)
    assert (axis.shares >= 0).all()
    assert axis.shares.sum(axis=0) == pytest.approx(1)
    corners = np.where(axis.shares > 0, axis.corners, axis.codes)
    for cells, at in zip(columns.values(), values, strict=True):
        held = (at[corners] * axis.shares).sum(axis=0)
        assert held == pytest.approx(np.array(cells, float), abs=1e-5, nan_ok=True)


@pytest.mark.parametrize("skew", [0.01, 0.75, 1.5])
def test_a_weighted_sums_variance_grows_little(skew):
    random = np.random.default_rng(0)
    amounts, weights = random.lognormal(0, skew, 20_000), random.random(20_000)
    axis, (at,) = shared_out({"x": amounts})
    tally, mean = Tally.of({KNOTS: axis}, len(amounts), weights=weights), amounts.mean()
    pieces = tally.squares @ (at[tally.codes(KNOTS)] - mean) ** 2
    assert 1 <= pieces / (weights**2 @ (amounts - mean) ** 2) < 1.15
