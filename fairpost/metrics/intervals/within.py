"""How the sums of amounts vary among the rows of one cluster, which its mass alone cannot show.

For a cluster's sums S = Σ w · (1, x₁, …, xₖ) the covariance is G = Σ w² · (1, x)(1, x)ᵀ. The first
sum is drawn already. Each other one follows it by G's regression, and gets normal noise with the
covariance that is left, so that amounts which move together in the rows do so in the draws.
"""

from collections.abc import Sequence

import numpy as np

from fairpost.metrics.amount_sums import ONE, mean_product
from fairpost.metrics.tally import Tally
from fairpost.tables.arrays import Floats, Ints

_ROUNDING = 1e-13  # of a sum of squares


def amount_draws(
    tally: Tally, cluster: Ints, factors: Floats, names: Sequence[str]
) -> dict[str, Floats]:
    """Each named sum [clusters, draws], given the `factors` [clusters, draws] of the masses."""

    def total(values: Floats) -> Floats:
        return np.bincount(cluster, values, len(factors)) * 1.0

    summands = [ONE, *names]
    gram = np.empty((len(summands), len(summands), len(factors)))
    for row, first in enumerate(summands):
        for column, second in enumerate(summands[: row + 1]):
            means = mean_product(tally, first, second) if row else 1
            gram[row, column] = gram[column, row] = total(means * tally.squares)
    noise, random = _ROUNDING * gram.diagonal().T, np.random.default_rng(3)
    drawn = np.array([total(tally.sums[name]) for name in names])[..., None]
    # Cholesky's method, for all the clusters at once.
    for step in range(len(summands)):
        pivot = gram[step, step]
        slopes = gram[:, step] / np.where(pivot > noise[step], pivot, np.inf)
        if step:
            change = np.sqrt(pivot.clip(0))[:, None] * random.standard_normal(factors.shape)
        else:
            change = total(tally.mass)[:, None] * (factors - 1)
        drawn = drawn + slopes[1:, :, None] * change
        gram = gram - slopes[:, None] * gram[step]
    return dict(zip(names, drawn, strict=True))
