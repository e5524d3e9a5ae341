"""How far a requirement's two sides may move apart in the population that the rows sample.

People fall in random buckets, and each draw weighs the buckets by the exponential distribution
(the Bayesian bootstrap). As in `methods.sampling_error`, every mean also gets one more unit of the
worst kind, which allows for the tail that a sample has not seen. Which kind is the worse depends on
the expression, so each mean has a low and a high value, and interval arithmetic does the rest.
"""

from collections.abc import Sequence
from functools import cache, cached_property
from itertools import product

import numpy as np

from fairpost.frozen import frozen
from fairpost.methods.regress.solver.problem import ordered
from fairpost.methods.sampling_error import SamplingError, common_score, tails
from fairpost.metrics.binding import bind
from fairpost.metrics.labelled_tally import BEFORE, LabelledTally
from fairpost.metrics.language import Requirement
from fairpost.metrics.terms import OPERATORS, REDUCTIONS, Across, Apply, Rate, Term, evaluate
from fairpost.tables.arrays import Floats
from fairpost.tables.features import MIN_ROWS

BUCKET = " bucket"
DRAWS = 1000
SPARE = 0.9  # of the risk that is allowed is aimed at, since margins move with the policy
_LABELS = ("label", "label squared")
_NAMES = {"signed": "the bias", "squared": "mse", "absolute": "mae"}


@frozen
class WeakestMean:
    """The mean whose sampling error moves a requirement the most."""

    figure: str
    group: str  # empty for all the rows
    rows: int


@frozen
class ErrorRisk:
    slack: Floats  # [requirements]: the room under each limit, on the rows that were tallied
    error: SamplingError  # of the smaller side less the larger
    weakest: Sequence[WeakestMean | None]  # None where a requirement limits no mean
    reach: Floats | float = 0.0  # [requirements]: a slack that another policy is known to have

    @classmethod
    def of(
        cls,
        requirements: Sequence[Requirement],
        tallied: LabelledTally,
        expected: LabelledTally | None = None,
    ) -> "ErrorRisk":
        """Both tallies are in buckets. `expected` has the errors to expect of new rows."""
        slack, moments, weakest = [], [], []
        for requirement in requirements:
            small, large = (bind(s, tallied, decision=BEFORE).value() for s in ordered(requirement))
            draws = _Draws(expected or tallied, [])
            excess = draws.excess(requirement) - (small - large)
            deviation = excess.std() if draws.means else 0.0
            skew = np.mean(((excess - excess.mean()) / (deviation or 1)) ** 3)
            slack.append(large - small)
            moments.append((excess.mean(), deviation, np.clip(skew / 6, 0, 1 / 3)))
            weakest.append(draws.weakest(excess))
        return cls(np.array(slack), SamplingError(*np.transpose(moments)), weakest)

    @cached_property
    def scores(self) -> Floats:
        scores = self.error.scores(self.slack)
        return np.where(self.error.deviation > 0, scores, np.where(self.slack < 0, -scores, scores))

    @property
    def chances(self) -> Floats:
        """[requirements]"""
        return 1 - tails(self.scores)

    @property
    def failing(self) -> float:
        """At most the chance that some requirement fails."""
        return float(tails(self.scores).sum())

    def margins(self, confidence: float) -> Floats:
        """[requirements]: those that would give the confidence, to a policy like this one."""
        none_binds = np.zeros(len(self.slack), bool)
        score = common_score(self.scores, none_binds, SPARE * (1 - confidence))
        return self.error.margins(score).clip(0)

    def growth_needed(self, confidence: float) -> float | None:
        """How many times the rows would fit the margins in the slack; None if there is none."""
        margins = self.margins(confidence)
        margins, slack = margins[margins > 0], np.maximum(self.slack, self.reach)[margins > 0]
        if not len(slack) or (slack < 1e-3 * margins).any():
            return None
        return max(float((margins / slack).max()) ** 2, 1.1)


@cache
def _weights(buckets: int) -> Floats:
    """[buckets + 1, draws]: the last row is for the added unit."""
    return np.random.default_rng(0).standard_exponential((buckets + 1, DRAWS))


@frozen
class _Draws:
    tallied: LabelledTally
    means: list[tuple[Rate, Floats]]  # those met so far, with their draws [parts, draws]

    def excess(self, requirement: Requirement) -> Floats:
        """[draws]: the smaller side less the larger."""
        terms = (bind(side, self.tallied, decision=BEFORE).term for side in ordered(requirement))
        with np.errstate(all="ignore"):
            (_, small), (large, _) = map(self._range, terms)
        excess = (small - large)[0]
        known = np.isfinite(excess)
        worst = np.abs(excess[known]).max(initial=0) or 1.0
        return np.where(known, excess, worst)

    def weakest(self, excess: Floats) -> WeakestMean | None:
        found, most = None, -1.0
        for rate, draws in self.means:
            along = draws @ (excess - excess.mean()) / (draws.std(axis=1) + 1e-300)
            part = int(np.abs(along).argmax())
            if rate.summed not in _LABELS and abs(along[part]) > most:
                rows = rate.scope.total(self.tallied.tally.rows * rate.denominator * 1.0)[part]
                figure = next((v for k, v in _NAMES.items() if rate.summed.startswith(k)), None)
                found = WeakestMean(figure or "the average", rate.scope.names[part], round(rows))
                most = abs(along[part])
        return found

    def _range(self, term: Term) -> Floats:
        """[low or high, parts, draws]"""
        match term:
            case Rate():
                return self._mean(term)
            case Apply(name, operands):
                return _applied(name, [self._range(operand) for operand in operands])
            case Across(name, inner):
                groups = self._range(inner)
                return np.stack([_across(name, groups[:, own]) for own in term.members()], axis=1)
        values = evaluate(term, self.tallied.tally.mass)
        return np.broadcast_to(values[:, None], (2, len(values), DRAWS))

    def _mean(self, rate: Rate) -> Floats:
        tally, scope = self.tallied.tally, rate.scope
        count = len(tally.axes[BUCKET].levels)
        place = scope.parts * count + tally.codes(BUCKET)[scope.entries]

        def by_bucket(values: Floats) -> Floats:
            weighted = (values * tally.mass)[scope.entries] * scope.weights
            return np.bincount(place, weighted, len(scope) * count).reshape(-1, count) * 1.0

        sums, mass = by_bucket(rate.numerator), by_bucket(rate.denominator)
        total, units = mass.sum(axis=1, keepdims=True), (mass != 0).sum(axis=1, keepdims=True)
        mean = sums.sum(axis=1, keepdims=True) / total
        pulls, weights = sums - mean * mass, _weights(count)
        drawn = mass @ weights[:-1]
        draws = mean + pulls @ weights[:-1] / drawn
        self.means.append((rate, draws))
        if rate.summed in _LABELS:
            return np.stack([draws, draws])
        # A skewed sample is the likelier to lack a still larger value.
        skew = (pulls**3).sum(axis=1) / ((pulls**2).sum(axis=1) + 1e-300)
        ends = [pulls.min(axis=1) + skew.clip(max=0), pulls.max(axis=1) + skew.clip(0)]
        # A part with few people could get one more like anyone in the file.
        anyone = rate.numerator[(rate.denominator * tally.mass) != 0]
        wide = (np.reshape([anyone.min(), anyone.max()], (2, 1, 1)) - mean) * total / units
        added = np.where(units < MIN_ROWS, wide, np.array(ends)[..., None])
        moved = draws + added * weights[-1] / (drawn + weights[-1] * total / units)
        return np.asarray(moved.clip(0) if anyone.min() >= 0 else moved)


def _applied(name: str, operands: Sequence[Floats]) -> Floats:
    if name not in ("-", "*", "/", "**", "abs", "variance"):  # the others only rise
        return np.asarray(OPERATORS[name](*operands))
    corners = np.array([OPERATORS[name](*corner) for corner in product(*operands)])
    low = corners.min(axis=0)
    if name == "abs":
        low = np.where(operands[0].prod(axis=0) < 0, 0, low)
    return np.stack([low, corners.max(axis=0)])


def _across(name: str, groups: Floats) -> Floats:
    """[low or high, draws] from [low or high, groups, draws]."""
    if name not in ("gap", "ratio"):
        return np.stack([REDUCTIONS[name](side) for side in groups])
    least, most = groups.min(axis=1), groups.max(axis=1)
    return _applied("-", [most, least]).clip(0) if name == "gap" else _applied("/", [least, most])
