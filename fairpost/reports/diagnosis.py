"""A regression's error gap, explained."""

from collections.abc import Sequence

from fairpost.metrics.error_split import ErrorProfile, Split, profiles, split
from fairpost.metrics.groups import grouping
from fairpost.metrics.labelled_tally import BEFORE, DECISION, LabelledTally
from fairpost.names import column_words
from fairpost.reports.audit import listed_sets
from fairpost.reports.cells import number, plural
from fairpost.reports.model import Cell, Chart, Section, Series, Table

_MOST_LINES = 6
_MOST_TOLD = 6  # of the gaps; the tables hold them all
_SPLIT = ("groups", "highest mse", "lowest mse", "gap", "from labels", "from errors")
_TERMS = ("groups", "M", "label distance", "label term", "discrepancy", "prediction term")


def diagnosis(
    tallied: LabelledTally, groups: Sequence[str], axis: str = DECISION
) -> tuple[list[str], list[Section]]:
    """Findings and sections on the gap between the groups with the highest and lowest mse."""
    ranked = {
        column_words(columns): profiles(tallied, grouping(tallied, columns), axis)
        for columns in listed_sets(groups, tallied)
    }
    splits = {name: split(found[0], found[-1]) for name, found in ranked.items() if found[1:]}
    if not splits:
        return [], []
    whose = "The score's" if axis == BEFORE else "The"
    widest = sorted(splits, key=lambda name: -splits[name].gap)[:_MOST_TOLD]
    told = [name for name in splits if name in widest]
    sentences = [f"{whose} {_sentence(splits[name])}" for name in told]
    if tallied.published:
        # The largest label is one person's, and a bin of a chart may be.
        return sentences, [_split_table(splits, whose)]
    bound = float(tallied.tally.peaks[f"largest{axis}"].max())
    return sentences, [
        _split_table(splits, whose),
        _terms_table(splits, bound),
        *(_chart(name, ranked[name], whose) for name in told),
    ]


def _sentence(parts: Split) -> str:
    labels = f"different label distributions ({number(parts.from_labels)})"
    errors = f"different errors at the same label ({number(parts.from_errors)})"
    if parts.gap <= 1e-12 * parts.worst.mse:
        return f"mse is {number(parts.worst.mse)} in every group."
    first, second = (labels, errors) if parts.from_labels > parts.from_errors else (errors, labels)
    offset = min(parts.from_labels, parts.from_errors) < -1e-3 * parts.gap
    return (
        f"mse is {number(parts.worst.mse)} where {parts.worst.name} and {number(parts.best.mse)} "
        f"where {parts.best.name}. The gap of {number(parts.gap)} comes mainly from {first}, "
        f"{'and is partly offset by' if offset else 'and less from'} {second}."
    )


def _split_table(splits: dict[str, Split], whose: str) -> Table:
    rows: list[list[Cell]] = [
        [name, s.worst.name, s.best.name, s.gap, s.from_labels, s.from_errors]
        for name, s in splits.items()
    ]
    bins = len(next(iter(splits.values())).worst.share)
    note = (
        "The parts add up to the gap: one from the two groups' different label distributions, one "
        f"from different errors at the same label. Labels are cut into {plural(bins, 'bin')}, "
        "each with about as many different values."
    )
    return Table("error_split", f"{whose} gap in mse, split", _SPLIT, rows, [note])


def _terms_table(splits: dict[str, Split], bound: float) -> Table:
    rows: list[list[Cell]] = [
        [
            name,
            bound,
            s.label_distance,
            8 * bound**2 * s.label_distance,
            s.discrepancy,
            3 * bound * s.discrepancy,
        ]
        for name, s in splits.items()
    ]
    notes = [
        "M is the largest absolute label or prediction. The label term is 8M² times the total "
        "variation distance between the two groups' labels; the prediction term is 3M times the "
        "discrepancy of their mean predictions given the label. Both use the same bins.",
        "Their sum is not a bound on the gap: it ignores the variance of the predictions.",
    ]
    return Table("error_terms", "The two terms of Chi et al.", _TERMS, rows, notes, detail=3)


def _chart(name: str, ranked: list[ErrorProfile], whose: str) -> Chart:
    if len(ranked) > _MOST_LINES:
        ranked = ranked[: _MOST_LINES // 2] + ranked[-_MOST_LINES // 2 :]
        name += f" (the {_MOST_LINES} with the highest and lowest mse)"
    series = [
        Series(p.name, p.label[p.share > 0].tolist(), p.squared_error[p.share > 0].tolist())
        for p in ranked
    ]
    return Chart(f"{whose} error by label and {name}", "label", "mse", series)
