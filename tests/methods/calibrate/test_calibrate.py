"""`calibrate` on rows whose true probabilities are known."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit, softmax
from sklearn.metrics import log_loss, roc_auc_score

import fairpost as fp
from fairpost.methods.calibrate import gather
from fairpost.reports.formats import render

COLUMNS = {"using": "zone", "feature": "age"}


def people(rows, seed=0, off=1.0):
    """The model is too low for the old in the north, and for those who give no age."""
    random = np.random.default_rng(seed)
    zone = random.choice(["north", "south", "east"], rows)
    age = np.where(random.random(rows) < 0.1, np.nan, random.integers(18, 80, rows))
    model = random.normal(-1, 1.5, rows)
    truth = expit(model + off * (2 * ((zone == "north") & (age >= 55)) + np.isnan(age)))
    label = (random.random(rows) < truth) * 1
    columns = {"zone": zone, "age": age, "score": expit(model), "truth": truth, "label": label}
    return pd.DataFrame({"id": np.arange(rows), **columns})


def pets(rows, seed=0):
    random = np.random.default_rng(seed)
    zone, model = random.choice(["north", "south"], rows), random.normal(0, 1.5, (rows, 3))
    truth = softmax(0.7 * model + np.outer(zone == "north", [1.5, 0, 0]), axis=1)
    label = (random.random((rows, 1)) > truth.cumsum(axis=1)).sum(axis=1)
    names = np.array(["cat", "dog", "emu"])
    table = pd.DataFrame({"id": np.arange(rows), "zone": zone, "label": names[label]})
    for prefix, values in (("p", softmax(model, axis=1)), ("m", model), ("t", truth)):
        table[[f"{prefix}_{name}" for name in names]] = values
    return table


ROWS, NEW = people(5_000), people(5_000, seed=1)


@pytest.fixture(scope="module")
def fitted():
    return fp.calibrate(ROWS, **COLUMNS, metric=["log_loss", "auc"])


def as_json(report):
    return json.loads(render(report, "json"))


def saved(policy, path):
    policy.save(path)
    return Path(path).read_text()


def miss(policy, rows=NEW):
    return np.abs(policy.apply(rows).rows.decision - rows.truth).mean()


def test_it_mends_a_group_that_nobody_named(fitted):
    decided = fitted.policy.apply(NEW).rows.decision
    best, before, after = (log_loss(NEW.label, p) for p in (NEW.truth, NEW.score, decided))
    assert after - best < (before - best) / 5
    worst = as_json(fitted.report)["tables"]["furthest_off"][0]
    assert "zone = north" in worst["group"] and "age" in worst["group"]
    assert worst["before"] < worst["observed"]["low"] < worst["after"] < worst["observed"]["high"]
    assert "Where zone = north and" in str(fp.show(fitted.policy))
    assert render(fitted.report, "html").count("Reliability: ") >= 2


def test_figures_are_of_the_written_probabilities_and_before_is_the_models(fitted):
    applied = fitted.policy.apply(NEW, metric=["auc", "log_loss", "log_loss(of=score)"])
    for result in (fitted, applied):
        rows, metrics = result.rows, result.report.metrics
        assert metrics["log_loss"].value == pytest.approx(log_loss(rows.label, rows.decision))
        assert metrics["auc"].value == pytest.approx(roc_auc_score(rows.label, rows.decision))
    assert fitted.report.before["log_loss"].value == pytest.approx(log_loss(ROWS.label, ROWS.score))
    assert metrics["log_loss(of=score)"].value == pytest.approx(log_loss(NEW.label, NEW.score))
    plain = str(fitted.policy.apply(NEW).report)
    assert "log_loss" in plain and "calibration_error" in plain and "accuracy" not in plain
    assert fitted.policy.apply(NEW, require="calibration_error <= 0.001").status == fp.Status.FAILED
    assert len(fitted.policy.apply(NEW.drop(columns="label")).rows.decision) == len(NEW)


def test_the_saved_tables_read_by_hand_give_the_decisions(fitted, tmp_path):
    rules = json.loads(saved(fitted.policy, tmp_path / "policy.json"))["rules"]
    (own,), (zone, age) = rules["log_odds"], rules["axes"]
    rows = NEW[(NEW.score > 0.05) & (NEW.score < 0.6)]
    places = [
        np.searchsorted(np.float32(own["cuts"]), np.float32(rows.score), "right"),
        rows.zone.map(zone["values"].index).to_numpy(int),
        np.searchsorted(age["cuts"], rows.age, "right") + rows.age.isna().to_numpy(),
    ]
    z = logit(rows.score)
    z = np.interp(z, own["knots"], own["heights"]) if "knots" in own else z
    for table in own["tables"]:
        z = z + np.squeeze(table["shifts"])[tuple(places[axis] for axis in table["axes"])]
    np.testing.assert_allclose(fitted.policy.apply(NEW).rows.decision[rows.index], expit(z))


@pytest.mark.parametrize("seed", range(6))
def test_a_calibrated_model_comes_back_as_it_is_from_500_rows(seed):
    rows = people(500, seed, off=0)
    result = fp.calibrate(rows, **COLUMNS)
    assert result.rows.decision.equals(rows.score) and "unchanged" in result.report.findings[0]


@pytest.mark.parametrize(
    ("written", "options"),
    [
        (lambda p: expit(logit(p) + np.log(100)), {}),
        (lambda p: p**3, {}),
        (lambda p: 3 * logit(p), {"logits": True}),
        (lambda p: -3 * logit(p), {"logits": True, "lower_is_positive": True}),
        (lambda p: 1 - p**3, {"lower_is_positive": True}),
        (lambda p: 600 - 40 * logit(p), {"lower_is_positive": True}),
        (lambda p: 100 * p, {}),
        (lambda p: p / (1 - p), {}),
    ],
)
def test_the_score_alone_is_calibrated_on_any_scale_and_keeps_its_order(written, options):
    rows, new = (people(5_000, seed, off=0) for seed in (0, 1))
    policy = fp.calibrate(rows.assign(score=written(rows.score)), **options).policy
    decided = policy.apply(new.assign(score=written(new.score))).rows.sort_values("truth")
    assert np.abs(decided.decision - decided.truth).mean() < 0.02
    assert (np.diff(decided.decision) > 0).all()


def test_scores_of_0_and_1_mean_what_the_labels_say():
    rows = people(5_000, off=0)
    rows["score"] = (rows.score * 4).round() / 4
    decided = fp.calibrate(rows).rows.groupby("score")[["decision", "truth"]].mean()
    assert np.abs(decided.decision - decided.truth).max() < 0.05


def test_weights_undo_down_sampling():
    rows = people(10_000, off=0).query("label == 1 or id % 4 == 0")
    new = people(2_000, seed=1, off=0)
    assert miss(fp.calibrate(rows).policy, new) > 0.15
    assert miss(fp.calibrate(rows.assign(w=4 - 3 * rows.label), weight="w").policy, new) < 0.02


def test_a_key_keeps_copies_of_a_person_from_looking_like_evidence():
    rows = people(400, off=0)
    rows = pd.concat([rows.assign(visit=visit) for visit in range(10)], ignore_index=True)
    assert "unchanged" in fp.calibrate(rows, **COLUMNS, key="id").report.findings[0]


def test_the_policy_is_the_same_for_any_order_thread_count_and_format(tmp_path, monkeypatch):
    monkeypatch.setattr(gather, "_MOST_ROWS", 3_000)
    rows = ROWS.astype({"score": "float32"})
    rows.sample(frac=1, random_state=0).to_csv(tmp_path / "rows.csv", index=False)
    first = fp.calibrate(rows, **COLUMNS, jobs=1)
    second = fp.calibrate(tmp_path / "rows.csv", **COLUMNS, jobs=3, output=tmp_path / "o.parquet")
    assert saved(first.policy, tmp_path / "a.json") == saved(second.policy, tmp_path / "b.json")
    written = pd.read_parquet(tmp_path / "o.parquet").astype({"id": int}).sort_values("id")
    assert written.decision.tolist() == first.rows.decision.tolist()
    assert "a sample of 3,000 of the 5,000" in str(first.report)


def test_a_rare_value_is_not_named_and_an_unseen_one_gets_the_mean(tmp_path):
    rows = ROWS.assign(zone=ROWS.zone.mask(ROWS.id < 9, "Pitcairn"))
    policy = fp.calibrate(rows, **COLUMNS).policy
    assert "pitcairn" not in saved(policy, tmp_path / "policy.json").lower()
    zones = ["south", "Pitcairn", "Mars", " NORTH"]
    new = pd.DataFrame({"zone": zones, "age": 70, "score": 0.2})
    applied = policy.apply(new)
    south, rare, unseen, north = applied.rows.decision
    assert south < rare == unseen < north and "1 row with a value that" in str(applied.report)
    with pytest.raises(fp.FairpostError, match=r"never saw .*Mars"):
        policy.apply(new, unseen="refuse")


@pytest.mark.parametrize("options", [{"score": "p_*"}, {"score": "m_*", "logits": True}])
def test_several_classes_get_a_probability_each(options):
    new = pets(2_000, seed=1)
    applied = fp.calibrate(pets(4_000), using="zone", **options).policy.apply(
        new, metric="log_loss"
    )
    chances = applied.rows.iloc[:, new.shape[1] :]
    assert list(chances) == ["decision_cat", "decision_dog", "decision_emu"]
    np.testing.assert_allclose(chances.sum(axis=1), 1)
    assert np.abs(chances.to_numpy() - new.filter(regex="^t_").to_numpy()).mean() < 0.025
    assert applied.report.metrics["log_loss"].value == pytest.approx(log_loss(new.label, chances))


@pytest.mark.parametrize(
    ("rows", "model", "name"), [(ROWS, "score", "decision"), (pets(2_000), "p_*", "decision_*")]
)
def test_its_output_is_a_score_to_the_other_commands(rows, model, name):
    result = fp.calibrate(rows, score=model, using="zone", metric="log_loss", explain=True)
    loss, written = result.report.metrics["log_loss"].value, result.rows
    found = fp.report(written, score=name, metric="log_loss")
    assert found.metrics["log_loss"].value == pytest.approx(loss)
    for limit, status in ((loss + 1e-6, fp.Status.OK), (loss - 1e-6, fp.Status.FAILED)):
        assert fp.check(written, score=name, require=f"log_loss <= {limit}").status == status
    held = "gap(accuracy, by=zone) <= 0.3"
    decided = fp.constrain(written, score=name, using="zone", key="id", require=held).rows
    assert decided[list(written)].equals(written)
    assert set(decided.iloc[:, -1]) == set(rows.label)


@pytest.mark.parametrize(
    ("rows", "options", "words"),
    [
        (ROWS[:12], {}, "has 12 labelled rows"),
        (ROWS[:0], {}, "has no labelled rows"),
        (ROWS.assign(label=0), {}, "the same label"),
        (ROWS.assign(label=ROWS.truth), {}, "holds amounts"),
        (ROWS.assign(score=1 - ROWS.score), {}, "runs the wrong way"),
        (ROWS.assign(score=ROWS.score.mask(ROWS.id == 7, 99)), {}, '"99.0" is not a probability'),
        (ROWS, {"key": "zone"}, "3 different keys"),
        (ROWS, {"feature": "label"}, "cannot read the label"),
    ],
)
def test_refusals(rows, options, words):
    with pytest.raises(fp.FairpostError, match=words):
        fp.calibrate(rows, **options)


def test_the_program_prints_only_rows_and_apply_needs_no_lightgbm(fairpost):
    ROWS.to_parquet("rows.parquet")
    options = "--using zone --feature age --policy policy.json -o - --quiet"
    ran = fairpost("calibrate", "rows.parquet", *options.split())
    assert len(ran.stdout.splitlines()) == len(ROWS) + 1 and not ran.stderr
    apply = "-X importtime -m fairpost apply policy.json rows.parquet -o - --quiet"
    done = subprocess.run([sys.executable, *apply.split()], capture_output=True, text=True)
    assert done.stdout == ran.stdout
    assert not {"lightgbm", "sklearn", "scipy"} & set(done.stderr.split())
