"""`compare`, against pandas and scikit-learn."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import fairpost as fp
from fairpost.commands.compare import gather
from fairpost.metrics.language import parse_expression
from fairpost.metrics.merit import aim_of
from fairpost.reports.formats import render
from fairpost.tables.classes import Classes
from fairpost.tables.quantiles import Sketch
from fairpost.tables.scan import merge

RATIO = 'favorable_rate[race == "b"] / favorable_rate[race == "w"]'
DEFAULTS = "base_rate[decision == 0]"


def loans(rows=4000, seed=0):
    random = np.random.default_rng(seed)
    race = random.choice(["b", "w"], rows, p=[0.3, 0.7])
    risk, proxy = random.normal(size=rows), (race == "b") * 0.8

    def chance(x):
        return 1 / (1 + np.exp(1 - x))

    return pd.DataFrame(
        {
            "race": race,
            "w": random.integers(0, 4, rows),
            "label": (random.random(rows) < chance(1.5 * risk)) * 1,
            "score": chance(risk + proxy),
            "m_fair": chance(risk),
            "m_noisy": chance(risk + 1.5 * proxy + random.normal(size=rows)),
            "m_coarse": chance(risk + proxy).round(1),
        }
    )


ROWS = loans()


def run(rows=ROWS, **options):
    return fp.compare(rows, **{"candidate": "m_*", "favorable": 0, "favorable_rate": 0.7} | options)


def by_name(report, key="candidates"):
    return {record["candidate"]: record for record in report.table(key).records()}


@pytest.mark.parametrize("exact", [1 << 18, 100])
@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize(("favorable", "lower"), [(0, False), (1, False), (0, True), (1, True)])
def test_figures_are_those_of_pandas(favorable, lower, weight, exact, monkeypatch):
    monkeypatch.setattr(gather, "_EXACT_EACH", exact)
    monkeypatch.setattr("fairpost.tables.quantiles._BATCH_POINTS", 50)
    scores = ["score", "m_fair", "m_noisy", "m_coarse"]
    rows = ROWS.assign(**{name: 1 - ROWS[name] for name in scores if lower})
    options = {"favorable": favorable, "lower_is_positive": lower, "weight": weight}
    report = run(rows, favorable_rate=[0.3, 0.8], metric=[RATIO, DEFAULTS, "auc"], **options)
    rows = rows.loc[rows.index.repeat(rows.w)] if weight else rows
    records, sign = report.table("candidates").records(), 1 if bool(favorable) == lower else -1
    assert [r["candidate"] for r in records] == scores * 2
    for record in records:
        score = rows[record["candidate"]]
        cut = np.sort(sign * score)[int(np.ceil(record["asked_rate"] * len(rows) - 1e-9)) - 1]
        good = sign * score <= cut
        assert record["threshold"] == sign * cut
        assert record["favorable_rate"] == pytest.approx(good.mean())
        rates = good.groupby(rows.race).mean()
        assert record[RATIO].value == pytest.approx(rates.b / rates.w)
        assert record[DEFAULTS].value == pytest.approx(rows.label[good != favorable].mean())
        auc = roc_auc_score(rows.label, -score if lower else score)
        assert record["auc"].value == pytest.approx(auc, abs=1e-4 if exact == 100 else 1e-12)


def test_a_quantile_is_exact_however_the_rows_are_sorted(monkeypatch):
    monkeypatch.setattr("fairpost.tables.quantiles._BATCH_POINTS", 8)
    monkeypatch.setattr("fairpost.tables.quantiles._POINTS", 16)
    random = np.random.default_rng(0)
    for trial in range(40):
        values = random.standard_cauchy(900).round(trial % 4)
        values, weights = np.sort(values) if trial % 3 else values, random.integers(0, 5, 900) * 1.0
        batches = list(zip(np.split(values, 9), np.split(weights, 9), strict=True))
        sketch = Sketch.of(*batches[0], 20)
        for batch in batches[1:]:
            sketch = merge([sketch, Sketch.of(*batch, 20)])
        every = np.sort(values.repeat(weights.astype(int)))
        for share in (0.001, 0.25, 0.5, 0.999):
            bracket = sketch.bracket(share)
            found = bracket.quantile(*merge([bracket.count(*batch) for batch in batches]))
            assert found == every[int(np.ceil(share * len(every) - 1e-9)) - 1]


def test_at_most_three_passes(monkeypatch):
    from fairpost.tables import scan

    passes, original = [], scan._run
    monkeypatch.setattr(gather, "_EXACT_EACH", 100)
    monkeypatch.setattr(scan, "_run", lambda *args: passes.append(1) or original(*args))
    run(group="race", favorable_rate="0.6,0.7", require="std(w) > 0.1")
    assert len(passes) == 3


def test_marks_and_first_line():
    report = run(group="race", require="impact_ratio(race) >= 0.9")
    found = by_name(report)
    assert {"auc", "accuracy", "impact_ratio(race)"} <= found["score"].keys()
    assert [name for name in found if found[name]["meets"] == "yes"] == ["m_fair"]
    assert (found["m_fair"]["unbeaten"], found["m_noisy"]["unbeaten"]) == ("yes", "no")
    assert '"m_fair", impact_ratio(race) is' in report.findings[0]
    assert any('tied scores make "m_coarse"' in finding for finding in report.findings)
    assert by_name(report, "differences:auc")["m_noisy"]["finding"] == "worse"
    assert "Performance against disparity" in render(report, "html")


def test_the_paired_interval_is_near_the_normal_one_and_widens_for_many():
    found = by_name(run(metric="accuracy"), "differences:accuracy")["m_fair"]
    right = [(ROWS[c] > ROWS[c].quantile(0.7)) == ROWS.label for c in ("m_fair", "score")]
    change = right[0] * 1 - right[1]
    alone, of_many = found["difference"], found["best of many"]
    assert alone.value == pytest.approx(change.mean())
    assert alone.high - alone.value == pytest.approx(1.96 * change.sem(), rel=0.15)
    assert 1.1 < (of_many.high - alone.value) / (alone.high - alone.value) < 1.3


def test_a_key_counts_people():
    repeated = pd.concat([ROWS.assign(id=ROWS.index)] * 4)

    def width(rows, **options):
        found = by_name(run(rows, metric="auc", **options), "differences:auc")["m_fair"]
        return found["difference"].high - found["difference"].low

    assert width(repeated, key="id") == pytest.approx(width(ROWS), rel=0.2)
    assert width(repeated) == pytest.approx(width(ROWS) / 2, rel=0.2)


def test_without_a_rate_the_incumbent_keeps_its_decisions():
    for threshold in (None, 0.3):
        found = by_name(run(favorable_rate=None, threshold=threshold))
        share = (ROWS.score <= (threshold or 0.5)).mean()
        assert found["score"]["favorable_rate"] == found["m_fair"]["favorable_rate"] == share


def test_skipped_rows_move_no_cut_off():
    spoilt = ROWS.astype({"m_fair": object}).assign(amount="1")
    spoilt["m_fair"] = spoilt.m_fair.astype(str)
    spoilt.loc[:99, "m_fair"], spoilt.loc[100:299, "amount"] = "n/a?", "lots"
    found = run(spoilt, metric="sum(amount)", skip_invalid=True)
    expected = run(ROWS[300:].assign(amount=1), metric="sum(amount)")
    assert [r["threshold"] for r in by_name(found).values()] == [
        r["threshold"] for r in by_name(expected).values()
    ]


def test_probable_groups_and_stated_aims():
    rows = ROWS.assign(p_b=np.where(ROWS.race == "b", 1.0, 0), p_w=np.where(ROWS.race == "b", 0, 1))
    metrics = {"metric": RATIO, "minimize": "sum(label)[decision == 0]"}
    found = by_name(run(rows.drop(columns="race"), group_probs="race=p_*", **metrics))
    known = by_name(run(**metrics))
    assert found["m_fair"][RATIO].value == pytest.approx(known["m_fair"][RATIO].value)
    assert found["m_noisy"]["unbeaten"] == "no"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (RATIO, "nearer 1"),
        (DEFAULTS, "lower"),
        ("base_rate[decision == 1]", "higher"),
        ("equalized_odds(race)", "lower"),
        ('abs(tpr[race == "b"] - tpr[race == "w"])', "lower"),
        ("1 - accuracy", "lower"),
        ("tpr - 2 * fpr", "higher"),
        ("tpr + fpr", None),
        ("tpr * -1", None),
        ("sum(w)", None),
    ],
)
def test_which_way_is_better(text, words):
    aim = aim_of(parse_expression(text).node, Classes(("0", "1"), "1", "1"))
    assert (aim and aim.words) == words


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"candidate": None}, "nothing to compare"),
        ({"candidate": "score"}, "is the incumbent"),
        ({"candidate": "label"}, "is the label"),
        ({"candidate": "x_*"}, "no column matches"),
        ({"favorable_rate": 80}, "above 0 and below 1"),
        ({"threshold": 0.4}, "--threshold would have no effect"),
        ({"metric": "before(auc)"}, "needs the earlier rows"),
        ({"require": "auc >= 0"}, "no rows could fail"),
    ],
)
def test_refusals(options, words):
    with pytest.raises(fp.FairpostError, match=words):
        run(**options)


def test_the_program(tmp_path):
    ROWS.to_csv(path := tmp_path / "loans.csv")
    words = "--candidate m_* --favorable 0 --favorable-rate 0.7,0.8 --metric auc --format json"
    command = [sys.executable, "-m", "fairpost", "compare", path, *words.split()]
    records = json.loads(subprocess.check_output(command))["tables"]["candidates"]
    assert len(records) == 8
    assert records[0]["favorable_rate"] == 0.7
    assert records[0]["auc"]["value"] == pytest.approx(roc_auc_score(ROWS.label, ROWS.score))


def test_a_reversed_candidate_is_no_alternative():
    rows = ROWS.assign(m_fair=1 - ROWS.m_fair)
    report = run(rows, candidate="m_fair", group="race", require="impact_ratio(race) >= 0.9")
    assert by_name(report)["m_fair"]["meets"] == "unsure"
    assert "no candidate is clearly fairer" in report.findings[0]


def test_bins_follow_the_mass_of_a_rare_event_s_scores(monkeypatch):
    monkeypatch.setattr(gather, "_EXACT_EACH", 100)
    monkeypatch.setattr(gather, "_BINS", 128)
    rows = ROWS.assign(score=(ROWS.score**6).round(4))
    found = by_name(run(rows, metric="auc"))["score"]["auc"].value
    assert found == pytest.approx(roc_auc_score(rows.label, rows.score), abs=5e-4)
