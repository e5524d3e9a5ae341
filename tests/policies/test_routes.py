"""Every route gives what `apply` gives, for every saved policy and for each way to read a row."""

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fairpost as fp
from tests.policies.examples import LENIENT, MADE, NAMES, TOWNS, assert_same_in_sql, example

every_policy = pytest.mark.parametrize("name", NAMES)
every_type = pytest.mark.parametrize("how", ["double", "single", "text"])


def mappings(rows):
    """With NumPy's float32, which Python's own float would not stand for."""
    columns = {
        name: list(column.to_numpy()) if column.type == pa.float32() else column.to_pylist()
        for name, column in zip(rows.column_names, rows.columns, strict=True)
    }
    return [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]


def assert_same_for_one_row(own, rows):
    for row, added in zip(mappings(rows), own.applied(rows, explain=True), strict=True):
        if (reasons := added.pop("decision_reasons")) is None:
            with pytest.raises(fp.FairpostError, match=r"^the row"):
                own.policy.decide(row, **LENIENT)
            continue
        decision = own.policy.decide(row, **LENIENT)
        explained = own.policy.explain(row, **LENIENT)
        assert (explained.decision, "; ".join(explained.reasons)) == (decision, reasons), row
        assert reasons[0].isalpha()
        if isinstance(decision, dict):
            assert decision == {name: added[f"decision_{name}"] for name in decision}, row
        else:
            assert (decision, type(decision)) == (added["decision"], type(added["decision"])), row


@every_type
@every_policy
def test_one_row(name, how):
    assert_same_for_one_row(example(name), example(name).stored(how))


@every_type
@every_policy
def test_sql(engine, name, how):
    own = example(name)
    if own.refused_in_sql:
        with pytest.raises(fp.FairpostError, match=r"(network|experts|--cluster col).* to SQL"):
            fp.export(own.policy, dialect=engine.dialect, table="scored")
    else:
        assert_same_in_sql(engine, own, own.stored(how))


@every_policy
def test_most_tried_rows_are_decided_and_in_more_than_one_way(name):
    own = example(name)
    decided = [next(iter(added.values())) for added in own.applied(own.tried)]
    assert len(set(decided) - {None}) > 1
    assert len(decided) - decided.count(None) >= 0.9 * len(own.plain)


def respellings(town):
    changes = st.sampled_from([str, str.upper, str.lower, str.title, str.casefold])
    spaces = st.text(" \t\n\u00a0\u3000", max_size=2)
    return st.builds(lambda change, a, b: a + change(town) + b, changes, spaces, spaces)


ROW = st.fixed_dictionaries(
    {
        "id": st.integers(-(2**63), 2**63 - 1),
        "branch": st.none() | st.integers(-(2**63), 2**63 - 1),
        "score": st.floats(0, 1) | st.floats(-1e100, 1e100) | st.sampled_from([0.2, 0.5, 0.8]),
        "x": st.none() | st.floats(-3, 3, width=32) | st.floats(),
        "town": st.sampled_from(TOWNS).flatmap(respellings)
        | st.text(st.characters(codec="utf-8", min_codepoint=1), max_size=3),
    }
)
TYPES = [pa.int64(), pa.int64(), pa.float64(), pa.float64(), pa.string()]


@settings(max_examples=8)
@given(rows=st.lists(ROW, min_size=15, max_size=30, unique_by=lambda row: row["id"]))
def test_any_rows(engine, rows):
    sound = {"id": 0, "branch": 0, "score": 0.5, "x": 0.0, "town": ""}
    table = pa.Table.from_pylist([sound, *rows], pa.schema(zip(sound, TYPES, strict=True)))
    table = table.append_column("place", [range(len(table))])
    for name in [*list(MADE)[:2], "bounded shifts"]:
        assert_same_in_sql(engine, example(name), table)
        if engine.dialect == "duckdb":
            assert_same_for_one_row(example(name), table)
