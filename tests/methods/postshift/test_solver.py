"""The optimizer against oracles whose best answer is known."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog
from sklearn.linear_model import LogisticRegression

from benchmarks.quality.postshift_rival import TASKS, ours, rival
from fairpost.methods.postshift.solver import choose
from fairpost.methods.postshift.solver.basis import soft_clusters
from fairpost.methods.postshift.solver.choose import BLOCKS, choose_held_out, choose_in_sample
from fairpost.methods.postshift.solver.elicit import DiagonalWeights, FullWeights
from fairpost.methods.postshift.solver.oracle import CellMetric, Oracle
from fairpost.methods.postshift.solver.probes import LARGE, SMALL, choose_probes
from fairpost.methods.postshift.solver.recalibrate import recalibrate
from fairpost.methods.postshift.solver.rows import RuleMixture, ScoredRows
from fairpost.methods.postshift.solver.search import Elicitation, fewest_queries, search
from fairpost.policies.lowered.evaluation import evaluate_all
from fairpost.tables.batch import Batch, Reading
from fairpost.tables.features import Feature
from fairpost.tables.read.parts import TablePart


def calibrated(seed, classes, count, groups=2):
    """Rows and labels. The basis overlaps, and its last function is empty."""
    random = np.random.default_rng(seed)
    scores = random.dirichlet(np.full(classes, 0.7), count).T
    labels = (random.random(count) > scores.cumsum(axis=0)).sum(axis=0)
    group = random.integers(groups, size=count)
    basis = np.vstack([np.ones(count), group == np.arange(groups + 1)[:, None]])
    return ScoredRows.of(scores, basis, np.ones(count)), labels


def problem_of(rows, labels, weights="auto", budget=500):
    return Elicitation(rows, rows.with_labels(labels), weights, budget)


def recalls(labels, chances, mass=None):
    mass = np.ones(len(labels)) if mass is None else mass
    right = chances[labels, np.arange(len(labels))]
    with np.errstate(invalid="ignore"):
        return np.bincount(labels, right * mass) / np.bincount(labels, mass)


def gmean(labels, chances, mass=None):
    found = recalls(labels, chances, mass)
    return float(found.prod() ** (1 / len(found)))


def accuracy(labels, chances, mass=None):
    return float(np.average(chances[labels, np.arange(len(labels))], weights=mass))


def by_cell(metric, rows, labels):
    """The metric as one of the confusion matrix, each entry of which is a row with a weight."""
    classes = len(rows.scores)
    label, decision = np.divmod(np.arange(classes**2), classes)
    decided, of_label = np.eye(classes)[:, decision], np.eye(classes)[:, labels]

    def values(masses):
        return np.apply_along_axis(lambda mass: metric(label, decided, mass), 0, masses)

    return CellMetric(lambda mass, h: (of_label * mass @ h.T).ravel(), values, rows.mass)


def held_out_fit(metric, rows, labels, lottery=True, shown=True):
    blocks = np.arange(len(labels)) % BLOCKS
    problem = replace(problem_of(rows, labels), labels=labels if shown else None)
    return choose_held_out(by_cell(metric, rows, labels), problem, blocks, lottery=lottery)


def by_group(weights):
    """Each of two groups' weights, less what changes no decision."""
    matrices = weights[0] + weights[1:3]
    matrices = matrices - matrices.mean(axis=2, keepdims=True)
    return matrices / np.linalg.norm(matrices)


@settings(max_examples=15)
@given(st.integers(0, 1000), st.integers(2, 5), st.booleans())
def test_a_linear_oracle_gives_its_true_weights(seed, classes, diagonal):
    rows, labels = calibrated(seed, classes, 300)
    true = np.random.default_rng(seed).uniform(0.1, 3, (4, classes, classes))
    outcomes = np.eye(classes)[:, labels] if diagonal else rows.scores
    if diagonal:
        true *= np.eye(classes)
        form = DiagonalWeights(rows, SMALL, 500, rows.with_labels(labels))
    else:
        form = FullWeights(rows, SMALL, 500)
    oracle = Oracle(lambda h: 7 + np.einsum("bn,in,bij,jn", rows.basis, outcomes, true, h), 500)
    found = form.elicit(oracle, rows.own_weights(), 0, focused=seed % 2 == 1)
    np.testing.assert_allclose(by_group(found), by_group(true), atol=1e-6)
    assert oracle.spent <= form.queries


@pytest.mark.parametrize("hard", [False, True])
def test_a_start_that_never_predicts_two_classes_does_no_harm(hard):
    fair, labels = calibrated(1, 4, 2000)
    skewed = fair.scores * np.array([1, 1, 1e-2, 1e-2])[:, None]
    skewed[0] += 0.02
    rows = ScoredRows.of(skewed, fair.basis[:1], fair.mass)
    assert gmean(labels, rows.plug_in(rows.own_weights())) == 0

    def metric(chances):
        return gmean(labels, np.eye(4)[:, chances.argmax(axis=0)] if hard else chances)

    fit = choose_in_sample(metric, problem_of(rows, labels), lottery=False)
    assert fit.search.probes.drawn == hard
    assert metric(fit.mixture.chances(rows)) > 0.85 * gmean(
        labels, fair.plug_in(fair.own_weights())
    )


@settings(max_examples=30)
@given(
    st.integers(0, 1000), st.integers(2, 4), st.integers(0, 80), st.integers(0, 2), st.booleans()
)
def test_any_oracle_stays_in_budget_and_is_never_made_worse(seed, classes, spare, kind, rough):
    rows, labels = calibrated(seed, classes, 60)
    weights = ("auto", "full", "diagonal")[kind]
    budget, asked = fewest_queries(classes, weights) + spare, []

    def metric(chances):
        value = recalls(labels, chances).min()
        return float(np.sin(1e5 * value) if rough else value)

    def counted(chances):
        asked.append(chances.tobytes())
        np.testing.assert_allclose(chances.sum(axis=0), 1)
        assert chances.min() >= 0
        return metric(chances)

    problem = replace(
        problem_of(rows, labels, weights, budget), labels=labels if seed % 2 else None
    )
    fit = choose_in_sample(counted, problem, lottery=True)
    assert len(set(asked)) == len(asked) == fit.search.queries <= budget
    assert metric(fit.mixture.chances(rows)) >= metric(rows.plug_in(rows.own_weights()))
    assert len(fit.mixture.shares) <= 3


def test_probes_are_small_only_for_an_oracle_that_answers_them():
    rows, labels = calibrated(2, 2, 500)
    noise = np.random.default_rng(0)
    metrics = {
        "smooth": lambda h: accuracy(labels, h),
        "rounded": lambda h: round(accuracy(labels, h), 3),
        "noisy": lambda h: accuracy(labels, h) + noise.normal(0, 1e-3),
        "steps": lambda h: float((h.argmax(axis=0) == labels).mean()),
    }
    chosen = [choose_probes(Oracle(metric, 9), rows) for metric in metrics.values()]
    assert chosen == [SMALL, LARGE, LARGE, LARGE]


def test_the_best_threshold_is_found_to_within_the_noise():
    rows, labels = calibrated(3, 2, 20_000, groups=1)
    odds = rows.scores * np.array([[1], [0.2]])
    rows = ScoredRows.of(odds, rows.basis[:1], rows.mass)
    cuts = np.linspace(0.01, 0.99, 197)
    best = max(gmean(labels, np.eye(2)[:, (rows.scores[1] > cut) * 1]) for cut in cuts)
    assert gmean(labels, rows.plug_in(rows.own_weights())) < best - 0.04
    assert gmean(labels, held_out_fit(gmean, rows, labels).mixture.chances(rows)) > best - 0.003


def test_tied_scores_get_a_lottery_as_good_as_the_linear_program():
    random = np.random.default_rng(4)
    levels, level = np.array([0.1, 0.4, 0.9]), random.choice(3, 4000, p=[0.2, 0.6, 0.2])
    labels = (random.random(4000) < levels[level]) * 1
    rows = ScoredRows.of(
        np.stack([1 - levels[level], levels[level]]), np.ones((1, 4000)), np.ones(4000)
    )
    negative, positive = (np.bincount(level[labels == y]) / (labels == y).sum() for y in (0, 1))
    limits = [[*-positive, 1], [*negative, 1]]
    best = -linprog([0, 0, 0, -1], A_ub=limits, b_ub=[0, 1], bounds=(0, 1)).fun

    def worst(labels, chances, mass=None):
        return float(recalls(labels, chances, mass).min())

    single = max(worst(labels, np.eye(2)[:, (level >= cut) * 1]) for cut in range(4))
    mixed, plain = (held_out_fit(worst, rows, labels, lottery).mixture for lottery in (True, False))
    assert worst(labels, mixed.chances(rows)) > best - 0.02 > single + 0.1
    assert plain.shares == (1,)
    assert worst(labels, plain.chances(rows)) == pytest.approx(single)


def test_a_hundred_rows_cost_a_perfect_model_little_and_are_reported_honestly():
    new, new_labels = calibrated(99, 2, 20_000, groups=4)
    own = accuracy(new_labels, new.plug_in(new.own_weights()))
    tested, promised, fitted = [], [], []
    for seed in range(30):
        rows, labels = calibrated(seed, 2, 100, groups=4)
        fit = held_out_fit(accuracy, rows, labels)
        tested.append(accuracy(new_labels, fit.mixture.chances(new)))
        promised.append(accuracy(labels, fit.held_out_chances))
        fitted.append(fit.search.values[fit.name])
    assert np.mean(tested) > own - 0.005
    assert np.mean(promised) < np.mean(fitted)
    assert np.mean(promised) == pytest.approx(np.mean(tested), abs=0.02)


@pytest.mark.parametrize("shown", [True, False])
def test_a_last_fit_that_goes_astray_is_not_returned(monkeypatch, shown):
    fair, labels = calibrated(7, 3, 600)
    rows = ScoredRows.of(fair.scores * np.array([[1], [1], [0.02]]), fair.basis[:1], fair.mass)

    def astray(oracle, problem, probes):
        found = search(oracle, problem, probes)
        if problem.rows.mass.all():
            usual, poor = next(iter(found.candidates)), rows.own_weights() * [1, 1, 2]
            found.candidates[usual] = RuleMixture((poor,))
            found.values[usual] = gmean(labels, rows.plug_in(poor))
            assert found.values["own"] < found.values[usual] < 0.45
        return found

    monkeypatch.setattr(choose, "search", astray)
    assert (
        gmean(labels, held_out_fit(gmean, rows, labels, shown=shown).mixture.chances(rows)) > 0.55
    )


@pytest.mark.parametrize(
    ("task", "draw"),
    [
        pytest.param(TASKS[0], 15, id="the model is ahead on held-out rows"),
        pytest.param(TASKS[1], 81, id="the model is ahead on the fitted rows"),
        pytest.param(TASKS[2], 15, id="equal weights are ahead of the gradient"),
    ],
)
def test_luck_on_a_rare_class_does_not_beat_recalibrated_scores(task, draw):
    train, new = task.draw([0, 0], 2000), task.draw([0, 1], 30_000)
    oracle = task.draw([1, draw], task.rows)
    assert ours(task, train, oracle, new) > max(rival(task, oracle, new)) - 0.02


def test_probing_cells_gives_what_asking_about_each_probe_gives(monkeypatch):
    monkeypatch.setattr("fairpost.methods.postshift.solver.oracle._MOST_NUMBERS", 100)
    rows, labels = calibrated(8, 4, 200)
    quick = Oracle(by_cell(gmean, rows, labels), 99)
    slow = Oracle(lambda chances: gmean(labels, chances), 99)
    probes = rows.scores, rows.scores[:3] / 10
    np.testing.assert_allclose(quick.probe(*probes), slow.probe(*probes), rtol=1e-12)
    assert quick.spent == slow.spent == 12


@pytest.mark.parametrize("classes", [2, 3])
def test_with_many_rows_the_recalibration_is_plain_logistic_regression(classes):
    fair, labels = calibrated(9, classes, 20_000)
    skewed = np.sqrt(fair.scores) * np.exp(np.arange(classes)[:, None] * fair.basis[1])
    rows = ScoredRows.of(skewed, fair.basis, fair.mass).with_labels(labels)
    found = rows.recalibrated(recalibrate(rows, labels >= 0, 1e-12)).scores
    inputs = np.vstack([np.log(rows.scores), rows.basis[1]]).T
    expected = LogisticRegression(C=1e4).fit(inputs, labels).predict_proba(inputs).T
    assert np.abs(found - expected).mean() < 0.006 < 0.05 < np.abs(rows.scores - expected).mean()


def test_a_class_with_one_row_leaves_nothing_to_hold_out():
    rows, labels = calibrated(5, 2, 50)
    labels = (np.arange(50) == rows.scores[1].argmax()) * 1
    assert held_out_fit(gmean, rows, labels).held_out_chances is None


def test_no_cluster_is_made_of_a_few_outliers():
    points = np.random.default_rng(6).normal(size=(200, 1))
    points[:3] = 1000
    (clusters,) = soft_clusters([Feature("x")], points, None)
    assert len(clusters.centres) == 4
    assert max(clusters.centres)[0] <= np.sort(points[:, 0])[-10:].mean()
    rows = Batch(pa.record_batch({"x": points[:, 0]}), TablePart("", None), 0, Reading())
    np.testing.assert_allclose(evaluate_all(clusters.memberships(), rows).sum(axis=0), 1)
    assert soft_clusters([Feature("x")], np.zeros((200, 1)), None) == ()
