import numpy as np
import pyarrow as pa
import pytest
from scipy import stats

import fairpost


def limits(columns, expression, **options):
    figure = fairpost.report(pa.table(columns), metric=expression, **options).metrics[expression]
    return figure.low, figure.high


def selections(*groups):
    """Each group is (selected, rows)."""
    return {
        "g": np.repeat(np.arange(len(groups)), [n for _, n in groups]),
        "decision": np.concatenate([np.arange(n) < k for k, n in groups]).astype(int),
    }


@pytest.mark.parametrize(("k", "n"), [(0, 20), (20, 20), (3, 20), (400, 1000)])
@pytest.mark.parametrize("level", [0.9, 0.95, 0.99])
def test_a_rate_gets_the_clopper_pearson_limits(k, n, level):
    exact = stats.binomtest(k, n).proportion_ci(level)
    found = limits(selections((k, n)), "selection_rate", confidence=level)
    assert found == pytest.approx(exact, abs=0.06 * (exact.high - exact.low))


@pytest.mark.parametrize(("groups", "rows"), [(2, 20), (10, 200), (60, 50)])
def test_a_gap_between_equal_groups_reaches_zero(groups, rows):
    random = np.random.default_rng(0)
    trials = [
        selections(*((k, rows) for k in random.binomial(rows, 0.3, groups))) for _ in range(40)
    ]
    assert sum(limits(trial, "demographic_parity(g)")[0] == 0 for trial in trials) >= 37


def test_a_large_gap_is_about_as_wide_as_the_textbook_says():
    low, high = limits(selections((2000, 5000), (1500, 5000)), "demographic_parity(g)")
    textbook = 2 * 1.96 * np.sqrt((0.4 * 0.6 + 0.3 * 0.7) / 5000)
    assert low < 0.1 < high
    assert 0.95 < (high - low) / textbook < 1.25


def test_uneven_weights_widen_and_their_unit_does_not():
    rows = selections((300, 1000))
    weights = np.random.default_rng(0).lognormal(0, 1.5, 1000)
    plain = np.ptp(limits(rows, "selection_rate"))
    uneven = limits({**rows, "w": weights}, "selection_rate", weight="w")
    assert np.ptp(uneven) > 2 * plain
    assert limits({**rows, "w": weights * 1e4}, "selection_rate", weight="w") == pytest.approx(
        uneven
    )


def test_paired_columns_are_compared_as_pairs():
    label = np.arange(4000) % 2
    decision = np.where(np.arange(4000) < 1200, 1 - label, label)
    rows = {
        "label": label,
        "decision": decision,
        "old": np.where(np.arange(4000) < 20, label, decision),
    }
    low, high = limits(rows, "accuracy - accuracy(of=old)")
    assert low < -0.005 < high < 0


@pytest.mark.parametrize(
    "expression", ["auc", "average_precision", "brier", "mcc", "mse", "r2", "bias"]
)
def test_other_metrics_cover_and_are_not_much_wider_than_their_spread(expression):
    random = np.random.default_rng(1)

    def sample(n):
        score = random.random(n)
        if expression in ("mse", "r2", "bias"):
            return {"decision": score, "label": score + random.normal(0, 0.3, n)}
        return {"score": score, "decision": score > 0.5, "label": random.random(n) < score}

    def figure(n):
        return fairpost.check(pa.table(sample(n)), require=f"{expression} < 0.5").verdicts[0].figure

    truth, trials = figure(200_000).value, [figure(1000) for _ in range(30)]
    assert sum(trial.low <= truth <= trial.high for trial in trials) >= 26
    width = np.mean([trial.high - trial.low for trial in trials])
    assert width < 2 * 3.92 * np.std([trial.value for trial in trials])


def test_limits_do_not_depend_on_row_order_or_on_other_columns():
    rows = {**selections((30, 100), (45, 100)), "other": np.arange(200) % 7}
    backwards = {name: values[::-1].copy() for name, values in rows.items()}
    assert limits(rows, "impact_ratio(g)") == limits(backwards, "impact_ratio(g)", group="other")


@pytest.mark.parametrize(
    ("expression", "least", "most"),
    [("mcc", -1, 1), ("gap(mcc, by=g)", 0, 2), ("fp / count", 0, 1), ("calibration_error", 0, 1)],
)
def test_no_interval_leaves_its_range(expression, least, most):
    decision = np.array([1, 0, 1, 0, 1, 0])
    rows = {"g": [0, 0, 0, 1, 1, 1], "label": [1, 0, 0, 0, 1, 1], "decision": decision}
    low, high = limits({**rows, "score": 0.1 + 0.8 * decision}, expression)
    assert least <= low < high <= most


def test_more_groups_do_not_raise_the_upper_limit_of_the_same_gap():
    pair = [(50, 200), (70, 200)]
    alone = limits(selections(*pair), "demographic_parity(g)")[1]
    among = limits(selections(*pair, *[(60, 200)] * 48), "demographic_parity(g)")[1]
    assert [alone, among] == pytest.approx([0.1 + 1.96 * np.sqrt(0.415 / 200)] * 2, abs=0.008)


def test_the_upper_limit_of_a_gap_counts_a_small_group_in_the_middle():
    high = limits(selections((2500, 10_000), (3500, 10_000), (3, 10)), "demographic_parity(g)")[1]
    assert high == pytest.approx(stats.binomtest(3, 10).proportion_ci().high - 0.25, abs=0.03)
