"""The passes of `derandomize`: a sample to cluster, and the tally of chances beside decisions."""

from collections.abc import Sequence
from functools import partial

from fairpost.frozen import frozen
from fairpost.methods.derandomize.solver.lots import KeyMasses, Outcomes
from fairpost.metrics.labelled_tally import DECISION, LABEL
from fairpost.metrics.plan import Counted, TallyPlan
from fairpost.policies.policy import Decided
from fairpost.tables.arrays import Floats
from fairpost.tables.batch import Batch
from fairpost.tables.categories import Categories
from fairpost.tables.features import Feature, feature_matrix
from fairpost.tables.keys import fingerprints
from fairpost.tables.roles import ClassifierRoles
from fairpost.tables.sample import Sample, Sampler, row_identity
from fairpost.tables.scan import scan
from fairpost.tables.source import Source

_SAMPLE_ROWS = 30_000


def sample_points(source: Source, features: Sequence[Feature], key: Sequence[str]) -> Floats:
    """[rows, width]: the standardized features of a sample."""
    return scan(source, partial(_draw, Sampler(_SAMPLE_ROWS, key), features)).spread()["points"]


def _draw(sampler: Sampler, features: Sequence[Feature], batch: Batch) -> Sample:
    return sampler.draw(batch, {"points": feature_matrix(features, batch)})


@frozen
class ChanceCounter:
    """Counts a batch's decisions with their chances, and weighs the keys that drew them."""

    plan: TallyPlan
    roles: ClassifierRoles
    clustered: bool

    def __call__(self, batch: Batch, decided: Decided) -> tuple[Counted, KeyMasses]:
        roles, labels = self.roles, self.roles.labels(batch)
        outcomes = Outcomes.of(roles.scores.chances(batch), labels)
        keys = decided.fingerprints
        if keys is None:
            # With no key, rows with the same probabilities cannot be told apart.
            keys = fingerprints(batch, roles.key) if roles.key else row_identity(outcomes.chances)
        axes = self.plan.group_axes(batch)
        axes[LABEL] = Categories.numbered(labels, len(roles.classes) + 1)
        return (
            self.plan.count(batch, {DECISION: decided.decisions}, sums_too=outcomes.sums()),
            KeyMasses.of(axes, keys, outcomes, roles.weights(batch), self.clustered),
        )
