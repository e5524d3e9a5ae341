"""`--against`, `before(…)`, the stability index, and asked figures by group and period."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import fairpost as fp
from fairpost.reports.formats import render
from fairpost.reports.model import Chart


def period(rows, seed, shift=0.0):
    random = np.random.default_rng(seed)
    sex, risk = random.choice(["F", "M"], rows), random.normal(size=rows)
    score = 1 / (1 + np.exp(-risk - shift * (sex == "F")))
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(0, 180, rows), "D")
    label = (random.random(rows) < 1 / (1 + np.exp(-2 * risk))) * 1
    columns = {"sex": sex, "score": score, "label": label, "decision": (score > 0.5) * 1}
    return pd.DataFrame({**columns, "day": days, "loan": random.gamma(2, 100, rows)})


OLD, NEW = period(3000, 0), period(2000, 1, shift=1.5)
NO_WORSE = "accuracy >= before(accuracy) - 0.01"


def accuracy(rows):
    return (rows.label == rows.decision).mean()


def psi(new, old):
    cuts = np.quantile(OLD.score, np.arange(1, 10) / 10, method="inverted_cdf")
    now, then = (np.bincount(np.searchsorted(cuts, x.score)) / len(x) for x in (new, old))
    return ((now - then) * np.log(now / then)).sum()


def records(report, key, *names):
    return {tuple(r[name] for name in names): r for r in report.table(key).records()}


def test_both_periods_and_their_difference():
    old = OLD.assign(sex=OLD.sex.str.lower())
    report = fp.report(NEW, against=old, group="sex", metric=["auc", "average(loan)"])
    overall = records(report, "against", "metric")
    assert overall["auc",]["old"].value == pytest.approx(roc_auc_score(OLD.label, OLD.score))
    change = overall["average(loan)",]["difference"]
    assert change.value == pytest.approx(NEW.loan.mean() - OLD.loan.mean())
    change = overall["accuracy",]["difference"]
    error = sum((x.label == x.decision).sem() ** 2 for x in (NEW, OLD)) ** 0.5
    assert change.value == pytest.approx(accuracy(NEW) - accuracy(OLD))
    assert change.high - change.low == pytest.approx(2 * 1.96 * error, rel=0.1)
    women = [x[x.sex == "F"] for x in (NEW, OLD)]
    found = records(report, "against:sex", "metric", "group")["accuracy", "F"]
    assert [found["new"].value, found["old"].value] == pytest.approx([*map(accuracy, women)])
    stability = records(report, "stability", "group")
    assert stability["all",]["psi"].value == pytest.approx(psi(NEW, OLD))
    assert stability["sex = F",]["psi"].value == pytest.approx(psi(*women))
    assert stability["sex = M",]["psi"].low == 0 < stability["sex = F",]["psi"].low
    assert "the false positive rate rose from 21.5% to 55.6%" in report.findings[0]


def test_two_copies_do_not_share_their_draws():
    report = fp.report(OLD, against=OLD.copy())
    change = records(report, "against", "metric")["accuracy",]["difference"]
    error = 2**0.5 * (OLD.label == OLD.decision).sem()
    assert change.high == pytest.approx(1.96 * error, rel=0.15)
    assert report.table("stability").rows[0][-1].value == 0


def test_new_rows_may_lack_labels_scores_and_groups():
    new = NEW.drop(columns=["label", "score"]).replace({"sex": {"M": "X"}})
    report = fp.report(new, against=OLD, group="sex")
    assert [row[:2] for row in report.table("against:sex").rows] == [["selection_rate", "F"]]
    assert 'Values of sex only in the earlier rows: "M".' in report.table("against:sex").notes
    recoded = fp.report(NEW.assign(sex=NEW.sex + "2"), against=OLD, group="sex")
    assert 'Values of sex only in the new rows: "F2", "M2".' in recoded.table("against").notes


def test_the_first_line_allows_for_the_number_of_figures():
    new = OLD.assign(decision=OLD.decision.where(OLD.index % 17 > 0, 1)).drop(columns="label")
    assert fp.report(new, against=OLD).findings[0].startswith("Since")
    report = fp.report(new, against=OLD, metric=[f"average(loan) + {n}" for n in range(9)])
    assert records(report, "against", "metric")["selection_rate",]["difference"].low > 0
    assert report.findings[0].startswith("No overall figure has changed")


def test_a_change_in_one_group_is_not_lost_in_the_total():
    old = OLD.drop(columns="label").assign(zone=OLD.index % 10)
    new = old.assign(decision=old.decision.where(old.zone != 0, 1).where(old.zone != 1, 0))
    old = pd.concat([old, new.assign(zone=new.zone + 10)], ignore_index=True)
    new = pd.concat([new, old[old.zone >= 10]], ignore_index=True)
    first = fp.report(new, against=old, group="zone").findings[0]
    assert first.startswith("No overall figure has changed")
    assert "but where zone = " in first


def test_a_regression():
    new, old = (x.assign(label=x.loan, decision=x.loan * x.score) for x in (NEW, OLD))
    found = records(fp.report(new, against=old), "against", "metric")["mae",]
    assert found["old"].value == pytest.approx((old.label - old.decision).abs().mean())
    found = records(fp.report(new.drop(columns="label"), against=old), "against", "metric")
    assert found["average(decision)",]["old"].value == pytest.approx(old.decision.mean())


def status(require, new=NEW, old=OLD, **options):
    return fp.check(new, against=old, require=require, **options).status


def test_the_gate():
    assert (status(NO_WORSE), status(NO_WORSE, OLD, NEW)) == (1, 0)
    assert status("accuracy >= before(accuracy)", OLD, OLD[::-1]) == 0
    assert status(NO_WORSE, OLD, OLD.copy(), confidence=0.95) == 3
    assert status(NO_WORSE, OLD, NEW, confidence=0.95) == 0
    assert status("demographic_parity(sex) <= before(demographic_parity(sex)) + 0.05") == 1


def test_true_is_the_class_1():
    assert status(NO_WORSE, OLD.astype({"label": bool, "decision": bool}), NEW) == 0


def test_more_favorable_than_before_needs_a_direction():
    rule = "favorable_rate >= before(favorable_rate)"
    assert [status(rule), status(rule, favorable=1), status(rule, favorable=0)] == [3, 0, 1]


def test_one_end_of_a_band_may_be_out_of_reach():
    assert status("before(fnr) - 0.4 <= fnr <= before(fnr) + 0.4") == 0


def test_before_inside_groups_and_subsets():
    worst, men = "max(before(accuracy) - accuracy, by=sex)", 'before(accuracy)[sex == "m"]'
    found = fp.check(NEW, against=OLD, require=f"{worst} <= 0.02", metric=[worst, men]).metrics
    drops = (accuracy(OLD[OLD.sex == s]) - accuracy(NEW[NEW.sex == s]) for s in "FM")
    assert found[worst].value == pytest.approx(max(drops))
    assert found[worst].low < found[worst].value < found[worst].high
    assert found[men].value == pytest.approx(accuracy(OLD[OLD.sex == "M"]))


def test_probable_groups():
    new, old = (
        x.assign(p_F=x.sex == "F", p_M=x.sex == "M").astype({"p_F": float, "p_M": float})
        for x in (NEW, OLD)
    )
    text = 'before(accuracy[g == "F"])'
    report = fp.report(new, against=old, group_probs="g=p_*", metric=text)
    found = report.metrics[text]
    assert [found.value, found.weighted] == pytest.approx([accuracy(OLD[OLD.sex == "F"])] * 2)
    expected = psi(NEW[NEW.sex == "F"], OLD[OLD.sex == "F"])
    assert records(report, "stability", "group")["g = F",]["psi"].value == pytest.approx(expected)


@pytest.mark.parametrize(
    ("require", "old", "words"),
    [
        (NO_WORSE, NEW.assign(label=NEW.label.where(NEW.index % 2 == 0)), "have no label"),
        ("max(before(tpr) - tpr, by=sex) < 0.5", NEW[NEW.sex == "F"], "too few earlier rows"),
        (
            "max(before(tpr) - tpr, by=sex) < 0.5",
            pd.concat([OLD, NEW.assign(sex="X")], ignore_index=True),
            "40.0% of the rows are in groups with too few new rows to compare, such as sex = X",
        ),
        ('count - before(count[sex == "X"]) >= 10', NEW, "in the earlier rows, no rows"),
    ],
)
def test_thin_earlier_rows_never_pass(require, old, words):
    report = fp.check(OLD, against=old, require=require)
    assert report.status == 3
    assert words in report.verdicts[0].reason


@pytest.mark.parametrize(
    ("require", "old", "words"),
    [
        (NO_WORSE, None, "needs the earlier rows"),
        ("accuracy >= 0.5", OLD, "--against would have no effect"),
        ("before(accuracy) >= 0.5", OLD, "no new rows could fail"),
        ("accuracy >= before(accuracy) - 1", OLD, "no rows could fail"),
        ("accuracy <= 5 * before(accuracy)", OLD, "no new rows could fail this, since 5"),
        ("accuracy >= before(before(accuracy))", OLD, "takes one figure"),
        (NO_WORSE, OLD.drop(columns="decision"), 'has a column "decision" and'),
        (NO_WORSE, OLD.drop(columns="label"), "needs labels"),
        (
            NO_WORSE,
            OLD.assign(label=np.array([*"abc"])[OLD.index % 3], decision="a"),
            "the classes",
        ),
        (NO_WORSE, OLD.assign(decision=1 - OLD.decision), "run against the label"),
        ("auc >= before(auc)", OLD.assign(score=1 - OLD.score), "runs the wrong way"),
        ("gap(tpr, by=sex) <= before(gap(tpr, by=sex))", OLD.drop(columns="sex"), "no column"),
    ],
)
def test_refusals(require, old, words):
    with pytest.raises(fp.FairpostError, match=words):
        status(require, old=old)


def test_a_fit_has_no_earlier_rows():
    with pytest.raises(fp.FairpostError, match="needs the earlier rows"):
        fp.constrain(NEW.drop(columns="decision"), require=NO_WORSE)


@pytest.mark.parametrize("unit", ["day", "week", "month", "quarter", "year"])
def test_asked_figures_by_group_and_period(unit):
    asked = ["auc", "gap(selection_rate, by=sex)"] if unit == "month" else ["average(loan)"]
    report = fp.report(NEW, group=["sex", "day"], bins=f"day={unit}", metric=asked)
    charts = [section for section in report.sections if isinstance(section, Chart)]
    assert [chart.y_label for chart in charts] == asked
    assert list(charts[0].series[0].x) == sorted(set(charts[0].series[0].x))
    if unit == "month":
        months = NEW.groupby(NEW.day.dt.month)
        assert charts[0].series[0].y == pytest.approx(
            [roc_auc_score(rows.label, rows.score) for _, rows in months]
        )
        assert report.table("metrics:sex").columns == ["sex", "rows", "auc"]
        assert ">2024-03</span>" in render(report, "html")


def test_the_line_runs_over_both_periods():
    old = OLD.assign(day=OLD.day - pd.Timedelta(days=366))
    report = fp.report(NEW, against=old, group="day", bins="day=quarter", metric="accuracy")
    (chart,) = (section for section in report.sections if isinstance(section, Chart))
    lines = {series.name: series.y for series in chart.series if series.style == "line"}
    quarters = old.groupby(old.day.dt.to_period("Q"))
    assert lines["earlier rows"] == pytest.approx([accuracy(rows) for _, rows in quarters])


def test_suppressed_groups_stay_hidden():
    rows = NEW.assign(sex=NEW.sex.where(NEW.index > 4, "X"))
    asked = ["f1", "f1[loan > 20]"]
    table = fp.report(rows, group="sex", metric=asked, suppress=10).table("metrics:sex")
    assert table.columns == ["sex", "rows", "f1"]
    assert table.records()[-1]["f1"] is None


def test_the_program(tmp_path):
    NEW.to_parquet(tmp_path / "new.parquet"), OLD.to_csv(tmp_path / "old.csv")

    def run(*words):
        command = [sys.executable, "-m", "fairpost", "check", "new.parquet", "--against", "old.csv"]
        return subprocess.run([*command, *words], cwd=tmp_path, capture_output=True, text=True)

    assert run("--require", NO_WORSE).returncode == 1
    assert "would write over" in run("--require", NO_WORSE, "--junit", "old.csv").stderr
    with pytest.raises(fp.FairpostError, match="is the input itself"):
        status(NO_WORSE, tmp_path / "old.csv", f"{tmp_path}/./old.csv")
