"""`derandomize`: a stochastic classifier's probabilities become fixed decisions."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from fairpost.errors import FairpostError
from fairpost.methods.derandomize.clusters import cluster_centres
from fairpost.metrics.census import Census, group_columns_in
from fairpost.metrics.intervals import Intervals
from fairpost.metrics.language import parse_expression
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
from fairpost.workflows.deciding import decide_rows
from fairpost.workflows.derandomize.comparison import Comparison, Gathering
from fairpost.workflows.direction import against_labels
from fairpost.workflows.fitting import new_policy, policy_facts, rules_text
from fairpost.workflows.inputs import allowed_columns, find_roles
from fairpost.workflows.options import FitOptions
from fairpost.workflows.proxies import proxy_report
from fairpost.workflows.result import Result
from fairpost.workflows.run import start

MAX_CLUSTERS = 2_000
_SAMPLE_ROWS = 30_000


@dataclass(frozen=True, kw_only=True)
class DerandomizeOptions(FitOptions):
    method: str = "hash"
    cluster: tuple[str, ...] = ()
    clusters: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_choice("method", "threshold", "hash", "cluster")
        if self.method == "hash" and not self.key:
            raise FairpostError(
                "--method hash draws each row's lot from its key. Name it with --key COL, or use "
                "--method threshold."
            )
        asked = (bool(self.cluster), bool(self.feature), self.clusters is not None)
        if self.using or (self.method != "cluster" and any(asked)):
            raise FairpostError("derandomize reads other columns only with --method cluster.")
        if self.method == "cluster" and asked not in ((True, False, False), (False, True, True)):
            raise FairpostError(
                "--method cluster needs --cluster COL, or --feature COL and --clusters N."
            )
        if self.clusters is not None and not 1 <= self.clusters <= MAX_CLUSTERS:
            raise FairpostError(f"--clusters must be from 1 to {MAX_CLUSTERS:,}.")


def derandomize(data: Any, **keywords: Any) -> Result:
    """Fix decisions for a path or a table. The keywords are those of `fairpost derandomize`."""
    options = DerandomizeOptions.of(keywords)
    expressions = [parse_expression(text) for text in options.metric]
    with start("derandomize", data, options, streams=True) as run:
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
        census = Census.plan(source, roles, expressions, groups, options.min_group_size)
        outcome = decide_rows(
            run, policy, census, counter=Gathering(census, options.method), last=True
        )
        evidence = outcome.evidence
        comparison = Comparison(evidence, outcome.extra, options.method, bool(roles.key))
        audit = Audit(evidence, groups, Intervals(options.level))
        opposed = against_labels(evidence)
        warnings = (
            [f"Warning: {opposed} Check --positive and --lower-is-positive."] if opposed else []
        )
        finding, sections = comparison.report(groups, expressions)
        report = Report(
            "derandomize",
            [*warnings, *proxy_findings, finding],
            [*judged_facts(source.name, evidence, groups), *policy_facts(policy)],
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
