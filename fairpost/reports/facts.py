"""The opening of every report: what was judged, and on which rows."""

from collections.abc import Sequence

from fairpost.errors import listing, quote
from fairpost.metrics.labelled_tally import DECISION, LabelledTally
from fairpost.names import canonical, means_unknown
from fairpost.reports.cells import first_few, plural
from fairpost.reports.model import Fact
from fairpost.tables.shares import NO_FLAG

_MERGES_SHOWN = 5
_BY_PERSON = "Some keys have several rows, so intervals and tests count people. Figures count rows."


def judged_facts(name: str, tallied: LabelledTally, groups: Sequence[str]) -> list[Fact]:
    tally = tallied.tally
    unlabelled = tally.rows_in(~tallied.labelled)
    undecided = tally.rows_in(tallied.undecided(DECISION)) if DECISION in tally.axes else 0
    no_group = {column: tally.rows_in(tallied.unknown([column])) for column in groups}
    ungrouped = tally.rows_in(tallied.unknown(groups))
    no_amount = {
        text: tally.rows_in(tally.codes(axis) == 0)
        for axis, text in tallied.amounts.items()
        if axis in tally.axes
    }
    counts = [f"{unlabelled:,} with no label"]
    counts += [f"{ungrouped:,} with no group"] if groups else []
    counts += [f"{undecided:,} with no decision"] if undecided else []
    counts += [f"{rows:,} with no {text}" for text, rows in no_amount.items() if rows]
    counts += [f"{tally.skipped:,} invalid and skipped"] if tally.skipped else []
    rows = tallied.rows + tally.skipped
    named = [f"Labels: the column {quote(tallied.label)}."] if tallied.label else []
    named += [f"Every figure is weighted by {quote(tallied.weight)}."] if tallied.weight else []
    return [
        Fact("input", name),
        Fact("rows", rows, f"Read {plural(rows, 'row')} from {name}: {', '.join(counts)}."),
        Fact("rows_without_label", unlabelled),
        Fact("rows_without_group", ungrouped),
        Fact("rows_without_group_by_column", no_group),
        Fact("rows_without_decision", undecided),
        Fact("rows_skipped", tally.skipped),
        Fact("label", tallied.label, " ".join(named)),
        Fact("weight", tallied.weight),
        Fact("by_person", tallied.repeated, _BY_PERSON if tallied.repeated else ""),
        *_class_facts(tallied),
        *_grouping_facts(tallied),
        Fact("groups_like_missing", *_like_missing(tallied, groups)),
        Fact("merged_spellings", tallied.merged, _merges(tallied)),
    ]


def _grouping_facts(tallied: LabelledTally) -> list[Fact]:
    """Says what each estimate assumes, and how many rows no flag covers."""
    probable, flagless = [], {}
    for axis, pieces in tallied.pieces.items():
        if pieces.probable:
            probable.append(pieces.grouping.name)
        else:
            entries = tallied.tally.axes[axis].lookup([NO_FLAG]) == 0
            flagless[pieces.grouping.name] = tallied.tally.rows_in(entries)
    estimates = (
        f"Each row's {' and '.join(probable)} is known only by probability, so the figures are "
        "estimates, and the probabilities must be calibrated. "
        "Each figure is by least squares, which assumes that within a group the probabilities "
        "say nothing of the outcome. "
        "The weighted estimate beside it assumes that, given the probabilities, the group says "
        "nothing of the outcome, and otherwise tends to hide disparity. Where both say something, "
        "in the same direction, the true disparity lies between the two."
    )
    overlaps = " ".join(
        f"A row can be in several groups of {name}. In none: {plural(rows, 'row')}."
        for name, rows in flagless.items()
    )
    facts = [
        Fact("probable_groups", probable, estimates),
        Fact("rows_without_flag", flagless, overlaps),
    ]
    return [fact for fact in facts if fact.value]


def _like_missing(tallied: LabelledTally, groups: Sequence[str]) -> tuple[list[str], str]:
    levels = ((c, level) for c in groups for level in tallied.tally.axes[canonical(c)].levels)
    found = [f"{column} = {level}" for column, level in levels if level and means_unknown(level)]
    hint = "If it only means that the value is not known, pass it as --missing."
    return found, f"Counted as a group like any other: {'; '.join(found)}. {hint}" if found else ""


def _class_facts(tallied: LabelledTally) -> list[Fact]:
    classes = tallied.classes
    if classes is None:
        return [Fact("task", "regression", "The decisions are numbers.")]
    words = [] if len(classes) == 2 else [f"Classes: {listing(classes.names, 12)}."]
    if classes.actions:
        words.append(f"Actions: {listing(classes.actions, 12)}.")
    if classes.predicts and (classes.class_codes < 0).any():
        words.append(
            "A row whose action is no class stays among a rate's rows, and is neither right nor a "
            "false positive or negative."
        )
    if classes.positive_decision is not None:
        words.append(f"Positive class, which selection_rate counts: {classes.positive}.")
    if classes.favorable is not None:
        noun = "action" if classes.actions else "class"
        assumed = " (assumed)" if classes.favorable_is_assumed else ""
        words.append(f"Favorable {noun}: {classes.favorable_text}{assumed}.")
    return [
        Fact("task", "binary" if len(classes) == 2 else "multiclass"),
        Fact("classes", classes.names, " ".join(words)),
        Fact("actions", classes.actions or None),
        Fact("positive", classes.positive),
        Fact("favorable", classes.favorable),
    ]


def _merges(tallied: LabelledTally) -> str:
    merges = [f"{c}: {listing(same)}" for c, values in tallied.merged.items() for same in values]
    return f"Spellings merged into one value: {first_few(merges, _MERGES_SHOWN)}." if merges else ""
