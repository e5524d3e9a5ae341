"""Folders as input and output: what is read, what is replaced, and what is left alone."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

import fairpost as fp
from fairpost.tables.write.staging import Staging

ROWS = "id,score\n1,0.9\n2,0.1\n"


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def put(path, text=ROWS):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def files(folder):
    return {str(p.relative_to(folder)) for p in Path(folder).rglob("*") if p.is_file()}


def decide(data, output, **options):
    return fp.derandomize(data, method="threshold", output=output, **options)


def access(path):
    found = os.stat(path)
    return found.st_uid, found.st_gid, found.st_mode & 0o7777


@pytest.mark.parametrize("listed", [True, False])
def test_a_second_run_removes_only_the_parts_of_the_first(listed):
    for name in ("in/a.csv", "in/b.csv"):
        put(name)
    decide("in", "out/")
    assert Path("out/_FAIRPOST").read_text() == "part-00000.csv\npart-00001.csv\n"
    for nested in ("out/2027-01/", "out/month=2/"):
        decide("in", nested)
    for name in ("part-time-staff.txt", "old/part-00000.csv", "k=1/part-00000-c000.csv"):
        put(f"out/{name}")
    put("out/k=1/part-00007.csv")
    if not listed:
        put("out/_FAIRPOST", "")
    before = files("out")
    decide("in/a.csv", "out/")
    assert before - files("out") == {"part-00001.csv", *([] if listed else ["k=1/part-00007.csv"])}
    assert Path("out/_FAIRPOST").read_text() == "part-00000.csv\n"


def test_a_file_that_is_not_listed_is_not_written_over_nor_one_outside_removed():
    for name in ("in/a.csv", "in/b.csv"):
        put(name)
    decide("in/a.csv", "out/")
    put("out/part-00001.csv", "mine")
    put("out/_FAIRPOST", "part-00000.csv\n../in/b.csv\n")
    with pytest.raises(fp.FairpostError, match=r"part-00001\.csv that fairpost did not write"):
        decide("in", "out/")
    assert files("out") == {"_FAIRPOST", "_SUCCESS", "part-00000.csv", "part-00001.csv"}
    decide("in/a.csv", "out/")
    assert (Path("out/part-00001.csv").read_text(), files("in")) == ("mine", {"a.csv", "b.csv"})


def test_a_run_that_broke_off_among_its_renames_is_refused_and_then_cleared_up(monkeypatch):
    for name in ("in/k=1/a.csv", "in/k=2/a.csv", "in/k=3/a.csv"):
        put(name)
    from fairpost.tables.write import stores

    def move(filesystem, source, target):
        if "k=3" in target:
            raise OSError("unplugged")
        filesystem.move(source, target)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="unplugged"):
        patch.setattr(stores, "move", move)
        decide("in", "all/out/")
    for name in ("all", "all/out", "all/out/k=1", "all/*/k=*/*.csv"):
        with pytest.raises(fp.FairpostError, match="incomplete"):
            fp.report(name)
    decide("in/k=3/a.csv", "all/out/")
    assert files("all/out") == {"_FAIRPOST", "_SUCCESS", "part-00000.csv"}


def test_a_second_run_stops_while_the_first_lives_and_not_after_it_is_killed(fairpost):
    put("in.csv")
    command = [sys.executable, "-m", "fairpost", "derandomize", "-", "--key=id", "-o", "out/"]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as first:
        try:
            first.stdin.write(b"id,score\n" + b"1,0.5\n" * 1_500_000)
            first.stdin.flush()
            deadline = time.monotonic() + 60
            while not list(Path().glob("out/_fairpost-staging-*")):
                assert time.monotonic() < deadline
                time.sleep(0.01)
            second = fairpost("derandomize", "in.csv", "--key=id", "-o", "out/", status=2)
            assert "another run is writing to out/" in second.stderr
        finally:
            first.send_signal(signal.SIGKILL)
    decide("in.csv", "out/")
    assert sorted(os.listdir("out")) == ["_FAIRPOST", "_SUCCESS", "part-00000.csv"]


def test_where_there_are_no_locks_the_earlier_run_stops(monkeypatch):
    def no_locks(*_):
        raise OSError("no locks available")

    monkeypatch.setattr("fcntl.flock", no_locks)
    put("in.csv")
    with Staging() as earlier:
        put(earlier.folder("out/")[1] + "/part-00005.csv")
        decide("in.csv", "out/")
        with pytest.raises(fp.FairpostError, match="a later run has taken over out/"):
            earlier.commit()
    assert sorted(os.listdir("out")) == ["_FAIRPOST", "_SUCCESS", "part-00000.csv"]


def test_what_is_replaced_keeps_its_owner_group_and_mode():
    put("in/k=1/a.csv")
    decide("in", "out/")
    decide("in", "out.csv", policy="p.json", report="r.json")
    owner = (1234, 5678) if os.getuid() == 0 else (os.getuid(), os.getgid())
    modes = dict.fromkeys(["out.csv", "p.json", "r.json", "out/_FAIRPOST", "out/_SUCCESS"], 0o640)
    modes |= {"out": 0o750, "out/k=1": 0o700, "out/k=1/part-00000.csv": 0o600}
    for path, mode in modes.items():
        os.chown(path, *owner)
        os.chmod(path, mode)
        os.utime(path, (0, 0))
    put("in/k=2/a.csv")
    decide("in", "out/")
    decide("in", "out.csv", policy="p.json", report="r.json")
    modes |= {"out/k=2": 0o750, "out/k=2/part-00001.csv": 0o600}
    assert {path: access(path) for path in modes} == {p: (*owner, m) for p, m in modes.items()}
    assert all(os.stat(path).st_mtime > 0 for path in modes)


def test_what_replaces_private_rows_is_private_while_it_is_written():
    put("in.csv")
    for output, file in (("out/", "out/part-00000.csv"), ("out.csv", "out.csv")):
        decide("in.csv", output)
        os.chmod(file, 0o600)
    with Staging() as staging:
        assert access(staging.folder("out/")[1])[2] == 0o700
        assert access(staging.file("out.csv").name)[2] == 0o600


@pytest.mark.skipif(os.getuid() != 0, reason="needs a file of a group that is not one's own")
def test_a_group_that_cannot_be_kept_gains_nothing(monkeypatch):
    def refuse(*_):
        raise PermissionError

    put("in.csv")
    put("out.csv")
    os.chown("out.csv", 0, 5678)
    os.chmod("out.csv", 0o664)
    monkeypatch.setattr(os, "chown", refuse)
    decide("in.csv", "out.csv")
    assert access("out.csv")[2] == 0o644


@pytest.mark.parametrize(
    ("output", "file"), [("out.csv", "out.csv"), ("out/", "out/part-00000.csv")]
)
def test_data_reaches_the_disk_before_its_name_and_the_name_after(monkeypatch, output, file):
    put("in.csv")
    synced = []

    def fsync(descriptor):
        found = os.fstat(descriptor)
        synced.append((found.st_ino, found.st_size, os.path.exists(file)))

    monkeypatch.setattr(os, "fsync", fsync)
    decide("in.csv", output)
    assert (os.stat(file).st_ino, os.stat(file).st_size, False) in synced
    assert any(inode == Path(file).parent.stat().st_ino and named for inode, _, named in synced)


def test_partition_values_are_escaped_as_hive_does():
    names = {"São Paulo": "São Paulo", "a+b,c&(d)}": "a+b,c&(d)}", "50%/x=y": "50%25%2Fx%3Dy"}
    names |= {"12:00\n[a]": "12%3A00%0A%5Ba%5D", None: "__HIVE_DEFAULT_PARTITION__"}
    rows = pa.table({"city": list(names), "score": [0.5] * len(names)})
    pq.write_to_dataset(rows, "in", partition_cols=["city"])
    decide("in", "out/")
    assert {p.name for p in Path("out").glob("city=*")} == {f"city={n}" for n in names.values()}
    assert set(ds.dataset("out", partitioning="hive").to_table()["city"].to_pylist()) == set(names)
    decide("out", "again.parquet", as_="again")
    assert set(pq.read_table("again.parquet")["city"].to_pylist()) == set(names)


@pytest.mark.parametrize(
    ("kind", "log"),
    [
        ("Delta", "_delta_log/00000000000000000000.json"),
        ("Hudi", ".hoodie/hoodie.properties"),
        ("Iceberg", "metadata/00001-ab.metadata.json"),
        ("Iceberg", "metadata/v1.gz.metadata.json"),
    ],
)
def test_no_path_into_a_table_with_history_is_read(kind, log):
    put(f"lake/t/{log}", "{}")
    put("lake/t/data/year=2027/a.csv")
    Path("year").symlink_to("lake/t/data/year=2027")
    Path("links").mkdir()
    Path("links/a.csv").symlink_to("../year/a.csv")
    inside = ["lake/t/data", "lake/t/data/year=2027", "lake/t/data/year=2027/a.csv"]
    globs = ["lake/t/data/year=*", "lake/*/data/*/*.csv", "**/a.csv"]
    for name in ["lake", "lake/t", *inside, *globs, "year", "links"]:
        with pytest.raises(fp.FairpostError, match=f"{kind} table .*lake/t, .* export"):
            fp.report(name)


def test_what_only_lies_near_a_table_is_read():
    put("lake/t/_delta_log/0.json", "{}")
    put("lake/metadata/notes.json", "{}")
    put("lake/export/a.csv")
    for name in ("lake/export", "lake/e*/*.csv", "lake/export/a.csv"):
        assert fp.report(name, metric="count").metrics["count"].value == 2


@pytest.mark.parametrize("lacking", ["a", "b"])
def test_a_column_that_is_used_must_be_in_every_part(lacking):
    having = "b" if lacking == "a" else "a"
    put(f"in/{having}.csv", "id,score,label,decision\n3,0.9,1,0\n")
    put(f"in/{lacking}.csv")
    cause = f'in/{having}.csv has a column "(label|decision)" and in/{lacking}.csv has none'
    with pytest.raises(fp.FairpostError, match=cause):
        fp.report("in")
    with pytest.raises(fp.FairpostError, match=cause):
        fp.check("in", require="selection_rate > 0.1")
    with pytest.raises(fp.FairpostError, match=cause):
        decide("in", "out/", as_="new")


def test_a_column_that_is_not_used_may_be_in_some_parts():
    put("in/a.csv")
    put("in/b.csv", "Score,note,id\n0.7,x,3\n")
    assert fp.report("in", metric="count").metrics["count"].value == 3
    decide("in", "out/")
    assert Path("out/part-00001.csv").read_text() == "Score,note,id,decision\n0.7,x,3,1\n"
    with pytest.raises(fp.FairpostError, match=r'in/b\.csv has a column "note" .* --keep'):
        decide("in", "out.csv")
    decide("in", "out.csv", keep="id")
    assert Path("out.csv").read_text() == "id,decision\n1,1\n2,0\n3,1\n"


def test_the_new_column_may_not_have_the_name_of_a_partition():
    put("in/decision=old/a.csv")
    with pytest.raises(fp.FairpostError, match="already has a column"):
        decide("in", "out/")


def test_one_file_gets_types_that_hold_every_part():
    Path("in").mkdir()
    first = pa.table({"score": [0.9], "n": pa.array([1], "int8"), "x": [1], "note": [None]})
    required = first.schema.set(1, first.field("n").with_nullable(False))
    pq.write_table(first.cast(required), "in/a.parquet")
    later = {"note": ["late", None], "x": [0.5, 2.0], "n": [2**40, None], "score": [0.1, 0.2]}
    pq.write_table(pa.table(later), "in/b.parquet")
    decide("in", "out.parquet")
    assert pq.read_table("out.parquet").select(["n", "x", "note"]).to_pydict() == {
        "n": [1, 2**40, None],
        "x": [1.0, 0.5, 2.0],
        "note": [None, "late", None],
    }
    pq.write_table(first.set_column(2, "x", [[2**53 + 1]]), "in/c.parquet")
    with pytest.raises(fp.FairpostError, match=r'in/c\.parquet: column "x"'):
        decide("in", "out.parquet")


def test_a_run_that_fails_leaves_no_new_folder():
    put("rows.csv", ROWS + "3,oops\n")
    with pytest.raises(fp.FairpostError, match="oops"):
        decide("rows.csv", "out/")
    assert not Path("out").exists()
