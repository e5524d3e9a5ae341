"""Which sets of rows can have their figures published without giving away a small one's.

An atom is the rows that no published set tells apart by who they are. A reader is assumed to know
every atom's size and to learn, from a published set, its exact count of every outcome. With A the
published sets [sets, atoms] and x the counts [atoms, outcomes], the reader is left with

    { y >= 0 : A y = A x, and each atom's y adds up to its size }.

A hidden set h stays hidden if h y is not constant there, for any outcome. That can fail in two
ways: h lies in the span of A's rows (a subtraction), or y >= 0 pins an outcome of its atoms to 0
(nobody in the larger set was selected, so nobody in h was). A projection finds the first and one
linear program the second. Sets are published in order of importance for as long as neither
happens, so each set that is held back would have given something away.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from fairpost.tables.arrays import Floats, Ints, Mask

# Past these sizes a choice of sets counts as unsafe without being examined.
_MOST_SUMS, _MOST_UNKNOWNS = 1_500, 40_000
# The search ends after about this many matrix entries; what is undecided then stays hidden.
_MOST_WORK, _WORK_OF_A_CALL = 3_000_000, 2_000
_AT_ONCE = 4096


def atom_keys(atoms: int) -> Ints:
    """[atoms]: random words, so that their wrapping sum over a set names the set."""
    return np.random.default_rng(0).integers(-(2**63), 2**63, atoms, np.int64)


@dataclass
class Disclosure:
    sets: sparse.csr_array  # [sets, atoms], 0 or 1, the most important first
    table: Ints  # [sets]: the sets of one table do not overlap
    counts: Floats  # [atoms, outcomes]: rows
    telling: Mask  # [outcomes]: those that a hidden figure counts
    smallest: int  # the fewest rows whose figures may show
    _work: int = 0

    @cached_property
    def names(self) -> Ints:
        """[sets]: the same for the same rows."""
        return self.sets @ atom_keys(self.sets.shape[1])

    def publishable(self) -> Mask:
        """[sets]"""
        guarded = self.sets @ self.counts.sum(axis=1) < self.smallest
        shown = self._widest(guarded, guarded)
        # A figure that is held back for another's sake must not be readable either.
        for _ in range(2):
            if self._safe(shown, ~shown):
                return shown
            shown = self._widest(~shown, ~shown)
        return shown

    def _widest(self, guarded: Mask, barred: Mask) -> Mask:
        """Add the sets in order, halving every run of them that is unsafe as a whole."""
        shown, runs = np.zeros(len(guarded), bool), [np.flatnonzero(~barred)]
        self._work = 0
        while runs and self._work < _MOST_WORK:
            run, tried = runs.pop(), shown.copy()
            tried[run] = True
            if self._safe(tried, guarded):
                shown = tried
            elif len(run) > 1:
                runs += [run[len(run) // 2 :], run[: len(run) // 2]]
        return np.isin(self.names, self.names[shown])

    def _safe(self, shown: Mask, guarded: Mask) -> bool:
        self._work += _WORK_OF_A_CALL + self.sets.nnz // 20
        sums = self.sets[np.flatnonzero(shown)]
        # Atoms that lie in the same published sets are one block to the reader.
        signature = sums.T @ atom_keys(sums.shape[0])
        _, example, block = np.unique(signature, return_index=True, return_inverse=True)
        blocks = _indicator(block, len(example))
        sums, counts = sums[:, example], blocks.T @ self.counts
        rows = counts.sum(axis=1)
        secrets = sparse.vstack(
            [self.sets[np.flatnonzero(guarded)], self._thin_rests(shown)], "csr"
        )
        overlap = secrets @ blocks
        if not secrets.shape[0] and (rows >= self.smallest).all():
            return True

        known, left = _known_blocks(sums)
        remainder = sums @ (rows * ~known)
        if ((remainder > 0) & (remainder < self.smallest)).any():
            return False
        if (known & (rows < self.smallest)).any() or left.sum() > _MOST_SUMS:
            return False
        unknown = np.flatnonzero(~known)
        sums = sums[np.flatnonzero(left)][:, unknown]
        lacking = counts[:, self.telling] == 0
        if lacking[unknown].any() and _spreads_evenly(sums, counts[unknown], self.telling):
            lacking[unknown] = False
        elif lacking[unknown].any():
            if counts[unknown].size > _MOST_UNKNOWNS:
                return False
            self._work += sums.nnz * counts.shape[1]
            lacking[unknown] = _pinned(sums, counts[unknown])[:, self.telling]
        stuck = lacking.any(axis=1)

        # A block with a pinned outcome counts as known. A set that splits another is in no span.
        share = overlap.tocoo()
        split = share.row[(share.data < np.bincount(block)[share.col]) & ~stuck[share.col]]
        whole = overlap[np.setdiff1d(np.arange(secrets.shape[0]), split)].sign()
        small = _indicator(np.flatnonzero(rows < self.smallest), len(rows))
        free = ~stuck[unknown]
        targets = sparse.vstack([whole, small], "csr")[:, unknown[free]]
        self._work += sums.shape[0] ** 2 // 10
        return not _in_span(sums[:, np.flatnonzero(free)], targets).any()

    def _thin_rests(self, shown: Mask) -> sparse.csr_array:
        """[some, atoms]: all that a table hides, where that is still too few rows."""
        hidden = np.flatnonzero(~shown)
        rests = _indicator(self.table[hidden], self.table.max() + 1).T @ self.sets[hidden]
        rows = rests @ self.counts.sum(axis=1)
        return rests.tocsr()[np.flatnonzero((rows > 0) & (rows < self.smallest))]


def _indicator(places: Ints, size: int) -> sparse.csr_array:
    """[places, size]"""
    ones, starts = np.ones(len(places), np.int32), np.arange(len(places) + 1, dtype=np.int32)
    return sparse.csr_array((ones, places.astype(np.int32), starts), (len(places), size))


def _gram(sums: sparse.csr_array, weights: Floats) -> Floats:
    """[sums, sums]: the weight of the blocks that two sums share."""
    if 10 * sums.nnz <= sums.shape[0] * sums.shape[1]:
        return (sums.multiply(weights) @ sums.T).toarray()
    # Many columns of few groups each: a dense product is then a hundred times as fast.
    gram, by_block = np.zeros((sums.shape[0],) * 2), sums.T.tocsr()
    for start in range(0, len(weights), _AT_ONCE):
        some = by_block[start : start + _AT_ONCE].toarray()
        gram += (some.T * weights[start : start + _AT_ONCE]) @ some
    return gram


def _known_blocks(sums: sparse.csr_array) -> tuple[Mask, Mask]:
    """The blocks that plain subtraction gives [blocks], and the sums that say more [sums]."""
    known = np.zeros(sums.shape[1], bool)
    while ((unknowns := sums @ (~known * 1)) == 1).any():
        known |= sums.T @ ((unknowns == 1) * 1) > 0
    return known, unknowns > 0


def _spreads_evenly(sums: sparse.csr_array, counts: Floats, telling: Mask) -> bool:
    """Whether the least-squares table with these sums has no 0, which spares the linear program."""
    rows = counts.sum(axis=1)
    gram = _gram(sums, rows)
    present = counts.sum(axis=0) > 0
    shares = sums.T @ np.linalg.lstsq(gram, sums @ counts[:, present], rcond=1e-11)[0]
    whole = np.allclose(shares.sum(axis=1), 1)
    return bool(whole and present[telling].all() and (shares > 1e-7).all())


def _pinned(sums: sparse.csr_array, counts: Floats) -> Mask:
    """[blocks, outcomes]: the counts that are 0 in every table with these sums and block sizes.

    The changes that keep the sums and lower no 0 form a cone. So one change raises by at least 1
    every 0 that can rise: maximize the sum of t <= 1, where a 0 changes by t + a surplus.
    """
    from scipy.optimize import linprog

    blocks, outcomes = counts.shape
    zero = (counts == 0).ravel()
    kept = sparse.vstack(
        [
            sparse.kron(sums, sparse.eye_array(outcomes - 1, outcomes)),
            sparse.kron(sparse.eye_array(blocks), np.ones((1, outcomes))),
        ],
        "csc",
    )
    equations = sparse.hstack([kept, kept[:, np.flatnonzero(zero)]])
    bounds = np.r_[np.where(zero[:, None], [0, np.inf], [-np.inf, np.inf]), [[0, 1]] * zero.sum()]
    cost = np.r_[np.zeros(len(zero)), -np.ones(zero.sum())]
    found = linprog(cost, A_eq=equations, b_eq=np.zeros(kept.shape[0]), bounds=bounds)
    if found.success:
        zero[zero] = found.x[len(zero) :] < 0.5
    return zero.reshape(counts.shape)


def _in_span(sums: sparse.csr_array, targets: sparse.csr_array) -> Mask:
    """[targets]: whether projecting one on the sums' span leaves all of its length."""
    sizes, axes = np.linalg.eigh(_gram(sums, np.ones(sums.shape[1])))
    real = sizes > 1e-11 * sizes.max(initial=0)
    basis, by_block = axes[:, real] / np.sqrt(sizes[real]), sums.T.tocsr()
    projected = np.zeros(targets.shape[0])
    for start in range(0, len(projected), _AT_ONCE):
        some = slice(start, start + _AT_ONCE)
        projected[some] = ((targets[some] @ by_block @ basis) ** 2).sum(axis=1)
    return targets.sum(axis=1) - projected < 1e-6
