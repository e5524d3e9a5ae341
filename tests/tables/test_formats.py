"""JSON Lines, Arrow, pandas' index, and files that are something else."""

import bz2
import gzip
import io
import json
import lzma
import pickle
import sqlite3
import subprocess
import sys
import tarfile
import zipfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow import feather, orc

import fairpost as fp
from fairpost.tables.read import json_lines

ROWS = pd.DataFrame({"id": range(100, 400), "score": np.linspace(0, 1, 300).round(3)})
ROWS["sex"] = ["F", "M", "é"] * 100
JSON = ROWS.to_json(orient="records", lines=True).encode()
DECIDED = fp.derandomize(ROWS, key="id").rows
READERS = {
    "csv": pd.read_csv,
    "parquet": pd.read_parquet,
    "jsonl": lambda path: pd.read_json(path, lines=True, precise_float=True),
    "ndjson.gz": lambda path: pd.read_json(path, lines=True, precise_float=True),
    "jsonl.zst": lambda path: pl.read_ndjson(pa.input_stream(path).read()).to_pandas(),
    "arrow": pd.read_feather,
    "feather": pd.read_feather,
    "arrows": lambda path: pa.ipc.open_stream(path).read_pandas(),
}


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(write):
    write(file := io.BytesIO())
    return file.getvalue()


def decide(content, output="out.jsonl", **options):
    Path("in").write_bytes(content.encode() if isinstance(content, str) else content)
    fp.derandomize("in", key="id", output=output, **options)
    return Path(output)


def stream(*tables):
    def write(file):
        with pa.ipc.new_stream(file, tables[0].schema) as writer:
            for table in tables:
                writer.write_table(table, 1)

    return saved(write)


INPUTS = {
    "jsonl": JSON,
    "windows": b"\xef\xbb\xbf\r\n" + JSON.replace(b"\n", b" \r\n\r\n").rstrip(),
    "gzip": gzip.compress(JSON),
    "bzip2": bz2.compress(JSON, 1),
    "zstd": pa.compress(JSON, "zstd", asbytes=True),
    "feather": saved(ROWS.to_feather),
    "polars": saved(lambda file: pl.from_pandas(ROWS).write_ipc(file, compression="zstd")),
    "stream": stream(pa.table(ROWS)),
    "zipped stream": gzip.compress(stream(pa.table(ROWS))),
    "parquet": saved(ROWS.to_parquet),
}


@pytest.mark.parametrize("name", INPUTS)
def test_any_input_gives_the_same_rows_in_any_output(name):
    for end, read in READERS.items():
        found = read(str(decide(INPUTS[name], f"out.{end}")))
        assert found.to_dict("list") == DECIDED.to_dict("list"), end


@pytest.mark.parametrize(
    ("name", "end"), [("gzip", "jsonl"), ("stream", "arrows"), ("polars", "csv")]
)
def test_a_pipe_keeps_a_format_that_streams(name, end):
    command = [sys.executable, "-m", "fairpost", "derandomize", "-", "--key=id", "-o", "-"]
    done = subprocess.run(command, input=INPUTS[name], capture_output=True, check=True)
    assert READERS[end](io.BytesIO(done.stdout)).to_dict("list") == DECIDED.to_dict("list")


@pytest.mark.parametrize(
    ("name", "end"), [("gzip", "ndjson.gz"), ("feather", "arrow"), ("stream", "arrows")]
)
def test_a_file_written_over_keeps_its_format(name, end):
    decide(INPUTS[name], "in").rename(f"in.{end}")
    assert READERS[end](f"in.{end}").to_dict("list") == DECIDED.to_dict("list")


@pytest.mark.parametrize(("name", "end"), [("jsonl", "jsonl"), ("feather", "arrow")])
def test_a_folder_keeps_its_parts_format_and_a_file_gains_their_paths(name, end):
    for year in (2026, 2027):
        Path(f"in/year={year}").mkdir(parents=True)
        Path(f"in/year={year}/rows").write_bytes(INPUTS[name])
    for output in ("out/", "out/", f"all.{end}"):
        fp.derandomize("in", key=["id", "year"], output=output)
    parts = [READERS[end](path) for path in sorted(Path("out").glob(f"year=*/part-*.{end}"))]
    whole = READERS[end](f"all.{end}")
    assert list(whole.pop("year").astype(int)) == [2026] * 300 + [2027] * 300
    assert whole.to_dict("list") == pd.concat(parts).to_dict("list")
    assert pl.read_ipc("all.arrow")["year"][-1] == "2027" if end == "arrow" else len(parts) == 2


AWKWARD = [
    '{"id": 1, "score": 1, "day": "2027-01-02", "n": 1, "any": 1, "big": 9007199254740993}',
    '{"score": 0.0, "id": 2, "n": 1.50, "any": "1", "big": 0.5, "deep": {"on": ["2027-01-02"]}}',
    '{"id": "x\\u00e9", "score": "1.0", "n": NaN, "any": [{}], "huge": 18446744073709551616}',
]


@pytest.mark.parametrize("block", [20, 1 << 20])
def test_json_values_are_neither_lost_nor_retyped(block, monkeypatch):
    monkeypatch.setattr(json_lines, "BLOCK_BYTES", block)
    text = "\n".join(AWKWARD)
    expected = [f'{line[:-1]},"decision":{d}}}' for line, d in zip(AWKWARD, "101", strict=True)]
    assert decide(text).read_text().splitlines() == expected
    kept = decide(text, keep=["any", "big"]).read_text().splitlines()
    assert kept[:2] == [
        '{"any":1,"big":9007199254740993,"decision":1}',
        '{"any":"1","big":0.5,"decision":0}',
    ]
    assert pq.read_table(decide(text, "out.parquet")).to_pydict() == {
        "id": ["1", "2", "xé"],
        "score": ["1", "0.0", "1.0"],
        "day": ["2027-01-02", None, None],
        "n": [1, 1.5, None],
        "any": ["1", "1", "[{}]"],
        "big": ["9007199254740993", "0.5", None],
        "deep": [None, {"on": ["2027-01-02"]}, None],
        "huge": [None, None, "18446744073709551616"],
        "decision": [1, 0, 1],
    }


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("ab"), inner),
    max_leaves=5,
)


@settings(max_examples=60)
@given(st.lists(st.dictionaries(st.sampled_from("xy"), VALUES), min_size=1, max_size=4))
def test_any_objects_come_back(objects):
    rows = [row | {"id": place, "score": 1} for place, row in enumerate(objects)]
    text = "\n".join(map(json.dumps, rows))
    found = list(map(json.loads, decide(text).read_bytes().splitlines()))
    assert found == [row | {"decision": 1} for row in rows]
    assert len(feather.read_table(decide(text, "out.arrow"))) == len(rows)


@settings(max_examples=40)
@given(st.lists(st.tuples(st.text() | st.none(), st.floats(allow_nan=False)), min_size=1))
def test_any_text_and_float_is_written_as_json(pairs):
    text, numbers = zip(*pairs, strict=True)
    rows = pa.table({"id": range(len(text)), "score": [1] * len(text), '"': text, "x": numbers})
    fp.derandomize(rows, key="id", output="out.jsonl")
    found = list(map(json.loads, Path("out.jsonl").read_bytes().splitlines()))
    assert [(row['"'], float(row["x"])) for row in found] == pairs
    assert not any(isinstance(row["x"], int) for row in found)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"id": 2, "sco', "line 3: .* is not one whole JSON object"),
        ("null", "line 3: .* is not one whole JSON object"),
        ('{"id": 2, "score": 1}{"id": 3, "score": 1}', "line 3: .* is not one whole JSON object"),
        ('{"id": 2, "score": "high"}', 'line 3, column "score": "high" is not a number'),
        ("{ }", 'line 3, column "score": an empty cell'),
    ],
)
def test_a_bad_line_is_named(line, message):
    text = '{"id": 1, "score": 1}\n\n' + line
    with pytest.raises(fp.FairpostError, match=message):
        decide(text)
    if "column" in message:
        last = decide(text, skip_invalid=True).read_text().splitlines()[-1]
        assert json.loads(last) == json.loads(line) | {"decision": None}


@pytest.mark.parametrize("name", ["gzip", "feather", "stream"])
def test_a_truncated_file_is_refused(name):
    with pytest.raises(fp.FairpostError, match="truncated"):
        decide(INPUTS[name][:-41])


@pytest.mark.parametrize("kind", ["jsonl", "arrows"])
def test_a_stream_that_fails_late_cannot_be_read_as_whole(kind):
    fp.derandomize(ROWS, key="id", policy="p.json")
    rows = pl.DataFrame({"id": range(500_000), "score": [0.5] * 499_999 + [None]})
    content = saved(rows.write_ndjson if kind == "jsonl" else rows.write_ipc_stream)
    command = [sys.executable, "-m", "fairpost", "apply", "p.json", "-"]
    done = subprocess.run(command, input=content, capture_output=True, check=False)
    assert done.returncode == 2
    assert len(done.stdout) > 100_000
    with pytest.raises(fp.FairpostError, match=r"failed|truncated"):
        decide(done.stdout, as_="again")


def test_categories_that_change_along_a_stream_fit_one_file():
    batches = [
        pa.table({"id": [place], "score": [1], "x": pa.array([value]).dictionary_encode()})
        for place, value in enumerate(["b", "a", "b"])
    ]
    assert pl.read_ipc(decide(stream(*batches), "out.arrow"))["x"].to_list() == ["b", "a", "b"]


@pytest.mark.parametrize("name", ["x.xlsx", "x.json", "x.txt", "x.gz", "x.parquet.gz", "x.csv.xz"])
def test_an_unknown_extension_is_refused(name):
    with pytest.raises(fp.FairpostError, match=rf"cannot write {name}.*\.jsonl"):
        decide(JSON, name)
    assert not Path(name).exists()


def zipped(member):
    def write(file):
        with zipfile.ZipFile(file, "w") as archive:
            archive.writestr(member, "id,score")

    return saved(write)


def tarred(file):
    with tarfile.open(fileobj=file, mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo("rows.csv"))


def database():
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute("create table t (id)")
        return connection.serialize()


OTHERS = [
    ("Excel workbook", zipped("[Content_Types].xml")),
    ("zip file", zipped("rows.csv")),
    ("Stata", saved(ROWS[["id"]].to_stata)),
    ("Stata", saved(lambda file: ROWS.to_stata(file, version=118))),
    ("SAS", bytes(12) + bytes.fromhex("c2ea8160b31411cfbd92080009c7318c181f1011")),
    ("SAS", b"HEADER RECORD*******LIBRARY HEADER RECORD!!!!!!!"),
    ("SPSS", b"$FL2@(#) SPSS DATA FILE"),
    ("ORC", saved(lambda file: orc.write_table(pa.table(ROWS), file))),
    ("ORC", saved(lambda file: orc.write_table(pa.table(ROWS), file, compression="zlib"))),
    ("Avro", saved(pl.from_pandas(ROWS).write_avro)),
    ("SQLite", database()),
    ("pickle", gzip.compress(pickle.dumps(ROWS))),
    ("NumPy", saved(lambda file: np.save(file, [1]))),
    ("NumPy", saved(lambda file: np.savez(file, [1]))),
    ("xz", lzma.compress(JSON)),
    ("tar archive", saved(tarred)),
    ("JSON array", ROWS.to_json(orient="records", indent=1).encode()),
    ("Parquet or Arrow within gzip", gzip.compress(INPUTS["parquet"])),
]


@pytest.mark.parametrize(("what", "content"), OTHERS, ids=[what for what, _ in OTHERS])
def test_another_kind_of_file_is_called_by_its_name(what, content):
    with pytest.raises(fp.FairpostError, match=f"^in is .*{what}"):
        decide(content)


@pytest.mark.parametrize("first", ["ORC", "ORCID", "ORCé", "PARENT", "BZh1", "[a]", "{a}", "X"])
def test_a_header_is_not_taken_for_another_format(first):
    assert json.loads(decide(f"{first},id,score\n,1,1\n").read_text())["decision"] == 1


@pytest.mark.parametrize("write", ["to_parquet", "to_feather"])
@pytest.mark.parametrize("ids", [range(100, 400), range(600, 0, -2)])
def test_an_index_kept_only_in_metadata_is_a_column(write, ids):
    frame = ROWS.drop(columns="id").set_axis(pd.RangeIndex(ids, name="id"))
    expected = fp.derandomize(frame.reset_index(), key="id").rows
    table = pa.Table.from_pandas(frame)
    assert "id" not in table.column_names
    content = saved(
        lambda f: (
            pq.write_table(table, f, 70)
            if write == "to_parquet"
            else feather.write_feather(table, f)
        )
    )
    for end, read in READERS.items():
        for keep in ((), ("id",)):
            found = read(str(decide(content, f"out.{end}", keep=keep)))
            if not keep and end in ("parquet", "arrow"):
                assert found.index.name == "id"
            found = found.reset_index() if found.index.name else found
            assert list(found["id"]) == list(ids), end
            assert list(found["decision"]) == list(expected["decision"])
    assert fp.derandomize(table, key="id").rows.to_pandas().reset_index().equals(expected)
    assert fp.derandomize(frame, key="id").rows.reset_index().equals(expected)


def test_each_part_has_its_own_index_and_a_stale_one_is_ignored():
    table = pa.Table.from_pandas(ROWS.set_index("id").set_axis(pd.RangeIndex(100, 400, name="id")))
    Path("in").mkdir()
    for start in (0, 150):
        table.to_pandas()[start : start + 150].to_parquet(f"in/{start}.parquet")
    fp.derandomize("in", key="id", output="out.parquet")
    assert pd.read_parquet("out.parquet").reset_index().equals(DECIDED)
    with pytest.raises(fp.FairpostError, match='no column "id"'):
        fp.derandomize(table.slice(1), key="id")


@pytest.mark.parametrize("end", ["jsonl", "arrow"])
def test_a_repeated_name_gets_a_number(end):
    found = READERS[end](decide("id,score,x,x\n1,1,a,b\n", f"out.{end}"))
    assert (found.x[0], found.x_1[0]) == ("a", "b")
