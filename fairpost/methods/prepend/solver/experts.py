"""Sleeping experts (Tosh and Hsu, second algorithm).

Expert (g, h) is awake on the rows of g. With weights w and a learning rate eta(g), a row x uses
candidate h with a chance p(h | x) proportional to the votes eta(g) w(g, h) of its awake experts.
After each mini-batch every expert is paid for its regret,

    w(g, h) *= exp(eta(g) * sum over the batch's rows in g of (loss(p) - loss(h))),

and the predictor is the uniform mixture of the p along the way, kept as a few stages.

A row stands in with the mean losses of its cell. The batches are thus cut from the tally: they
cover every row of a file of any size once, in an order that the file's order cannot touch.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fairpost.methods.prepend.solver.contest import Contest, Rows, Sums, divide
from fairpost.methods.prepend.solver.groups import EVERYONE, Groups
from fairpost.methods.prepend.solver.spread import Spread
from fairpost.policies.kinds.experts import STAGES, mixed_chances
from fairpost.tables.arrays import Floats, Ints

STEPS = 1024
PIECES = 50_000  # cells are cut into about this many pieces, which are dealt to the batches
SPEED = 8.0  # times the paper's learning rate: a cell's mean losses are steadier than a row's
LARGEST_STEP = 4.0  # the most that one batch may add to a log weight
NEGLIGIBLE = 0.5  # an expert goes if on every row it has under this share of the top vote


@dataclass(frozen=True)
class Mixture:
    groups: Groups
    votes: Floats  # [stages, groups + 1, candidates]; the last group is no group, and has none

    def loss(self, sample: Rows) -> Floats:
        """The expected loss on each row: [rows]."""
        cells, cell = np.unique(sample.cell, return_inverse=True)
        chances = mixed_chances(self.votes, self.groups.member[:, cells])
        expected: Floats = np.einsum("rh,hr->r", chances[cell], sample.loss)
        return expected

    def cell_loss(self, contest: Contest) -> Floats:
        """The expected weighted loss of each cell: [cells]."""
        chances = mixed_chances(self.votes, self.groups.member)
        return np.einsum("ch,hc->c", chances, contest.by_cell.loss)


def hedge(contest: Contest) -> Mixture:
    """Run multiplicative weights once over the rows."""
    groups, by_group = contest.groups, contest.by_group
    pieces = _pieces(contest.by_cell)
    rate = _learning_rates(contest, pieces)
    pay = np.append(rate * divide(by_group.size, by_group.weight), 0)[:, None]
    votes = np.outer(np.append(rate * contest.large, 0), np.ones(len(contest.mean_loss)))
    stages = np.zeros((STAGES, *votes.shape))
    for step, cells in enumerate(_batches(pieces)):
        member = groups.member[:, cells].astype(np.intp) % len(votes)
        loss = (contest.by_cell.loss[:, cells] / pieces[cells]).T
        regret = (mixed_chances(votes[None], member) * loss).sum(axis=1, keepdims=True) - loss
        votes *= np.exp(
            np.clip(pay * _by_expert(regret, member, votes), -LARGEST_STEP, LARGEST_STEP)
        )
        votes /= votes.max()
        votes[EVERYONE] = np.maximum(votes[EVERYONE], 1e-100)  # someone must be awake on every row
        stages[step * STAGES // STEPS] += votes
    return Mixture(groups, np.array([_prune(stage, groups) for stage in stages]))


def _learning_rates(contest: Contest, pieces: Ints) -> Floats:
    """min(sqrt(log(|G||H|) / n), 1) in the paper, here per usual size of a loss difference."""
    size = contest.by_group.size
    visits = np.minimum(contest.groups.total(pieces[None].astype(float))[0], STEPS)
    rate = np.minimum(SPEED * np.sqrt(contest.log_pairs / size), 1)
    rate = np.minimum(rate, LARGEST_STEP * visits / size)
    usual = Spread.of(contest, contest.sample.loss[contest.start]).moments()[1]
    scale = np.median(usual[usual > 0]) if usual.any() else 1.0
    return rate / scale


def _pieces(by_cell: Sums) -> Ints:
    """How many batches each cell is spread over: more for heavy cells, and when cells are few."""
    fair_share = np.maximum(by_cell.rows / by_cell.rows.sum(), 1 / len(by_cell.rows)) * PIECES
    return np.minimum(np.ceil(fair_share), np.minimum(by_cell.rows, STEPS)).astype(np.intp)


def _batches(pieces: Ints) -> Iterator[Ints]:
    """The cells of each step. A cell's pieces are evenly spaced, from a seeded start."""
    cell = np.repeat(np.arange(len(pieces)), pieces)
    nth = np.arange(len(cell)) - (np.cumsum(pieces) - pieces)[cell]
    start = np.random.default_rng(0).random(len(pieces))
    step = ((nth + start[cell]) / pieces[cell] * STEPS).astype(np.intp)
    order = np.argsort(step, kind="stable")
    yield from np.split(cell[order], np.searchsorted(step[order], np.arange(1, STEPS)))


def _by_expert(regret: Floats, member: Ints, votes: Floats) -> Floats:
    """Sum regret[cells, candidates] over each expert's cells, in the shape of `votes`."""
    expert = member[:, :, None] * votes.shape[1] + np.arange(votes.shape[1])
    terms = np.broadcast_to(regret, expert.shape)
    return np.bincount(expert.ravel(), terms.ravel(), votes.size).reshape(votes.shape) * 1.0


def _prune(votes: Floats, groups: Groups) -> Floats:
    """Silence the experts that are outvoted on every cell where they are awake; round the rest."""
    strongest = votes.max(axis=1)
    top = np.zeros(groups.member.shape[1])
    for member in groups.member:
        np.maximum(top, strongest[member], out=top)
    weakest_top = np.full(len(votes), np.inf)
    for member in groups.member:
        np.minimum.at(weakest_top, member, top)
    weakest_top[EVERYONE] = strongest[EVERYONE]  # unseen values have these experts alone
    kept = (votes > 0) & (votes >= NEGLIGIBLE * weakest_top[:, None])
    short = np.zeros(votes.shape)
    short[kept] = [float(f"{vote:.3g}") for vote in votes[kept] / votes.max()]
    return short
