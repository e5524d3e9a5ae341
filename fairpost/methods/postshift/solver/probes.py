"""Probes: classifiers near the current one, whose values reveal the metric's gradient.

A metric of the chances answers small probes exactly. A metric of the decisions alone, or one
that is noisy or coarsely rounded, does not notice them; it gets large probes, which change the
decisions of a drawn part of the rows outright. Those draws shape questions and decide no row.
"""

import math

import numpy as np

from fairpost.frozen import frozen
from fairpost.methods.postshift.solver.oracle import Oracle, moved
from fairpost.methods.postshift.solver.rows import ScoredRows, likeliest
from fairpost.tables.arrays import Floats


@frozen
class Probes:
    size: float  # the share of a row's chances that a probe moves, at most
    stir: float  # the share of each row's chances that is spread over all classes beforehand
    drawn: bool  # whether shares are realized as whole rows

    def stirred(self, rows: ScoredRows, chances: Floats) -> Floats:
        """Chances under which every class is predicted, so that a G-mean has a slope."""
        spread = (rows.scores + 1 / len(chances)) / 2
        return chances + self.stir * (spread - chances)

    def around(
        self, rows: ScoredRows, chances: Floats, directions: Floats, seed: int
    ) -> tuple[Floats, Floats]:
        """The classifier to perturb [classes, rows] and the shares to move [directions, rows]."""
        centre, shares = self.stirred(rows, chances), self.size * directions
        if not self.drawn:
            return centre, shares
        for_class, for_share = np.random.default_rng(seed).random((2, len(rows.mass)))
        reached = np.cumsum(centre, axis=0) > for_class
        return likeliest(reached.astype(float)), (for_share < shares).astype(float)


SMALL = Probes(size=0.01, stir=0.02, drawn=False)
LARGE = Probes(size=0.5, stir=0.2, drawn=True)
SIZING_QUERIES = 4


def choose_probes(oracle: Oracle, rows: ScoredRows) -> Probes:
    """Small probes if the oracle's answers shrink in proportion to them, else large ones."""
    centre = SMALL.stirred(rows, rows.plug_in(rows.own_weights()))
    value, commonest = oracle(centre), int(np.argmax(centre @ rows.mass))
    sizes = [SMALL.size / 10**power for power in range(SIZING_QUERIES - 1)]
    slopes = [
        (oracle(moved(centre, np.full(len(rows.mass), size), commonest)) - value) / size
        for size in sizes
    ]
    smooth = all(slope and math.isclose(slope, slopes[0], rel_tol=0.3) for slope in slopes)
    return SMALL if smooth else LARGE


def answers(oracle: Oracle, centre: Floats, shares: Floats) -> Floats:
    """How each probe toward each class changes the oracle's value: [directions, classes]."""
    value = oracle(centre)
    with np.errstate(invalid="ignore"):
        changes = oracle.probe(centre, shares) - value
    # A probe on which the metric is undefined says nothing about its slope.
    return np.where(np.isfinite(changes), changes, 0.0)


def independent(directions: Floats, mass: Floats) -> list[int]:
    """The indices of the directions [directions, rows] that earlier ones do not add up to.

    The others, such as an empty basis function or a column's last value, would waste queries.
    """
    gram = (directions * mass) @ directions.T
    lengths = gram.diagonal().copy()
    kept: list[int] = []
    for index, length in enumerate(lengths):
        if gram[index, index] > 1e-9 * length:
            kept.append(index)
            gram -= np.outer(gram[index], gram[index] / gram[index, index])
    return kept
