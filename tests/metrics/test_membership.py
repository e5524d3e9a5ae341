"""Sums over overlapping, fractional and negative memberships, against dense NumPy."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from fairpost.frozen import frozen
from fairpost.methods.constrain.solver import terms as linear
from fairpost.methods.constrain.solver.strata import Strata
from fairpost.methods.constrain.solver.translate import Translator
from fairpost.metrics.binding import bind
from fairpost.metrics.chances import ChanceTally
from fairpost.metrics.exclusions import exclusions
from fairpost.metrics.groups import grouping
from fairpost.metrics.intervals import Intervals
from fairpost.metrics.labelled_tally import DECISION, LABEL, LabelledTally
from fairpost.metrics.language import parse_expression
from fairpost.metrics.membership import Scope
from fairpost.metrics.minimum import GroupMinimum
from fairpost.metrics.tally import Tally
from fairpost.metrics.terms import HIT, SCORE_BIN
from fairpost.tables.categories import Categories, group_by
from fairpost.tables.classes import Classes

NAMES = ["a", "b", "c"]
KINDS = ["partition", "subset", "overlapping", "fractional", "signed"]


def matrix_of(kind, random, size=40):
    one_hot = np.eye(3)[random.integers(3, size=size)]
    some = random.random((size, 3)) < 0.5
    return {
        "partition": one_hot,
        "subset": one_hot * some,
        "overlapping": some * 1.0,
        "fractional": random.dirichlet(np.ones(3), size) * some,
        "signed": random.normal(1, 1, (size, 3)) * some,
    }[kind]


def scope_of(matrix, names):
    entries, parts = np.nonzero(matrix)
    return Scope(entries, parts, matrix[entries, parts].astype(float), len(matrix), names)


def dense(scope):
    assert (np.diff(scope.entries * len(scope) + scope.parts) > 0).all()
    matrix = np.zeros((scope.size, len(scope)))
    matrix[scope.entries, scope.parts] = scope.weights
    return matrix


@pytest.mark.parametrize("size", [0, 1, 3, 40])
@pytest.mark.parametrize("kind", KINDS)
def test_each_operation_is_that_of_a_matrix(kind, size):
    random = np.random.default_rng(size)
    matrix = matrix_of(kind, random, size)
    scope, values = scope_of(matrix, NAMES), random.normal(size=(size, 2))
    inside, wanted = values[:, 0] > 0, np.array([True, False, True])
    taken = random.integers(max(size, 1), size=2 * size)
    assert scope.total(values) == pytest.approx(matrix.T @ values)
    assert scope.total(inside) == pytest.approx(matrix.T @ inside)
    assert scope.spread(np.arange(3.0)) == pytest.approx(matrix @ np.arange(3.0))
    assert np.array_equal(dense(scope.where(inside)), matrix * inside[:, None])
    assert np.array_equal(dense(scope.choose(wanted)), matrix[:, wanted])
    assert scope.choose(wanted).names == ["a", "c"]
    assert np.array_equal(dense(scope.take(taken)), matrix[taken])
    assert np.array_equal(scope.covered, matrix.any(axis=1))
    largest = [max(values[column != 0, 0], default=np.nan) for column in matrix.T]
    assert np.array_equal(scope.largest(values[:, 0]), largest, equal_nan=True)
    for column, (entries, weights) in zip(matrix.T, scope.members(), strict=True):
        assert np.array_equal(entries, np.flatnonzero(column))
        assert np.array_equal(weights, column[entries])
    alike = group_by(scope.axes(), size)[0]
    assert np.array_equal(alike == alike[:, None], (matrix == matrix[:, None]).all(axis=2))


def test_as_many_triples_as_entries_need_not_be_a_partition():
    scope = scope_of(np.array([[1, 1], [0, 0]]), ["a", "b"])
    assert scope.total(np.array([3.0, 5.0])).tolist() == [3, 3]


@pytest.mark.parametrize("first", KINDS)
@pytest.mark.parametrize("second", KINDS)
def test_crossing_multiplies_the_weights(first, second):
    random = np.random.default_rng(0)
    left, right = matrix_of(first, random, 8), matrix_of(second, random, 8)
    crossed, outer, inner = scope_of(left, NAMES).cross(scope_of(right, NAMES))
    assert np.array_equal([outer, inner], np.nonzero(np.abs(left.T) @ np.abs(right)))
    assert np.array_equal(dense(crossed), left[:, outer] * right[:, inner])


@frozen(eq=False)
class Weighted(LabelledTally):
    """Its column g holds each row's place in `matrix`, which has that row's memberships."""

    matrix: np.ndarray | None = None

    def __post_init__(self):
        """The usual checks read a group column's values as text."""

    def membership(self, column):
        if column != "g":
            return super().membership(column)
        return scope_of(self.matrix, NAMES).take(self.tally.codes("g"))


class Rows:
    def __init__(self, kind, size=3000):
        self.matrix = matrix_of(kind, np.random.default_rng(0))
        random = np.random.default_rng(1)
        self.place, self.side = random.integers(40, size=size), random.integers(2, size=size)
        self.chance = np.linspace(0.2, 0.7, 40)
        self.decision = random.random(size) < self.chance[self.place]
        self.label, self.score = random.integers(2, size=size), random.integers(20, size=size)
        self.weights = self.matrix[self.place]  # [rows, groups]

    def tallied(self, *, decided=True, minimum=0):
        who = {"g": Categories.numbered(self.place, 40), "s": Categories(self.side, ["x", "y"])}
        axes = {**who, LABEL: Categories.numbered(self.label, 3)}
        if decided:
            axes[DECISION] = Categories.numbered(self.decision, 3)
        ranked = {
            **who,
            HIT: Categories.numbered(self.label == 1, 2),
            SCORE_BIN: Categories.numbered(self.score, 20),
        }
        tally, ranking = (Tally.of(each, len(self.label)) for each in (axes, ranked))
        classes = Classes(("0", "1"), "1", "1")
        return Weighted(
            tally,
            classes,
            {"g": "g", "s": "s"},
            GroupMinimum(minimum),
            {("", 1): [ranking]},
            matrix=self.matrix,
        )

    def rates(self, top, bottom):
        return (top * bottom) @ self.weights / (bottom @ self.weights)


@pytest.mark.parametrize("kind", KINDS)
def test_values_follow_the_membership(kind):
    rows = Rows(kind)
    on_side = [rows.rates(rows.decision, rows.side == side) for side in (0, 1)]
    expected = {
        "gap(tpr, by=g)": np.ptp(rows.rates(rows.decision, rows.label)),
        "max(tp, by=g)": ((rows.decision * rows.label) @ rows.weights).max(),
        'min(selection_rate, by=g)[s == "y"]': on_side[1].min(),
        'min(selection_rate[s == "y"], by=g)': on_side[1].min(),
        "gap(selection_rate, by=[g, s])": np.ptp(on_side),
        "max(gap(selection_rate, by=g), by=s)": np.ptp(on_side, axis=1).max(),
    }
    if kind != "signed":
        aucs = [roc_auc_score(rows.label, rows.score, sample_weight=w) for w in rows.weights.T]
        expected["min(auc, by=g)"] = min(aucs)
    for text, value in expected.items():
        assert bind(parse_expression(text), rows.tallied()).value() == pytest.approx(value), text


@pytest.mark.parametrize("kind", ["overlapping", "fractional", "signed"])
def test_intervals_are_as_wide_as_the_weights_make_them(kind):
    rows = Rows(kind, size=20_000)
    tallied = rows.tallied()
    formula = bind(parse_expression("selection_rate"), tallied, by=grouping(tallied, ["g"]))
    rates = rows.rates(rows.decision, np.ones(len(rows.label)))
    influence = rows.weights * (rows.decision[:, None] - rates) / rows.weights.sum(axis=0)
    reach = 1.96 * np.sqrt((influence**2).sum(axis=0))
    low, high = Intervals(0.95).of(formula)
    assert rates - low == pytest.approx(reach, rel=0.1)
    assert high - rates == pytest.approx(reach, rel=0.1)


def test_a_row_is_excluded_only_if_none_of_its_groups_is_compared():
    rows = Rows("overlapping")
    sizes = rows.weights.sum(axis=0)
    kept = sizes > sizes.min()
    tallied = rows.tallied(minimum=int(sizes.min()) + 1)
    found = exclusions(parse_expression("gap(selection_rate, by=g)"), tallied)
    shares = {e.causes: e.share for e in found if e.share}
    inside, compared = rows.weights.any(axis=1), rows.weights[:, kept].any(axis=1)
    assert shares == pytest.approx(
        {("are in groups of g under --min-group-size",): (inside & ~compared).mean()}
    )


@pytest.mark.parametrize("kind", ["overlapping", "fractional", "signed"])
def test_missing_labels_are_shares_of_each_group(kind):
    rows = Rows(kind)
    rows.label[:300] = 2
    found = exclusions(parse_expression("gap(tpr, by=g)"), rows.tallied())
    shares = {e.where: e.share for e in found if e.causes == ("have no label",)}
    sizes = np.abs(rows.weights)
    expected = sizes[:300].sum(axis=0) / sizes.sum(axis=0)
    assert [shares[f"where g = {name}"] for name in NAMES] == pytest.approx(expected)


@pytest.mark.parametrize("kind", KINDS)
def test_the_linear_terms_of_a_fit_follow_the_membership(kind):
    rows = Rows(kind)
    tallied = rows.tallied(decided=False)
    tally, even = tallied.tally, ChanceTally(tallied, 2).even
    strata = Strata(tally.mass, tally.mass)
    share, chance = rows.chance[tally.codes("g")], rows.chance[rows.place]
    expected = {
        "tpr": rows.rates(chance, rows.label),
        "tp": (chance * rows.label) @ rows.weights,
        "precision": rows.rates(rows.label, chance),
    }
    for text, values in expected.items():
        term = bind(parse_expression(text), even, by=grouping(even, ["g"])).term
        parts = Translator(strata, tally.mass).parts(term)
        assert [linear.value(part, strata, share) for part in parts] == pytest.approx(values)
