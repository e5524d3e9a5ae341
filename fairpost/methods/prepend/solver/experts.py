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

import numpy as np

from fairpost.frozen import frozen
from fairpost.methods.prepend.solver.groups import EVERYONE, OverlappingGroups
from fairpost.methods.prepend.solver.losses import GroupLosses, LossSums, SampledRows, divide
from fairpost.methods.prepend.solver.tolerance import Spread, model_stands
from fairpost.policies.kinds.experts import STAGES, mixed_chances
from fairpost.tables.arrays import Floats, Ints

STEPS = 1024
PIECES = 50_000  # cells are cut into about this many pieces, which are dealt to the batches
SPEED = 8.0  # times the paper's learning rate: a cell's mean losses are steadier than a row's
LARGEST_STEP = 4.0  # the most that one batch may add to a log weight
NEGLIGIBLE = 0.5  # an expert goes if on every row it has under this share of the top vote


@frozen
class ExpertMixture:
    groups: OverlappingGroups
    votes: Floats  # [stages, groups + 1, candidates]; the last group is no group, and has none

    def loss(self, sample: SampledRows) -> Floats:
        """The expected loss on each row: [rows]."""
        cells, cell = np.unique(sample.cell, return_inverse=True)
        chances = mixed_chances(self.votes, self.groups.group_of[:, cells])
        return np.einsum("rh,hr->r", chances[cell], sample.loss)

    def cell_loss(self, losses: GroupLosses) -> Floats:
        """The expected weighted loss of each cell: [cells]."""
        chances = mixed_chances(self.votes, self.groups.group_of)
        return np.einsum("ch,hc->c", chances, losses.by_cell.loss)


def hedge(losses: GroupLosses) -> ExpertMixture:
    """Run multiplicative weights once over the rows."""
    groups, by_group = losses.groups, losses.by_group
    if model_stands(losses):
        alone = np.zeros((STAGES, groups.count + 1, len(losses.mean_loss)))
        alone[:, EVERYONE, losses.start] = 1
        return ExpertMixture(groups, alone)
    pieces = _pieces(losses.by_cell)
    rate = _learning_rates(losses, pieces)
    pay = np.append(rate * divide(by_group.size, by_group.weight), 0)[:, None]
    votes = np.outer(np.append(rate * losses.large, 0), np.ones(len(losses.mean_loss)))
    stages = np.zeros((STAGES, *votes.shape))
    for step, cells in enumerate(_batches(pieces)):
        group_of = groups.group_of[:, cells].astype(np.intp) % len(votes)
        loss = (losses.by_cell.loss[:, cells] / pieces[cells]).T
        regret = (mixed_chances(votes[None], group_of) * loss).sum(axis=1, keepdims=True) - loss
        votes *= np.exp(
            np.clip(pay * _by_expert(regret, group_of, votes), -LARGEST_STEP, LARGEST_STEP)
        )
        votes /= votes.max()
        votes[EVERYONE] = np.maximum(votes[EVERYONE], 1e-100)  # someone must be awake on every row
        stages[step * STAGES // STEPS] += votes
    return ExpertMixture(groups, np.array([_prune(stage, groups) for stage in stages]))


def _learning_rates(losses: GroupLosses, pieces: Ints) -> Floats:
    """min(sqrt(log(|G||H|) / n), 1) in the paper, here per usual size of a loss difference."""
    size = losses.by_group.size
    visits = np.minimum(losses.groups.total(pieces[None].astype(float))[0], STEPS)
    rate = np.minimum(SPEED * np.sqrt(losses.log_pairs / size), 1)
    rate = np.minimum(rate, LARGEST_STEP * visits / size)
    usual = Spread.of(losses, losses.sample.loss[losses.start]).moments()[1]
    scale = np.median(usual[usual > 0]) if usual.any() else 1.0
    return rate / scale


def _pieces(by_cell: LossSums) -> Ints:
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


def _by_expert(regret: Floats, group_of: Ints, votes: Floats) -> Floats:
    """Sum regret[cells, candidates] over each expert's cells, in the shape of `votes`."""
    expert = group_of[:, :, None] * votes.shape[1] + np.arange(votes.shape[1])
    terms = np.broadcast_to(regret, expert.shape)
    return np.bincount(expert.ravel(), terms.ravel(), votes.size).reshape(votes.shape) * 1.0


def _prune(votes: Floats, groups: OverlappingGroups) -> Floats:
    """Silence the experts that are outvoted on every cell where they are awake; round the rest."""
    strongest = votes.max(axis=1)
    top = np.zeros(groups.group_of.shape[1])
    for family in groups.group_of:
        np.maximum(top, strongest[family], out=top)
    weakest_top = np.full(len(votes), np.inf)
    for family in groups.group_of:
        np.minimum.at(weakest_top, family, top)
    weakest_top[EVERYONE] = strongest[EVERYONE]  # unseen values have these experts alone
    kept = (votes > 0) & (votes >= NEGLIGIBLE * weakest_top[:, None])
    short = np.zeros(votes.shape)
    short[kept] = [float(f"{vote:.3g}") for vote in votes[kept] / votes.max()]
    return short
