"""The report of `derandomize`: each rate beside the stochastic classifier's, and its bounds."""

import math
from collections.abc import Sequence
from typing import Any

from fairpost.methods.derandomize.fit import DerandomizeFit
from fairpost.methods.derandomize.solver.lots import BOUNDED_CLASSES
from fairpost.metrics.binding import bind
from fairpost.metrics.groups import grouping
from fairpost.metrics.language import Expression, Metric, parse_expression
from fairpost.metrics.syntax import value_text
from fairpost.metrics.verdicts import figure
from fairpost.names import column_words
from fairpost.pipeline.direction import against_labels
from fairpost.reports.audit import group_cells, listed_sets
from fairpost.reports.cells import number
from fairpost.reports.model import Account, Bars, Cell, Section, Table
from fairpost.reports.proxies import proxy_findings, proxy_tables
from fairpost.reports.words import named

_BOUNDS = ["lower bound", "threshold bound", "lottery bound"]
_COLUMNS = ["rate", "stochastic", "decided", "off by", *_BOUNDS]
_NOTE = (
    "Lower bound: no fixed decisions can match every rate more closely. Threshold bound: the most "
    "that thresholding can be off. Lottery bound: the most that hashing keys or clusters is off, "
    "for 95% of the seeds."
)


def describe(fit: DerandomizeFit) -> Account:
    findings = proxy_findings(fit.proxies)
    if opposed := against_labels(fit.tallied):
        findings.insert(0, f"Warning: {opposed} Check --positive and --lower-is-positive.")
    asked = [row for expression in fit.shown for row in _rows_of(fit, expression, None, ())]
    note = _NOTE if fit.masses.lots else f"{_NOTE} The masses are bounded from a sketch."
    overall = Table("overall", "Overall", _COLUMNS, [*_rows(fit, ()), *asked], [note])
    finding, details = _against_bounds(fit, overall)
    return Account(
        [" ".join([finding, *findings])],
        [overall, *details, *proxy_tables(fit.proxies)],
        figures={e.text: (figure(bind(e, fit.comparison.stochastic)), None) for e in fit.shown},
    )


def _against_bounds(fit: DerandomizeFit, overall: Table) -> tuple[str, list[Section]]:
    """The main finding, a chart of the rates that the method bounds, and the groups' tables."""
    method = fit.options.method
    bound = "threshold bound" if method == "threshold" else "lottery bound"
    records: list[dict[str, Any]] = overall.records()
    rates = [r for r in records if r[bound] is not None and not math.isnan(r["off by"])]
    if not rates:
        return "There are no rows to decide.", []
    chart = Bars(
        "The achieved error beside its bounds",
        "distance from the stochastic rate",
        [rate["rate"] for rate in rates],
        {name: [abs(rate[name]) for rate in rates] for name in ("lower bound", "off by", bound)},
    )
    first = rates[0]
    rate = named(parse_expression(first["rate"]), fit.tallied.classes)
    finding = (
        f"Each row now has one fixed decision, by {method}. In all rows, {rate} is "
        f"{number(first['decided'])} against the stochastic "
        f"classifier's {number(first['stochastic'])}: off by {number(abs(first['off by']))}, "
        f"where the {bound} is {number(first[bound])}."
    )
    return finding, [chart, *(_group_table(fit, c) for c in listed_sets(fit.groups, fit.tallied))]


def _group_table(fit: DerandomizeFit, columns: Sequence[str]) -> Table:
    return Table(
        f"bounds:{','.join(columns)}",
        f"Against the stochastic classifier, by {column_words(columns)}",
        [*columns, *_COLUMNS],
        _rows(fit, columns),
        labels=len(columns) + 1,
        detail=3 if columns[1:] else 2,
    )


def _rows(fit: DerandomizeFit, columns: Sequence[str]) -> list[list[Cell]]:
    names = [row[:-1] for row in group_cells(grouping(fit.tallied, columns))] if columns else [[]]
    by_rate = [_rows_of(fit, rate, outcome, columns) for rate, outcome in _rates(fit)]
    return [[*name, *rows[group]] for group, name in enumerate(names) for rows in by_rate]


def _rows_of(
    fit: DerandomizeFit, rate: Expression, outcome: int | None, columns: Sequence[str]
) -> list[list[Cell]]:
    values = fit.comparison.values(rate, columns).tolist()
    bounds = None if outcome is None else fit.comparison.bounds(rate, outcome, columns)
    if bounds is None:
        return [[rate.text, *row, None, None, None] for row in values]
    has_lots = fit.roles.key or fit.options.method == "cluster"
    return [
        [rate.text, *row, lower, threshold, lottery if has_lots else None]
        for row, (lower, threshold, lottery) in zip(values, bounds.tolist(), strict=True)
    ]


def _rates(fit: DerandomizeFit) -> list[tuple[Expression, int | None]]:
    """Each rate, with the outcome whose chance it averages, if it has bounds."""
    classes, labelled = fit.roles.classes.names, fit.tallied.labelled.any()
    if len(classes) == 2:
        names = ["selection_rate", *(["accuracy", "tpr", "fpr", "precision"] if labelled else [])]
        return [(Expression(n, Metric(n)), None if n == "precision" else 0) for n in names]
    selected = [
        (
            Expression(f"selection_rate({value_text(name)})", Metric("selection_rate", name)),
            outcome if len(classes) <= BOUNDED_CLASSES else None,
        )
        for outcome, name in enumerate(classes, 1)
    ]
    return [(Expression("accuracy", Metric("accuracy")), 0), *selected] if labelled else selected
