"""A linear axis with round ticks. Places are percentages, so that a plot fits any width."""

import math
from collections.abc import Iterable, Sequence

from fairpost.frozen import frozen

_FULL_DIGITS = 7


@frozen
class PlotAxis:
    """From `first * step` to `last * step`, with a tick at every step."""

    first: int
    last: int
    step: float
    named: Sequence[tuple[float, str]] = ()  # ticks to show instead, by value

    @classmethod
    def covering(cls, values: Iterable[float | None], steps: int = 5) -> "PlotAxis":
        """About `steps` steps that take in every finite value."""
        known = [value for value in values if value is not None and math.isfinite(value)]
        low, high = min(known, default=0.0), max(known, default=1.0)
        if math.isclose(low, high, rel_tol=1e-6, abs_tol=1e-12):
            margin = abs(low) / 10 if abs(low) > 1e-12 else 1.0
            low, high = low - margin, high + margin
        least = high / steps - low / steps
        if high - low > 1 and all(value == round(value) for value in known):
            least = max(least, 1)  # there is no round 1.5
        unit = 10.0 ** math.floor(math.log10(least))
        step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= least * 0.999)
        return cls(math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9), step)

    @classmethod
    def of_days(cls, days: Sequence[float], named: Sequence[tuple[float, str]]) -> "PlotAxis":
        margin = max((max(days) - min(days)) // 20, 1)
        return cls(int(min(days) - margin), int(max(days) + margin), 1, named)

    def place(self, value: float) -> float:
        share = (value / self.step - self.first) / (self.last - self.first)
        return round(100 * min(max(share, 0.0), 1.0), 2)

    def ticks(self) -> list[tuple[float, str]]:
        if self.named:
            return [(self.place(value), name) for value, name in self.named]
        values = (tick * self.step for tick in range(self.first, self.last + 1))
        return [(self.place(value), _label(value)) for value in values]


def _label(value: float) -> str:
    for size, suffix in ((1e9, "bn"), (1e6, "M"), (1e3, "k")):
        if 10 * size <= abs(value) < 1e12:
            return f"{value / size:.{_FULL_DIGITS}g}{suffix}"
    return f"{value:.{_FULL_DIGITS}g}"
