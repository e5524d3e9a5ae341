"""Lines scale * x + shift that fit the label: over all the rows, and in the groups far from that.

x is the model's log odds, with a logistic fit, or its amount, with least squares. With g and H the
slope and the curvature of a group's log likelihood, a line of its own gains about g' H^-1 g / 2.
By chance that passes t with a probability of e^-t.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np

from fairpost.frozen import frozen
from fairpost.methods.prepend.solver.groups import OverlappingGroups
from fairpost.tables.arrays import Floats, Ints, Mask

_CONVINCING = 4.0  # the gain that earns a line, beyond the log of the number of groups
_MOST_LINES = 24
_STEPS = 40


@frozen
class ScoreLine:
    scale: float = 1.0
    shift: float = 0.0


@frozen
class LineRows:
    x: Floats  # [rows]
    label: Floats  # [rows]
    weight: Floats  # [rows], which sum to the effective number of rows
    noise: float | None = None  # of an amount around its line; None for log odds

    def take(self, rows: Mask) -> "LineRows":
        taken = replace(self, x=self.x[rows], label=self.label[rows], weight=self.weight[rows])
        return taken.as_amounts() if self.noise else taken

    def as_amounts(self) -> "LineRows":
        """With the noise around these rows' own line."""
        rough = replace(self, noise=self.error(ScoreLine()) or 1.0)
        return replace(
            self, noise=max(self.error(rough.fitted(ScoreLine())), 1e-6 * (rough.noise or 1))
        )

    def error(self, line: ScoreLine) -> float:
        """The root mean squared error of amounts."""
        errors = line.scale * self.x + line.shift - self.label
        return float(np.average(errors**2, weights=self.weight) ** 0.5)

    @property
    def ridge(self) -> float:
        """It keeps the log odds finite for a group whose labels are all alike."""
        return 1e-9 if self.noise else 0.05

    @cached_property
    def centre(self) -> float:
        return float(np.average(self.x, weights=self.weight))

    @cached_property
    def spread(self) -> float:
        deviation = float(np.average((self.x - self.centre) ** 2, weights=self.weight)) ** 0.5
        return deviation if deviation > 1e-9 * abs(self.centre) else 1.0

    def loss(self, line: ScoreLine) -> float:
        """The negative log likelihood."""
        value = line.scale * self.x + line.shift
        if self.noise:
            return float(self.weight @ ((value - self.label) / self.noise) ** 2) / 2
        return float(self.weight @ (np.logaddexp(0, value) - self.label * value))

    def terms(self, line: ScoreLine) -> Floats:
        """[5, rows]: each row's part of g, then of H, for a step in standard units."""
        value, z = line.scale * self.x + line.shift, (self.x - self.centre) / self.spread
        if self.noise:
            slope, curve = self.weight * (self.label - value) / self.noise, self.weight
        else:
            chance = (1 + np.tanh(value / 2)) / 2
            slope, curve = self.weight * (self.label - chance), self.weight * chance * (1 - chance)
        return np.stack([slope, slope * z, curve, curve * z, curve * z * z])

    def moved(self, line: ScoreLine, step: Floats) -> ScoreLine:
        level, tilt = step * (self.noise or 1) / [1, self.spread]
        return ScoreLine(line.scale + tilt, line.shift + level - tilt * self.centre)

    def fitted(self, start: ScoreLine, *, tilts: bool = True) -> ScoreLine:
        """By Newton's method, with a step halved until it helps."""
        ridge = self.ridge
        place, least = np.zeros(2), self.loss(start)
        for _ in range(_STEPS):
            sums = self.terms(self.moved(start, place)).sum(axis=1)
            sums[:2] -= ridge * place
            step = _newton(sums if tilts else sums * [1, 0, 1, 0, 0], ridge)
            if step @ sums[:2] < 1e-4:
                break
            for _ in range(_STEPS):
                trial = place + step
                loss = self.loss(self.moved(start, trial)) + ridge * float(trial @ trial) / 2
                if loss < least:
                    place, least = trial, loss
                    break
                step /= 2
        return self.moved(start, place)

    def rounded(self, line: ScoreLine) -> ScoreLine:
        """The line, rounded to the digits that these rows can tell apart."""
        unit = (self.noise or 1) / 8
        scale = short(line.scale, unit / self.spread)
        return ScoreLine(scale, short(line.shift + (line.scale - scale) * self.centre, unit))


def overall_line(points: LineRows, *, tilts: bool = True) -> ScoreLine:
    """The model's own line, unless the rows are against it."""
    line = points.fitted(ScoreLine(), tilts=tilts)
    return (
        points.rounded(line)
        if points.loss(ScoreLine()) - points.loss(line) > _CONVINCING
        else ScoreLine()
    )


def group_lines(
    points: LineRows, overall: ScoreLine, groups: OverlappingGroups, cell: Ints
) -> list[ScoreLine]:
    """The lines of the groups that are most surely off the overall one. `cell` is [rows]."""
    cells = groups.group_of.shape[1]
    sums = groups.total(np.stack([np.bincount(cell, x, cells) for x in points.terms(overall)]))
    gain, needed = (_newton(sums, points.ridge) * sums[:2]).sum(axis=0) / 2, np.log(groups.count)
    order = np.argsort(-gain.round(6), kind="stable")
    lines = [overall]
    for group in order[gain[order] > needed + _CONVINCING][: 4 * _MOST_LINES]:
        own = points.take(groups.holds(group)[cell])
        line = own.rounded(own.fitted(overall))
        # Overlapping groups are often off for one reason, and one line serves them all.
        if min(map(own.loss, lines)) - own.loss(line) > needed + _CONVINCING:
            lines.append(line)
        if len(lines) > _MOST_LINES:
            break
    return lines[1:]


def _newton(sums: Floats, ridge: float) -> Floats:
    """H^-1 g, [2, ...], from the sums of `LineRows.terms`."""
    level, tilt, first, mixed, second = sums
    first, second = first + ridge, second + ridge
    step = np.array([second * level - mixed * tilt, first * tilt - mixed * level])
    return step / np.maximum(first * second - mixed * mixed, ridge * ridge)


def short(value: float, step: float) -> float:
    """The value, to a tenth of the step or finer."""
    return round(float(value), 1 - int(np.floor(np.log10(step or 1)))) + 0.0
