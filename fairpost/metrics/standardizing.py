"""`within=`: comparing groups as if each were spread over some strata as all the rows are.

With D[g, s] the denominator of a rate in group g and stratum s, and share[s] the stratum's part of
that denominator over all rows, the group's standardized rate is

    Σ_s share[s] · N[g, s] / D[g, s]

That is the plain rate with the group's rows in s weighted by share[s] · D[g] / D[g, s]. So it is
one more scope, and intervals and fits read it as any other.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fairpost.errors import FairpostError, quote
from fairpost.frozen import frozen
from fairpost.metrics.membership import Scope
from fairpost.metrics.terms import Across, Apply, Constant, Rate, Term, Undefined
from fairpost.tables.arrays import Floats, Ints, Mask


@frozen
class _Cells:
    """One rate's denominator in each group and stratum in which the group has entries."""

    rate: Rate
    all_rows: Scope  # that of the same rate over all rows, in whichever group
    cell: Ints  # [triples of the rate's scope]
    group: Ints  # [cells]
    place: Ints  # [cells]: its enclosing part and stratum, as one number
    size: Floats  # [cells]
    of_all: Floats  # [places]


def standardized(term: Across, whole: Term, strata: Scope, mass: Floats, name: str) -> Across:
    """`whole` is the compared figure over all the rows of each enclosing part.

    `strata` holds each entry in at most one part, and `name` is their columns in words.
    """
    width = len(strata) + 1  # the last is for entries in no stratum
    stratum = np.full(len(mass), len(strata))
    stratum[strata.entries] = strata.parts
    rates = zip(_rates(term.inner, term.text), _rates(whole, term.text), strict=False)
    tables = [_cells(own, all_rows, term.owner, stratum, width, mass) for own, all_rows in rates]
    compared = np.repeat(np.bincount(term.owner, minlength=term.parts), width)
    complete = np.arange(term.parts * width) % width < len(strata)
    left_out = np.zeros(len(mass), bool)
    for cells in tables:
        present = np.bincount(cells.place, cells.size > 0, len(complete))
        # A stratum with no rows under this rate has no share in it, and lacks nothing.
        complete &= (present == compared) | (cells.of_all == 0)
    for cells in tables:
        rows = cells.all_rows
        left_out[rows.entries[~complete[rows.parts * width + stratum[rows.entries]]]] = True
    scopes = {cells.rate: _reweighted(cells, complete, width) for cells in tables}
    lacking = f"no stratum of {name} has every compared group"
    inner = _rescoped(term.inner, scopes, lacking)
    return replace(term, inner=inner, unmatched=left_out, strata=name)


def _rates(term: Term, text: str) -> Iterator[Rate]:
    if isinstance(term, Rate):
        yield term
    elif isinstance(term, Apply):
        for operand in term.operands:
            yield from _rates(operand, text)
    elif not isinstance(term, Constant | Undefined):
        raise FairpostError(
            f"within= takes rates and averages, and {quote(text)} holds a count, a sum, a "
            "ranking or another comparison. Drop within=, or compare a rate."
        )


def _cells(rate: Rate, whole: Rate, owner: Ints, stratum: Ints, width: int, mass: Floats) -> _Cells:
    scope, rows = rate.scope, whole.scope
    codes, cell = np.unique(scope.parts * width + stratum[scope.entries], return_inverse=True)
    size = np.bincount(cell, scope.weights * (rate.denominator * mass)[scope.entries], len(codes))
    of_all = np.bincount(
        rows.parts * width + stratum[rows.entries],
        rows.weights * (whole.denominator * mass)[rows.entries],
        len(rows) * width,
    )
    group = codes // width
    return _Cells(
        rate, rows, cell, group, owner[group] * width + codes % width, size * 1.0, of_all * 1.0
    )


def _reweighted(cells: _Cells, complete: Mask, width: int) -> Scope:
    scope, of_kept = cells.rate.scope, cells.of_all * complete
    kept = (of_kept[cells.place] > 0) & (cells.size > 0)
    own = np.bincount(cells.group, cells.size * kept)[cells.group]
    whole = of_kept.reshape(-1, width).sum(axis=1)[cells.place // width]
    factor = np.zeros(len(kept))
    np.divide(of_kept[cells.place] * own, whole * cells.size, out=factor, where=kept)
    return scope.reweighted(scope.weights * factor[cells.cell]).nonzero()


def _rescoped(term: Term, scopes: dict[Rate, Scope], lacking: str) -> Term:
    if isinstance(term, Rate):
        scope = scopes[term]
        return replace(term, scope=scope) if len(scope.entries) else Undefined(lacking, len(scope))
    if isinstance(term, Apply):
        return replace(term, operands=tuple(_rescoped(x, scopes, lacking) for x in term.operands))
    return term
