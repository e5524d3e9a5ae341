"""`Policy.decide`. That it agrees with `apply` is tested in test_routes.py."""

import pickle
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from decimal import Decimal
from types import MappingProxyType
from uuid import UUID

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import fairpost as fp
from fairpost.policies.routes.row import RowProgram
from tests.policies.examples import HASH, LENIENT, NAMES, SAVED, bands, example, made

BANDS = fp.Policy.load(SAVED["1/bands"])
ROW = {"score": 0.6, "sex": "Female", "age": 50, "id": 42}


def test_any_mapping_with_its_columns_in_any_case():
    database = sqlite3.connect(":memory:")
    database.row_factory = sqlite3.Row
    fetched = database.execute("SELECT 0.6 score, 'Female' sex, 50 age, 42 id").fetchone()
    database.close()
    shouted = {f" {name.upper()}": value for name, value in ROW.items()} | {3: object()}
    for row in (
        ROW,
        MappingProxyType(ROW),
        pd.Series(ROW),
        fetched,
        shouted,
        ROW | {"SEX": "Female"},
    ):
        assert BANDS.decide(row) == 1  # 42 draws 0.601, and the chance is 0.802
    assert BANDS.decide(ROW | {"id": 7}) == 0  # 0.967


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            {"score": None},
            'the row, column "score": an empty cell is not a finite number. Fix the row.',
        ),
        ({"score": pd.NA}, "an empty cell"),
        ({"score": "high"}, '"high" is not a number'),
        ({"score": 61}, "outside 0 to 1"),
        ({"score": 10**400}, "not a finite number"),
        ({"score": [0.6]}, "not single values"),
        ({"score": object()}, "a value of type object cannot be read"),
        ({"sex": "Other"}, 'the row: the fit never saw "sex = Other, age = 40 and over"'),
        ({"SEX": "Male"}, "whose cells differ"),
        ({"id": None}, "cannot be a key"),
        ({"id": "Unknown"}, "cannot be a key"),
        ({"id": "1.23457E+11"}, "lost digits"),
        ({"id": 2.0**60}, "lost digits"),
        ({"id": True}, "cannot be a key"),
    ],
)
def test_it_refuses_what_apply_refuses(change, message):
    for call in (BANDS.decide, BANDS.explain):
        with pytest.raises(fp.FairpostError) as raised:
            call(ROW | change)
        assert message in str(raised.value)


def test_wrong_calls_and_the_ways_through():
    with pytest.raises(fp.FairpostError, match='no column "age"'):
        BANDS.decide({"score": 0.6, "sex": "Male", "id": 1})
    with pytest.raises(fp.FairpostError, match="of type list"):
        BANDS.decide([0.6])
    with pytest.raises(fp.FairpostError, match='Did you mean "pooled"'):
        BANDS.decide(ROW, unseen="pool")
    assert BANDS.decide(ROW | {"sex": "Other", "score": 0.7}, unseen="pooled") == 1
    assert BANDS.decide(ROW | {"score": 61}, allow_drift=True) == 1
    listed, row = fp.Policy.load(SAVED["1/shifts"]), {"m_young": 0.5, "age_band": "new"}
    assert listed.decide(row) == 0.5
    with pytest.raises(fp.FairpostError, match="never saw"):
        listed.decide(row, unseen="refuse")


@pytest.mark.parametrize(
    "key",
    [
        *(np.int8(-3), np.uint64(2**63 + 5), 42.0, 2.5, Decimal("42.00"), date(2027, 1, 2), b"ab"),
        *("42", " 42 ", "42.0", "1e+05", "007", "-0", "12e4", "Zoë", "\u00a042", str(2**63), "1,5"),
    ],
    ids=repr,
)
def test_a_key_of_any_type_draws_the_lot_that_it_draws_in_a_table(key):
    policy, scores = made(HASH), np.linspace(0, 1, 200).tolist()
    expected = policy.apply(pa.table({"score": scores, "id": [key] * 200})).rows["decision"]
    turn = expected.to_pylist().index(1)
    assert [policy.decide({"score": x, "id": key}) for x in scores[turn - 1 : turn + 1]] == [0, 1]


def test_other_spellings_of_a_value():
    policy, key = made(HASH), UUID("123e4567-e89b-12d3-a456-426614174000")
    for score in np.linspace(0, 1, 50):
        assert policy.decide({"score": score, "id": key}) == policy.decide(
            {"score": score, "id": str(key)}
        )
    for score in ("60%", " 0,6", Decimal("0.6"), np.float32(0.6), np.float16(0.6)):
        assert BANDS.decide(ROW | {"score": score}) == 1
    by_day = made(bands([["2027-01-02"]]), using=["day"])
    assert by_day.decide({"score": 0.9, "day": date(2027, 1, 2), "id": 1}) == 1


def test_values_are_never_read_as_code():
    odd = "x'); raise SystemExit #\n{0}\""
    policy = made(bands([[odd]]), using=[odd], scores={"columns": ["__import__('os')"]})
    assert policy.decide({"__import__('os')": 0.9, odd: odd, "id": 1}) == 1


@pytest.mark.parametrize("name", NAMES)
def test_plain_rows_are_decided_without_a_batch(name, monkeypatch):
    own = example(name)
    monkeypatch.delattr(RowProgram, "_as_batch")
    rows = [row for row in own.plain.to_pylist() if row.get("town") not in ("7,0", "2.5", "2.50")]
    assert len({str(own.policy.decide(row, **LENIENT)) for row in rows}) > 1


def test_threads_and_pickles():
    policy, rows = fp.Policy.load(SAVED["1/bands"]), [ROW | {"id": key} for key in range(4000)]
    with ThreadPoolExecutor(8) as pool:
        decisions = list(pool.map(policy.decide, rows))
    assert (
        decisions
        == policy.apply(pa.Table.from_pylist(rows), allow_drift=True).rows["decision"].to_pylist()
    )
    assert list(map(pickle.loads(pickle.dumps(policy.decide)), rows)) == decisions
    assert pickle.loads(pickle.dumps(policy)) == policy


def test_deciding_imports_nothing_slow():
    rows = {str(path): example(name).plain.to_pylist()[0] for name, path in SAVED.items()}
    program = f"""import sys, fairpost
for path, row in {rows!r}.items():
    policy = fairpost.Policy.load(path)
    assert policy.decide(row) == policy.explain(row).decision
print(*{{"pandas", "sklearn", "scipy", "highspy", "sqlglot"}} & set(sys.modules))"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("\n", "")
