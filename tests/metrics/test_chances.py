import numpy as np
import pyarrow as pa
import pytest

import fairpost
from fairpost.metrics.binding import bind
from fairpost.metrics.chances import ChanceTally
from fairpost.metrics.exclusions import exclusions
from fairpost.metrics.groups import grouping
from fairpost.metrics.labelled_tally import DECISION, LABEL, LabelledTally
from fairpost.metrics.language import parse_expression
from fairpost.metrics.minimum import GroupMinimum
from fairpost.metrics.tally import Tally
from fairpost.tables.categories import Categories
from fairpost.tables.classes import Classes

GROUP = np.repeat([0, 1, 2], [50, 61, 49])
EXPRESSIONS = ["accuracy", "macro_f1", 'gap(tpr("1"), by=g)', 'precision("0")[g == "b"]', "count"]


def tallied(classes, group, label, weights, decision=None, min_group_size=0):
    axes = {"g": Categories(group, ["a", "b", "c"]), LABEL: Categories.numbered(label, classes + 1)}
    if decision is not None:
        axes[DECISION] = Categories.numbered(decision, classes + 1)
    names = Classes(tuple(map(str, range(classes))), "1" if classes == 2 else None, None)
    tally = Tally.of(axes, len(group), weights=weights)
    return LabelledTally(tally, names, {"g": "g"}, GroupMinimum(min_group_size))


@pytest.mark.parametrize("classes", [2, 3, 7])
@pytest.mark.parametrize("text", EXPRESSIONS)
def test_a_chance_is_the_weight_of_a_copy_of_the_row_with_that_decision(classes, text):
    random, expression = np.random.default_rng(0), parse_expression(text)
    label, weights = np.arange(len(GROUP)) % classes, random.uniform(0.5, 2, len(GROUP))
    entry = GROUP * classes + label
    chances = random.dirichlet(np.ones(classes), 3 * classes).T
    copies = tallied(
        classes,
        np.tile(GROUP, classes),
        np.tile(label, classes),
        (chances[:, entry] * weights).ravel(),
        np.repeat(np.arange(classes), len(GROUP)),
    )
    right = pytest.approx(bind(expression, copies).value())

    undrawn = ChanceTally(tallied(classes, GROUP, label, weights), classes)
    formula = bind(expression, undrawn.even)
    assert bind(expression, undrawn.under(chances)).value() == right
    assert formula.value(undrawn.masses(chances)) == right
    assert formula.value(undrawn.masses_of_rows(entry)(weights, chances[:, entry])) == right


@pytest.mark.parametrize("classes", [2, 3, 7])
def test_groups_keep_their_sizes(classes):
    label = np.arange(len(GROUP)) % classes
    undrawn = ChanceTally(tallied(classes, GROUP, label, None, min_group_size=50), classes)
    chances = np.random.default_rng(0).dirichlet(np.ones(classes), 3 * classes).T
    for expected in (undrawn.even, undrawn.under(chances)):
        groups = grouping(expected, ["g"])
        assert groups.rows.tolist() == [50, 61, 49]
        assert groups.small.tolist() == [False, False, True]
        left_out = exclusions(parse_expression("gap(accuracy, by=g)"), expected)
        assert max(exclusion.share for exclusion in left_out) == pytest.approx(49 / 160)


@pytest.mark.parametrize(
    ("option", "minimum", "gap"),
    [
        ("size", 50, 0),
        ("size", 21, 0),
        ("size", 20, 0.5),
        ("share", 0.01, 0),
        ("share", 0.009, 0.5),
    ],
)
def test_a_small_group_is_left_out_of_a_stochastic_gap(option, minimum, gap):
    rows = pa.table(
        {
            "id": range(2020),
            "score": [0.5] * 2000 + [1.0] * 20,
            "g": ["a", "b"] * 1000 + ["c"] * 20,
        }
    )
    text = "gap(selection_rate, by=g)"
    result = fairpost.derandomize(rows, key="id", metric=text, **{f"min_group_{option}": minimum})
    assert result.report.before[text].value == pytest.approx(gap)
