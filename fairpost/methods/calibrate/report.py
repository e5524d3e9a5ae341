"""The findings, tables and plots of a `calibrate` fit."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fairpost.frozen import frozen
from fairpost.methods.calibrate.fit import CalibrateFit, group_words
from fairpost.methods.calibrate.solver.groups import strongest
from fairpost.metrics.intervals import Intervals
from fairpost.metrics.levels import percent, standard_errors
from fairpost.metrics.verdicts import Figure
from fairpost.pipeline.policy_report import ProbabilityAudit
from fairpost.reports.cells import cell_text, number
from fairpost.reports.model import Account, Cell, Chart, Fact, Section, Series, Table
from fairpost.tables.arrays import Floats, Mask
from fairpost.tables.features import MIN_ROWS

_GROUPS_SHOWN, _GROUPS_DRAWN = 10, 3
_PARTS = 10  # of a reliability plot
_FAR, _BEYOND_CHANCE = 2.0, 4.0  # standard errors, for a group to be listed and to be a finding


@frozen
class _Held:
    """Some held-out rows and one outcome: [rows] each."""

    hit: Mask
    weight: Floats
    before: Floats
    after: Floats
    name: str = "all rows"
    strength: float = 0.0

    def only(self, rows: Mask) -> "_Held":
        return _Held(self.hit[rows], self.weight[rows], self.before[rows], self.after[rows])

    def mean(self, values: Floats | Mask) -> float:
        return float(np.average(values, weights=self.weight))

    def observed(self, level: float) -> Figure:
        """The share of the rows that have the outcome, with Wilson's interval."""
        share, rows = self.mean(self.hit), self.weight.sum() ** 2 / np.square(self.weight).sum()
        extra = float(standard_errors(level) ** 2 / rows)
        centre, half = share + extra / 2, (extra * share * (1 - share) + extra**2 / 4) ** 0.5
        return Figure(share, (centre - half) / (1 + extra), (centre + half) / (1 + extra))


def describe(fit: CalibrateFit) -> Account:
    rows, intervals = fit.gathered.rows, Intervals(fit.level)
    was, now = (rows.held_loss(found.held) for found in (fit.plain, fit.chosen))
    before, after = rows.held_mean(was)[0], rows.held_mean(now)[0]
    mean, error = rows.held_mean(was - now)
    reach = standard_errors(fit.level) * error
    gain = Figure(mean, mean - reach, mean + reach)
    loss = Table(
        "loss",
        "Mean log loss",
        ["on", "rows", "before", "after", "gain"],
        [["held out", len(rows.held), before, after, gain]],
        [
            "A held-out row gets its probability from a fit that did not see it. The same rows "
            "chose how far to go, so a small gain runs a little high."
        ],
    )
    audit, plain = (ProbabilityAudit(x, (), intervals) for x in (fit.tallied, fit.before))
    asked = [*audit.main, *fit.shown]
    fitted, earlier = audit.figures(asked), plain.figures(asked)
    overall = Table(
        "overall",
        f"Overall on the fitted rows, with {percent(fit.level)} intervals",
        ["metric", "before", "after"],
        [[text, Figure(earlier[text].value), found] for text, found in fitted.items()],
    )
    groups = _furthest_off(fit)
    sections = [loss, *_group_table(fit, groups), *_reliability(fit, groups), overall]
    findings = [_summary(fit, before, after, gain), *_worst(fit, groups)]
    figures = {e.text: (earlier[e.text], None) for e in fit.shown}
    return Account(findings, sections, _facts(fit, before, after), figures)


def _summary(fit: CalibrateFit, before: float, after: float, gain: Figure) -> str:
    chosen = fit.chosen
    if chosen.shape == "unchanged" and not chosen.tables:
        return (
            "The model's probabilities are unchanged: no correction gains on held-out rows beyond "
            f"chance. Their log loss is {number(before)}."
        )
    if chosen is fit.plain:
        return (
            "The score is not a probability, and a logistic curve makes it one, with a log loss "
            f"of {number(after)} on held-out rows."
        )
    how = "Corrections by group take" if chosen.tables else "A curve of the score alone takes"
    return (
        f"The model's probabilities were corrected. {how} the log loss on held-out rows from "
        f"{number(before)} to {number(after)}, a gain of {cell_text(gain)}."
    )


def _worst(fit: CalibrateFit, groups: list[_Held]) -> Iterator[str]:
    if groups and (worst := groups[0]).strength > _BEYOND_CHANCE:
        yield (
            f"The model was most surely off where {worst.name}: it gave "
            f"{number(worst.mean(worst.before))} on average, and the labels show "
            f"{cell_text(worst.observed(fit.level))}. The policy gives "
            f"{number(worst.mean(worst.after))}."
        )


def _facts(fit: CalibrateFit, before: float, after: float) -> list[Fact]:
    gathered, sampled = fit.gathered, len(fit.gathered.rows.weight)
    part = f"Fitted on a sample of {sampled:,} of the {gathered.population:,} labelled rows."
    points = "The score is not a probability, so before is the score under a logistic curve."
    idle = [] if fit.chosen.tables else [axis.column for axis in gathered.axes]
    unread = f"The policy does not read {', '.join(idle)}: that gains nothing beyond chance."
    return [
        Fact("rows_fitted", sampled, part if sampled < 0.99 * gathered.population else ""),
        Fact("scale", gathered.scale, points if gathered.scale == "points" else ""),
        Fact("columns_not_needed", idle, unread if idle else ""),
        Fact("trees", fit.chosen.rounds),
        Fact("held_out_log_loss_before", before),
        Fact("held_out_log_loss", after),
    ]


def _outcome(fit: CalibrateFit, outcome: int) -> _Held:
    rows = fit.gathered.rows
    hit, weight = rows.hit[outcome, rows.held], rows.weight[rows.held]
    return _Held(hit, weight, fit.plain.held[outcome], fit.chosen.held[outcome])


def _furthest_off(fit: CalibrateFit) -> list[_Held]:
    gathered, names, found = fit.gathered, fit.roles.classes.names, []
    for outcome, own in enumerate(gathered.columns):
        held = _outcome(fit, outcome)
        columns = [replace(column, codes=column.codes[gathered.rows.held]) for column in own]
        pairs = [(0, place) for place in range(1, len(own))]
        residual = held.weight * (held.hit - held.before)
        # A model that is sure and wrong must not make one row look like a sure group.
        variance = (held.weight**2 * held.before * (1 - held.before) + residual**2) / 2
        tables = fit.chosen.tables[outcome] if fit.chosen.tables else ()
        for group in strongest(columns, [*pairs, *tables], residual, variance, _GROUPS_SHOWN):
            name = group_words(group, outcome, gathered, fit.roles)
            name += f", for class {names[outcome]}" if names[2:] else ""
            found.append(replace(held.only(group.rows), name=name, strength=group.strength))
    found.sort(key=lambda group: -group.strength)
    return [group for group in found[:_GROUPS_SHOWN] if group.strength > _FAR]


def _group_table(fit: CalibrateFit, groups: list[_Held]) -> list[Table]:
    rows: list[list[Cell]] = [
        [g.name, len(g.hit), g.observed(fit.level), g.mean(g.before), g.mean(g.after)]
        for g in groups
    ]
    note = (
        "On held-out rows: the share with the class, and its mean probability before and after. "
        "The groups were picked from many, so some would stand out by chance alone."
    )
    columns = ["group", "rows", "observed", "before", "after"]
    table = Table("furthest_off", "Groups that were furthest off", columns, rows, [note])
    return [table] if rows else []


def _reliability(fit: CalibrateFit, groups: list[_Held]) -> Iterator[Section]:
    """With three or more classes, every class's probability of every row counts."""
    held, hit = fit.gathered.rows.held, fit.gathered.rows.hit
    weight = np.tile(fit.gathered.rows.weight[held], len(hit))
    everyone = _Held(hit[:, held].ravel(), weight, fit.plain.held.ravel(), fit.chosen.held.ravel())
    rows: list[list[Cell]] = [
        [when, len(part.hit), part.mean(getattr(part, when)), part.observed(fit.level)]
        for when in ("before", "after")
        for part in _parts(everyone, getattr(everyone, when))
    ]
    title = "Reliability on held-out rows, by tenths of the range"
    yield Table("reliability", title, ["probability", "rows", "mean", "observed"], rows, detail=3)
    for group in [everyone, *groups[:_GROUPS_DRAWN]]:
        series = []
        for when in ("before", "after"):
            if parts := _parts(group, getattr(group, when)):
                x = [part.mean(getattr(part, when)) for part in parts]
                y = [part.mean(part.hit) for part in parts]
                series += [Series(when, x, y), Series(when, x, y, "points")]
        # The diagonal ends with the points, or a group of small chances would be one dot.
        top = max((value for each in series for value in (*each.x, *each.y)), default=1.0)
        series.insert(0, Series("perfect", [0, top], [0, top], "dashed"))
        yield Chart(f"Reliability: {group.name}", "mean probability", "observed share", series)


def _parts(held: _Held, chances: Floats) -> list[_Held]:
    tenth = np.minimum((chances * _PARTS).astype(int), _PARTS - 1)
    return [held.only(tenth == part) for part in np.flatnonzero(np.bincount(tenth) >= MIN_ROWS)]
