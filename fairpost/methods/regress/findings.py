"""Who gains and who pays for a correction."""

from collections.abc import Sequence

import numpy as np

from fairpost.methods.regress.job import MSE, R2, mse_across
from fairpost.metrics.binding import bind, grouping
from fairpost.metrics.labelled_tally import BEFORE, DECISION, LabelledTally
from fairpost.metrics.language import Expression, parse_expression
from fairpost.reports.audit import listed_sets
from fairpost.reports.cells import number, plural
from fairpost.reports.model import Cell, Table

# A smaller rise in a group's mse is rounding.
_NOTICEABLE = 1e-6
_SHIFTS_TOLD = 12
_WORSE = '"Worse" means a higher error (mse), not a less favorable prediction.'
_BIAS = parse_expression("bias")


def who_pays(tallied: LabelledTally, groups: Sequence[str]) -> str:
    """The report's first sentences."""
    watched = {"r2": R2}
    if groups:
        watched = {
            "the gap in mse": mse_across("gap", groups),
            "the highest mse": mse_across("max", groups),
            **watched,
        }
    changes = ", ".join(filter(None, (_change(*named, tallied) for named in watched.items())))
    summary = f"On the fitted rows, {changes}." if changes else ""
    if BEFORE not in tallied.tally.axes:
        return summary
    moved, payers = _shift_words(tallied, groups), _payers(tallied, groups)
    size = tallied.min_group_size
    spared = f"group of {size:,} rows or more" if size > 1 else "group"
    first = [payers, _WORSE, moved] if payers else [moved, f"No {spared} is worse off.", _WORSE]
    return " ".join([*first, summary]).strip()


def shift_tables(tallied: LabelledTally, groups: Sequence[str]) -> list[Table]:
    if BEFORE not in tallied.tally.axes:
        return []
    shifts = _shifts(tallied, [(), *listed_sets(groups, tallied)])
    rows: list[list[Cell]] = [[name or "all rows", shift] for name, shift in shifts]
    return [Table("shifts", f"Shift in {_mean_prediction(tallied)}", ["group", "shift"], rows)]


def _shifts(tallied: LabelledTally, sets: Sequence[tuple[str, ...]]) -> list[tuple[str, float]]:
    """Each group's mean prediction after less before, which is the change in its bias."""
    shifts: list[tuple[str, float]] = []
    for columns in sets:
        parts = grouping(tallied, columns)
        before, after = (
            bind(_BIAS, tallied, decision=axis, by=parts).values() for axis in (BEFORE, DECISION)
        )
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
        before, after = (
            bind(MSE, tallied, decision=axis, by=parts).values() for axis in (BEFORE, DECISION)
        )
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
