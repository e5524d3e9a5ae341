"""`postshift`: reweigh a model's class probabilities for a metric known only through an oracle."""

from collections.abc import Sequence

from fairpost.errors import FairpostError
from fairpost.frozen import frozen
from fairpost.methods.postshift.gather.oracle_command import oracle_command
from fairpost.methods.postshift.gather.oracle_rows import OracleRows
from fairpost.methods.postshift.gather.sides import both_sides
from fairpost.methods.postshift.gather.training import read_training
from fairpost.methods.postshift.options import PostshiftOptions
from fairpost.methods.postshift.solver.basis import soft_clusters, weighted_values
from fairpost.methods.postshift.solver.choose import Chosen, choose_held_out, choose_in_sample
from fairpost.methods.postshift.solver.search import Elicitation, fewest_queries
from fairpost.metrics.minimum import GroupMinimum
from fairpost.metrics.plan import TallyPlan
from fairpost.metrics.proxies import Proxy
from fairpost.pipeline.deciding import decide_rows
from fairpost.pipeline.fitting import Fit, new_policy
from fairpost.pipeline.inputs import allowed_columns, open_source
from fairpost.pipeline.proxies import find_proxies
from fairpost.pipeline.run import Run
from fairpost.policies.basis import Basis
from fairpost.policies.kinds.plug_in import PlugIn
from fairpost.tables.features import Feature, learn_features

QUERIES, MOST_QUERIES = 500, 5_000
MAX_BASIS, MAX_FEATURES, MAX_NUMBERS = 100, 1_000, 20_000_000
# Where diagonal weights are only a rival, and are refitted for each fold, a small sample serves.
_SAMPLE, _RIVAL_SAMPLE = 50_000, 5_000
_GOALS = ("maximize", "minimize", "oracle_command")


@frozen(kw_only=True)
class PostshiftFit(Fit):
    options: PostshiftOptions
    rules: PlugIn
    oracle: OracleRows
    problem: Elicitation
    chosen: Chosen
    proxies: Sequence[Proxy]
    oracle_proxies: Sequence[Proxy]  # for the groups whose columns only the oracle has


def fit(run: Run[PostshiftOptions]) -> PostshiftFit:
    options, source = run.options, run.source
    own, other, using = both_sides(source, open_source(options.oracle, options), options)
    roles, spared = own.roles, [*own.groups, *other.groups, other.roles.label or ""]
    features = learn_features(source, allowed_columns(source, roles, options.feature, spared))
    minimum = GroupMinimum.of(options)
    plan = TallyPlan.of(source, roles, own.expressions, own.groups, minimum)
    oracle = OracleRows.read(other, using, features, minimum)
    objective = None if options.oracle_command else oracle.objective(options.sign)
    basis = _basis(oracle, using, features, options.clusters)
    budget = _budget(len(basis.names()), len(roles.classes), options)
    limit = _RIVAL_SAMPLE if objective and options.weights != "diagonal" else _SAMPLE
    training, basis = read_training(source, roles, basis, limit)
    problem = Elicitation(oracle.scored(basis), training, options.weights, budget, oracle.labels())
    if objective:
        chosen = choose_held_out(objective, problem, oracle.blocks(), lottery=bool(roles.key))
    else:
        with oracle_command(options, oracle) as metric:
            chosen = choose_in_sample(metric, problem, lottery=bool(roles.key))
    rules = PlugIn(basis, chosen.mixture.members(), chosen.mixture.recalibration)
    goal = next(name for name in _GOALS if getattr(options, name))
    settings = {goal: options.goal, "weights": options.weights, "chosen": chosen.name}
    lottery = len(rules.members) > 1
    policy = new_policy(run, roles, rules, using=using, lottery=lottery, settings=settings)
    proxies = find_proxies(source, features, own.groups, roles.key)
    hidden = [group for group in other.groups if group not in own.groups]
    oracle_proxies = find_proxies(other.source, features, hidden, other.roles.key)
    outcome = decide_rows(run, policy, plan, before=roles.scores.likeliest, last=True)
    return PostshiftFit(
        policy=policy,
        tallied=outcome.tallied,
        groups=own.groups,
        shown=own.expressions,
        scores=outcome.scores,
        options=options,
        rules=rules,
        oracle=oracle,
        problem=problem,
        chosen=chosen,
        proxies=proxies,
        oracle_proxies=oracle_proxies,
    )


def _basis(
    oracle: OracleRows, using: Sequence[str], features: Sequence[Feature], count: int | None
) -> Basis:
    classes, rows = len(oracle.side.roles.classes), len(oracle.order)
    clusters = soft_clusters(features, oracle.points(features), count)
    room = min(MAX_BASIS, MAX_FEATURES // classes) - len(Basis((), clusters).names())
    if room < 0:
        raise FairpostError(
            f"{classes} classes leave room for {MAX_FEATURES // classes - 1} clusters. "
            "Ask for fewer with --clusters."
        )
    basis = Basis(weighted_values({c: oracle.value_counts(c) for c in using}, room), clusters)
    if (size := len(basis.names()) * classes) * rows > MAX_NUMBERS:
        raise FairpostError(
            f"{oracle.side.source.name}: with these classes and basis functions an oracle holds at "
            f"most {MAX_NUMBERS // size:,} rows, and it has {rows:,}. Sample it."
        )
    return basis


def _budget(functions: int, classes: int, options: PostshiftOptions) -> int:
    # An expression costs nothing to ask, so it gets a few rounds even with many weights.
    wanted = 0 if options.oracle_command else 4 * functions * classes**2
    budget = options.max_queries or min(max(wanted, QUERIES), MOST_QUERIES)
    if budget < (fewest := fewest_queries(classes, options.weights)):
        raise FairpostError(
            f"{budget:,} queries are too few for one round with {classes} classes. "
            f"Pass --max-queries {fewest} or more."
        )
    return budget
