"""What a `postshift` fit found, and how far it can be trusted."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import zip_longest

import numpy as np

from fairpost.errors import quote
from fairpost.frozen import frozen
from fairpost.methods.postshift.fit import PostshiftFit
from fairpost.methods.postshift.solver.choose import FOLDS
from fairpost.methods.postshift.solver.search import BLEND, MIXTURE, OWN, RECALIBRATED
from fairpost.metrics.intervals import Intervals
from fairpost.metrics.verdicts import Figure
from fairpost.reports.audit import Audit
from fairpost.reports.cells import cell_text, number, plural
from fairpost.reports.model import Account, Bars, Cell, Chart, Fact, Section, Series, Table
from fairpost.reports.proxies import proxy_findings, proxy_tables
from fairpost.reports.words import named

_BARS = 40
_NAMES = {
    RECALIBRATED: "weights on recalibrated scores",
    "full": "full weights",
    "diagonal": "diagonal weights",
    BLEND: "a blend of full and diagonal weights",
    MIXTURE: "a mixture of rules, by lottery",
    OWN: "the model's own decisions",
}


@frozen
class _OracleFigures:
    text: str
    before: Figure
    fitted: Figure
    held_out: Figure | None


def describe(fit: PostshiftFit) -> Account:
    audit, measured = _measure(fit)
    goal = next(iter(measured.values()))
    by_group = [
        replace(table, key=f"oracle_{table.key}", title=f"{table.title}, on the oracle (fitted)")
        for table in audit.by_group()
    ]
    only_there = [measured[e.text] for e in fit.oracle.side.expressions if e not in fit.shown]
    return Account(
        [*_outcome(fit, goal), *proxy_findings([*fit.proxies, *fit.oracle_proxies]), *_advice(fit)],
        [
            *_comparisons(fit, measured),
            *_rounds(fit, goal.text),
            *_weights(fit),
            *by_group,
            *proxy_tables(fit.proxies),
            *proxy_tables(fit.oracle_proxies, key="oracle_proxies", where=", on the oracle"),
        ],
        _facts(fit, goal),
        {figures.text: (figures.before, figures.fitted) for figures in only_there},
    )


def _measure(fit: PostshiftFit) -> tuple[Audit, dict[str, _OracleFigures]]:
    """An audit of the policy on the oracle's rows, and each metric there, the goal first."""
    options, chosen, rows, side = fit.options, fit.chosen, fit.problem.rows, fit.oracle.side
    own, intervals = rows.plug_in(rows.own_weights()), Intervals(options.level)
    tallied = fit.oracle.decided(own, chosen.mixture.chances(rows), options.seed)
    audit, held_out, measured = Audit(tallied, side.groups, intervals, before=True), {}, {}
    if chosen.held_out_chances is not None:
        tallied = fit.oracle.decided(own, chosen.held_out_chances, options.seed)
        held_out = Audit(tallied, (), intervals).figures(side.expressions)
    if options.oracle_command:
        text, values = f"the answer of {options.goal}", chosen.search.values
        measured[text] = _OracleFigures(
            text, Figure(values[OWN]), Figure(values[chosen.name]), None
        )
    before = audit.figures_before(side.expressions)
    for text, fitted in audit.figures(side.expressions).items():
        measured[text] = _OracleFigures(text, before[text], fitted, held_out.get(text))
    return audit, measured


def _outcome(fit: PostshiftFit, goal: _OracleFigures) -> Iterator[str]:
    chosen, before = fit.chosen, cell_text(goal.before)
    side, name = fit.oracle.side, goal.text
    if not fit.options.oracle_command:
        name = named(side.expressions[0], side.roles.classes)
    change = f"On the trusted rows (the oracle), {name} goes from {before} to"
    fitted = f"{cell_text(replace(goal.fitted, low=None, high=None))} as fitted"
    if chosen.name == OWN:
        yield (
            f"The policy keeps the model's own decisions, for which {name} is {before} "
            "on the oracle: no weights clearly do better."
        )
    elif goal.held_out is None:
        why = "the metric needs every row"
        if fit.options.oracle_command:
            why = "the command judges all rows at once"
        yield f"{change} {fitted}."
        yield f"No oracle rows could be held out, since {why}. Expect less on new rows."
    else:
        yield f"{change} {cell_text(goal.held_out)} on held-out rows ({fitted})."
        if chosen.search.values[chosen.name] <= chosen.search.values[OWN]:
            yield (
                "The model's own decisions do at least as well on these rows, but by a margin that "
                "chance explains, and the recalibrated scores expect them to do worse on new "
                "rows. More oracle rows of the rare classes would settle it."
            )
        elif chosen.held_out[chosen.name] < chosen.held_out[OWN]:
            yield (
                "On held-out rows the policy does no better than the model's own decisions, though "
                "not clearly worse. Get more oracle rows before relying on it."
            )


def _advice(fit: PostshiftFit) -> Iterator[str]:
    search, problem = fit.chosen.search, fit.problem
    if search.short_of_queries:
        power = 1 if problem.weights == "diagonal" else 2
        needed = len(problem.rows.basis) * len(problem.rows.scores) ** power
        yield (
            f"{problem.budget:,} queries are too few to elicit every weight. One round takes "
            f"up to {needed:,}; raise --max-queries to a few times that."
        )
    gain = search.values.get(MIXTURE, -math.inf) - search.values[fit.chosen.name]
    if not fit.options.key and 0 < gain < math.inf:
        yield f"With --key, a lottery between rules would add {number(gain)} on the fitted rows."


def _facts(fit: PostshiftFit, goal: _OracleFigures) -> list[Fact]:
    chosen, search, side = fit.chosen, fit.chosen.search, fit.oracle.side
    rows, skipped = len(fit.oracle.order), fit.oracle.tallied.tally.skipped
    oracle = {
        "name": side.source.name,
        "rows": rows,
        "metric": goal.text,
        "before": goal.before.value,
        "fitted": goal.fitted.value,
        "held_out": goal.held_out and goal.held_out.value,
    }
    about = f"Oracle: {side.source.name}, {plural(rows, 'row')}"
    if skipped:
        about += f", and {skipped:,} invalid ones left out"
    if side.roles.label:
        about += f", with labels in {quote(side.roles.label)}"
    probes = "small probes"
    if search.probes.drawn:
        probes = "large probes, as the oracle does not answer small ones"
    queries = f"Queries: {search.queries:,} of {fit.problem.budget:,}, with {probes}."
    if chosen.held_out:
        queries += f" Each of {FOLDS} held-out folds repeats the search."
    labelled = bool(fit.tallied.label)
    labels = "Its labels may be noisy" if labelled else "It has no labels, so its scores stood in"
    scope = f"Tables that do not name the oracle are about the input. {labels}."
    return [
        Fact("oracle", oracle, f"{about}."),
        Fact("queries", search.queries, queries),
        Fact("probe_size", search.probes.size),
        Fact("chosen", chosen.name, f"Chosen: {_NAMES[chosen.name]}."),
        Fact("training_labels", labelled, scope),
    ]


def _comparisons(fit: PostshiftFit, measured: Mapping[str, _OracleFigures]) -> Iterator[Table]:
    held_out = fit.chosen.held_out

    def table(key: str, title: str, columns: list[str], rows: list[list[Cell]], note: str) -> Table:
        """The rows end in a held-out figure, which is dropped where there is none."""
        if held_out:
            return Table(key, title, [*columns, "held out"], rows, [note])
        return Table(key, title, columns, [row[:-1] for row in rows])

    rows: list[list[Cell]] = [[m.text, m.before, m.fitted, m.held_out] for m in measured.values()]
    note = "Held out: each fifth of the rows is decided by the whole procedure run on the rest."
    yield table("oracle_metrics", "On the oracle", ["metric", "before", "fitted"], rows, note)
    rows = [
        [_NAMES[name], _shown(fit, value), _shown(fit, held_out.get(name, math.nan))]
        for name, value in fit.chosen.search.values.items()
    ]
    note = (
        "The first stays unless another beats it on held-out rows by two standard errors. One "
        "whose fitted value is clearly below what another holds out is passed over."
    )
    yield table("candidates", "Candidates, on the oracle", ["candidate", "fitted"], rows, note)


def _rounds(fit: PostshiftFit, goal: str) -> list[Section]:
    paths, series = fit.chosen.search.paths, []
    values = {_NAMES[name]: [_shown(fit, r.value) for r in path] for name, path in paths.items()}
    for name, path in values.items():
        defined = {count: value for count, value in enumerate(path) if value is not None}
        series.append(Series(name, list(defined), list(defined.values())))
    rows: list[list[Cell]] = [[n, *row] for n, row in enumerate(zip_longest(*values.values()))]
    return [
        Chart("Progress on the oracle (fitted)", "round", goal, series),
        Table("rounds", "The value after each round", ["round", *values], rows, detail=2),
    ]


def _shown(fit: PostshiftFit, value: float) -> float | None:
    """The metric's own value, from the one that the search maximized."""
    return fit.options.sign * value + 0.0 if math.isfinite(value) else None


def _weights(fit: PostshiftFit) -> list[Section]:
    """The elicited weights as a picture and a table. A mixture's are averaged by share."""
    members, names = fit.rules.members, fit.rules.basis.names()
    classes = fit.oracle.side.roles.classes.names
    weights = np.average([m.weights for m in members], axis=0, weights=[m.share for m in members])
    right = weights.diagonal(axis1=1, axis2=2)  # [basis functions, classes]
    advantage = right - (weights.sum(axis=2) - right) / (len(classes) - 1)
    rows: list[list[Cell]] = [
        [names[b], classes[i], float(advantage[b, i]), classes[weights[b, i].argmax()]]
        for b, i in np.argwhere(np.ptp(weights, axis=2) > 0)
    ]
    columns = ["basis function", "class", "weight", "counts most for"]
    note = (
        "Weight: how much more a right decision on this class is worth than the average wrong one; "
        "only ratios matter. Counts most for: the decision that this class's probability supports. "
        "Lines below those of all rows add to them."
    )
    if fit.rules.recalibration:
        note += " The weights apply to the recalibrated probabilities."
    if len(names) < len(classes):
        bars, series = list(classes), dict(zip(names, advantage[:, :_BARS].tolist(), strict=True))
    else:
        bars, series = names, dict(zip(classes, advantage.T[:, :_BARS].tolist(), strict=True))
    return [
        Bars("The weight of a right decision", "weight", bars[:_BARS], series),
        Table("weights", "Elicited weights", columns, rows, [note], labels=2, detail=2),
    ]
