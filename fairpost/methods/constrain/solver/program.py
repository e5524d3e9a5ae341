"""Convex terms as the rows of a linear program.

A convex term is the largest of some affine pieces. A sum of two such terms is written out piece by
piece while that stays small, so that a gap has one row for each pair of groups. Past that, a helper
variable stands for each term and has one row for each of its pieces. The objective is the last
helper variable.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from itertools import pairwise

import numpy as np

from fairpost.errors import FairpostError
from fairpost.frozen import frozen
from fairpost.methods.constrain.solver import terms
from fairpost.methods.constrain.solver.sparse import Sparse
from fairpost.methods.constrain.solver.strata import Strata
from fairpost.methods.constrain.solver.sublevel import Sublevel
from fairpost.methods.constrain.solver.terms import Affine, Geomean, Largest, ShareTerm, Sum
from fairpost.tables.arrays import Floats, Ints

MAX_PIECES = 150  # a gap over twelve groups
MAX_STRATA, MAX_COEFFICIENTS = 40_000, 30_000_000
TOO_LARGE = (
    "the groups and cells are too many for one program: the limit is about 20,000 for "
    "equalized odds. Use fewer or coarser columns."
)
NONE = -1
ROUNDING = 1e-12  # relative to a row's size


@frozen
class Program:
    """Minimize helpers[-1] subject to offsets + gains @ share + links @ helpers <= 0."""

    offsets: Floats  # [rows]
    gains: Sparse  # [rows, slots]
    links: Floats  # [rows, helpers]
    defines: Ints  # [rows] the helper of which the row is a piece, or NONE
    owner: Ints  # [rows] the requirement that the row helps to state, or NONE
    pieces: list[Affine]  # [rows] each row in terms of statistics
    sizes: Floats  # [rows] the scale of each row: the most that one stratum can move it
    units: Floats  # [helpers] the scale of each helper

    def tightened(self, margins: Floats) -> Program:
        """Add margins to the first rows, which are those of the requirements."""
        padding = len(self.offsets) - len(margins)
        return replace(self, offsets=self.offsets + np.pad(margins, (0, padding)))

    def evaluate(self, share: Floats) -> tuple[Floats, Floats]:
        """The rows [..., rows], and the helpers at their least values, for shares [..., slots]."""
        rows = self.offsets + (self.gains @ share.T).T
        helpers = np.zeros((*share.shape[:-1], self.links.shape[1]))
        # Pieces come before their uses.
        for index, pieces in enumerate(self.pieces_of):
            helpers[..., index] = rows[..., pieces].max(axis=-1)
            rows += self.links[:, index] * helpers[..., index, None]
        return rows, helpers

    def roomy_helpers(self, share: Floats) -> Floats:
        """The helpers at a share, raised to divide the slack of the rows that use them."""
        rows, helpers = self.evaluate(share)
        uses = self.links.clip(min=0)
        room = (-rows).clip(min=0) / np.maximum(uses.sum(axis=1), 1e-300)
        return helpers + [min(room[used > 0], default=0.0) for used in uses.T]

    @cached_property
    def pieces_of(self) -> list[Ints]:
        """[helpers] the rows that define each."""
        return [np.flatnonzero(self.defines == index) for index in range(self.links.shape[1])]

    def broken(self, rows: Floats) -> Ints:
        return np.flatnonzero(rows > ROUNDING * self.sizes)


@dataclass
class ProgramBuilder:
    strata: Strata
    rows: list[tuple[Affine, int, int]] = field(default_factory=list)  # piece, defines, owner
    helpers: int = 0

    def require(self, conditions: Sublevel, owner: int) -> None:
        start = len(self.rows)
        pieces = self._pieces(Largest(tuple(conditions.excesses)))
        self.rows[start:] = [(piece, defines, owner) for piece, defines, _ in self.rows[start:]]
        self.rows += [(piece, NONE, owner) for piece in pieces]
        self._keep_defined(conditions, owner)

    def minimize(self, conditions: Sublevel) -> Program:
        self._keep_defined(conditions, NONE)
        self._helper(self._pieces(Largest(tuple(conditions.excesses))))
        pieces, defines, owner = zip(*self.rows, strict=True)
        read = sum(len(statistic.strata) for p in pieces for statistic, _ in p.statistics())
        if max(read, len(pieces) * self.helpers) > MAX_COEFFICIENTS:
            raise FairpostError(TOO_LARGE)
        constants, slots, values = zip(*(piece.line(self.strata) for piece in pieces), strict=True)
        offsets, gains = np.array(constants, float), Sparse.of_rows(slots, values, self.strata.size)
        links = np.zeros((len(pieces), self.helpers))
        for row, piece in enumerate(pieces):
            for variable, weight in piece.weights.items():
                if isinstance(variable, int):
                    links[row, variable] = weight
        helper, limit = np.array(defines), np.array(owner)
        sizes, units = _scales(gains, links, helper)
        return Program(offsets, gains, links, helper, limit, list(pieces), sizes, units)

    def _keep_defined(self, conditions: Sublevel, owner: int) -> None:
        """Keep a row's worth under each denominator: selecting nobody meets no precision."""
        for denominator in conditions.denominators:
            _, slots, gains = denominator.line(self.strata)
            steps = np.abs(gains) / self.strata.rows[slots // (self.strata.decisions - 1)]
            if steps.any():
                # Short of a whole row, since weights make rows differ.
                piece = Affine(1.0) + denominator * (-2 / steps[steps > 0].min())
                self.rows.append((piece, NONE, owner))

    def _pieces(self, term: ShareTerm) -> list[Affine]:
        match term:
            case Affine():
                return [term]
            case Largest(parts):
                return [piece for part in parts for piece in self._pieces(part)]
            case Sum(affine, parts):
                return reduce(self._add, (self._pieces(part) for part in parts), [affine])
            case Geomean(parts, factor):
                return [piece * -factor for piece in self._negated_geomean(parts)]
        raise AssertionError("Sublevel passes on only convex terms")

    def _add(self, left: list[Affine], right: list[Affine]) -> list[Affine]:
        if min(len(left), len(right)) > 1 and len(left) * len(right) > MAX_PIECES:
            left, right = [self._helper(left)], [self._helper(right)]
        return [a + b for a in left for b in right]

    def _helper(self, pieces: list[Affine]) -> Affine:
        helper = Affine(0.0, {self.helpers: 1.0})
        self.rows += [(piece + helper * -1.0, self.helpers, NONE) for piece in pieces]
        self.helpers += 1
        return helper

    def _negated_geomean(self, parts: tuple[ShareTerm, ...]) -> list[Affine]:
        if len(parts) == 1:
            return self._pieces(terms.scale(parts[0], -1.0))
        middle = len(parts) // 2
        halves = [self._negated_geomean(half) for half in (parts[:middle], parts[middle:])]
        a, b = (pieces[0] if len(pieces) == 1 else self._helper(pieces) for pieces in halves)
        return [a * slope + b * intercept for slope, intercept in _chords(middle / len(parts))]


def _scales(gains: Sparse, links: Floats, defines: Ints) -> tuple[Floats, Floats]:
    """Scales each row and helper, since one program may hold a rate and a profit in billions."""
    direct, units = gains.largest(), np.zeros(links.shape[1])
    for index in range(len(units)):
        own = defines == index
        units[index] = max(direct[own].max(), np.abs(links[own] * units).max()) or 1.0
    # A row's statistics can all but cancel, as in a ratio of 1 between a group and itself.
    sizes = np.maximum(direct, 1e-2 * np.abs(links * units).max(axis=1))
    return np.where(sizes > 0, sizes, 1.0), units


def _chords(power: float) -> list[tuple[float, float]]:
    """Lines whose minimum lies just under r**power, hence under a**power * b**(1 - power).

    With r = a / b. The error is below 1e-5 of the value near r = 1 and grows toward the ends.
    """
    ratios = [0.0, *np.exp(0.25 * np.sinh(np.linspace(-4, 4, 101)))]
    slopes = [(high**power - low**power) / (high - low) for low, high in pairwise(ratios)]
    lines = zip([*slopes, 0.0], ratios, strict=True)
    return [(slope, ratio**power - slope * ratio) for slope, ratio in lines]
