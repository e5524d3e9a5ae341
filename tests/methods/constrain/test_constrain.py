"""`constrain` as people use it."""

import json
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import fairpost as fp
from fairpost.errors import FairpostError
from fairpost.methods.constrain.fit import result as fit_result
from fairpost.methods.constrain.gather import counting, features
from fairpost.methods.constrain.solver import thresholds

constrain = partial(fp.constrain, confidence="none")
ODDS = "equalized_odds(sex) <= 0.02"
PARITY = "demographic_parity(sex) <= 0.05"
FEATURES = ["age", "hours", "education_years", "occupation", "marital"]


@pytest.fixture(scope="module")
def adult(sample):
    return pd.read_parquet(sample / "adult_fit.parquet")


def decided(result):
    return pa.table(result.rows).to_pandas()


def parity_gap(rows):
    return np.ptp(rows.groupby("sex").decision.mean())


def accuracy(rows):
    return (rows.decision == rows.label).mean()


def test_the_written_rows_pass_check_and_apply_repeats_them(fairpost, sample):
    file = sample / "adult_fit.parquet"
    fit = ["--using=sex", "--key=id", "--confidence=none", "--policy=p.json", "-o", "fit.csv"]
    report = fairpost(
        "constrain", file, "--require", ODDS, *fit, "--format", "json", "--report", "r.html"
    ).json()
    fairpost("check", "fit.csv", "--require", ODDS)
    fairpost("apply", "p.json", file, "-o", "again.csv")
    assert Path("fit.csv").read_bytes() == Path("again.csv").read_bytes()
    assert "sex = Female: positive above" in fairpost("show", "p.json").stdout
    assert "ROC curves" in Path("r.html").read_text()
    assert "on new rows" in report["findings"][0] and "sex = Female" in report["findings"][0]
    rows = pd.read_csv("fit.csv")
    assert accuracy(rows) == pytest.approx(report["judged"]["optimum"], abs=0.002)
    men = rows[rows.sex == "Male"]
    lost = int(((men.score > 0.5) & (men.decision == 0)).sum())
    assert {row["group"]: row["lost"] for row in report["tables"]["who_pays"]}["sex = Male"] == lost


def test_a_conflict_is_named_writes_nothing_and_its_nearest_limits_work(fairpost, sample, adult):
    asked = ["recall >= 0.9", PARITY, "precision >= 0.8"]
    words = [word for text in asked for word in ("--require", text)]
    outputs = ["--confidence=none", "--policy", "p.json", "-o", "out.csv", "--format", "json"]
    file = sample / "adult_fit.parquet"
    ran = fairpost("constrain", file, *words, "--using", "sex", "--key", "id", *outputs, status=1)
    conflict = ran.json()["tables"]["conflict"]
    assert [row["requirement"] for row in conflict] == [asked[0], asked[2]]
    assert not list(Path().iterdir())
    for row in conflict:
        loosened = [row["nearest"] if text == row["requirement"] else text for text in asked]
        assert constrain(adult, require=loosened, using="sex", key="id").status == 0
    name, _, limit = conflict[0]["nearest"].split()
    tighter = [f"{name} >= {float(limit) + 0.002}", *asked[1:]]
    assert constrain(adult, require=tighter, using="sex", key="id").status == 1


def test_cells_too_small_for_whole_decisions_are_named(adult):
    options = {"require": "equalized_odds([sex, race]) <= 0.02", "using": ["sex", "race"]}
    result = constrain(adult, key="id", **options)
    assert "nearly constant" in result.report.findings[0]
    assert "sex = Female, race = Other" in result.report.findings[1]
    assert "--min-group-size" in result.report.findings[1]
    assert constrain(adult, key="id", min_group_size=500, **options).status == 0


def test_a_column_in_a_requirement_is_not_read(adult):
    result = constrain(adult, require=PARITY, key="id")
    assert parity_gap(decided(result)) <= 0.05
    blind = result.policy.apply(adult[["id", "score"]])
    assert decided(blind).decision.equals(decided(result).decision)
    assert any(finding.startswith("Levelling down") for finding in result.report.findings)


def test_order_and_format_do_not_change_the_policy(adult, tmp_path):
    adult.sample(frac=1, random_state=0).to_csv(tmp_path / "shuffled.csv", index=False)
    first, second = (
        constrain(data, require=ODDS, using="sex", key="id").policy.definition.rules
        for data in (adult, tmp_path / "shuffled.csv")
    )
    assert first == second


def test_a_weight_of_two_is_a_repeated_row_and_zero_a_removed_one(adult):
    rows = adult[:3000].assign(w=np.arange(3000) % 3)
    repeated = rows.loc[rows.index.repeat(rows.w)]
    weighted = decided(constrain(rows, require=PARITY, using="sex", weight="w"))
    plain = decided(constrain(repeated, require=PARITY, using="sex"))
    assert accuracy(weighted.loc[repeated.index]) == pytest.approx(accuracy(plain))


def test_deciles_need_a_lottery_and_may_run_the_other_way(sample):
    rows = pd.read_csv(sample / "compas.csv").drop(columns="decision")
    options = {"require": [ODDS, "0.3 <= selection_rate <= 0.35"], "using": "sex"}
    without = constrain(rows, score="decile", **options)
    assert without.status == 1 and "--key" in without.report.findings[1]
    rising = constrain(rows, score="decile", key="id", **options)
    falling = constrain(
        rows.assign(safety=11 - rows.decile),
        score="safety",
        lower_is_positive=True,
        key="id",
        **options,
    )
    assert decided(rising).decision.equals(decided(falling).decision)
    assert "positive below" in repr(falling.policy)


@pytest.mark.parametrize("key", ["id", None])
@pytest.mark.parametrize("text", ["precision >= 0.6", "impact_ratio(sex) >= 0.8"])
def test_selecting_nobody_meets_no_precision_or_ratio(adult, text, key):
    result = constrain(adult, minimize="selection_rate", require=text, using="sex", key=key)
    assert 0 < decided(result).decision.sum() < 20


def test_deciding_everyone_alike_is_the_first_finding(adult):
    result = constrain(adult, require="recall >= 1", maximize="selection_rate")
    assert "This policy decides everyone alike" in result.report.findings[0]


@pytest.mark.parametrize("text", ["tp + fp == 2000", "tp + fp < 2001"])
def test_a_budget_is_met_to_the_row(adult, text):
    rows = adult.assign(score=adult.score.round(1))
    assert 1980 < decided(constrain(rows, require=text, key="id")).decision.sum() <= 2000


def test_no_harm_keeps_every_group_where_it_began(adult):
    began = (adult.score > 0.5)[adult.label == 1].groupby(adult.sex).mean()
    free, kept = (
        decided(constrain(adult, require=ODDS, using="sex", key="id", no_harm=metric))
        .query("label == 1")
        .groupby("sex")
        .decision.mean()
        for metric in (None, "recall")
    )
    assert (free < began).any() and (kept >= began).all()


def test_confidence_makes_requirements_hold_in_the_population(adult):
    def holds(seed, confidence):
        rows = adult.sample(3000, replace=True, random_state=seed).assign(id=range(3000))
        result = constrain(rows, require=PARITY, using="sex", key="id", confidence=confidence)
        return parity_gap(decided(result.policy.apply(adult))) <= 0.05

    assert sum(holds(seed, 0.95) for seed in range(16)) >= 15
    assert sum(holds(seed, "none") for seed in range(16)) <= 12


def test_held_out_figures_expose_a_fit_to_noise():
    random = np.random.default_rng(0)
    rows = pd.DataFrame(
        {
            "g": np.arange(2000) % 100,
            "label": random.integers(2, size=2000),
            "score": random.random(2000),
        }
    )
    row = constrain(rows, maximize="accuracy", using="g").report.table("held_out").records()[0]
    assert row["fitted"] > 0.6 and row["held out"] == pytest.approx(0.5, abs=0.04)


def test_the_sweep_and_the_price_agree_with_separate_fits(adult):
    def optimum(limit):
        text = f"demographic_parity(sex) <= {limit}"
        facts = constrain(adult, require=text, using="sex", key="id").report.facts
        return next(fact.value for fact in facts if fact.key == "optimum")

    report = constrain(adult, require=PARITY, using="sex", key="id", sweep="0.04:0.06:0.01").report
    expected = [optimum(limit) for limit in (0.04, 0.05, 0.06)]
    assert [row["objective"] for row in report.table("sweep").records()] == pytest.approx(expected)
    assert report.table("prices").records()[0]["gains"] == pytest.approx(expected[2] - expected[1])


@pytest.mark.parametrize("key", ["id", None])
def test_features_beat_the_score_alone_without_reading_sex(adult, sample, key):
    result = constrain(adult[:6000], require=PARITY, feature=FEATURES, key=key)
    assert parity_gap(decided(result)) <= 0.05
    assert len(result.policy.definition.rules.members) <= (2 if key else 1)
    assert result.report.table("proxies").rows
    new = pd.read_parquet(sample / "adult_new.parquet")
    rows = decided(result.policy.apply(new.drop(columns="sex"))).assign(sex=new.sex)
    alone = decided(constrain(adult[:6000], require=PARITY, key=key).policy.apply(new))
    assert accuracy(rows) > accuracy(alone) + 0.015 and parity_gap(rows) < 0.08


def test_the_coarse_tallies_of_a_large_file_lose_little(adult, monkeypatch):
    fine = decided(constrain(adult, require=ODDS, using="sex", key="id"))
    monkeypatch.setattr(counting, "LARGE", 0)
    monkeypatch.setattr(thresholds, "FINE_ROWS", 0)
    monkeypatch.setattr(thresholds, "MAX_SHARES", 3000)
    coarse = decided(constrain(adult, require=ODDS, using="sex", key="id"))
    assert accuracy(coarse) == pytest.approx(accuracy(fine), abs=0.002)


def test_an_unseen_value_is_refused_or_pooled(adult):
    result = constrain(adult, require=PARITY, using="sex")
    with pytest.raises(FairpostError, match="never saw"):
        result.policy.apply(adult.assign(sex="X"))
    pooled = decided(result.policy.apply(adult.assign(sex="X"), unseen="pooled"))
    assert pooled.decision.mean() == pytest.approx(decided(result).decision.mean(), abs=0.002)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, "--require"),
        ({"maximize": "mcc"}, "nearest form that works is gmean"),
        ({"minimize": "predictive_parity(sex)"}, "min.precision"),
        ({"require": "demographic_parity(sex) >= 0.3"}, "a cap on a gap"),
        ({"require": "auc >= 0.8"}, "no decision changes"),
        ({"require": "tpr[label == 0] >= 0.5"}, "where label == 0"),
        ({"require": "tpr >= fpr", "sweep": "0.1"}, "ends in a number"),
        ({"require": PARITY, "sweep": "0:1:0"}, "START:STOP:STEP"),
        ({"no_harm": "tpr"}, "--group"),
        ({"maximize": "accuracy", "label": "race"}, "one score cannot choose"),
    ],
)
def test_what_cannot_be_done_is_refused_with_a_way_out(adult, options, words):
    with pytest.raises(FairpostError, match=words):
        constrain(adult[:2000], **options)


def test_a_policy_with_its_bands_out_of_order_is_refused(fairpost, adult, sample):
    constrain(adult, require=PARITY, using="sex").policy.save("p.json")
    policy = json.loads(Path("p.json").read_text())
    policy["rules"]["cells"][0]["bands"].append({"past": 0.999, "chance": 1})
    Path("p.json").write_text(json.dumps(policy))
    assert "bands must run" in fairpost("show", "p.json", status=2).stderr


@pytest.mark.parametrize("options", [{"using": "sex"}, {"feature": ["age", "marital"]}])
def test_skipped_rows_do_not_count_toward_a_requirement(adult, options):
    rows = adult[:2000].astype({"age": float, "id": float})
    rows.loc[(rows.sex == "Female") & (rows.label == 0) & (rows.hours > 40), ["age"]] = np.nan
    rows.loc[(rows.sex == "Male") & (rows.label == 0) & (rows.hours < 35), ["id"]] = np.nan
    result = decided(constrain(rows, require=PARITY, key="id", skip_invalid=True, **options))
    assert result.decision.isna().any() and 0.03 < parity_gap(result) <= 0.05


def test_a_correction_trained_on_a_sample_ends_near_the_limit_in_all_the_rows(adult, monkeypatch):
    monkeypatch.setattr(features, "SAMPLE_ROWS", 1500)
    # The keys choose the sample, which moves the accuracy by about 0.004 either way.
    keyed = (adult.assign(id=adult.id + shift) for shift in (0, 100_000, 200_000))
    fits = [decided(constrain(rows, require=PARITY, feature=FEATURES, key="id")) for rows in keyed]
    assert all(0.04 < parity_gap(rows) <= 0.05 for rows in fits)
    assert np.mean([accuracy(rows) for rows in fits]) > 0.83


def test_no_harm_knows_which_way_a_compound_figure_harms(sample):
    rows = pd.read_parquet(sample / "adult_fit.parquet")[:3000]
    asked = {"using": "sex", "maximize": "recall", "metric": "max(fp / count, by=sex)"}
    report = fp.constrain(rows, no_harm="fp / count", **asked).report
    assert report.metrics[asked["metric"]].value <= report.before[asked["metric"]].value
    with pytest.raises(fp.FairpostError, match="which way"):
        fp.constrain(rows, no_harm="tp + fp", **asked)


def test_no_harm_takes_a_column_whose_name_python_would_rewrite(sample):
    rows = pd.read_parquet(sample / "adult_fit.parquet")[:1000]
    plain, odd = (
        fp.constrain(rows.rename(columns={"sex": name}), using=name, no_harm="recall").rows.decision
        for name in ("sex", "nº")
    )
    assert plain.equals(odd)


def test_a_strict_limit_costs_one_row():
    rows = pd.DataFrame({"score": np.arange(10) / 10 + 0.05, "label": np.arange(10) // 5})
    assert constrain(rows, require="selection_rate < 0.5").rows.decision.sum() == 4


@pytest.mark.parametrize("reads", [{"using": "sex"}, {"feature": "age"}])
def test_the_refits_wait_for_the_report_and_read_no_rows(adult, tmp_path, monkeypatch, reads):
    refits, refit = [], fit_result.held_out_share
    monkeypatch.setattr(fit_result, "held_out_share", lambda x: refits.append(x) or refit(x))
    monkeypatch.setattr(features, "SAMPLE_ROWS", 500)
    path = tmp_path / "rows.parquet"
    adult[:2000].to_parquet(path)
    result = constrain(path, require=PARITY, key="id", **reads)
    assert result.status == 0 and not refits
    path.unlink()
    assert "held_out" in [getattr(section, "key", None) for section in result.report.sections]
    assert len(refits) == 1


@pytest.mark.parametrize("reads", ["using", "group"])
def test_no_harm_does_not_name_one_person_in_the_policy(reads, tmp_path):
    score = np.linspace(0.01, 0.99, 200)
    rows = pd.DataFrame({"score": score, "label": (score > 0.4) * 1, "g": ["a", "b"] * 100})
    rows.loc[190, "g"] = "Samoan"
    fit = fp.constrain(rows, no_harm="accuracy", **{reads: "g"})
    fit.policy.save(tmp_path / "p.json")
    assert "Samoan" not in (tmp_path / "p.json").read_text()
    assert (len(fit.policy.definition.requirements), fit.rows.decision[190]) == (2, 1)
