"""Policies with rows that try them: every saved one, and made ones for what those do not read."""

import json
import math
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pytest

import fairpost as fp
from fairpost.policies import storage
from fairpost.policies.rare import split_rare

SAVED = {f"{p.parent.name}/{p.stem}": p for p in sorted(Path(__file__).parent.glob("*/*.json"))}
LENIENT = {"unseen": "pooled", "allow_drift": True}
KEYS = [0, 1, -1, 2**31, -(2**31), 2**32 - 1, 2**32, 2**53 + 1, 2**63 - 1, -(2**63), 1 - 2**63]
EXTREMES = [0.0, -0.0, 1.0, 5e-324, 1e-46, 1e-40, 1 + 1e-5, -1e-5, 1.005, -7.5, 800.0, 1e30, 1e39]
TOWNS = ["Zürich", "Straße", "O'Hare", "a\\b", "${x}", "ΟΔΟΣ", "İzmir", "서울", "7", "2.5", ""]
RARE_TOWNS = ["Ayr", "Genève"]
RESPELLED = [
    *("zu\u0308rich", "ZÜRICH\u00a0", "STRASSE", "\to'hare\n", "οδος", "izmir", "İZMIR", "Zurich"),
    *("\u1109\u1165\u110b\u116e\u11af", "7.0", "7,0", "07", "2.50", "?", " ", "AYR ", "GENÈVE"),
]
BINARY = {"names": ["0", "1"], "positive": "1", "favorable": "1"}
THREE = {"names": ["low", "mid'", "high"], "positive": None, "favorable": None}
COLUMNS = {"columns": ["p_0", "p_1", "p_2"]}
LISTED = {"columns": ["chances"], "positions": [2, 0, 1]}
HASH = {"kind": "derandomized", "method": "hash"}
THRESHOLD = {"kind": "derandomized", "method": "threshold"}
X = {"column": "x", "mean": 0.25, "scale": 1.5}


def made(rules, **fields):
    frame = {"format": "fairpost policy", "format_version": 2, "method": "made", "settings": {}}
    frame |= {"classes": BINARY, "scores": {"columns": ["score"]}, "using": [], "bins": {}}
    document = {**frame, "key": ["id"], "seed": 7, **fields, "rules": rules}
    return fp.Policy(storage.loads(json.dumps(document).encode(), "a made policy"))


def rare(cells):
    found = split_rare(cells, [1] * len(cells))[1]
    return {"salt": found.salt, "sha256": found.sha256}


def bands(cells, sign=1, **more):
    def own(at):
        return [
            {"past": 0.5 + sign * at / 37, "chance": 1},
            {"past": 0.5 - sign * 0.3, "chance": 0.4},
        ]

    listed = [{"values": cell, "bands": own(at)} for at, cell in enumerate(cells)]
    return {"kind": "bands", "cells": listed, "pooled": [{"past": None, "chance": 0.5}], **more}


def corrections(features, width, members=1, **more):
    weights = np.random.default_rng(1).normal(size=(members, width)).round(3).tolist()
    listed = [{"share": 1 / members, "cut": 0.3, "weights": w, "bias": 0.1} for w in weights]
    return {"kind": "corrections", "features": features, "cells": [], "members": listed, **more}


def decision_list(**candidates):
    whens = ['x >= 0.3 and not town in ("Zürich", "")', "not (x < -1 or flag == True)", {}]
    rules = [{"when": when, "use": use} for when, use in zip(whens, candidates, strict=True)]
    rules.insert(0, {"when": {"town": "Straße"}, "use": rules[1]["use"]})
    return {
        "kind": "decision_list",
        "rules": rules,
        "candidates": candidates,
        "seen": {"town": TOWNS},
    }


def plug_in():
    weights = np.random.default_rng(2).normal(size=(2, 5, 3, 3)).round(4).tolist()
    basis = {
        "using": [{"column": "town", "weighted": TOWNS[:2], "others": TOWNS[2:]}],
        "clusters": [{"features": [X], "centres": [[-1], [1]], "softness": 0.8}],
    }
    members = [{"share": 0.5, "weights": own} for own in weights]
    return {"kind": "plug_in", "basis": basis, "members": members}


MADE = {
    "towns": made(
        bands([[town] for town in TOWNS], rare=rare([(town,) for town in RARE_TOWNS])),
        using=["town"],
        missing=["?"],
        classes={"names": ["false", "true"], "positive": "true", "favorable": None},
    ),
    "two columns, lower is positive": made(
        bands(
            [["7", "under 0.1"], ["7", ""], ["", "0.1 to under 0.7"]], -1, rare=rare([("Ayr", "")])
        ),
        scores={"columns": ["score"], "lower_is_positive": True},
        using=["town", "x"],
        bins={"x": [0.1, 0.7]},
        missing=["-7.5"],
        key=["id", "branch"],
    ),
    "three classes": made(HASH, classes=THREE, scores=COLUMNS),
    "a list": made(HASH, classes=THREE, scores=LISTED),
    "likeliest": made(THRESHOLD, classes=THREE, scores=COLUMNS, key=[]),
    "logits": made(HASH, scores={"columns": ["x"], "logits": True, "lower_is_positive": True}),
    "cluster columns": made({**HASH, "method": "cluster", "cluster": ["town", "flag"]}, key=[]),
    "bounded shifts": made(
        corrections([{**X, "within": [-1, 2], "empty": "own"}], 2, 2, log_odds=True, max_shift=1),
    ),
    "flags": made(
        corrections(
            [
                {"column": "flag", "values": ["flag"], "flags": "one"},
                {"column": "tags", "values": ["Zürich", "b c", "7"], "flags": "list"},
            ],
            4,
        )
    ),
    "conditions": made(
        decision_list(
            named={"type": "class", "column": "guess"},
            boosted={"type": "likeliest", "boosted": "high", "factor": 1.7},
            likeliest={"type": "likeliest"},
        ),
        classes=THREE,
        scores=COLUMNS,
        using=["town"],
    ),
    "amounts": made(
        decision_list(
            line={"type": "amount", "scale": 0.3, "shift": -2},
            curve={"type": "probability", "scale": 1.3, "shift": 0.2},
            other={"type": "amount", "column": "p_0"},
        ),
        classes=None,
        using=["town"],
    ),
    "a calibration of points": made(
        {
            "kind": "calibration",
            "scale": "points",
            "log_odds": [
                {
                    "knots": [0, 0.4, 1],
                    "heights": [-2, 0, 1],
                    "cuts": [0.3],
                    "tables": [{"axes": [0, 1], "shifts": [[0.1, 0.2, 0.3], [-0.1, 0, 0.5]]}],
                }
            ],
            "axes": [{"column": "x", "cuts": [0.1]}],
            "features": [X],
        },
        key=[],
    ),
    "mixed plug-ins": made(plug_in(), classes=THREE, scores=COLUMNS, using=["town"]),
}
NAMES = [*SAVED, *MADE]


def made_rows(count=120):
    random = np.random.default_rng(0)
    chances = random.dirichlet([1, 1, 1], count).round(3)
    tags = ["ZÜRICH", "b c", "7", "b", "17"]
    columns = {
        "id": np.arange(count),
        "branch": random.integers(-3, 3, count),
        "score": random.random(count).round(4),
        "x": random.normal(size=count).round(1),
        "town": random.choice([*TOWNS, *RARE_TOWNS, *RESPELLED, "7", "7"], count),
        "flag": random.random(count) < 0.5,
        "tags": [random.choice(tags, random.integers(4)).tolist() for _ in range(count)],
        "guess": random.choice(["low", "MID'", "high"], count),
        "chances": chances.tolist(),
    }
    return pa.table(columns | {f"p_{place}": own for place, own in enumerate(chances.T)})


def numbers_in(value):
    if isinstance(value, dict | list):
        inner = value.values() if isinstance(value, dict) else value
        return [number for part in inner for number in numbers_in(part)]
    return [value] if isinstance(value, float) else []


@dataclass
class Example:
    policy: fp.Policy
    plain: pa.Table

    @cached_property
    def refused_in_sql(self):
        rules = json.loads(storage.dumps(self.policy.definition))["rules"]
        return rules["kind"] in ("network", "experts") or bool(rules.get("cluster"))

    @cached_property
    def tried(self):
        """The plain rows, and copies with one cell changed: at a limit, extreme, or faulty."""
        document = json.loads(storage.dumps(self.policy.definition))
        random, key = np.random.default_rng(0), self.policy.definition.key[:1]
        limits = sorted({0.3, 0.5, *numbers_in([document["rules"], document["bins"]])})
        limits = random.permutation(limits)[:24].tolist()
        near = [y for x in limits for y in (math.nextafter(x, -9e99), x, math.nextafter(x, 9e99))]
        plain, rows = self.plain.to_pylist(), []
        for field in self.plain.schema:
            values = [None]
            if pa.types.is_floating(field.type):
                values += [math.nan, math.inf, *EXTREMES, *near]
            elif field.type == pa.string():
                seen = self.plain[field.name].drop_null().unique().to_pylist()[:6]
                values += ["", "never seen", *(f" {value.swapcase()} " for value in seen)]
            rows += [plain[random.integers(len(plain))] | {field.name: v} for v in values]
        rows = [*plain, *rows, *self._at_turns(plain[:6])]
        keys = [*KEYS, *random.integers(-(2**63), 2**63, len(rows)).tolist()]
        for row, own in zip(rows, keys, strict=False):
            row.update({name: own for name in key if isinstance(row[name], int)})
        return pa.Table.from_pylist(rows, self.plain.schema)

    def _at_turns(self, rows):
        """Rows with the two neighbouring scores between which their chances change."""
        definition = self.policy.definition
        scores = definition.scores
        if not (definition.classes and scores) or scores.width > 1 or scores.logits:
            return

        def state(row, score):
            return self.policy.decide(row | {scores.columns[0]: score}, **LENIENT)

        for row in rows:
            low, high = 0.0, 1.0
            while low < (middle := (low + high) / 2) < high and high > 1e-9:
                low, high = (
                    (middle, high) if state(row, middle) == state(row, 0.0) else (low, middle)
                )
            yield from (row | {scores.columns[0]: score} for score in (low, high))

    def stored(self, how):
        """The tried rows with their columns in other types."""
        columns = {}
        for name, column in zip(self.tried.column_names, self.tried.columns, strict=True):
            if how == "single" and pa.types.is_floating(column.type):
                column = column.cast(pa.float32())
            elif how == "text" and pa.types.is_list(column.type) and name == "tags":
                column = [";".join(cell or []) for cell in column.to_pylist()]
            elif how == "text" and not pa.types.is_list(column.type):
                # PostgreSQL is given no number with three digits in its exponent as text.
                column = pc.replace_substring(column.cast(pa.string()), "e-324", "e-99")
            columns[name] = column
        return pa.table(columns | {"place": range(len(self.tried))})

    def applied(self, rows, **options):
        """What `apply` adds to each row, with None for the rows that it refuses."""
        result = self.policy.apply(rows, skip_invalid=True, max_excluded=1, **LENIENT, **options)
        return result.rows.drop_columns(rows.column_names).to_pylist()


@cache
def example(name):
    if name in MADE:
        policy, rows = MADE[name], made_rows()
    else:
        policy, rows = (
            fp.Policy.load(SAVED[name]),
            pyarrow.csv.read_csv(SAVED[name].with_suffix(".csv")),
        )
    return Example(policy, rows.select(policy.definition.columns())[:120])


def assert_text_stays_text(engine):
    odd = ["it's", 'a "b" `c`', "'); DROP TABLE scored; --", "\\'", "*/ {0} %s $1 ${x}", "a\nb\x1b"]
    column, table = 'my "col" `x`; --{0}', "odd; table"
    classes = {"names": odd[2:4], "positive": odd[3], "favorable": None}
    policy = made(bands([[value] for value in odd]), using=[column], classes=classes)
    rows = pa.table({column: odd, "score": [0.99] * len(odd), "id": range(len(odd))})
    query = fp.export(policy, dialect=engine.dialect, table=table, as_=odd[1])
    quoted = f"`{table}`" if engine.dialect == "spark" else f'"{table}"'
    assert {row[odd[1]] for row in engine.run(query, rows, quoted)} == {odd[3]}


def assert_same_in_sql(engine, example, rows):
    query = fp.export(example.policy, dialect=engine.dialect, table="scored", **LENIENT)
    found = sorted(engine.run(query, rows), key=lambda row: row["place"])
    expected = example.applied(rows)
    assert list(found[0]) == [*rows.column_names, *expected[0]]
    for ours, theirs in zip(found, expected, strict=True):
        for name, value in theirs.items():
            wanted = pytest.approx(value, rel=1e-9, abs=1e-9) if type(value) is float else value
            assert (ours[name], type(ours[name])) == (wanted, type(value)), (ours, theirs)
