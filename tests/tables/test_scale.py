"""Folders of parts, a real Dask cluster, and an S3 server, all on loopback."""

import gc
import io
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import boto3
import numpy as np
import pandas as pd
import pytest
from distributed import Client

import fairpost as fp
from fairpost.tables.read.locate import filesystem_of
from fairpost.tables.write.staging import Staging
from fairpost.tables.write.stores import upload, write_text

FIT = ["--using=sex", "--key=id", "--weight=w", "--require=equalized_odds(sex) <= 0.02"]


def scored(rows):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"id": np.arange(rows), "score": random.random(rows), "w": random.random(rows)}
    )
    frame["sex"] = random.choice(["f", "m"], rows)
    frame["month"] = frame.id % 6
    return frame.assign(
        label=(random.random(rows) < frame.score ** np.where(frame.sex == "f", 2, 1)) * 1
    )


def contents(folder):
    return {
        str(p.relative_to(folder)): p.read_bytes() for p in Path(folder).rglob("*") if p.is_file()
    }


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextmanager
def running(*arguments, cwd=None):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-m", *arguments], cwd=cwd, **quiet) as process:
        try:
            yield process
        finally:
            process.kill()


def until(condition):
    for _ in range(12_000):
        if condition():
            return
        time.sleep(0.005)
    pytest.fail("timed out")


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def test_a_folder_keeps_partitions_and_never_mixes_runs(fairpost):
    rows = scored(6000)
    rows.to_parquet("in", partition_cols=["month"], index=False)
    fairpost("derandomize", "in", "--key=id", "-o", "out/")
    first = contents("out")
    assert sorted(first)[:3] == ["_FAIRPOST", "_SUCCESS", "month=0/part-00000.parquet"]
    assert sorted(pd.read_parquet("out").id) == list(range(6000))

    rows[:10].assign(score=7.0, month=9).to_parquet("in", partition_cols=["month"], index=False)
    fairpost("derandomize", "in", "--key=id", "-o", "out/", status=2)
    assert contents("out") == first

    fairpost("derandomize", "in/month=[45]", "--key=id", "-o", "out/")
    assert set(pd.read_parquet("out").month) == {4, 5}
    Path("out/_INCOMPLETE").touch()
    assert "incomplete" in fairpost("report", "out", status=2).stderr


def test_a_folder_of_other_files_is_left_alone(fairpost):
    scored(10).to_csv("in.csv", index=False)
    Path("mine").mkdir()
    Path("mine/part-0.csv").write_text("precious")
    assert (
        "did not write"
        in fairpost("derandomize", "in.csv", "--key=id", "-o", "mine", status=2).stderr
    )
    assert contents("mine") == {"part-0.csv": b"precious"}


def test_a_cluster_gives_the_single_process_result_even_if_a_worker_dies(fairpost):
    rows = scored(600_000).assign(month=lambda frame: frame.id % 24)
    rows.to_parquet("in", partition_cols=["month"], index=False)
    port = free_port()
    address, local = (
        f"tcp://127.0.0.1:{port}",
        ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"],
    )
    with ExitStack() as stack:
        stack.enter_context(running("dask", "scheduler", f"--port={port}", *local))
        worker = ["dask", "worker", address, "--no-nanny", "--nthreads=1", *local]
        workers = [stack.enter_context(running(*worker)) for _ in range(2)]
        alone = fairpost(
            "constrain", "in", *FIT, "--policy=alone.json", "-o", "alone/", "--format=json"
        )
        until(lambda: listens(port))
        with Client(address) as client:
            client.wait_for_workers(2, timeout=60)
        shared = fairpost(
            "constrain",
            "in",
            *FIT,
            "--policy=shared.json",
            "-o",
            "shared/",
            "--format=json",
            "--scheduler",
            address,
        )
        assert shared.json() == alone.json()
        assert Path("shared.json").read_text() == Path("alone.json").read_text()
        assert contents("shared") == contents("alone")

        with running(
            "fairpost", "apply", "alone.json", "in", "-o", "hurt/", "--scheduler", address
        ) as job:
            until(lambda: len(list(Path("hurt").glob("*/*/part-*"))) >= 3)
            workers[0].kill()
            assert not Path("hurt/_SUCCESS").exists()
            assert job.wait(120) == 0
        assert contents("hurt") == contents("alone")


class Bucket:
    def __init__(self, port, home):
        self.port, self.stalled = port, home / "stalled"
        self.client = boto3.client("s3", endpoint_url=f"http://127.0.0.1:{port}")
        self.client.create_bucket(Bucket="bucket")

    def address(self, path):
        settings = f"endpoint_override=127.0.0.1:{self.port}&scheme=http&region=us-east-1"
        return f"s3://dummy:secret@bucket/{path}?{settings}"

    def put(self, key, data):
        self.client.put_object(Bucket="bucket", Key=key, Body=data)

    def get(self, key):
        return self.client.get_object(Bucket="bucket", Key=key)["Body"].read()

    def contents(self, prefix):
        found = self.client.list_objects_v2(Bucket="bucket", Prefix=prefix)["Contents"]
        keys = (item["Key"] for item in found if not item["Key"].endswith("/"))
        return {key.removeprefix(prefix): self.get(key) for key in keys}


@pytest.fixture(scope="module")
def bucket(tmp_path_factory):
    port, home = free_port(), tmp_path_factory.mktemp("s3")
    settings = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": "dummy",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "NO_PROXY": "127.0.0.1",
    }
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        for name, value in settings.items():
            patch.setenv(name, value)
        shutil.copy(Path(__file__).with_name("s3_mock.py"), home)
        with running("s3_mock", str(port), cwd=home):
            until(lambda: listens(port))
            yield Bucket(port, home)


def test_object_stores(fairpost, bucket):
    address = bucket.address
    scored(4000).to_parquet("in", partition_cols=["month"], index=False)
    for name, data in contents("in").items():
        bucket.put(f"in/{name}", data)
    fairpost("constrain", "in", *FIT, "-o", "local.csv")
    outputs = ["--policy", address("p.json"), "-o", address("out/"), "--format=html"]
    assert "secret" not in fairpost("constrain", address("in"), *FIT, *outputs).stdout
    fairpost("apply", address("p.json"), address("in/"), "-o", address("all.csv"))
    assert bucket.get("all.csv") == Path("local.csv").read_bytes()
    fairpost("check", address("out"), "--weight=w", FIT[-1], "--expect-rows=4000")
    assert "does not exist" in fairpost("report", address("none.csv"), status=2).stderr


@pytest.mark.parametrize("size", [0, 1000, 12 << 20])
def test_an_upload_that_fails_leaves_the_old_object(bucket, size):
    class Failing(io.BytesIO):
        def read(self, size):
            return super().read(size) or 1 / 0

    bucket.put("old.csv", b"earlier")
    with suppress(ZeroDivisionError):
        upload(Failing(bytes(size)), *filesystem_of(bucket.address("old.csv")))
    gc.collect()
    assert bucket.get("old.csv") == b"earlier"


def test_an_upload_that_is_interrupted_leaves_the_old_object(fairpost, bucket):
    Path("in.csv").write_text("score,note\n" + f"0.9,{'x' * 1000}\n" * 90_000)
    bucket.put("slow/o.csv", b"earlier")
    output = bucket.address("slow/o.csv")
    with running("fairpost", "derandomize", "in.csv", "--method=threshold", "-o", output) as job:
        until(bucket.stalled.exists)
        job.send_signal(signal.SIGTERM)
        bucket.stalled.unlink()
        assert job.wait(60) == 130
    assert bucket.get("slow/o.csv")[:100] == b"earlier"


def test_parts_too_large_to_copy_still_replace_the_earlier_ones(fairpost, bucket):
    scored(60).to_parquet("in", partition_cols=["month"], index=False)
    fp.derandomize("in", key="id", output=bucket.address("huge/"))
    bucket.put("huge/part-time-staff.txt", b"mine")
    for output in (bucket.address("huge/"), "local/"):
        fp.derandomize("in/month=[12]", key="id", output=output)
    assert bucket.contents("huge/") == contents("local") | {"part-time-staff.txt": b"mine"}


def test_of_two_runs_into_a_store_the_earlier_stops(fairpost, bucket):
    scored(60).to_parquet("in", partition_cols=["month"], index=False)
    with Staging() as earlier:
        filesystem, stage = earlier.folder(bucket.address("twice/"))
        write_text(filesystem, f"{stage}/part-00009.csv", "score\n")
        for output in (bucket.address("twice/"), "local/"):
            fp.derandomize("in", key="id", output=output)
        with pytest.raises(fp.FairpostError, match="a later run has taken over"):
            earlier.commit()
    assert bucket.contents("twice/") == contents("local")


def test_a_path_inside_a_table_in_a_store_is_refused(bucket):
    bucket.put("lake/t/_delta_log/0.json", b"{}")
    bucket.put("lake/t/year=2027/a.csv", b"score\n0.5\n")
    for path in ("lake", "lake/t/year=2027/", "lake/t/year=2027/a.csv"):
        with pytest.raises(fp.FairpostError, match="Delta table bucket/lake/t,"):
            fp.report(bucket.address(path))
