"""`of=` with a score's metrics, and the paired intervals of differences."""

import numpy as np
import pyarrow as pa
import pytest
from scipy import stats

import fairpost
from fairpost.errors import FairpostError

NAMES = ["auc", "average_precision", "brier", "log_loss", "calibration_error"]


def sample(rows, noise=0.3):
    random = np.random.default_rng(0)
    log_odds = random.normal(-1, 1.5, rows)
    score, other = (1 / (1 + np.exp(-log_odds - random.normal(0, s, rows))) for s in (0, noise))
    return {
        "score": score,
        "v6": other,
        "label": (random.random(rows) < score).astype(int),
        "g": random.integers(3, size=rows),
        "w": random.lognormal(0, 0.5, rows),
    }


def figures(columns, metrics, **options):
    found = fairpost.check(pa.table(columns), require="auc > 0.1", metric=metrics, **options)
    return [found.metrics[text] for text in metrics]


def assert_close(figure, deviation, slack):
    assert figure.value - figure.low == pytest.approx(1.96 * deviation, rel=slack)
    assert figure.high - figure.value == pytest.approx(1.96 * deviation, rel=slack)


@pytest.mark.parametrize(
    "options", [{}, {"weight": "w"}, {"logits": True}, {"lower_is_positive": True}]
)
def test_another_score_gets_the_figures_that_it_would_as_the_score(options):
    columns, shapes = sample(800), ["{}", "gap({}, by=g)", "{}[g == 1]"]
    own = [shape.format(name) for name in NAMES for shape in shapes]
    other = [shape.format(f"{name}(of=v6)") for name in NAMES for shape in shapes]
    expected = figures(columns, own, score="v6", **options)
    for found, wanted in zip(figures(columns, other, **options), expected, strict=True):
        assert found.value == pytest.approx(wanted.value)
        width = wanted.high - wanted.low
        assert [found.low, found.high] == pytest.approx([wanted.low, wanted.high], abs=width / 4)


def delong(label, first, second):
    """The standard error of the difference, from each row's placement among the other class."""
    moved = 0
    for sign, score in ((1, first), (-1, second)):
        within = np.zeros(len(label))
        for side in (0, 1):
            within[label == side] = stats.rankdata(score[label == side])
        moved += sign * (stats.rankdata(score) - within)
    sides = [moved[label == side] / (label != side).sum() for side in (0, 1)]
    return np.sqrt(sum(side.var(ddof=1) / len(side) for side in sides))


@pytest.mark.parametrize(("rows", "noise"), [(1000, 1), (20_000, 0.2)])
def test_a_difference_in_auc_has_delongs_interval(rows, noise):
    columns = sample(rows, noise)
    (found,) = figures(columns, ["auc - auc(of=v6)"])
    assert_close(found, delong(columns["label"], columns["score"], columns["v6"]), 0.15)


def test_few_distinct_scores_in_many_batches_are_independent_rows(tmp_path):
    import pyarrow.parquet as pq

    columns = {name: values.round(1) for name, values in sample(3000, 1).items() if name != "w"}
    for part in range(10):
        pq.write_table(pa.table(columns).slice(300 * part, 300), tmp_path / f"{part}.parquet")
    found = fairpost.check(tmp_path, require="auc - auc(of=v6) > 0").verdicts[0].figure
    assert_close(found, delong(columns["label"], columns["score"], columns["v6"]), 0.15)


def test_differences_in_losses_have_the_paired_normal_interval():
    columns = sample(10_000, 0.5)
    own, other = (np.abs(columns[name] - columns["label"]) for name in ("score", "v6"))
    found = figures(columns, ["brier - brier(of=v6)", "log_loss - log_loss(of=v6)"])
    for figure, rows in zip(
        found, [own**2 - other**2, np.log((1 - other) / (1 - own))], strict=True
    ):
        assert figure.value == pytest.approx(rows.mean())
        assert_close(figure, stats.sem(rows), 0.15)


def test_a_difference_in_average_precision_has_the_bootstraps_interval():
    columns, random = sample(3000, 0.7), np.random.default_rng(1)
    weights, drawn = random.standard_exponential((400, 3000)), 0
    for sign, name in ((1, "score"), (-1, "v6")):
        order = np.argsort(-columns[name])
        hits = weights[:, order] * columns["label"][order]
        precision = hits.cumsum(axis=1) / weights[:, order].cumsum(axis=1)
        drawn += sign * (hits * precision).sum(axis=1) / hits.sum(axis=1)
    (found,) = figures(columns, ["average_precision - average_precision(of=v6)"])
    assert_close(found, drawn.std(), 0.2)


def test_a_gate_can_show_that_a_close_model_is_no_worse():
    table = pa.table(sample(3000, 0.2))
    assert fairpost.check(table, require="auc >= auc(of=v6) - 0.01", confidence=0.95).status == 0
    assert fairpost.check(table, require="auc >= auc(of=v6) + 0.02", confidence=0.95).status == 1


def test_several_classes_take_a_column_for_each():
    random = np.random.default_rng(0)
    columns = {"label": random.integers(3, size=300)}
    for prefix in "pq":
        columns |= {f"{prefix}_{c}": x for c, x in enumerate(random.dirichlet([1] * 3, 300).T)}

    def values(score, metrics):
        found = fairpost.report(pa.table(columns), score=score, metric=metrics).metrics
        return [found[text].value for text in metrics]

    assert values("p_*", [f'{n}(of="q_*")' for n in NAMES]) == pytest.approx(values("q_*", NAMES))
    with pytest.raises(FairpostError, match="one score"):
        values("p_*", ["auc(of=q_1)"])
