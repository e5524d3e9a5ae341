"""What the report of `regress` says: who pays, why the errors differ, and what a gap costs."""

from collections.abc import Iterator, Sequence

import numpy as np

from fairpost.errors import listing
from fairpost.methods.regress.fit.network import STRENGTHS
from fairpost.methods.regress.fit.result import RegressFit, Training
from fairpost.methods.regress.gather.held_out import FOLDS
from fairpost.methods.regress.solver.problem import MSE, mse_across
from fairpost.methods.regress.solver.risk import WeakestMean
from fairpost.metrics.binding import bind
from fairpost.metrics.groups import Grouping, grouping
from fairpost.metrics.intervals import Intervals
from fairpost.metrics.labelled_tally import BEFORE, DECISION, LabelledTally
from fairpost.metrics.language import Expression, parse_expression
from fairpost.metrics.verdicts import figure
from fairpost.names import describe as describe_cell
from fairpost.policies.kinds.linear import Linear
from fairpost.reports import margins
from fairpost.reports.audit import listed_sets
from fairpost.reports.cells import number, plural
from fairpost.reports.diagnosis import diagnosis
from fairpost.reports.model import Account, Cell, Chart, Section, Series, Table
from fairpost.reports.proxies import proxy_findings, proxy_tables
from fairpost.tables.arrays import Floats
from fairpost.tables.features import MIN_ROWS

# A smaller rise in a group's mse is rounding.
_NOTICEABLE = 1e-6
_SHIFTS_TOLD = 12
_WORSE = '"Worse" means a higher error (mse), not a less favorable prediction.'
_BIAS, _R2 = parse_expression("bias"), parse_expression("r2")


def describe(fit: RegressFit) -> Account:
    tallied, groups, scored = fit.tallied, fit.groups, BEFORE in fit.tallied.tally.axes
    causes, split = diagnosis(tallied, groups, BEFORE if scored else DECISION)
    revealed = proxy_findings(fit.proxies)
    sections = [*_sweep_sections(fit), *split, *proxy_tables(fit.proxies)]
    if fit.policy is None:
        return Account([f"No policy was written. {_refusal(fit)}", *revealed, *causes], sections)
    # Neither a proxy nor a group that pays may be missed by one who reads only the first line.
    first = [*(_who_pays(tallied, groups) if scored else []), _summary(tallied, groups), *revealed]
    findings = [" ".join(filter(None, first))]
    if isinstance(fit.policy.rules, Linear):
        findings += _of_lines(fit, fit.policy.rules, fit.policy.using)
    elif fit.training:
        findings += _of_network(fit, fit.training)
    if scored:
        sections.insert(0, _shift_table(tallied, groups))
    said = _of_new_rows(fit)
    findings[1:1] = said.findings
    return Account([*findings, *causes], sections, said.facts)


def _of_new_rows(fit: RegressFit) -> Account:
    """The chances of holding, and what the margin cost."""
    if not (fit.risk and any(fit.risk.weakest)):
        return Account([])
    each = zip(fit.requirements, fit.risk.chances.tolist(), fit.risk.weakest, strict=True)
    prospects = [margins.Prospect(r.text, chance, _words(w)) for r, chance, w in each if w]
    growth = fit.risk.growth_needed(fit.aim) if fit.aim else None
    needed = growth and growth * fit.tallied.rows
    said = margins.chances(prospects, fit.aim, met=fit.confident, rows_needed=needed)
    if not (price := fit.price):
        return said
    cost = margins.price(price.figure, price.reached, price.exact, maximize=price.maximize)
    return Account([*said.findings, *cost.findings], facts=[*said.facts, *cost.facts])


def _words(weakest: WeakestMean) -> str:
    where = f" where {weakest.group}" if weakest.group else ""
    return f"{weakest.figure}{where}, judged on {plural(weakest.rows, 'row')}"


def _refusal(fit: RegressFit) -> str:
    if fit.blind:
        return (
            f"{fit.blind.text} covers {plural(fit.blind.rows, 'unlabelled row')} in a cell or a "
            "run of values with no labels, and those labels could break it. Label a "
            "sample of them, fit without them, or limit the requirement to a subset."
        )
    if fit.risk:
        weakest = fit.risk.weakest[int(fit.risk.scores.argmin())]
        thinnest = f" The evidence is thinnest for {_words(weakest)}." if weakest else ""
        return (
            f"None was found that meets {'; '.join(r.text for r in fit.requirements)} with "
            f"confidence {fit.aim:g}.{thinnest} Without --confidence, the fit comes as near to it "
            "as the rows allow."
        )
    return (
        f"No strength from 0 to {STRENGTHS[-1]:g} meets the requirements on held-out rows. "
        "Loosen them, or try --method linear."
    )


def _of_lines(fit: RegressFit, rules: Linear, using: Sequence[str]) -> Iterator[str]:
    if not fit.met:
        yield "These figures are for the nearest correction that the search found."
    falling = [line.cell for line in rules.lines if line.slope < -1e-12]
    if falling and not rules.features:
        where = listing(describe_cell(using, cell) or "all rows" for cell in falling)
        yield f"The correction reverses the order of the scores for {where}."
    if fit.rare_cells:
        yield f"No line of its own for {plural(fit.rare_cells, 'cell')} under {MIN_ROWS} rows."


def _of_network(fit: RegressFit, training: Training) -> Iterator[str]:
    rows = plural(training.rows, "row")
    if training.rows != training.population:
        rows = f"a sample of {rows}"
    trained = f"Trained {fit.method} at strength {training.strength:g} on {rows}."
    yield f"{trained} That strength did best on held-out rows." if training.chosen else trained
    if not fit.sweep:
        yield "A network fits its own rows better than new ones: --sweep gives held-out figures."


def _sweep_sections(fit: RegressFit) -> list[Section]:
    if not fit.sweep:
        return []
    gap, highest, lowest = (mse_across(name, fit.groups) for name in ("gap", "max", "min"))
    intervals, points = Intervals(fit.level), []
    rows: list[list[Cell]] = []
    for value, tallied in fit.sweep.items():
        r2, apart = (figure(bind(e, tallied), intervals) for e in (_R2, gap))
        ends = (figure(bind(e, tallied)) for e in (highest, lowest))
        rows.append(["none" if value is None else value, r2, apart, *ends])
        if apart.value is not None and r2.value is not None:
            points.append((apart.value, r2.value))
    setting, advice = "limit", f"--minimize mse --require '{gap.text} <= LIMIT' --confidence none"
    if fit.training:
        setting, advice = "strength", "its --strength"
    note = (
        f"Each row is predicted by a fit to the other {FOLDS - 1} of {FOLDS} folds. "
        f"For a row's policy, pass {advice}."
    )
    title = "R² against the gap, held out"
    columns = [setting, "r2", "gap in mse", "highest mse", "lowest mse"]
    x, y = np.reshape(points, (-1, 2)).T.tolist()
    series = [Series(fit.method, x, y, style) for style in ("line", "points")]
    return [Table("sweep", title, columns, rows, [note]), Chart(title, gap.text, "r2", series)]


def _summary(tallied: LabelledTally, groups: Sequence[str]) -> str:
    watched = {"r2": _R2}
    if groups:
        watched = {
            "the gap in mse": mse_across("gap", groups),
            "the highest mse": mse_across("max", groups),
            **watched,
        }
    changes = ", ".join(filter(None, (_change(*named, tallied) for named in watched.items())))
    return f"On the fitted rows, {changes}." if changes else ""


def _who_pays(tallied: LabelledTally, groups: Sequence[str]) -> list[str]:
    moved, payers = _shift_words(tallied, groups), _payers(tallied, groups)
    size = tallied.fewest_rows
    spared = f"group of {size:,} rows or more" if size > 1 else "group"
    return [payers, _WORSE, moved] if payers else [moved, f"No {spared} is worse off.", _WORSE]


def _before_and_after(metric: Expression, tallied: LabelledTally, by: Grouping) -> list[Floats]:
    return [bind(metric, tallied, decision=axis, by=by).values() for axis in (BEFORE, DECISION)]


def _shift_table(tallied: LabelledTally, groups: Sequence[str]) -> Table:
    shifts = _shifts(tallied, [(), *listed_sets(groups, tallied)])
    rows: list[list[Cell]] = [[name or "all rows", shift] for name, shift in shifts]
    return Table("shifts", f"Shift in {_mean_prediction(tallied)}", ["group", "shift"], rows)


def _shifts(tallied: LabelledTally, sets: Sequence[tuple[str, ...]]) -> list[tuple[str, float]]:
    """Each group's mean prediction after less before, which is the change in its bias."""
    shifts: list[tuple[str, float]] = []
    for columns in sets:
        parts = grouping(tallied, columns)
        before, after = _before_and_after(_BIAS, tallied, parts)
        noise = 1e-9 * float(tallied.tally.peaks[f"largest{BEFORE}"].max())
        moved = np.where(np.abs(after - before) < noise, 0.0, after - before)
        shifts += zip(parts.scope.names, moved.tolist(), strict=True)
    return [(name, shift) for name, shift in shifts if not np.isnan(shift)]


def _mean_prediction(tallied: LabelledTally) -> str:
    return "mean prediction" + ("" if tallied.labelled.all() else " of the labelled rows")


def _shift_words(tallied: LabelledTally, groups: Sequence[str]) -> str:
    shifts = _shifts(tallied, [(column,) for column in groups] or [()])
    if not any(shift for _, shift in shifts):
        return f"The {_mean_prediction(tallied)} shifts by 0 in every group."
    told = sorted(shifts, key=lambda pair: -abs(pair[1]))[:_SHIFTS_TOLD]
    words = [
        f"{'+' if shift > 0 else ''}{number(shift)}" + (f" where {name}" if name else "")
        for name, shift in told
    ]
    if rest := len(shifts) - len(told):
        words.append(f"no further in {plural(rest, 'other group')}")
    return f"The {_mean_prediction(tallied)} shifts by {'; '.join(words)}."


def _change(name: str, expression: Expression, tallied: LabelledTally) -> str:
    after = bind(expression, tallied).value()
    if np.isnan(after):
        return ""
    if BEFORE not in tallied.tally.axes:
        return f"{name} is {number(after)}"
    before = bind(expression, tallied, decision=BEFORE).value()
    return f"{name} goes from {number(before)} to {number(after)}"


def _payers(tallied: LabelledTally, groups: Sequence[str]) -> str:
    payers = []
    for columns in listed_sets(groups, tallied) or [()]:
        parts = grouping(tallied, columns)
        before, after = _before_and_after(MSE, tallied, parts)
        for group in np.flatnonzero((after > before * (1 + _NOTICEABLE)) & ~parts.small).tolist():
            payers.append((parts.scope.names[group] or "everyone", before[group], after[group]))
    if not payers:
        return ""
    name, old, new = max(payers, key=lambda payer: payer[2] - payer[1])
    rise = ""
    if old:
        rise = (
            f" ({new / old:.1f} times)" if new > 2 * old else f" (up {100 * (new / old - 1):.3g}%)"
        )
    others = f", and it rises in {plural(len(payers) - 1, 'other group')}" if payers[1:] else ""
    return (
        f"Who pays: {name} is worse off. Its mse rises from {number(old)} to {number(new)}"
        f"{rise}{others}."
    )
