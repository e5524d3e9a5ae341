"""The pass that counts what some rules really decide, lottery included, in each stratum."""

from functools import partial

import numpy as np

from fairpost.methods.constrain.gather.counting import stratum_axes
from fairpost.methods.constrain.gather.score_tally import ScoreTally
from fairpost.methods.constrain.options import ConstrainOptions
from fairpost.methods.constrain.solver.strata import share_of
from fairpost.metrics.labelled_tally import DECISION
from fairpost.metrics.plan import TallyPlan
from fairpost.metrics.tally import Tally
from fairpost.pipeline.fitting import new_policy
from fairpost.pipeline.run import Run
from fairpost.policies.policy import PolicyDefinition
from fairpost.policies.rules import Rules
from fairpost.tables.arrays import Floats
from fairpost.tables.batch import Batch
from fairpost.tables.categories import Categories
from fairpost.tables.roles import ClassifierRoles
from fairpost.tables.scan import scan


def decided_share(run: Run[ConstrainOptions], counted: ScoreTally, rules: Rules) -> Floats:
    """Gives the share [slots] of each stratum that gets each decision."""
    strata = counted.strata
    policy = new_policy(run, counted.roles, rules, using=counted.using, lottery=True)
    found = scan(run.source, partial(_count, counted.plan, counted.roles, policy))
    stratum = counted.tallied.tally.match_entries(found.axes)
    mass = np.zeros((strata.decisions, len(strata)))
    np.add.at(mass, (found.codes(DECISION), stratum), found.mass)
    return share_of(mass / strata.mass)


def _count(
    plan: TallyPlan, roles: ClassifierRoles, policy: PolicyDefinition, batch: Batch
) -> Tally:
    axes = stratum_axes(plan, roles, batch)
    decisions = policy.decide(batch).decisions
    axes[DECISION] = Categories.numbered(decisions, len(roles.classes.decisions))
    return Tally.of(axes, len(batch), weights=roles.weights(batch))
