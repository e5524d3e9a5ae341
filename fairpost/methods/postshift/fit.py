"""From the two files to rules: the basis, the budget, the search, and its result as plain data."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from fairpost.errors import FairpostError
from fairpost.methods.postshift.command import oracle_command
from fairpost.methods.postshift.options import PostshiftOptions
from fairpost.methods.postshift.sides import Side, objective_of
from fairpost.methods.postshift.solver.basis import soft_clusters, weighted_values
from fairpost.methods.postshift.solver.choose import (
    Fit,
    Problem,
    fewest_queries,
    fit_held_out,
    fit_unseen,
)
from fairpost.methods.postshift.solver.rows import Mixture, Rows
from fairpost.methods.postshift.training import read_training
from fairpost.methods.postshift.trusted import Trusted
from fairpost.names import canonical
from fairpost.policies.basis import Basis
from fairpost.policies.kinds.plug_in import Member, PlugIn, single_precision
from fairpost.tables.features import Feature, feature_matrix

QUERIES, MOST_QUERIES = 500, 5_000
MAX_BASIS, MAX_FEATURES, MAX_NUMBERS = 100, 1_000, 20_000_000
# Where diagonal weights are only a rival, and are refitted for each fold, a small sample serves.
_SAMPLE, _RIVAL_SAMPLE = 50_000, 5_000


@dataclass(frozen=True)
class Fitted:
    rules: PlugIn
    fit: Fit
    problem: Problem


def fit_rules(
    own: Side,
    trusted: Trusted,
    using: Sequence[str],
    features: Sequence[Feature],
    options: PostshiftOptions,
) -> Fitted:
    roles, objective = own.roles, objective_of(options)
    assert roles.scores
    scores = trusted.gather(partial(single_precision, roles.scores))
    basis = _basis(trusted, using, features, options.clusters, len(scores))
    rows = Rows.of(
        scores, trusted.gather(lambda b: basis.matrix(basis.membership(b))), trusted.mass
    )
    budget = _budget(rows, options)
    metric_of = objective and trusted.metric_of(objective, -1 if options.minimize else 1)
    limit = _SAMPLE if options.weights == "diagonal" or not objective else _RIVAL_SAMPLE
    training, basis = read_training(own.source, roles, basis, limit)
    problem = Problem(rows, training, options.weights, budget)
    if metric_of:
        fit = fit_held_out(metric_of, problem, trusted.blocks(), lottery=bool(roles.key))
    else:
        with oracle_command(options, trusted) as metric:
            fit = fit_unseen(metric, problem, lottery=bool(roles.key))
    return Fitted(PlugIn(basis, _members(fit.mixture)), fit, problem)


def _basis(
    trusted: Trusted,
    using: Sequence[str],
    features: Sequence[Feature],
    count: int | None,
    classes: int,
) -> Basis:
    clusters = soft_clusters(
        features, trusted.gather(lambda b: feature_matrix(features, b).T).T, count
    )
    tally, counts = trusted.tallied.tally, {}
    for column in using:
        values = tally.axes[canonical(column)]
        counts[column] = dict(zip(values.levels, values.counts().tolist(), strict=True))
    room = min(MAX_BASIS, MAX_FEATURES // classes) - len(Basis((), clusters).names())
    if room < 0:
        raise FairpostError(
            f"{classes} classes leave room for {MAX_FEATURES // classes - 1} clusters. "
            "Ask for fewer with --clusters."
        )
    basis = Basis(weighted_values(counts, room), clusters)
    if (size := len(basis.names()) * classes) * len(tally) > MAX_NUMBERS:
        raise FairpostError(
            f"{trusted.source.name}: with these classes and basis functions an oracle holds at "
            f"most {MAX_NUMBERS // size:,} rows, and it has {len(tally):,}. Sample it."
        )
    return basis


def _budget(rows: Rows, options: PostshiftOptions) -> int:
    classes = len(rows.scores)
    budget = options.max_queries
    if budget is None:
        # An expression costs nothing to ask, so it gets a few rounds even with many weights.
        wanted = 0 if options.oracle_command else 4 * len(rows.basis) * classes**2
        budget = min(max(wanted, QUERIES), MOST_QUERIES)
    if budget < (fewest := fewest_queries(classes, options.weights)):
        raise FairpostError(
            f"{budget:,} queries are too few for one round with {classes} classes. "
            f"Pass --max-queries {fewest} or more."
        )
    return budget


def _members(mixture: Mixture) -> tuple[Member, ...]:
    """Rounded, so that the order of additions and the machine leave no trace in the policy."""
    members = []
    for share, weights in zip(mixture.shares, mixture.weights, strict=True):
        rounded = (weights / np.abs(weights).max()).round(9) + 0.0
        matrices = tuple(tuple(map(tuple, matrix)) for matrix in rounded.tolist())
        members.append(Member(round(share, 9), matrices))
    return tuple(members)
