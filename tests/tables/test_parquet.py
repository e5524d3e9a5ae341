"""Parquet in and out, as four readers see it."""

import base64
import datetime as dt
import json
from dataclasses import replace
from decimal import Decimal
from itertools import pairwise
from pathlib import Path

import duckdb
import fastparquet
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from thrift.Thrift import TType

import fairpost
from fairpost.errors import FairpostError
from fairpost.tables.batch import Batch, Reading
from fairpost.tables.read.locate import find_parts
from fairpost.tables.write import parquet_footer
from fairpost.tables.write.parquet_footer import Footer

SPARK = b"org.apache.spark.sql.parquet.row.metadata"
END_OF_TIME = dt.datetime(9999, 12, 31)
TEXT = st.text("abcé ", max_size=5)
FLAT = [
    (pa.int8(), st.integers(-128, 127)),
    (pa.int64(), st.integers(-(2**52), 2**52)),
    (pa.uint32(), st.integers(0, 2**32 - 1)),
    (pa.float32(), st.floats(width=32, allow_nan=False)),
    (pa.bool_(), st.booleans()),
    (pa.string(), TEXT),
    (pa.large_string(), TEXT),
    (pa.dictionary(pa.int32(), pa.string()), TEXT),
    (pa.binary(), st.binary(max_size=4)),
    (pa.date32(), st.dates(dt.date(1900, 1, 1), dt.date(2200, 1, 1))),
    (pa.timestamp("us", "Asia/Tokyo"), st.integers(0, 2**50)),
    (pa.decimal128(20, 2), st.integers(-(10**9), 10**9).map(lambda n: Decimal(n) / 100)),
]
NESTED = [
    (pa.list_(pa.int32()), st.lists(st.none() | st.integers(0, 9), max_size=3)),
    (
        pa.struct([("a", pa.string()), ("b", pa.list_(pa.float64()))]),
        st.fixed_dictionaries({"a": TEXT, "b": st.lists(st.floats(0, 1), max_size=2)}),
    ),
    (pa.map_(pa.string(), pa.int64()), st.lists(st.tuples(TEXT, st.integers(0, 9)), max_size=1)),
]
CODECS = ["none", "snappy", "gzip", "brotli", "zstd", "lz4"]


def scored(rows, start=0, **others):
    ids = np.arange(start, start + rows)
    return pa.table({"id": ids, "score": (ids * 37 % 101) / 100, **others})


def decide(source, output="out.parquet", **options):
    fairpost.derandomize(source, method="threshold", output=output, **options)
    return output


def expected(table):
    return (table["score"].to_numpy() > 0.5).astype(int).tolist()


def footer_of(path):
    with pa.OSFile(str(path)) as file:
        return Footer.read(file)


def rewrite_footer(path, footer):
    data = Path(path).read_bytes()
    length = int.from_bytes(data[-8:-4], "little")
    Path(path).write_bytes(data[: -8 - length] + footer.serialize())


def chunks_of(path, names):
    """All that belongs to these columns' chunks, with offsets counted from each chunk's start."""
    data, footer, found = Path(path).read_bytes(), footer_of(path), []
    metadata, places = pq.read_metadata(path), footer.places()
    for number, group in enumerate(footer.row_groups):
        for leaf in [leaf for name in names for leaf in places[name]] if group.num_rows else []:
            chunk, arrows = group.columns[leaf], metadata.row_group(number).column(leaf)
            start = arrows.dictionary_page_offset or arrows.data_page_offset
            pages = chunk.meta_data
            spans = [
                (start, arrows.total_compressed_size),
                (pages.bloom_filter_offset, pages.bloom_filter_length),
                (chunk.column_index_offset, chunk.column_index_length),
                (chunk.offset_index_offset, chunk.offset_index_length),
            ]
            *copied, index = (at and data[at : at + length] for at, length in spans)
            index = index and parquet_footer.shifted_offset_index(index, -start)
            statistics = arrows.statistics and repr(arrows.statistics.to_dict())
            found.append((group.num_rows, *copied, index, statistics))
    return found


def by_duckdb(paths):
    return pa.table(duckdb.read_parquet(paths))


def by_fastparquet(path, names):
    with open(path, "rb") as file:
        return fastparquet.ParquetFile(file).to_pandas(names)


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@st.composite
def files(draw):
    """The parts' tables, the options to write them with, and the columns to keep."""
    kinds = draw(st.lists(st.sampled_from(FLAT + NESTED), max_size=4))
    sizes = draw(st.lists(st.sampled_from([0, 1, 7, 150]), min_size=1, max_size=3).filter(sum))
    table = scored(sum(sizes))
    for number, (kind, values) in enumerate(kinds):
        few = draw(st.lists(st.none() | values, min_size=1, max_size=5))
        column = pa.array([few[row % len(few)] for row in range(len(table))], kind)
        field = pa.field(f"c{number}", kind, metadata={"PARQUET:field_id": str(number + 10)})
        table = table.add_column(draw(st.integers(0, table.num_columns)), field, column)
    options = {
        "compression": draw(st.sampled_from(CODECS)),
        "row_group_size": draw(st.sampled_from([5, 64, 1000])),
        "data_page_version": draw(st.sampled_from(["1.0", "2.0"])),
        "data_page_size": draw(st.sampled_from([16, 2**20])),
        "write_batch_size": 16,
    }
    for flag in ("use_dictionary", "write_page_index", "write_page_checksum", "store_schema"):
        options[flag] = draw(st.booleans())
    keep = draw(st.lists(st.sampled_from(table.schema.names), unique=True))
    bounds = pairwise(np.cumsum([0, *sizes]))
    return [table[start:end] for start, end in bounds], options, keep


@settings(max_examples=60)
@given(files())
def test_every_reader_finds_the_inputs_columns_and_ours(tmp_path_factory, case):
    tables, options, keep = case
    folder = tmp_path_factory.mktemp("parts")
    parts = [str(folder / f"{number}.parquet") for number in range(len(tables))]
    for table, part in zip(tables, parts, strict=True):
        pq.write_table(table, part, **options)
    out = decide(folder, f"{folder}.parquet", keep=keep)
    names = [name for name in tables[0].schema.names if not keep or name in keep]
    ours = expected(pa.concat_tables(tables))
    assert chunks_of(out, names) == [chunk for part in parts for chunk in chunks_of(part, names)]

    before = pa.concat_tables(pq.read_table(part, columns=names) for part in parts)
    after = pq.read_table(out, page_checksum_verification=True)
    assert after.to_pydict() == before.to_pydict() | {"decision": ours}
    assert all(a.equals(b, True) for a, b in zip(after.schema, before.schema, strict=False))

    before, after = by_duckdb(parts), by_duckdb(out)
    assert after.select(names).equals(before.select(names))
    assert after["decision"].to_pylist() == ours

    before = pl.concat(pl.read_parquet(part, columns=names) for part in parts)
    assert pl.read_parquet(out).equals(before.with_columns(decision=pl.Series(ours)))

    assert by_fastparquet(out, ["decision"])["decision"].tolist() == ours
    # fastparquet fails on some of the inputs themselves: nested ones, pages of version 2,
    # uncompressed chunks that hold no value, and empty cells in columns after a map.
    flat = [f.name for f in tables[0].select(names).schema if not pa.types.is_nested(f.type)]
    plain = options["data_page_version"] == "1.0" and options["compression"] != "none"
    if flat and plain and not any(map(pa.types.is_map, tables[0].schema.types)):
        frames = [by_fastparquet(p, flat) for p, t in zip(parts, tables, strict=True) if len(t)]
        before, after = pd.concat(frames, ignore_index=True), by_fastparquet(out, flat)
        pd.testing.assert_frame_equal(after, before, check_dtype=False)


WRITERS = {
    "duckdb": lambda table, path: duckdb.from_arrow(table).write_parquet(path, row_group_size=2048),
    "polars": lambda table, path: pl.from_arrow(table).write_parquet(path, row_group_size=2048),
    "fastparquet": lambda table, path: fastparquet.write(path, table.to_pandas(), 2048),
}


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize("rows", [3, 5000])
def test_other_writers_chunks_are_copied(writer, rows):
    table = scored(rows, town=[f"town {2 * (row % 40)}" for row in range(rows)])
    WRITERS[writer](table, "in.parquet")
    out, whole = decide("in.parquet"), table.to_pydict() | {"decision": expected(table)}
    assert chunks_of(out, table.schema.names) == chunks_of("in.parquet", table.schema.names)
    assert pq.read_table(out).to_pydict() == whole
    assert pl.read_parquet(out).to_dict(as_series=False) == whole
    assert duckdb.read_parquet(out).df().to_dict("list") == whole
    assert by_fastparquet(out, None).to_dict("list") == whole


@pytest.mark.parametrize("with_lengths", [True, False])
def test_bloom_filters_still_rule_out_row_groups(with_lengths):
    WRITERS["duckdb"](scored(4096, town=[f"town {r // 2048}" for r in range(4096)]), "in.parquet")
    filters = chunks_of("in.parquet", ["town"])
    if not with_lengths:
        footer = footer_of("in.parquet")
        for group in footer.row_groups:
            group.columns[2].meta_data.bloom_filter_length = None
        rewrite_footer("in.parquet", footer)
    assert chunks_of(decide("in.parquet", keep="town"), ["town"]) == filters
    probe = "select bloom_filter_excludes from parquet_bloom_probe('out.parquet', 'town', 'town 1')"
    assert duckdb.sql(probe).fetchall() == [(True,), (False,)]


def test_row_groups_that_straddle_batches_and_skipped_rows():
    table = scored(300_000)
    scores = pa.array(table["score"].to_numpy(), mask=np.arange(len(table)) % 1000 == 0)
    pq.write_table(table.set_column(1, "score", scores), "in.parquet", row_group_size=100_001)
    out = decide("in.parquet", skip_invalid=True, explain=True)
    ours = [None if row % 1000 == 0 else value for row, value in enumerate(expected(table))]
    assert pq.read_table(out)["decision"].to_pylist() == ours
    assert [group.num_rows for group in footer_of(out).row_groups] == [100_001, 100_001, 99_998]


@pytest.mark.parametrize(
    ("keep", "places"), [([], [2, 0]), (["id", "town"], [1, 0]), (["town"], [0]), (["id"], [])]
)
def test_the_sort_order_names_the_same_columns(keep, places):
    order = [pq.SortingColumn(2), pq.SortingColumn(0)]
    pq.write_table(scored(4, town=list("aabb")), "in.parquet", sorting_columns=order)
    group = pq.read_metadata(decide("in.parquet", keep=keep)).row_group(0)
    assert [by.column_index for by in group.sorting_columns] == places


def test_a_field_of_the_schema_from_the_future_survives():
    pq.write_table(scored(4), "in.parquet")
    footer = footer_of("in.parquet")
    footer.columns[0].elements[0][99] = (TType.STRUCT, {1: (TType.BOOL, True)})
    rewrite_footer("in.parquet", footer)
    assert footer_of(decide("in.parquet")).columns[:2] == footer.columns


@pytest.mark.parametrize("output", ["out.parquet", "out/"])
def test_partitions_are_copied_too(output):
    for year in (2026, 2027):
        Path(f"in/year={year}").mkdir(parents=True)
        pq.write_table(scored(5, year), f"in/year={year}/0.parquet", compression="gzip")
    table = pq.read_table(decide("in", output))
    assert table["year"].cast(pa.string()).to_pylist() == ["2026"] * 5 + ["2027"] * 5
    assert table["decision"].to_pylist() == expected(table)
    first = output if output != "out/" else next(Path("out/year=2026").iterdir())
    assert chunks_of(first, ["id"])[:1] == chunks_of("in/year=2026/0.parquet", ["id"])


def test_parts_that_are_stored_differently_are_encoded_so_that_fastparquet_reads_them():
    Path("in").mkdir()
    pq.write_table(scored(500, big=np.arange(500) << 40), "in/0.parquet")
    pq.write_table(scored(500, 500, big=np.arange(500, dtype=np.int32)), "in/1.parquet")
    frame = by_fastparquet(decide("in"), None)
    assert frame["big"].tolist() == [*(np.arange(500) << 40), *range(500)]
    assert frame["decision"].tolist() == expected(scored(1000))


def test_parts_with_different_enums_keep_their_values():
    Path("in").mkdir()
    for town in ("Lund", "Graz"):
        towns = pl.Series("town", [town], pl.Enum([town]))
        pl.from_arrow(scored(1)).with_columns(towns).write_parquet(f"in/{town}.parquet")
    assert pl.read_parquet(decide("in"))["town"].to_list() == ["Graz", "Lund"]


def test_a_chunk_outside_the_file_is_refused():
    pq.write_table(scored(4, note=list("abcd")), "in.parquet")
    footer = footer_of("in.parquet")
    footer.row_groups[0].columns[2].meta_data.total_compressed_size = 10**9
    rewrite_footer("in.parquet", footer)
    with pytest.raises(FairpostError, match=r"in\.parquet: cannot read it as Parquet"):
        decide("in.parquet")
    assert not Path("out.parquet").exists()


def test_a_writer_that_gave_wrong_sizes_is_not_copied():
    pq.write_table(scored(4), "in.parquet", compression="gzip")
    rewrite_footer("in.parquet", replace(footer_of("in.parquet"), created_by=b"parquet-mr"))
    assert pq.read_metadata(decide("in.parquet")).row_group(0).column(0).compression == "SNAPPY"


def write_int96(times, path="in.parquet", metadata=None):
    table = scored(len(times), until=times).replace_schema_metadata(metadata)
    with pq.ParquetWriter(
        path, table.schema, use_deprecated_int96_timestamps=True, store_schema=False
    ) as writer:
        writer.write_table(table)
        writer.add_key_value_metadata(metadata or {})


@pytest.mark.parametrize("metadata", [None, {"org.apache.spark.version": "3.5.0"}])
def test_int96_dates_beyond_nanoseconds(metadata):
    times = [END_OF_TIME, None, dt.datetime(1600, 1, 1), dt.datetime(2020, 1, 1, 1, 1, 1, 1)]
    write_int96(pa.array(times), metadata=metadata)
    assert pq.read_metadata(decide("in.parquet")).schema.column(2).physical_type == "INT96"
    assert [row[2] for row in duckdb.read_parquet("out.parquet").fetchall()] == times
    decide("in.parquet", "out.csv")
    assert pl.read_csv("out.csv", try_parse_dates=True)["until"].to_list() == times


def test_int96_groups_are_spelled_alike_in_both_units():
    Path("in").mkdir()
    write_int96(pa.array([0, None], pa.timestamp("us")), "in/0.parquet")
    write_int96(pa.array([0, 1], pa.timestamp("ns")), "in/1.parquet")
    levels = set()
    for part in find_parts("in", "utf-8")[1]:
        (table,) = part.read(None, last=True)
        levels |= set(Batch(table, part, 0, Reading()).categories("until").levels)
    assert levels == {"", "1970-01-01 00:00:00.000000000", "1970-01-01 00:00:00.000000001"}


def test_int96_parts_with_far_dates_and_with_nanoseconds_go_into_one_file():
    Path("in").mkdir()
    write_int96(pa.array([END_OF_TIME]), "in/0.parquet")
    write_int96(pa.array([1], pa.timestamp("ns")), "in/1.parquet")
    parts = [chunk for n in "01" for chunk in chunks_of(f"in/{n}.parquet", ["until"])]
    assert chunks_of(decide("in"), ["until"]) == parts


@pytest.mark.parametrize(
    ("kind", "cell"),
    [
        (pa.timestamp("ns"), 1_600_000_000_123_456_789),
        (pa.list_(pa.timestamp("ns")), [1_600_000_000_123_456_789]),
        (pa.list_(pa.timestamp("us")), [END_OF_TIME]),
        (pa.map_(pa.string(), pa.timestamp("us")), [("a", END_OF_TIME)]),
        (pa.struct([("a", pa.string()), ("b", pa.timestamp("ns"))]), {"a": "x", "b": 1}),
    ],
)
def test_int96_keeps_its_digits_at_any_depth(kind, cell):
    times = pa.array([cell, None], kind)
    write_int96(times)
    (batch,) = find_parts("in.parquet", "utf-8")[1][0].read(None, last=True)
    assert batch["until"].equals(times)


@pytest.mark.parametrize("keep", [[], ["id"]])
@pytest.mark.parametrize("copied", [True, False])
def test_schemas_in_the_metadata_describe_the_output(keep, copied):
    spark = [{"name": "id", "type": "long"}, {"name": "score", "type": "double"}]
    schemas = {
        SPARK: json.dumps({"type": "struct", "fields": spark}),
        b"parquet.avro.schema": json.dumps({"type": "record", "name": "row", "fields": spark}),
        b"org.apache.spark.legacyINT96": "",
        b"note": "about the scores",
    }
    table = pa.Table.from_pandas(scored(4).to_pandas())
    pq.write_table(table.replace_schema_metadata(table.schema.metadata | schemas), "in.parquet")
    if not copied:
        rewrite_footer("in.parquet", replace(footer_of("in.parquet"), created_by=b"parquet-mr"))
    metadata = pq.read_metadata(decide("in.parquet", keep=keep)).metadata
    kept = spark[: len(keep) or 2]
    assert json.loads(metadata[SPARK])["fields"] == [
        *kept,
        {"name": "decision", "type": "long", "nullable": True, "metadata": {}},
    ]
    assert json.loads(metadata[b"parquet.avro.schema"])["fields"] == [
        *kept,
        {"name": "decision", "type": ["null", "long"], "default": None},
    ]
    names = [*(field["name"] for field in kept), "decision"]
    assert [column["name"] for column in json.loads(metadata[b"pandas"])["columns"]] == names
    arrow = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(metadata[b"ARROW:schema"])))
    assert (arrow.names, arrow.metadata[SPARK]) == (names, metadata[SPARK])
    assert b"org.apache.spark.legacyINT96" in metadata
    assert (b"note" in metadata) == (not keep)


@pytest.mark.filterwarnings("ignore:The .fastparquet. engine")
@pytest.mark.parametrize("engine", ["pyarrow", "fastparquet"])
def test_pandas_gets_its_index_and_types_back(engine):
    frame = scored(4).to_pandas().set_axis(pd.Index(list("wxyz"), name="person"))
    frame = frame.assign(age=pd.array([1, None, 3, 4], "Int32"), town=pd.Categorical(list("abab")))
    frame.loc["x", "score"] = np.nan
    frame.to_parquet("in.parquet", engine=engine)
    before = pd.read_parquet("in.parquet", engine=engine)
    after = pd.read_parquet(decide("in.parquet", skip_invalid=True), engine=engine)
    pd.testing.assert_frame_equal(after.drop(columns="decision"), before)
    assert after["decision"].dtype in ("Int64", float)
    assert after["decision"].fillna(-1).tolist() == [0, -1, 1, 0]
    alone = pd.read_parquet(decide("in.parquet", skip_invalid=True, keep="age"), engine=engine)
    assert alone.dtypes["age"] == "Int32"


def test_pandas_opens_the_output_of_a_frame_with_numbered_columns():
    pd.DataFrame([[0.2, 0.7]]).to_parquet("in.parquet")
    frame = pd.read_parquet(decide("in.parquet", score="1"))
    assert frame.to_dict("list") == {"0": [0.2], "1": [0.7], "decision": [1]}


@pytest.mark.parametrize("source", ["in.csv", "in.parquet"])
def test_repeated_names_get_numbers(source):
    names, cells = ["score", "age", "age", "AGE_1", "age"], ["0.7", "a", "b", "c", "d"]
    Path("in.csv").write_text(f"{','.join(names)}\n{','.join(cells)}\n")
    pq.write_table(pa.table([[cell] for cell in cells], names), "in.parquet")
    frame = pd.read_parquet(decide(source))
    assert list(frame) == ["score", "age", "age_2", "AGE_1", "age_3", "decision"]
    assert frame.iloc[0, 1:].tolist() == [*"abcd", 1]


@pytest.mark.parametrize("different", [3, 100, 5000])
def test_long_cells_make_short_batches(different):
    notes = [f"{row % different:010}" * 1000 for row in range(5000)]
    pq.write_table(scored(5000, note=notes), "in.parquet")
    (part,) = find_parts("in.parquet", "utf-8")[1]
    sizes = [len(batch) for batch in part.read(None, last=True)]
    assert sum(sizes) == 5000
    assert max(sizes) < 2000
    assert [len(batch) for batch in part.read({"score"}, last=True)] == [5000]
