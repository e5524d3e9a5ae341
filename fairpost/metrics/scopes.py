"""The sets of rows that an expression sums over."""

from collections.abc import Iterator
from dataclasses import replace

from fairpost.metrics import language, terms
from fairpost.metrics.binding import bind
from fairpost.metrics.evidence import Evidence


def scopes_read(expression: language.Expression, evidence: Evidence) -> Iterator[terms.Scope]:
    """Each over the main tally's entries, also for a metric that has a tally of its own."""
    counts = replace(expression, node=_counted(expression.node))
    for term in terms.walk(bind(counts, evidence).term):
        if isinstance(term, terms.Across):
            yield term.groups
        elif isinstance(term, terms.Total):
            yield term.scope


def _counted(node: language.Node) -> language.Node:
    """With `count` in the place of every metric."""
    match node:
        case language.Metric():
            return language.Metric("count")
        case language.Operation():
            return replace(node, operands=tuple(map(_counted, node.operands)))
        case language.Subset() | language.ByGroup():
            return replace(node, inner=_counted(node.inner))
    return node
