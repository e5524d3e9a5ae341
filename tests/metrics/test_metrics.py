"""Every metric against scikit-learn and fairlearn, on seeded random rows."""

import numpy as np
import pyarrow as pa
import pytest
from fairlearn import metrics as fl
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st
from sklearn import metrics as sk
from sklearn.calibration import calibration_curve

import fairpost
from fairpost.metrics.catalogue import CATALOGUE

weighted = pytest.mark.parametrize("weight", [None, "w"])


def measure(columns, expressions, **options):
    report = fairpost.report(pa.table(columns), metric=list(expressions), **options)
    return {text: figure.value for text, figure in report.metrics.items()}


def binary_rows(seed, n=3000):
    random = np.random.default_rng(seed)
    score = random.beta(2, 3, n)
    return {
        "score": score,
        "label": (random.random(n) < score).astype(int),
        "decision": (score + random.normal(0, 0.2, n) > 0.45).astype(int),
        "old": random.integers(0, 2, n),
        "sex": random.choice(["f", "m"], n),
        "race": random.choice(["a", "b", "c"], n),
        "age": random.integers(18, 80, n),
        "w": random.lognormal(0, 1, n),
    }


def binary_expected(c, weight):
    y, d, s, w = c["label"], c["decision"], c["score"], c.get(weight)
    kw = {"sample_weight": w}
    tn, fp, fn, tp = sk.confusion_matrix(y, d, **kw).ravel()
    recalls = sk.recall_score(y, d, average=None, **kw)
    tenth = np.minimum((s * 10).astype(int), 9)
    ones = np.ones(len(y)) if w is None else w
    return {
        "tp": tp,
        "fp": fp,
        "tn": tn,
        "fn": fn,
        "count": ones.sum(),
        "accuracy": sk.accuracy_score(y, d, **kw),
        "error": sk.zero_one_loss(y, d, **kw),
        "selection_rate": fl.selection_rate(y, d, **kw),
        "favorable_rate": fl.selection_rate(y, d, **kw),
        "base_rate": np.average(y, weights=w),
        "tpr": fl.true_positive_rate(y, d, **kw),
        "fpr": fl.false_positive_rate(y, d, **kw),
        "tnr": fl.true_negative_rate(y, d, **kw),
        "fnr": fl.false_negative_rate(y, d, **kw),
        "precision": sk.precision_score(y, d, **kw),
        "npv": sk.precision_score(y, d, pos_label=0, **kw),
        "fdr": 1 - sk.precision_score(y, d, **kw),
        "false_omission_rate": 1 - sk.precision_score(y, d, pos_label=0, **kw),
        "f1": sk.f1_score(y, d, **kw),
        "balanced_accuracy": sk.balanced_accuracy_score(y, d, **kw),
        "gmean": np.sqrt(recalls.prod()),
        "macro_f1": sk.f1_score(y, d, average="macro", **kw),
        "mcc": sk.matthews_corrcoef(y, d, **kw),
        "churn(old)": sk.zero_one_loss(c["old"], d, **kw),
        "auc": sk.roc_auc_score(y, s, **kw),
        "average_precision": sk.average_precision_score(y, s, **kw),
        "brier": sk.brier_score_loss(y, s, **kw),
        "log_loss": sk.log_loss(y, s, **kw),
        "calibration_error": np.abs(np.bincount(tenth, ones * (s - y))).sum() / ones.sum(),
    }


def regression_expected(c, weight):
    y, d, kw = c["label"], c["score"], {"sample_weight": c.get(weight)}
    return {
        "mse": sk.mean_squared_error(y, d, **kw),
        "rmse": sk.root_mean_squared_error(y, d, **kw),
        "mae": sk.mean_absolute_error(y, d, **kw),
        "bias": np.average(d - y, weights=c.get(weight)),
        "r2": sk.r2_score(y, d, **kw),
    }


@weighted
@pytest.mark.parametrize("seed", range(3))
def test_binary_metrics(seed, weight):
    columns = binary_rows(seed)
    expected = binary_expected(columns, weight)
    assert measure(columns, expected, weight=weight) == pytest.approx(expected, abs=1e-9)


@weighted
@pytest.mark.parametrize(("centre", "scale"), [(0, 1), (1e6, 3), (0, 1e-4)])
def test_regression_metrics(centre, scale, weight):
    columns = binary_rows(1)
    columns["label"] = centre + scale * (columns["score"] + columns["age"] / 100)
    del columns["decision"]
    columns["score"] = centre + scale * (columns["score"] + 0.4)
    expected = regression_expected(columns, weight)
    assert measure(columns, expected, weight=weight) == pytest.approx(expected, rel=1e-9)


def test_the_comparisons_cover_the_catalogue():
    columns = binary_rows(0)
    covered = [*binary_expected(columns, None), *regression_expected(columns, None)]
    of_groups = {"bpsn_auc", "bnsp_auc"}  # compared in test_flags.py
    of_amounts = {"sum", "average", "std"}  # in test_amounts.py
    assert {name.partition("(")[0] for name in covered} | of_groups | of_amounts == set(CATALOGUE)


def test_calibration_error_uses_scikit_learns_bins():
    columns = binary_rows(0)
    columns["score"] = columns["score"].round(1) * 0.5 + 0.03
    truth, predicted = calibration_curve(columns["label"], columns["score"], n_bins=10)
    sizes = np.unique((columns["score"] * 10).astype(int), return_counts=True)[1]
    expected = np.average(np.abs(truth - predicted), weights=sizes)
    assert measure(columns, ["calibration_error"])["calibration_error"] == pytest.approx(expected)


@weighted
def test_group_comparisons_and_subsets(weight):
    c = binary_rows(4)
    y, d, w = c["label"], c["decision"], c.get(weight)
    both = np.column_stack([c["sex"], c["race"]])
    by_race = {"sensitive_features": c["race"], "sample_weight": w}

    def on(rows, metric):
        return metric(y[rows], d[rows], sample_weight=None if w is None else w[rows])

    precisions = [on(c["race"] == race, sk.precision_score) for race in "abc"]
    expected = {
        "demographic_parity(race)": fl.demographic_parity_difference(y, d, **by_race),
        "impact_ratio(race)": fl.demographic_parity_ratio(y, d, **by_race),
        "equal_opportunity(race)": fl.true_positive_rate_difference(y, d, **by_race),
        "equalized_odds([sex, race])": fl.equalized_odds_difference(
            y, d, sensitive_features=both, sample_weight=w
        ),
        "predictive_parity(race)": np.ptp(precisions),
        "min(precision, by=race)": min(precisions),
        "mean(ppv, by=race) * 2 - 1": np.mean(precisions) * 2 - 1,
        "geomean(precision, by=race)": np.prod(precisions) ** (1 / 3),
        'fpr[age >= 40 and race in ("A", "b")]': on(
            (c["age"] >= 40) & (c["race"] != "c"), fl.false_positive_rate
        ),
        'recall[not (25 <= age < 60 or sex != "f")]': on(
            ((c["age"] < 25) | (c["age"] >= 60)) & (c["sex"] == "f"), sk.recall_score
        ),
        "accuracy(of=old)": sk.accuracy_score(y, c["old"], sample_weight=w),
        "max(gap(accuracy, by=sex), by=race)": max(
            np.ptp([on((c["race"] == r) & (c["sex"] == s), sk.accuracy_score) for s in "fm"])
            for r in "abc"
        ),
        "gap(auc, by=sex)": np.ptp(
            [
                sk.roc_auc_score(y[m], c["score"][m], sample_weight=None if w is None else w[m])
                for m in (c["sex"] == "f", c["sex"] == "m")
            ]
        ),
    }
    assert measure(c, expected, weight=weight) == pytest.approx(expected, abs=1e-9)


@weighted
def test_multiclass_metrics(weight):
    random, names = np.random.default_rng(5), np.array(["bird", "cat", "dog", "fish"])
    p = random.dirichlet(np.ones(4), 2000)
    y, d = names[(random.random((2000, 1)) > p.cumsum(1)).sum(1)], names[p.argmax(1)]
    columns = {"label": y, "w": random.lognormal(size=2000)}
    columns |= {f"p_{name}": p[:, i] for i, name in reversed(list(enumerate(names)))}
    kw, hot = {"sample_weight": columns.get(weight)}, y[:, None] == names
    expected = {
        "accuracy": sk.accuracy_score(y, d, **kw),
        "balanced_accuracy": sk.balanced_accuracy_score(y, d, **kw),
        "gmean": sk.recall_score(y, d, average=None, **kw).prod() ** 0.25,
        "macro_f1": sk.f1_score(y, d, average="macro", **kw),
        "mcc": sk.matthews_corrcoef(y, d, **kw),
        'recall("cat")': sk.recall_score(y == "cat", d == "cat", **kw),
        'f1("DOG")': sk.f1_score(y == "dog", d == "dog", **kw),
        "auc": sk.roc_auc_score(y, p, multi_class="ovr", **kw),
        "average_precision": sk.average_precision_score(hot, p, **kw),
        "log_loss": sk.log_loss(y, p, **kw),
        "brier": sk.brier_score_loss(y, p, **kw),
    }
    assert measure(columns, expected, score="p_*", weight=weight) == pytest.approx(
        expected, abs=1e-9
    )


@pytest.mark.parametrize(
    "rescale",
    [lambda s: 300 + 550 * s, lambda s: 1e-12 * s, lambda s: 1e6 + s, lambda s: 1 - (1 - s) ** 9],
)
def test_binned_scores_on_any_scale(rescale):
    c = binary_rows(6, 400_000)
    c = {"label": c["label"], "decision": c["decision"], "score": rescale(c["score"])}
    expected = {
        "auc": sk.roc_auc_score(c["label"], c["score"]),
        "average_precision": sk.average_precision_score(c["label"], c["score"]),
    }
    assert measure(c, expected) == pytest.approx(expected, abs=1e-4)


@hypothesis_settings(max_examples=25)
@given(st.lists(st.tuples(*[st.integers(0, 1)] * 3, st.integers(0, 3)), min_size=2, max_size=30))
def test_a_weight_is_that_many_rows(rows):
    label, decision, group, weight = np.array([*rows, (0, 0, 0, 1), (1, 1, 1, 1)]).T
    columns = {"label": label, "decision": decision, "g": group}
    repeated = {name: np.repeat(values, weight) for name, values in columns.items()}
    expressions = ["f1", "mcc", "equalized_odds(g)", "gap(fp / count, by=g)"]
    found = measure({**columns, "w": weight}, expressions, weight="w")
    assert found == pytest.approx(measure(repeated, expressions))
