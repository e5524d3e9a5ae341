"""Keys that have lost digits, or that stand for a missing one, are refused."""

import io

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pytest

import fairpost as fp

LONG = 1234567890123456789 + np.arange(40) * 7


def decisions(*columns):
    keys = {f"k{i}": column for i, column in enumerate(columns)}
    table = pa.table({**keys, "score": [0.5] * len(columns[0])})
    return fp.derandomize(table, key=list(keys)).rows["decision"].to_pylist()


@pytest.mark.parametrize(
    "column",
    [
        LONG.astype(np.float64),
        np.array([1, 2**53], np.float64),
        np.array([1, 123456789], np.float32),
        *(["7", text] for text in ("1.23457E+18", "1,23457E+18", "1.23457E+11", "1E+15")),
        *(["a", text] for text in ("1.2345678901234568e+18", "1.2345678901234568E18", "1e+20")),
        [f"{number:g}" for number in range(1234567, 1234667, 7)],
        [f"{number:.1f}" for number in LONG],
        (LONG[0] + np.arange(2000)).astype(np.float64).astype(np.int64),
        [f"{str(LONG[0] + 900 * step)[:15]}0000" for step in range(40)],
        [f"{4111111111111110 + 10 * (step // 3)}" for step in range(40)],
    ],
)
def test_a_key_that_lost_digits_is_refused(column):
    with pytest.raises(fp.FairpostError, match=r"row \d.*lost digits"):
        decisions(column)


@pytest.mark.parametrize(
    "word", ["NA", "null", "NULL", " None ", "nan", "N/A", "#N/A", "<NA>", r"\N", "-", "unknown"]
)
@pytest.mark.parametrize("other", ["17", "user-17"])
def test_a_word_for_a_missing_key_is_refused(word, other):
    with pytest.raises(fp.FairpostError, match=r"row 2.*missing"):
        decisions([other, word])


def test_whole_keys_in_other_spellings_draw_as_integers():
    ids = [100000, 2**53 - 1, 12345700000, 123456789012, 3 * 10**12, 123456789012300]
    written = io.BytesIO()
    pyarrow.csv.write_csv(pa.table({"id": np.array(ids, np.float64)}), written)
    for spelled in (np.array(ids, np.float64), written.getvalue().decode().split()[1:]):
        assert decisions(spelled) == decisions(ids)
    assert decisions([f"{number}.0" for number in LONG]) == decisions(LONG)


def test_namibia_is_a_key():
    both = decisions(["DE", "NA"], [1, 2])
    assert decisions(["NA"], [2]) == both[1:]


def test_the_program_names_the_line_and_writes_nothing(fairpost, tmp_path):
    pd.DataFrame({"id": ["1.23457E+18"] * 3, "score": 0.5}).to_csv("rows.csv", index=False)
    ran = fairpost("derandomize", "rows.csv", "--key=id", "-o", "out.csv", status=2)
    assert 'line 2, column "id": "1.23457E+18"' in ran.stderr
    assert not (tmp_path / "out.csv").exists()


@pytest.mark.parametrize(
    "ids",
    [
        LONG,
        10**9 * (1_800_000_000 + np.arange(40)),  # seconds, in nanoseconds
        10**6 * (1_800_000_000_000 + np.arange(40)),
        10**3 * (1_800_000_000_000 + np.arange(40)),
        (300_000_000_000 + np.arange(40)) << 22,  # Snowflake ids
    ],
)
def test_long_ids_may_be_round_and_repeat(ids):
    assert decisions(np.tile(ids, 2)) == decisions(ids) * 2
