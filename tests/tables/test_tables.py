"""Reading and writing, and the fast paths under them against slow, obvious versions."""

import csv
import datetime
from collections import Counter
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fairpost as fp
from fairpost.metrics.tally import Tally
from fairpost.names import canonical
from fairpost.tables import numbers
from fairpost.tables.categories import Categories, renumber
from fairpost.tables.grid import Distinct, Grid


@pytest.mark.parametrize(
    ("cell", "decimal", "value"),
    [
        (" 35.1% ", None, 0.351),
        ("1E-3", None, 0.001),
        ("0,351", None, 0.351),
        ("1,234.5", None, 1234.5),
        ("1.234,5", "?", 1234.5),
        ("1 234", None, 1234),
        ("1,234,567", None, 1234567),
        ("1,234", "?", 1.234),
        ("1,234", ".", 1234),
        ("1.234", ",", 1234),
        ("1.234", None, 1.234),
        ("0.351", "?", 0.351),
        ("\N{MINUS SIGN}2", None, -2),
        ("1,234", None, None),
        ("1.234", "?", None),
        ("1,2,3", None, None),
        ("0x10", None, None),
    ],
)
def test_numbers_as_typed(cell, decimal, value):
    values, invalid = numbers.parse(pa.array([cell, ""]), decimal)
    assert (None if invalid[0] else values[0]) == value
    assert np.isnan(values[1]) and not invalid[1]


def test_which_spellings_are_the_same():
    assert canonical(" STRASSE ") == canonical("Straße")
    assert canonical("1.0") == canonical("1") != canonical("10") == canonical("10.00")
    assert canonical("007") != canonical("7")


@given(
    st.lists(
        st.lists(st.tuples(st.sampled_from("aAb "), st.integers(0, 4), st.integers(0, 9))),
        min_size=1,
    )
)
def test_merged_tallies_equal_counting_by_hand(batches):
    def tally(rows):
        text, code, amount = zip(*rows, strict=True) if rows else ((), (), ())
        axes = {
            "g": Categories.of(pa.array(text, pa.string())),
            "c": Categories.numbered(np.array(code, int) * 2**20, 2**23),
        }
        return Tally.of(axes, len(rows), sums={"x": np.array(amount, float)})

    merged, expected = Tally.merge([tally(rows) for rows in batches]).normalized(), Counter()
    for text, code, amount in (row for rows in batches for row in rows):
        expected[canonical(text), code * 2**20] += amount
    names = [canonical(merged.axes["g"].levels[code]) for code in merged.codes("g")]
    assert (
        dict(zip(zip(names, merged.codes("c"), strict=True), merged.sums["x"], strict=True))
        == expected
    )


@pytest.mark.parametrize(
    "spread", [lambda x: x, np.exp, lambda x: (x * 9).round(), lambda x: 1e307 * x]
)
def test_the_grid_is_searchsorted_and_ignores_the_order(spread):
    values = spread(np.random.default_rng(0).normal(0, 3, 100_000))
    whole = Distinct.of(values, 500)
    parts = Distinct.merge([Distinct.of(part, 500) for part in np.array_split(np.sort(values), 7)])
    assert whole.values.tolist() == parts.values.tolist()
    probes = np.r_[values, np.nan, np.inf, -np.inf]
    for cuts in (whole.values, Distinct.of(values, 5_000).values, np.unique(values)):
        assert (Grid(cuts).bins(probes) == np.searchsorted(cuts, probes)).all()


@settings(max_examples=40)
@given(
    st.lists(st.text('ab,;"\r\n\t =é0'), min_size=1, max_size=5), st.sampled_from(["csv", "tsv"])
)
def test_written_cells_read_back_the_same(tmp_path_factory, cells, extension):
    path = tmp_path_factory.mktemp("cells") / f"out.{extension}"
    table = pa.table({'a,"b"': cells, "score": [0.75] * len(cells)})
    fp.derandomize(table, method="threshold", output=path)
    with open(path, newline="", encoding="utf-8") as file:
        rows = list(csv.reader(file, delimiter="," if extension == "csv" else "\t"))
    assert rows == [['a,"b"', "score", "decision"], *([cell, "0.75", "1"] for cell in cells)]


@pytest.mark.parametrize("rows", [0, 3000])
def test_parquet_columns_pass_through_with_their_types(tmp_path, rows):
    columns = {
        "text": pa.array(["a", None]),
        "large": pa.array(["a", "b"], pa.large_string()),
        "view": pa.array(["a", "b"], pa.string_view()),
        "category": pa.array(["a", "b"]).dictionary_encode(),
        "nested": pa.array([{"a": [1, 2]}, None]),
        "money": pa.array([Decimal("1.10"), None]),
        "when": pa.array([datetime.datetime(2024, 1, 1), None], pa.timestamp("ns", "Europe/Paris")),
        "small": pa.array([1, None], pa.uint8()),
        "score": pa.array([0.25, 0.75], pa.float32()),
    }
    table = pa.concat_tables([pa.table(columns)] * 1500).slice(0, rows)
    pq.write_table(table, tmp_path / "in.parquet", row_group_size=700)
    fp.derandomize(tmp_path / "in.parquet", method="threshold", output=tmp_path / "out.parquet")
    written = pq.read_table(tmp_path / "out.parquet")
    assert written.drop_columns("decision").equals(pq.read_table(tmp_path / "in.parquet"))
    assert written["decision"].to_pylist() == [0, 1] * (rows // 2)


def test_a_list_column_of_class_probabilities(sample):
    rows = pd.read_parquet(sample / "digits_new.parquet")
    listed = rows[["id", "label"]].assign(score=list(rows.filter(like="p_").to_numpy()))
    expected = fp.derandomize(rows, score="p_*", key="id").rows["decision"]
    assert fp.derandomize(listed, key="id").rows["decision"].equals(expected)
    names = list("jihgfedcba")
    listed["label"] = [names[label] for label in rows.label]
    named = fp.derandomize(listed, method="threshold", classes=names).rows["decision"].tolist()
    assert named == [names[place] for place in rows.filter(like="p_").to_numpy().argmax(axis=1)]


def test_types_that_only_show_after_a_million_rows(tmp_path):
    path = tmp_path / "late.csv"
    path.write_text("id,g,score,label\n" + "1,1,1,0\n" * 1_100_000 + "x7,north,0.25,1\n")
    report = fp.report(path, group="g", metric="fn")
    assert [row[:2] for row in report.table("by:g").rows] == [["1", 1_100_000], ["north", 1]]
    assert report.metrics["fn"].value == 1


def test_decisions_use_the_labels_own_values():
    rows = {"score": [0.9, 0.1], "label": ["repaid", "default"]}
    with pytest.raises(fp.FairpostError, match="--positive"):
        fp.derandomize(pa.table(rows), method="threshold")
    decided = fp.derandomize(pa.table(rows), method="threshold", positive="Default").rows
    assert decided["decision"].to_pylist() == ["default", "repaid"]


@pytest.mark.parametrize(
    ("second", "cause"),
    [({"zip": ["00501"]}, "int64 in one part"), ({"zip": [1], "note": ["x"]}, "other columns")],
)
def test_parts_that_do_not_fit_one_file_are_refused(tmp_path, second, cause):
    for name, columns in (("k=1", {"zip": [10001]}), ("k=2", second)):
        (tmp_path / "in" / name).mkdir(parents=True)
        pq.write_table(pa.table({"score": [0.9], **columns}), tmp_path / "in" / name / "a.parquet")
    with pytest.raises(fp.FairpostError, match=cause):
        fp.derandomize(tmp_path / "in", method="threshold", output=tmp_path / "out.parquet")


def test_writing_in_place_keeps_the_format(tmp_path):
    (tmp_path / "a.csv").write_text("score;g\n0,9;x\n")
    pq.write_table(pa.table({"score": [0.9]}), tmp_path / "000000_0")
    for name in ("a.csv", "000000_0"):
        fp.derandomize(tmp_path / name, method="threshold", output=tmp_path / name)
    assert (tmp_path / "a.csv").read_text() == "score;g;decision\n0,9;x;1\n"
    assert pq.read_table(tmp_path / "000000_0")["decision"].to_pylist() == [1]


def test_a_nan_is_written_as_an_empty_cell(tmp_path):
    fp.derandomize(
        pa.table({"score": [0.9], "g": [np.nan]}), method="threshold", output=tmp_path / "o.csv"
    )
    assert (tmp_path / "o.csv").read_text() == "score,g,decision\n0.9,,1\n"


@pytest.mark.parametrize("size", [1, 50, 10**5, 2**31 - 1, 2**50, 2**62])
@pytest.mark.parametrize("rows", [0, 1, 256, 1000])
def test_renumbering_ranks_the_codes_however_sparse_they_are(size, rows):
    random = np.random.default_rng(0)
    values = np.append(random.integers(size, size=40), [0, size - 1, size // 2, size // 3])
    codes = random.choice(values, rows).astype(np.int32 if size < 2**31 else np.int64)
    distinct, ranks = np.unique(codes, return_inverse=True)
    found, count = renumber(codes, size)
    assert (found.tolist(), count) == (ranks.tolist(), len(distinct))
