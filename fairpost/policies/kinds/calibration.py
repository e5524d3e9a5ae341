"""Rules that give probabilities: log odds are a curve of the score, plus look-up tables."""

from collections.abc import Sequence
from typing import ClassVar, Literal

import msgspec
import numpy as np

from fairpost.policies import inputs
from fairpost.policies.frame import Frame
from fairpost.policies.lowered import functions as f
from fairpost.policies.lowered.form import About, Lowered, Reason, Words
from fairpost.policies.lowered.nodes import Node, node
from fairpost.policies.rare import Rare
from fairpost.policies.rules import Rules, check_cells, ensure
from fairpost.tables.features import Feature
from fairpost.tables.odds import sigmoid
from fairpost.tables.scores import Scores

Scale = Literal["probability", "logits", "points"]
# How near to 0 and 1 a probability counts. Those of many classes are in single precision.
_SUREST, _SUREST_OF_MANY = 1e-15, 1e-7


class Axis(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """A column's `values`, then any other; or its ranges between `cuts`, then an empty cell."""

    column: str
    values: tuple[str, ...] | None = None
    rare: Rare | None = None
    cuts: tuple[float, ...] = ()

    @property
    def size(self) -> int:
        return len(self.cuts) + 2 if self.values is None else len(self.values) + 1

    def place(self) -> Node:
        if self.values is not None:
            return inputs.value_of(self.column, self.values)
        written = inputs.number(self.column, empty=0.0)
        usable = inputs.checked(written, (written < 1e38) & (written > -1e38))
        number = usable.read_by(Feature(self.column, empty="mean").numbers)
        return f.where(inputs.is_empty(self.column), self.size - 1, _bin(number, self.cuts))


class ShiftTable(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The last row or column of a table also serves all the later places of its axis."""

    axes: tuple[int, ...]  # one or two: 0 is the score, and the rules' `axes` count from 1
    shifts: tuple[tuple[float, ...], ...]  # one row if there is one axis


class LogOdds(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """Of the positive class, or of one class against the rest."""

    knots: tuple[float, ...] = ()  # none where the model's own log odds stand
    heights: tuple[float, ...] = ()
    cuts: tuple[float, ...] = ()  # of the score, for the tables
    tables: tuple[ShiftTable, ...] = ()

    def curve(self, x: Node) -> Node:
        """Straight between the knots, and beyond the outer ones."""
        if not self.knots:
            return x
        knots, heights = np.array(self.knots, float), np.array(self.heights, float)
        segment = f.bucket(x, knots[1:-1]) if knots[2:].size else 0
        slope = f.lookup(np.diff(heights) / np.diff(knots), segment)
        return f.lookup(heights, segment) + slope * (x - f.lookup(knots, segment))


class Correction(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """What the tables add up to in one group, for the reader: no decision depends on it."""

    where: str
    rows: int
    shift: float  # the mean over those rows
    of_class: str | None = None  # where there are three or more


class Calibration(Rules, frozen=True, omit_defaults=True, tag="calibration"):
    falls_through: ClassVar[bool] = True

    scale: Scale
    log_odds: tuple[LogOdds, ...]  # one for two classes, else one for each class
    axes: tuple[Axis, ...] = ()
    features: tuple[Feature, ...] = ()  # how the numeric axes lay, to notice drift
    largest: tuple[Correction, ...] = ()

    def check(self, policy: Frame) -> None:
        classes, scores = len(policy.required_classes()), policy.required_scores()
        ensure(len(self.log_odds) == (classes if classes > 2 else 1), "a class needs log odds")
        ensure((self.scale == "logits") == scores.logits, "the scale must be the scores'")
        for axis in self.axes:
            check_cells([axis.column], [(value,) for value in axis.values or ()])
        for own in self.log_odds:
            ensure(len(own.knots) == len(own.heights) != 1, "each knot needs a height")
            ensure(own.knots or self.scale != "points", "points need a curve")
            for rising in (own.knots, own.cuts, *(axis.cuts for axis in self.axes)):
                ensure((np.diff(rising) > 0).all(), "knots and cuts must rise")
            for table in own.tables:
                known = set(table.axes) <= set(range(len(self.axes) + 1))
                ensure(known and len(table.axes) in (1, 2), "a table needs one or two of the axes")
                widths = set(map(len, table.shifts))
                ensure(len(widths) == 1 and 0 not in widths, "a table's rows must be of one length")
                ensure(table.axes[1:] or not table.shifts[1:], "a table of one axis has one row")

    def inputs(self) -> Sequence[Feature]:
        return self.features

    def columns(self) -> Sequence[str]:
        return [axis.column for axis in self.axes]

    def categorical(self, policy: Frame) -> Sequence[str]:
        return [axis.column for axis in self.axes if axis.values is not None]

    def lower(self, policy: Frame) -> Lowered:
        scores, classes = policy.required_scores(), policy.required_classes().names
        levels = score_levels(scores, self.scale)
        places = [(axis.place(), axis.size) for axis in self.axes]
        names = [scores.name if not levels[1:] else "the score", *self.columns()]
        chances, starts, terms = [], [], []
        for own, level in zip(self.log_odds, levels, strict=True):
            starts.append(own.curve(unbounded(level, scores, self.scale)))
            ranged = [(_bin(level, own.cuts), len(own.cuts) + 2), *places]
            shifts = [_shift(table, ranged) for table in own.tables]
            chances.append(f.expit(f.maximum(f.total([starts[-1], *shifts]), -700.0)))
            columns = (" with ".join(names[axis] for axis in table.axes) for table in own.tables)
            terms.append(inputs.by_column(list(zip(columns, shifts, strict=True))))
        if self.is_unchanged and self.scale == "probability":
            chances = [1 - levels[0]] if scores.lower_is_positive else levels
        elif chances[1:]:
            chances = f.shares(chances)
        outputs = chances if chances[1:] else [1 - chances[0], chances[0]]
        strangers = [
            inputs.unseen([axis.column], [(value,) for value in axis.values], axis.rare)
            for axis in self.axes
            if axis.values is not None
        ]
        # The reasons are those of the positive class of two, or else of the likeliest.
        whose = f.largest(outputs) if levels[1:] else node(0)
        score = About(f.select(whose, levels)) if levels[1:] else levels[0]
        gives = [f" gives class {name} the log odds " for name in classes[-len(levels) :]]
        return Lowered(
            fixed=f.largest(outputs),
            outputs=outputs,
            unseen=f.some(strangers) if strangers else None,
            reasons=[
                Reason(["the score ", score, Words(whose, gives), About(f.select(whose, starts))])
            ],
            moves={
                columns: f.select(whose, [own.get(columns, 0.0) for own in terms])
                for columns in dict.fromkeys(columns for own in terms for columns in own)
            },
            moved="that figure",
        )

    @property
    def is_unchanged(self) -> bool:
        return not any(own.knots or own.tables for own in self.log_odds)

    def describe(self, policy: Frame) -> list[str]:
        if self.is_unchanged:
            return ["The model's probabilities stand as they are."]
        classes = policy.required_classes().names[-len(self.log_odds) :]
        lines = [
            f"Class {name}: {self._curve_words(own, policy.required_scores())}."
            for name, own in zip(classes, self.log_odds, strict=True)
            if own.knots
        ]
        if tables := sum(len(own.tables) for own in self.log_odds):
            lines.append(
                f"Look-up tables on one or two columns, {tables:,} in all, "
                f"{'then ' if lines else ''}shift the log odds. The largest corrections:"
            )
        for each in self.largest:
            whose = f" of {each.of_class}" if each.of_class else ""
            lines.append(
                f"Where {each.where} ({each.rows:,} rows): the odds{whose} are multiplied by "
                f"{np.exp(min(each.shift, 700)):.3g} on average."
            )
        return lines

    def _curve_words(self, own: LogOdds, scores: Scores) -> str:
        knots, heights = np.array(own.knots), np.array(own.heights)
        x = np.unique(knots[np.linspace(0, len(knots) - 1, 7).round().astype(int)[1:-1]])
        if len(knots) == 2:
            x = np.linspace(knots[0], knots[1], 5)[1:-1]
        after = sigmoid(np.interp(x, knots, heights))
        x = -x if scores.lower_is_positive else x
        if self.scale == "probability" or self.log_odds[1:]:
            x = sigmoid(x)
        pairs = ", ".join(f"{a:.3g} gives {b:.3g}" for a, b in zip(x, after, strict=True))
        return f"a curve that keeps the order turns the score into a probability: {pairs}"


def score_levels(scores: Scores, scale: Scale) -> list[Node]:
    """The score as it is written or, for three or more classes, each one's probability."""
    if scores.width > 2:
        return list(map(f.single, inputs.probabilities(scores)))
    if scores.width == 1 and scale == "probability":
        return [inputs.probability(scores.columns[0], "spelled")]
    return [inputs.score(scores, "spelled")]


def unbounded(level: Node, scores: Scores, scale: Scale) -> Node:
    """A score's log odds or points, rising with its class."""
    if scores.width > 2:
        return f.logit(level, _SUREST_OF_MANY)
    x = f.logit(level, _SUREST) if scale == "probability" else level
    return -x if scores.lower_is_positive else x


def _bin(number: Node, cuts: Sequence[float]) -> Node:
    """In single precision, so that a float32 and its spelling in a CSV fall alike."""
    with np.errstate(over="ignore"):
        return f.bucket(f.single(number), np.array(cuts, np.float32))


def _shift(table: ShiftTable, places: Sequence[tuple[Node, int]]) -> Node:
    shifts = np.array(table.shifts if table.axes[1:] else table.shifts[0], float)
    own = (places[axis] for axis in table.axes)
    at = [
        place if length >= size else f.minimum(place, length - 1)
        for (place, size), length in zip(own, shifts.shape, strict=True)
    ]
    return f.lookup(shifts, *at)


KIND = Calibration
