"""Fits the clusters, if there are any to find, and decides the rows."""

from functools import cached_property

from fairpost.errors import FairpostError
from fairpost.frozen import frozen
from fairpost.methods.derandomize.gather import ChanceCounter, sample_points
from fairpost.methods.derandomize.options import DerandomizeOptions
from fairpost.methods.derandomize.solver.bounds import Comparison
from fairpost.methods.derandomize.solver.clusters import cluster_centres
from fairpost.methods.derandomize.solver.lots import KeyMasses
from fairpost.metrics.language import parse_expression
from fairpost.metrics.minimum import GroupMinimum
from fairpost.metrics.plan import TallyPlan
from fairpost.metrics.proxies import Proxy
from fairpost.pipeline.deciding import decide_rows
from fairpost.pipeline.fitting import Fit, new_policy
from fairpost.pipeline.inputs import allowed_columns, find_roles, group_columns
from fairpost.pipeline.proxies import find_proxies
from fairpost.pipeline.run import Run
from fairpost.policies.kinds.derandomized import Derandomized
from fairpost.tables.features import learn_features
from fairpost.tables.roles import ClassifierRoles, require_score


@frozen(kw_only=True)
class DerandomizeFit(Fit):
    options: DerandomizeOptions
    roles: ClassifierRoles
    masses: KeyMasses
    proxies: list[Proxy]

    @cached_property
    def comparison(self) -> Comparison:
        return Comparison(self.tallied, len(self.roles.classes), self.masses)


def fit(run: Run[DerandomizeOptions]) -> DerandomizeFit:
    source, options = run.source, run.options
    expressions = [parse_expression(text) for text in options.metric]
    scored = require_score(source, find_roles(source, options))
    if scored.classes is None:
        raise FairpostError("derandomize needs class probabilities, and the label holds amounts.")
    roles, groups = scored.with_classes(scored.classes), group_columns(source, options, expressions)
    features = learn_features(source, allowed_columns(source, roles, options.feature, groups))
    if options.clusters is None:
        rules = Derandomized(options.method, allowed_columns(source, roles, options.cluster, ()))
    else:
        centres = cluster_centres(sample_points(source, features, roles.key), options.clusters)
        rules = Derandomized("cluster", (), features, tuple(map(tuple, centres.tolist())))
    proxies = find_proxies(source, features, groups, roles.key)
    policy = new_policy(run, roles, rules, lottery=options.method == "hash")
    plan = TallyPlan.of(source, roles, expressions, groups, GroupMinimum.of(options))
    counter = ChanceCounter(plan, roles, clustered=options.method == "cluster")
    outcome = decide_rows(run, policy, plan, counter=counter, last=True)
    return DerandomizeFit(
        policy=policy,
        tallied=outcome.tallied,
        groups=groups,
        shown=expressions,
        options=options,
        roles=roles,
        masses=outcome.extra,
        proxies=proxies,
    )
