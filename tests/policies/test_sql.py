"""`export`. That its queries agree with `apply` is tested in test_routes.py."""

from datetime import date
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
import sqlglot

import fairpost as fp
from tests.policies.engines import DuckDB
from tests.policies.examples import (
    HASH,
    MADE,
    SAVED,
    Example,
    assert_same_in_sql,
    assert_text_stays_text,
    bands,
    corrections,
    made,
)

BANDS = SAVED["1/bands"]
ROW = {"score": 0.9, "sex": "Female", "age": 50, "id": 42}


def decisions(engine, policy, rows, **options):
    rows = rows.append_column("place", [range(len(rows))])
    query = fp.export(policy, dialect=engine.dialect, table="scored", **options)
    return [
        row["decision"] for row in sorted(engine.run(query, rows), key=lambda row: row["place"])
    ]


def test_the_program_prints_one_select(fairpost):
    ran = fairpost("export", BANDS, "--dialect", "duckdb", "--table", "main.scored", "--as", "ok")
    assert DuckDB().run(ran.stdout, pa.Table.from_pylist([ROW])) == [ROW | {"ok": 1}]
    assert ran.stdout.startswith("SELECT")
    assert "integer keys only" in ran.stdout and "integer keys only" in ran.stderr
    ran = fairpost("export", SAVED["1/linear"], "--dialect", "spark", "--table", "scored")
    assert ("integer" in ran.stdout, ran.stderr) == (False, "")
    ran = fairpost("export", SAVED["1/network"], "--dialect=spark", "--table=scored", status=2)
    assert (ran.stdout, ran.stderr.count("\n")) == ("", 1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"table": None}, "--table scored"),
        ({"dialect": "postgresql"}, 'Did you mean "postgres"'),
        ({"table": "a..b"}, "--table cannot be"),
        ({"table": "${a}"}, "cannot stand in SQL"),
        ({"as_": "Score"}, "Choose a name with --as"),
    ],
)
def test_wrong_options(options, message):
    with pytest.raises(fp.FairpostError, match=message):
        fp.export(BANDS, **{"dialect": "spark", "table": "scored"} | options)


def test_a_row_that_apply_refuses_gets_null(engine):
    changes = [{}, {"sex": "Other"}, {"score": None}, {"score": 61.0}, {"id": None}]
    rows = pa.Table.from_pylist([ROW | change for change in changes])
    assert decisions(engine, BANDS, rows) == [1, None, None, None, None]
    assert decisions(engine, BANDS, rows, unseen="pooled") == [1, 1, None, None, None]
    assert decisions(engine, BANDS, rows, allow_drift=True) == [1, None, None, 1, None]


def test_rare_values_are_told_from_unseen_ones(engine):
    towns = ["Ayr", " AYR", "GENÈVE", "gene\u0300ve", "Geneve", "Bude", "?"]
    rows = pa.table({"town": towns, "score": [0.9] * 7, "id": [5] * 7})
    found = decisions(engine, MADE["towns"], rows)
    assert [decision is not None for decision in found] == [True] * 4 + [False] * 2 + [True]
    rows = pa.table(
        {"town": ["ayr"] * 2, "x": [None, 0.5], "score": [0.1] * 2, "id": [1, 2], "branch": [1, 2]}
    )
    found = decisions(engine, MADE["two columns, lower is positive"], rows)
    assert [decision is not None for decision in found] == [True, False]


@pytest.mark.parametrize(
    ("whole", "others"),
    [
        (pa.array([7, -(2**31)], pa.int32()), []),
        (pa.array([42.0, -0.0, 1e15, 2.0**53 - 1]), [0.5, 2.0**53, 1e300, np.nan, np.inf]),
        (pa.array([42.0, 2.0**24 - 1], pa.float32()), [0.5, 2.0**24]),
        (pa.array(map(Decimal, [42, 2**63 - 1]), pa.decimal128(30, 2)), [Decimal("0.5"), 2**63]),
        (
            pa.array(["42", " -42\t", "42.00", "1e+05", "1.5e+06", str(-(2**63))]),
            [
                "007",
                "+7",
                "-0",
                "abc",
                "",
                "12e4",
                "4.5",
                "\u00a042",
                "9" * 19,
                "9" * 50,
                "1.2E+17",
            ],
        ),
        (pa.array([], pa.date32()), [date(2027, 1, 2)]),
    ],
    ids=["int32", "double", "single", "decimal", "text", "date"],
)
def test_a_key_draws_its_own_lot_or_none(engine, whole, others):
    policy, scores = made(HASH), np.linspace(0, 1, 40)
    keys = pa.concat_arrays([whole, pa.array(others, whole.type)])
    rows = pa.table(
        {"id": keys.take(np.arange(len(keys)).repeat(40)), "score": np.tile(scores, len(keys))}
    )
    decided = rows[: 40 * len(whole)]
    expected = policy.apply(decided).rows["decision"].to_pylist() if len(whole) else []
    assert decisions(engine, policy, rows) == [*expected, *[None] * (40 * len(others))]


@pytest.mark.parametrize(
    "values",
    [
        pa.array([7, 8, None]),
        pa.array([7.0, 2.5, 1e7, -0.0, np.nan]),
        pa.array([7.0, 0.1], pa.float32()),
        pa.array(map(Decimal, ["7", "2.5", "0"]), pa.decimal128(20, 10)),
        pa.array([True, False]),
        pa.array([date(2027, 1, 2), date(2027, 1, 3)]),
    ],
    ids=lambda values: str(values.type),
)
def test_groups_of_any_type(engine, values):
    cells = [[value] for value in ("7", "2.5", "10000000", "0", "", "0.1", "true", "2027-01-02")]
    count = 60 * len(values)
    columns = {
        "g": values.take(np.arange(count) % len(values)),
        "score": np.linspace(0.45, 0.75, count),
    }
    rows = pa.table(columns | {"id": range(count), "place": range(count)})
    assert_same_in_sql(engine, Example(made(bands(cells), using=["g"]), rows), rows)


def test_names_and_values_stay_text(engine):
    assert_text_stays_text(engine)


def test_sparks_query_is_one_select_with_no_variable_to_fill_in():
    query = fp.export(MADE["towns"], dialect="spark", table="scored")
    assert [type(x) for x in sqlglot.parse(query, "spark")] == [sqlglot.exp.Select]
    assert "${" not in query


def test_many_features_and_cells(engine):
    random, names = np.random.default_rng(0), [f"x{number}" for number in range(120)]
    rules = corrections([{"column": name} for name in names], len(names) + 2000)
    policy = made(rules | {"cells": [[f"zone {n}"] for n in range(2000)]}, using=["zone"], key=[])
    columns = {name: random.normal(size=50) for name in ["score", *names]}
    rows = pa.table(columns | {"zone": [f"Zone {n * 41}" for n in range(50)], "place": range(50)})
    assert_same_in_sql(engine, Example(policy, rows), rows)


def test_refusing_unseen_values_reaches_a_features_categories(engine):
    random = np.random.default_rng(0)
    score, zone = random.uniform(size=600), random.choice(["a", "b"], 600)
    rows = pa.table({"score": score, "zone": zone, "label": (random.uniform(size=600) < score) * 1})
    policy = fp.constrain(rows, feature="zone", require="recall >= 0.5").policy
    new = pa.table({"score": [0.99, 0.99], "zone": ["A", "c"]})
    assert decisions(engine, policy, new) == [1, 1]
    assert decisions(engine, policy, new, unseen="refuse") == [1, None]
    assert policy.decide(new.to_pylist()[0], unseen="refuse") == 1
    for refused in (
        lambda: policy.apply(new, unseen="refuse"),
        lambda: policy.decide(new.to_pylist()[1], unseen="refuse"),
    ):
        with pytest.raises(fp.FairpostError, match=r'"zone = c" in under ten rows, or never'):
            refused()
