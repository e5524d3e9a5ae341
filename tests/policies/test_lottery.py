"""The hash against a version written from docs/policies.md alone, and its statistics."""

import hashlib
import re
from decimal import Decimal
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import xxhash
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from fairpost import FairpostError
from fairpost.options.shared import RunOptions
from fairpost.pipeline.inputs import open_source
from fairpost.policies import lottery
from fairpost.tables.keys import fingerprints

M = 2**64


def plain_draw(cells, seed):
    state = 0
    for cell in (cell.strip(" \t\r\n\v\f") for cell in cells):
        word = xxhash.xxh3_64_intdigest(cell.encode())
        if re.fullmatch(r"(0|-?[1-9][0-9]*)(\.0+)?|-?[1-9](\.[0-9]+)?[eE]\+[0-9]{1,2}", cell):
            number = Decimal(cell)
            word = int(number) % M if number == int(number) and -M // 2 <= number < M // 2 else word
        z = (state + word + 0x9E3779B97F4A7C15) % M
        z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % M
        z = (z ^ z >> 27) * 0x94D049BB133111EB % M
        state = z ^ z >> 31
    digest = hashlib.sha256(f"fairpost lottery {seed}".encode()).digest()
    a, b, c = (int.from_bytes(digest[i : i + 8], "little") for i in (0, 8, 16))
    return (((a * (state % 2**32) + b * (state >> 32) + c) % M >> 32) + 0.5) / 2**32


def draws(*columns, seed=0):
    table = pa.table({f"k{i}": column for i, column in enumerate(columns)})
    batch = open_source(table, RunOptions()).head(*table.column_names)
    return lottery.draws(fingerprints(batch, table.column_names), seed)


def test_the_documented_vectors():
    page = (Path(__file__).parents[2] / "docs/policies.md").read_text()
    vectors = re.findall(r"^\| (`.+`) \| (-?\d+) \| `0x\w+` \| (\d+) \|$", page, re.M)
    assert len(vectors) >= 8
    for key, seed, top in vectors:
        cells, expected = re.findall("`(.+?)`", key), (int(top) + 0.5) / 2**32
        assert draws(*([cell] for cell in cells), seed=int(seed))[0] == expected
        assert plain_draw(cells, int(seed)) == expected


cell = st.one_of(
    st.integers(-(2**65), 2**65).map(str),
    st.from_regex(r"-?[0-9]{1,4}(\.[05]{1,2})?([eE]\+?0?[0-9])?", fullmatch=True),
    st.text(min_size=1).map(lambda text: f"k{text}"),
)


@given(st.lists(st.tuples(cell, cell), min_size=1, max_size=8), st.integers(-5, 2**70))
def test_any_keys_draw_as_specified(keys, seed):
    assert draws(*zip(*keys, strict=True), seed=seed).tolist() == [
        plain_draw(k, seed) for k in keys
    ]


@pytest.mark.parametrize(
    "column",
    [
        *(
            pa.array([42, 0, 100], kind)
            for kind in ("int8", "uint16", "uint64", "float32", "float64")
        ),
        pa.array([42, 0, 100]).dictionary_encode(),
        pa.array(["42", "0", "100"]).dictionary_encode(),
        pa.array(["42.0", " 0 ", "1e+02"], pa.large_string()),
        pa.array(["42", "0", "100"], pa.string_view()),
        pa.array([Decimal("42.00"), Decimal(0), Decimal(100)]),
    ],
    ids=lambda column: str(column.type),
)
def test_a_key_draws_the_same_in_any_type(column):
    assert draws(column).tolist() == draws([42, 0, 100]).tolist()


def test_keys_that_differ():
    assert len(set(draws(["007", "7", "+7", "a", "A", "12e4", "120000"]))) == 7
    assert len(set(draws(["ab", "a", "c"], ["c", "bc", "ab"]))) == 3
    assert draws(pa.array([2**64 - 1], "uint64"))[0] != draws([-1])[0]


@pytest.mark.parametrize(
    "column", [["a", ""], ["1", "NA"], ["a", " "], [1, None], [1.0, float("nan")]]
)
def test_an_empty_key_is_refused(column):
    with pytest.raises(FairpostError, match=r"row 2.*cannot be a key"):
        draws(column)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("step", [1, 1000, 2**32, 2**45])
def test_patterned_ids_behave_like_random_ones(step, seed):
    drawn = draws(np.arange(100_000) * step, seed=seed)
    assert stats.kstest(drawn, "uniform").pvalue > 1e-4
    for other in (drawn[1:], draws(np.arange(100_000) * step, seed=seed + 1)[:-1]):
        pairs = np.histogram2d(drawn[:-1], other, 16)[0]
        assert stats.chisquare(pairs.ravel()).pvalue > 1e-4


def test_two_keys_are_independent_over_the_seeds():
    prints = np.array([1, 2], np.uint64)
    first, second = np.array([lottery.draws(prints, seed) for seed in range(8000)]).T
    assert stats.chisquare(np.histogram2d(first, second, 8)[0].ravel()).pvalue > 1e-3


def test_classes_get_their_shares_and_one_with_no_chance_gets_none():
    chances = np.tile([[0.0], [0.2], [0.0], [0.5], [0.299]], 10_000)
    picked = lottery.pick(chances, (np.arange(10_000) + 0.5) / 10_000)
    assert np.bincount(picked) == pytest.approx([0, 2002, 0, 5005, 2993], abs=1)
