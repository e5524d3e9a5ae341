"""What a report says of features that can stand in for a group."""

from collections.abc import Sequence

from fairpost.metrics.proxies import Proxy
from fairpost.reports.model import Cell, Table

_REVEALING = 0.98


def proxy_findings(proxies: Sequence[Proxy]) -> list[str]:
    """One sentence for each group column that the features all but reveal."""
    findings = []
    for proxy in proxies:
        if (auc := max(proxy.auc, proxy.feature_auc)) >= _REVEALING:
            alone, column = proxy.feature_auc >= _REVEALING, proxy.column
            subject = f"The feature {proxy.feature} reveals" if alone else "The features reveal"
            findings.append(
                f"{subject} {column} (auc {auc:.3f} for {column} = {proxy.value}), so a policy "
                f"that reads the features in effect decides by {column}."
            )
    return findings


def proxy_tables(proxies: Sequence[Proxy], key: str = "proxies", where: str = "") -> list[Table]:
    """One table, or none where there are no proxies. `where` ends its title."""
    title = f"How well the features predict the groups{where}"
    columns = ["column", "value", "auc of all features", "strongest feature", "its auc"]
    rows: list[list[Cell]] = [[p.column, p.value, p.auc, p.feature, p.feature_auc] for p in proxies]
    note = (
        "The auc of a linear model, on held-out rows, for the value that it predicts best. "
        "0.5 is chance; near 1 the features are a proxy for the group."
    )
    return [Table(key, title, columns, rows, [note], labels=2)] if rows else []
