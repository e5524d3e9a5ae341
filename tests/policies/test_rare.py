"""A value or cell with under ten fitted rows is not named, and takes the pooled rule."""

import hashlib
import json

import numpy as np
import pandas as pd
import pytest

import fairpost as fp

PARITY = {"require": "demographic_parity(sex) <= 0.02", "key": "id"}
FITS = {
    "bands": lambda rows, **o: fp.constrain(rows, **PARITY, **o),
    "corrections": lambda rows, **o: fp.constrain(rows, feature="x", **PARITY, **o),
    "linear": lambda rows, **o: fp.regress(rows, **o),
    "linear with features": lambda rows, **o: fp.regress(rows, feature="x", **o),
    "list": lambda rows, **o: fp.prepend(rows, **o),
    "experts": lambda rows, **o: fp.prepend(rows, method="experts", key="id", **o),
    "plug_in": lambda rows, **o: fp.postshift(rows, oracle=rows[:400], maximize="f1", **o),
}


@pytest.fixture
def rows():
    random, n = np.random.default_rng(0), 1500
    sex, score = random.choice(["F", "M"], n), random.uniform(0.05, 0.8, n)
    score += 0.15 * (sex == "M")
    town = random.choice(["Ayr", "Bude"], n).astype(object)
    town[[0, 900]], town[1000:1009] = ["Quendale", "Ulsta"], "Zennor"
    columns = {"id": range(n), "sex": sex, "town": town, "score": score, "x": random.normal(size=n)}
    return pd.DataFrame({**columns, "label": (random.random(n) < score**2) * 1})


def saved(policy, path):
    policy.save(path)
    return path.read_text()


@pytest.mark.parametrize("kind", FITS)
def test_rare_values_are_decided_as_pooled_and_never_named(kind, rows, tmp_path):
    fit = FITS[kind](rows, using=["sex", "town"])
    text = saved(fit.policy, tmp_path / "p.json")
    policy = fp.Policy.load(tmp_path / "p.json")
    assert "Bude" in text
    assert not any(t in (text + str(policy)).lower() for t in ("quendale", "ulsta", "zennor"))
    again = policy.apply(rows, unseen="refuse")
    assert again.rows.decision.tolist() == fit.rows.decision.tolist()
    probe = rows.assign(sex=rows.sex[0], town=" QUENDALE")
    stranger = probe.assign(town="Nowhere")
    pooled = policy.apply(stranger, unseen="pooled").rows.decision
    assert policy.apply(probe, unseen="refuse").rows.decision.tolist() == pooled.tolist()
    with pytest.raises(fp.FairpostError, match=r"never saw.*Nowhere"):
        policy.apply(stranger, unseen="refuse")


def test_the_digest_is_as_documented_and_the_salt_follows_the_rows(rows, tmp_path):
    def rare(rows):
        policy = FITS["bands"](rows, using=["sex", "town"]).policy
        return json.loads(saved(policy, tmp_path / "p.json"))["rules"]["rare"]

    found = rare(rows)
    text = f"{found['salt']}{rows.sex[0].lower()}\x1fquendale"
    assert hashlib.sha256(text.encode()).hexdigest() in found["sha256"]
    assert rare(rows[::-1]) == found
    assert rare(rows[:-1])["salt"] != found["salt"]


@pytest.mark.parametrize("kind", ["bands", "linear"])
def test_one_persons_label_does_not_make_the_pooled_rule(kind, rows):
    rows = rows[~rows.town.isin(["Ulsta", "Zennor"])].copy()
    decided = []
    for label in (0, 1):
        rows.loc[0, "label"] = label
        policy = FITS[kind](rows, using=["sex", "town"]).policy
        decided.append(policy.apply(rows.assign(town="Nowhere"), unseen="pooled").rows.decision)
    assert np.abs(decided[0] - decided[1]).mean() < 0.01
    assert np.corrcoef(decided[0], rows.score)[0, 1] > 0.5


def test_rare_cells_get_the_least_squares_line_of_all_rows(rows):
    rows = rows.assign(label=3 * rows.score + 1 + rows.x / 10)
    decided = fp.regress(rows, using="town").rows.decision
    assert decided[0] == pytest.approx(
        np.polyval(np.polyfit(rows.score, rows.label, 1), rows.score[0])
    )


@pytest.mark.parametrize("common", [0, 30, 700])
@pytest.mark.parametrize("key", ["id", None])
def test_requirements_hold_however_many_rows_are_pooled(rows, common, key):
    rows["town"] = np.where(rows.id < common, "Ayr", (rows.id // 5).astype(str))
    fit = fp.constrain(rows, using="town", key=key, require="0.6 <= selection_rate <= 0.61")
    assert 0.6 <= fit.policy.apply(rows).rows.decision.mean() <= 0.61


def test_everyone_is_not_made_to_match_a_pooled_group(rows):
    rows.loc[~rows.town.isin(["Ayr", "Bude"]), "score"] = 0.05
    rows = rows[~rows.town.isin(["Ulsta", "Quendale"])]
    asked = {"using": "town", "key": "id", "require": "demographic_parity(town) <= 0.05"}
    refused = fp.constrain(rows, **asked)
    assert refused.status == 1
    assert "--min-group-size" in " ".join(refused.report.findings)
    assert fp.constrain(rows, min_group_size=10, **asked).rows.decision.mean() > 0.15


def test_rare_cells_among_rows_with_no_labels(rows):
    rows["label"] = rows.label.where((rows.score < 0.7) & (rows.town != "Zennor"))
    asked = {"favorable": 0, "maximize": "favorable_rate", "require": "false_omission_rate <= 0.1"}
    decided = fp.constrain(rows, using="town", key="id", **asked).rows
    assert decided.label[decided.decision == 0].fillna(1).mean() <= 0.1


def test_a_rare_category_of_a_feature_is_not_named(rows, tmp_path):
    for fit in (
        fp.constrain(rows, feature="town", **PARITY),
        fp.derandomize(rows, method="cluster", feature=["town", "x"], clusters=3),
    ):
        assert "Zennor" not in saved(fit.policy, tmp_path / "p.json")
