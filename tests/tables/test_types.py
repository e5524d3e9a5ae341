"""Every Arrow type in every role and output: the result that its text gives, or a clear refusal."""

import datetime as dt
import json
import uuid
from decimal import Decimal
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from pyarrow import feather

import fairpost as fp

ROWS = 60
BITS = np.arange(ROWS) % 2
UUIDS = [uuid.UUID(int=0), uuid.UUID("123e4567-e89b-12d3-a456-426614174000")]
DAYS = [dt.date(2027, 1, 2), dt.date(9999, 12, 31)]


def coded(index, values, **options):
    return pa.DictionaryArray.from_arrays(pa.array([0, 1], index), values, **options)


def decimals(kind, *texts):
    return pa.array(map(Decimal, texts), kind), list(texts)


ZERO_ONE = ["0", "1"]
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
TEXTS = ["string", "large_string", "string_view", "binary", "large_binary", "binary_view"]
# Two values of each type, and their spelling.
FLAT = {
    **{kind: (pa.array([0, 1], kind), ZERO_ONE) for kind in [*INTEGERS, "float32", "float64"]},
    **{kind: (pa.array(ZERO_ONE, kind), ZERO_ONE) for kind in TEXTS},
    **{f"coded {kind}": (coded(kind, pa.array(ZERO_ONE)), ZERO_ONE) for kind in INTEGERS[3:]},
    **{f"coded {kind}": (coded("uint8", pa.array(ZERO_ONE, kind)), ZERO_ONE) for kind in TEXTS},
    "coded numbers": (coded("uint32", pa.array([0.0, 1.0])), ZERO_ONE),
    "enum": (coded("uint8", pa.array(["b", "a"], "string_view"), ordered=True), ["b", "a"]),
    "float16": (pa.array(np.array([0, 1], "float16")), ZERO_ONE),
    "fixed": (pa.array(ZERO_ONE, pa.binary(1)), ZERO_ONE),
    "bytes": (pa.array([b"\xff\0", b"a"]), ["0xff00", "a"]),
    "decimal32": decimals(pa.decimal32(9, 8), "0.00000000", "1.00000000"),
    "decimal64": decimals(pa.decimal64(18, 0), "0", "1"),
    "decimal128": decimals(pa.decimal128(38, 10), "0.0000000000", "1.0000000000"),
    "decimal256": decimals(pa.decimal256(50, 9), "0.000000001", "0.000000120"),
    "bool": (pa.array([False, True]), ["false", "true"]),
    "bool8": (pa.array([0, 1], "int8").cast(pa.bool8()), ["false", "true"]),
    "uuid": (pa.array([value.bytes for value in UUIDS], pa.uuid()), list(map(str, UUIDS))),
    "json": (pa.array(ZERO_ONE, pa.json_()), ZERO_ONE),
    "date32": (pa.array(DAYS), list(map(str, DAYS))),
    "date64": (pa.array(DAYS, pa.date64()), list(map(str, DAYS))),
    "time": (pa.array([0, 1], pa.time32("s")), ["00:00:00", "00:00:01"]),
    "timestamp": (pa.array([0, 1], "timestamp[s]"), [f"1970-01-01 00:00:0{n}" for n in "01"]),
    "duration": (pa.array([0, 1], "duration[s]"), ZERO_ONE),
    "interval": (
        pa.array([(1, 2, 0), (0, 0, 5)], pa.month_day_nano_interval()),
        ["P1M2DT0S", "P0M0DT0.000000005S"],
    ),
    "runs": (pa.array([0, 1]), ZERO_ONE),
    "null": (pa.nulls(2), ["", ""]),
}
LISTS = [pa.list_, pa.large_list, pa.list_view, pa.large_list_view]
# Two values, and their JSON.
NESTED = {
    **{f.__name__: (pa.array([[1, None], None], f(pa.int8())), [[1, None], None]) for f in LISTS},
    "fixed list": (pa.array([["a"], ['"']], pa.list_(pa.string(), 1)), [["a"], ['"']]),
    "struct": (pa.array([{"a": [DAYS[0]]}, None]), [{"a": ["2027-01-02"]}, None]),
    "empty struct": (pa.array([{}, None], pa.struct([])), [{}, None]),
    "map": (pa.array([[(1, 2.0)], []], pa.map_(pa.int8(), pa.float32())), [{"1": 2.0}, {}]),
    "tensor": (
        pa.FixedShapeTensorArray.from_numpy_ndarray(np.array([[1, 2], [3, 4]])),
        [[1, 2], [3, 4]],
    ),
    "union": (
        pa.UnionArray.from_sparse(pa.array([0, 1], "int8"), [pa.array([1, 2]), pa.array(ZERO_ONE)]),
        [1, "1"],
    ),
}
ROLES = {
    "score": lambda rows: fp.derandomize(rows, score="x", key="id"),
    "label": lambda rows: fp.report(rows, label="x", metric="accuracy"),
    "decision": lambda rows: fp.report(rows, decision="x", metric="accuracy"),
    "weight": lambda rows: fp.report(rows, weight="x", metric="accuracy"),
    "group": lambda rows: fp.report(rows, metric="gap(accuracy, by=x)"),
    "key": lambda rows: fp.derandomize(rows, key=["x", "id"]),
    "feature": lambda rows: fp.regress(rows, label="amount", feature="x", group="sex"),
    "candidate": lambda rows: fp.prepend(rows, candidate=["x", "score"], using="sex"),
}


def table(name, pair):
    column = pa.concat_arrays([pair] * (ROWS // 2))
    rng = np.random.default_rng(0)
    score = rng.random(ROWS)
    return pa.table(
        {
            "id": range(ROWS),
            "score": score,
            "label": (rng.random(ROWS) < score) * 1,
            "amount": score + BITS,
            "sex": rng.choice(["F", "M"], ROWS),
            "x": pc.run_end_encode(column) if name == "runs" else column,
        }
    )


def writes_list_views():
    try:
        pq.write_table(pa.table({"x": NESTED["list_view"][0]}), pa.MockOutputStream())
    except pa.ArrowNotImplementedError:
        return False
    return True


def outcome(role, rows):
    try:
        result = ROLES[role](rows)
    except fp.FairpostError:
        return "refused"
    return result.rows["decision"] if hasattr(result, "rows") else result.metrics


@cache
def outcome_of_text(role, *spelled):
    return outcome(role, table("", pa.array(spelled)))


@pytest.mark.parametrize("name", FLAT)
def test_a_type_plays_each_role_as_its_text_does(name):
    pair, spelled = FLAT[name]
    for role in ROLES:
        found = outcome(role, table(name, pair))
        if role == "key" and name in ("bool", "bool8", "time", "timestamp"):
            assert found == "refused"
        elif not (name.startswith("bool") and role in ("score", "weight")):
            assert found == outcome_of_text(role, *spelled), role
        if spelled == ZERO_ONE or name == "decimal128":
            assert found != "refused", role


@pytest.mark.parametrize("name", NESTED)
def test_nested_values_play_no_role(name):
    assert {outcome(role, table(name, NESTED[name][0])) for role in ROLES} == {"refused"}


@pytest.mark.parametrize("name", [*FLAT, *NESTED])
def test_a_type_passes_through_to_every_output(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pair, spelled = (FLAT | NESTED)[name]
    rows = table(name, pair)
    feather.write_feather(rows, "in.arrow", chunksize=7)

    def written(output):
        fp.derandomize("in.arrow", key="id", output=output)
        return output

    assert fp.derandomize(rows, key="id").rows["x"] == rows["x"]
    assert feather.read_table(written("out.arrow"))["x"] == rows["x"]
    assert pa.ipc.open_stream(written("out.arrows")).read_all()["x"] == rows["x"]
    too_old = "list_view" in name and not writes_list_views()
    if name in ("interval", "union", "empty struct") or too_old:
        with pytest.raises(fp.FairpostError, match=r'column "x".*Parquet cannot'):
            written("out.parquet")
    else:
        assert pq.read_table(written("out.parquet"))["x"].to_pylist() == rows["x"].to_pylist()
        fp.derandomize("out.parquet", key="id", as_="again", output="again.arrow")
    with open(written("out.jsonl")) as lines:
        cells = [json.loads(line, parse_float=Decimal)["x"] for line in lines][:2]
    if name in NESTED:
        assert cells == spelled
        with pytest.raises(fp.FairpostError, match="CSV cannot"):
            written("out.csv")
        return
    assert list(pd.read_csv(written("out.csv"), dtype=str).x.fillna("")[:2]) == spelled
    if isinstance(cells[0], str):
        assert cells == [text.replace(" ", "T") for text in spelled]
    else:
        assert cells == [json.loads(text or "null", parse_float=Decimal) for text in spelled]


def test_a_polars_enum_with_empty_cells_is_a_group_and_is_written(tmp_path):
    sex = pl.Series(["F", "M", None] * (ROWS // 3), dtype=pl.Enum(["M", "F"]))
    frame = pl.from_arrow(table("", pa.array([0, 1]))).with_columns(sex=sex)
    frame.write_parquet(tmp_path / "in.parquet")
    frame.write_ipc(tmp_path / "in.arrow")
    expected = fp.prepend(frame.cast({"sex": pl.String}), using="sex").rows["decision"]
    readers = {"csv": pl.read_csv, "parquet": pl.read_parquet, "arrow": pl.read_ipc}
    for data in (frame, tmp_path / "in.parquet", tmp_path / "in.arrow"):
        for end, read in (readers | {"jsonl": pl.read_ndjson}).items():
            fp.prepend(data, using="sex", output=tmp_path / f"out.{end}")
            found = read(tmp_path / f"out.{end}")
            assert found["decision"].equals(expected)
            assert found["sex"].to_list() == sex.to_list()
            assert end in ("csv", "jsonl") or found["sex"].dtype == sex.dtype


def test_polars_text_within_lists_and_structs_reaches_parquet(tmp_path):
    rows = 40_000  # more than the writer takes at once
    frame = pl.DataFrame({"id": range(rows), "score": 0.5, "x": [{"a": "b"}] * rows})
    frame = frame.with_columns(y=pl.lit(["c"]).cast(pl.List(pl.Categorical)))
    fp.derandomize(frame, key="id", output=tmp_path / "out.parquet")
    assert pl.read_parquet(tmp_path / "out.parquet").drop("decision").equals(frame)


def test_a_decimal_zero_is_zero_however_it_is_stored_or_was_saved(tmp_path):
    whole = table("", pa.array([0, 1]))
    options = {"using": "x", "key": "id", "require": "demographic_parity(x) <= 0.001"}
    expected = fp.constrain(whole, **options)
    rows = whole
    for name in ("id", "label", "x"):
        place = rows.column_names.index(name)
        rows = rows.set_column(place, name, rows[name].cast(pa.decimal128(38, 10)))
    assert fp.constrain(rows, **options).rows["decision"] == expected.rows["decision"]
    as_spark_writes = whole.set_column(5, "x", pa.array(["0E-10", "1.0000000000"] * (ROWS // 2)))
    policy = fp.constrain(as_spark_writes, **options).policy
    assert policy.apply(rows).rows["decision"] == expected.rows["decision"]


@pytest.mark.parametrize(
    "pair", [pa.array([0, 2**31 - 1], pa.date32()), pa.array([0, 1], pa.timestamp("s", "No/Zone"))]
)
def test_a_time_with_no_spelling_is_refused_as_text(pair, tmp_path):
    for end in ("csv", "jsonl"):
        with pytest.raises(fp.FairpostError, match="cannot be spelled"):
            fp.derandomize(table("", pair), key="id", output=tmp_path / f"out.{end}")


def test_strings_that_are_not_utf8_are_spelled_as_bytes(tmp_path):
    rows = table("", pa.array([b"\xff", b"a"]).view(pa.string()))
    assert outcome("group", rows) == outcome_of_text("group", "0xff", "a")
    assert outcome("score", rows) == "refused"
    fp.derandomize(rows, key="id", output=tmp_path / "out.jsonl")
    assert pl.read_ndjson(tmp_path / "out.jsonl")["x"][0] == "0xff"


def test_python_objects_that_arrow_lacks_are_read_as_they_print():
    frame = pd.DataFrame({"id": [2**70, 2**71], "score": 0.5, "x": 1j})
    expected = fp.derandomize(frame.astype({"id": str}), key="id").rows["decision"]
    assert fp.derandomize(frame, key="id").rows["decision"].equals(expected)


def test_a_binary_key_draws_the_same_lot_alone_and_among_others():
    keys = [b"plain", *(np.random.default_rng(seed).bytes(16) for seed in range(40))]
    rows = pa.table({"id": keys, "score": [0.5] * len(keys)})
    result = fp.derandomize(rows, key="id")
    alone = [result.policy.apply(rows.slice(row, 1)).rows for row in range(len(keys))]
    assert pa.concat_tables(alone) == result.rows
