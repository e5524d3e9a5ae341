"""`derandomize`: a stochastic classifier's probabilities become fixed decisions."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from fairpost.errors import FairpostError
from fairpost.methods.derandomize.comparison import Comparison, Gathering
from fairpost.methods.derandomize.options import DerandomizeOptions
from fairpost.methods.derandomize.solver.clusters import cluster_centres
from fairpost.metrics.intervals import Intervals
from fairpost.metrics.language import parse_expression
from fairpost.metrics.plan import TallyPlan, group_columns_in
from fairpost.pipeline.deciding import decide_rows
from fairpost.pipeline.direction import against_labels
from fairpost.pipeline.fitting import new_policy, policy_facts, rules_text
from fairpost.pipeline.inputs import allowed_columns, find_roles
from fairpost.pipeline.proxies import proxy_report
from fairpost.pipeline.run import Finished, start
from fairpost.policies.kinds.derandomized import Derandomized
from fairpost.reports.audit import Audit
from fairpost.reports.facts import judged_facts
from fairpost.reports.model import Report
from fairpost.tables.batch import Batch
from fairpost.tables.features import Feature, feature_matrix, learn_features
from fairpost.tables.roles import Roles
from fairpost.tables.sample import Sample
from fairpost.tables.scan import scan
from fairpost.tables.source import Source

_SAMPLE_ROWS = 30_000


def derandomize(data: Any, options: DerandomizeOptions) -> Finished:
    """Fix decisions for a path or a table. The keywords are those of `fairpost derandomize`."""
    expressions = [parse_expression(text) for text in options.metric]
    with start(data, options, streams=True) as run:
        source = run.source
        roles = find_roles(source, options)
        if roles.classes is None:
            raise FairpostError(
                "derandomize needs class probabilities, and the label holds amounts."
            )
        groups = source.columns(options.group or group_columns_in(expressions))
        features = learn_features(source, allowed_columns(source, roles, options.feature, groups))
        rules = _rules(source, roles, options, features)
        proxy_findings, proxy_sections = proxy_report(source, features, groups, roles.key)
        policy = new_policy(run, roles, rules, lottery=options.method == "hash")
        plan = TallyPlan.of(source, roles, expressions, groups, options.min_group_size)
        outcome = decide_rows(run, policy, plan, counter=Gathering(plan, options.method), last=True)
        tallied = outcome.tallied
        comparison = Comparison(tallied, outcome.extra, options.method, bool(roles.key))
        audit = Audit(tallied, groups, Intervals(options.level))
        opposed = against_labels(tallied)
        warnings = (
            [f"Warning: {opposed} Check --positive and --lower-is-positive."] if opposed else []
        )
        finding, sections = comparison.report(groups, expressions)
        report = Report(
            "derandomize",
            [*warnings, *proxy_findings, finding],
            [*judged_facts(source.name, tallied, groups), *policy_facts(policy)],
            [*sections, *proxy_sections, rules_text(policy), *audit.by_group()],
            audit.figures(expressions),
            comparison.expected(expressions),
            confidence=options.level,
            formulas=audit.formulas(expressions),
        )
        return run.finish(report, policy)


def _rules(
    source: Source, roles: Roles, options: DerandomizeOptions, features: tuple[Feature, ...]
) -> Derandomized:
    method: Any = options.method
    if options.clusters is None:
        return Derandomized(method, allowed_columns(source, roles, options.cluster, ()))
    points = scan(source, partial(_sample, features, roles.key)).spread()["points"]
    centres = cluster_centres(points, options.clusters)
    return Derandomized(method, features=features, centres=tuple(map(tuple, centres.tolist())))


def _sample(features: Sequence[Feature], key: Sequence[str], batch: Batch) -> Sample:
    return Sample.of({"points": feature_matrix(features, batch)}, _SAMPLE_ROWS, batch, key)
