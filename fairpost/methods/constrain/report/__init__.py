"""Every sentence and table in the report of `constrain`."""

from fairpost.methods.constrain.fit.result import ConstrainFit
from fairpost.methods.constrain.report import (
    corrections,
    costs,
    failures,
    new_rows,
    summary,
    unlabelled,
)
from fairpost.methods.constrain.report.curves import roc_chart, trade_off
from fairpost.reports.model import Account
from fairpost.reports.proxies import proxy_findings, proxy_tables


def describe(fit: ConstrainFit) -> Account:
    if fit.policy is None:
        why = failures.explain(fit)
        return Account([*why.findings, *summary.pooled(fit)], [*why.sections, *trade_off(fit)])
    blind, held_out = unlabelled.blind_cost(fit), new_rows.held_out(fit)
    ranking, price = corrections.ranking(fit), new_rows.price(fit)
    return Account(
        [
            *summary.alike(fit),
            *failures.lottery_given_up(fit),
            *ranking.findings,
            *blind.findings,
            *held_out.findings,
            *proxy_findings(fit.proxies),
            summary.achieved(fit),
            *price.findings,
            *costs.levelling_down(fit),
            *summary.pooled(fit),
        ],
        [
            *blind.sections,
            *held_out.sections,
            *trade_off(fit),
            *costs.prices(fit),
            costs.who_pays(fit),
            *ranking.sections,
            *proxy_tables(fit.proxies),
            *roc_chart(fit),
        ],
        [*summary.optima(fit), *held_out.facts, *price.facts, *ranking.facts, *blind.facts],
    )
