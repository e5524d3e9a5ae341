"""`regress --method cenet` and `--method wasserstein`."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import log_softmax

from fairpost import FairpostError, Status, apply, regress
from fairpost.methods.regress.solver import adversarial
from fairpost.methods.regress.solver.adversarial import ADVERSARY_DECAY, GAIN, Examples, Game
from fairpost.methods.regress.solver.perceptron import Perceptron

METHODS = ["cenet", "wasserstein"]
GAP = "gap(mse, by=group)"


def random_perceptron(random, *widths):
    size = len(Perceptron.random(widths, random).parameters)
    return Perceptron.of(random.normal(size=size), widths)


def losses(game, batch):
    """What the network and the two heads minimize, written out plainly."""

    def penalty(player, decay):
        return decay / 2 * sum((weights**2).sum() for weights, _ in player.layers)

    def head_loss(head, seen):
        out, groups = head.forward(seen)[-1], range(len(game.shares))
        inside = [batch.groups == g for g in groups]
        if game.adversary == "cenet":
            return np.mean([-log_softmax(out, axis=1)[inside[g], g].mean() for g in groups])
        others = [(batch.groups >= 0) & ~rows for rows in inside]
        return np.mean([out[others[g], g].mean() - out[inside[g], g].mean() for g in groups])

    _, representation, output = game.network.forward(batch.inputs)
    squared = (output.clip(*game.limits) - batch.labels) ** 2
    joint = head_loss(game.joint_head, np.hstack([representation, batch.labels]))
    error = head_loss(game.error_head, squared)
    pull = game.strength * GAIN[game.adversary]
    return [
        squared.mean() - pull * (joint + error) + penalty(game.network, game.decay),
        joint + penalty(game.joint_head, ADVERSARY_DECAY),
        error + penalty(game.error_head, ADVERSARY_DECAY),
    ]


@pytest.mark.parametrize("adversary", METHODS)
@pytest.mark.parametrize(("strength", "limits"), [(0, (-9, 9)), (0.7, (-9, 9)), (2, (-1, 2))])
def test_gradients_match_finite_differences(adversary, strength, limits):
    random = np.random.default_rng(1)
    groups = random.integers(-1, 3, 40)
    batch = Examples(random.normal(size=(40, 3)), random.normal(size=(40, 1)), groups)
    players = [random_perceptron(random, *widths) for widths in ((3, 4, 1), (5, 6, 3), (1, 3))]
    game = Game(adversary, strength, 0.1, np.bincount(groups + 1)[1:] / 40, limits, *players)
    gradients = game.gradients(batch)
    assert len(gradients) == (3 if strength else 1)
    for place, gradient in enumerate(gradients):
        parameters, expected = players[place].parameters, []
        for i, value in enumerate(parameters.copy()):
            ends = []
            for parameters[i] in (value + 1e-6, value - 1e-6, value):
                ends.append(losses(game, batch)[place])
            expected.append((ends[0] - ends[1]) / 2e-6)
        assert gradient == pytest.approx(expected, rel=1e-5, abs=1e-6)


def test_the_critic_is_lipschitz():
    random = np.random.default_rng(0)
    critic, (a, b) = random_perceptron(random, 3, 8, 2), random.normal(size=(2, 2000, 3))

    def steepest():
        rise = np.abs(critic.forward(a)[-1] - critic.forward(b)[-1]).max(axis=1)
        return (rise / np.linalg.norm(a - b, axis=1)).max()

    assert steepest() > 1
    critic.make_lipschitz()
    assert steepest() <= 1


@pytest.fixture(scope="module")
def crime(sample):
    return pd.read_parquet(sample / "crime_fit.parquet")


def fitted(rows, method="wasserstein", **options):
    return regress(rows, method=method, feature="x_*", group="group", quiet=True, **options)


@pytest.mark.parametrize("method", METHODS)
def test_strength_narrows_the_gap_on_new_rows_without_the_group(method, crime, sample):
    def judged(strength):
        policy = fitted(crime, method, strength=strength).policy
        new = pd.read_parquet(sample / "crime_new.parquet")
        decided = apply(policy, new.drop(columns="group"), quiet=True).rows["decision"]
        errors = (np.asarray(decided) - new.label) ** 2
        return 1 - errors.mean() / new.label.var(), np.ptp(errors.groupby(new.group).mean())

    (fit, gap), (fairer_fit, narrower) = judged(0), judged(2)
    assert fit > 0.55
    assert narrower < 0.8 * gap
    assert fairer_fit > 0.2


def test_training_repeats_for_a_seed_in_any_row_order(crime):
    first = np.asarray(fitted(crime).rows["decision"])
    assert (np.asarray(fitted(crime[::-1]).rows["decision"])[::-1] == first).all()
    assert (np.asarray(fitted(crime, seed=1).rows["decision"]) != first).any()


def test_the_saved_weights_predict_as_documented_in_any_batch(fairpost, sample, crime):
    options = ("--method", "cenet", "--feature", "x_*", "--group", "group", "--policy", "p.json")
    fairpost("regress", sample / "crime_fit.parquet", *options, "-o", "fit.parquet")
    written = pd.read_parquet("fit.parquet").decision.to_numpy()
    with open("p.json") as saved:
        rules = json.load(saved)["rules"]
    inputs = [
        (crime[f["column"]] - f["mean"]) / f["scale"] for f in [*rules["features"], rules["score"]]
    ]
    expected = rules["intercept"] + sum(
        unit["output"] * np.maximum(0, unit["offset"] + np.dot(unit["weights"], inputs))
        for unit in rules["units"]
    )
    assert written == pytest.approx(expected, abs=1e-4)
    for size in (1, 7):
        alone = apply("p.json", crime[:size], quiet=True).rows["decision"]
        assert (np.asarray(alone) == written[:size]).all()


def test_a_requirement_picks_the_strength_on_held_out_rows(crime, monkeypatch):
    monkeypatch.setattr("fairpost.methods.regress.fit.network.STRENGTHS", (0.0, 4.0))
    result = fitted(crime, require=f"{GAP} <= 0.012", confidence="none")
    assert result.report.verdicts[0].outcome == "pass"
    sweep = result.report.table("sweep").records()
    weakest = min(row["strength"] for row in sweep if row["gap in mse"].value <= 0.012)
    assert 0 < weakest < 4
    assert f"strength {weakest:g} " in " ".join(result.report.findings)
    monkeypatch.setattr("fairpost.methods.regress.fit.network.STRENGTHS", (0.0,))
    refused = fitted(crime, require=f"{GAP} <= 0.012")
    assert refused.report.status == Status.FAILED
    assert "held-out" in refused.report.findings[0]


def test_a_feature_that_is_the_group_is_named_first(crime):
    result = fitted(crime.assign(x_code=(crime.group == "more_black") * 2.5 - 1))
    assert ". The feature x_code reveals group" in result.report.findings[0]


def test_a_sample_of_repeated_rows_with_no_score_and_a_0_1_label(monkeypatch):
    monkeypatch.setattr("fairpost.methods.regress.gather.sample.SAMPLE_ROWS", 3000)
    random = np.random.default_rng(0)
    x = random.integers(3, size=20_000)
    label = (random.random(len(x)) < x / 2) * 1
    group = random.choice(["a", "b", "c", None], len(x))
    result = fitted(pd.DataFrame({"x_": x, "label": label, "group": group}), strength=0.3)
    found = np.asarray(result.rows["decision"])
    assert "a sample of 3,000 rows" in result.report.findings[1]
    assert found == pytest.approx(x / 2, abs=0.06)
    assert found.min() >= 0 and found.max() <= 1


def test_a_network_has_no_cells(crime):
    with pytest.raises(FairpostError, match="--feature"):
        fitted(crime, using="group")


def test_the_adversary_sees_only_the_compared_groups(crime, monkeypatch):
    seen = []

    def train(examples, *arguments, **keywords):
        seen.append(np.bincount(examples.groups + 1).tolist())
        return adversarial.train(examples, *arguments, **keywords)

    monkeypatch.setattr("fairpost.methods.regress.fit.network.train", train)
    groups = ["a", " A", "b", "b", "b", None, "b"] * 40 + ["c"] * 5
    fitted(crime[:285].assign(group=groups), min_group_size=6)
    assert seen == [[45, 80, 160]]
