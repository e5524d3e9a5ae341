"""`postshift`: reweigh a model's class probabilities for a metric known only through an oracle."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from fairpost.methods.postshift.fit import fit_rules
from fairpost.methods.postshift.options import PostshiftOptions
from fairpost.methods.postshift.report import Account
from fairpost.methods.postshift.sides import Side, both_sides
from fairpost.methods.postshift.trusted import Trusted
from fairpost.metrics.plan import TallyPlan
from fairpost.pipeline.deciding import decide_rows
from fairpost.pipeline.fitting import finish_fit, new_policy
from fairpost.pipeline.inputs import allowed_columns, open_source
from fairpost.pipeline.proxies import proxy_report
from fairpost.pipeline.run import Finished, start
from fairpost.reports.model import Section, Table
from fairpost.tables.features import Feature, learn_features


def postshift(data: Any, options: PostshiftOptions) -> Finished:
    """Fit weighted plug-in rules to the metric of `oracle`, and decide the rows of `data`."""
    with start(data, options) as run:
        own, oracle, using = both_sides(run.source, open_source(options.oracle, options), options)
        source, roles, smallest = own.source, own.roles, options.min_group_size
        assert roles.scores
        spared = [*own.groups, *oracle.groups, oracle.roles.label or ""]
        features = learn_features(source, allowed_columns(source, roles, options.feature, spared))
        plan = TallyPlan.of(source, roles, own.expressions, own.groups, smallest)
        trusted = Trusted.read(oracle, using, features, smallest)
        fitted = fit_rules(own, trusted, using, features, options)
        account = Account.of(fitted, trusted, oracle, options)
        lottery, settings = len(fitted.rules.members) > 1, account.settings()
        policy = new_policy(
            run, roles, fitted.rules, using=using, lottery=lottery, settings=settings
        )
        warnings, proxies = _proxies(own, oracle, features)
        return finish_fit(
            run,
            policy,
            decide_rows(run, policy, plan, before=roles.scores.likeliest, last=True),
            groups=own.groups,
            expressions=own.expressions,
            findings=[*warnings, *account.findings()],
            sections=[*account.sections(), *proxies],
            facts=account.facts(roles),
            elsewhere=account.figures([e for e in oracle.expressions if e not in own.expressions]),
        )


def _proxies(
    own: Side, oracle: Side, features: Sequence[Feature]
) -> tuple[list[str], list[Section]]:
    """How well the features predict each group, on whichever rows have its column."""
    findings, sections = proxy_report(own.source, features, own.groups, own.roles.key)
    hidden = [group for group in oracle.groups if group not in own.groups]
    more, tables = proxy_report(oracle.source, features, hidden, oracle.roles.key)
    for table in tables:
        assert isinstance(table, Table)
        sections.append(replace(table, key="oracle_proxies", title=f"{table.title}, on the oracle"))
    return findings + more, sections
