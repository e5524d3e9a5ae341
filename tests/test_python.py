import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fairpost as fp

FIT = {"using": "sex", "key": "id", "require": "equalized_odds(sex) <= 0.02"}


@pytest.mark.parametrize(
    "read", [lambda path: pd.read_parquet(path).set_index("id"), pl.read_parquet, pq.read_table]
)
def test_any_table_gives_the_commands_result(fairpost, sample, read):
    path = sample / "adult_fit.parquet"
    fairpost(
        "constrain",
        path,
        *(f"--{name}={value}" for name, value in FIT.items()),
        "-o",
        "out.parquet",
    )
    result = fp.constrain(read(path), **FIT)
    assert type(result.rows) is type(read(path))
    assert pa.table(result.rows)["decision"] == pq.read_table("out.parquet")["decision"]
    result.policy.save("p.json")
    assert fp.Policy.load("p.json").apply(read(path)).rows.equals(result.rows)
    assert fp.check(result.rows, require=FIT["require"]).status == fp.Status.OK


def test_a_report_gives_frames_and_shows_itself(sample):
    report = fp.report(sample / "compas.csv", group=["sex", "age"], bins={"age": [25, 45]})
    frame = report.frames()["by:sex"]
    assert (frame["fpr low"] < frame["fpr"]).all()
    assert frame["rows"].sum() == 7214
    assert report._repr_html_().startswith("<iframe srcdoc=")
    assert "45 and over" in repr(report)


def test_a_failed_fit_has_no_policy_or_rows(sample):
    result = fp.constrain(pq.read_table(sample / "adult_fit.parquet"), require="accuracy >= 0.99")
    assert result.status == fp.Status.FAILED
    for product in ("policy", "rows"):
        with pytest.raises(fp.FairpostError):
            getattr(result, product)


def test_a_mistyped_keyword(sample):
    with pytest.raises(fp.FairpostError, match='Did you mean "group"'):
        fp.report(sample / "compas.csv", groups="sex")


def test_a_data_frame_keeps_its_index_and_its_odd_columns(sample):
    rows = pd.read_parquet(sample / "adult_fit.parquet").sample(1000, random_state=0)
    rows = rows.assign(band=pd.cut(rows.age, [0, 40, 99]), note=[1, "a"] * 500)
    result = fp.derandomize(rows, method="threshold", group="band")
    assert (result.rows.decision == (rows.score > 0.5)).all()
    assert result.rows.drop(columns="decision").equals(rows)
    assert "(40, 99]" in str(result.report)


def test_a_result_that_failed_is_false():
    rows = pd.DataFrame({"score": [0.1, 0.9] * 20, "label": [0, 1, 1, 1] * 10})
    for limit, holds in ((0.7, True), (0.9, False)):
        rule = f"accuracy >= {limit}"
        assert bool(fp.check(rows, threshold=0.5, require=rule)) == holds
        assert bool(fp.constrain(rows, require=rule, confidence="none")) == holds


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"actions": {"approve", "decline"}}, "cannot be a set"),
        ({"key": {"a", "b"}}, "cannot be a set"),
        ({"actions": ["approve", "refer, urgently"]}, "no comma"),
    ],
)
def test_values_that_would_be_misread_are_refused(options, words):
    with pytest.raises(fp.FairpostError, match=words):
        fp.constrain(pd.DataFrame({"score": [0.5]}), maximize="accuracy", **options)
