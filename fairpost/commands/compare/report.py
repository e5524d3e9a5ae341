"""What `compare` says."""

import math
from collections.abc import Iterator, Mapping, Sequence

from fairpost.commands.compare.options import CompareOptions
from fairpost.commands.compare.weighing import FAVORABLE_RATE, Weighed
from fairpost.errors import Status, listing, quote
from fairpost.metrics.binding import bind
from fairpost.metrics.catalogue import CATALOGUE
from fairpost.metrics.contents import metrics_in
from fairpost.metrics.groups import grouping
from fairpost.metrics.language import Expression
from fairpost.metrics.levels import percent
from fairpost.metrics.merit import Aim
from fairpost.metrics.verdicts import figures, status_of
from fairpost.names import shown
from fairpost.reports.audit import Audit
from fairpost.reports.cells import number, plural
from fairpost.reports.model import Account, Cell, Chart, Fact, Section, Series, Table
from fairpost.reports.requirements import verdict_words
from fairpost.tables.scores import Scores

Aims = Mapping[Expression, Aim | None]
_OFF_RATE = 0.01  # a model that ties put further than this from the rate is not like for like
_NAMED_IN_CHART = 8
_UNLABELLED = 0.1
_LOPSIDED = 0.02
_MEETS = {Status.OK: "yes", Status.FAILED: "no", Status.UNSURE: "unsure"}


def describe(
    weighed: Sequence[Weighed], aims: Aims, audit: Audit, scores: Scores, options: CompareOptions
) -> Account:
    rates = list(dict.fromkeys(each.cut.asked for each in weighed))
    by_rate = [[each for each in weighed if each.cut.asked == rate] for rate in rates]
    findings = [sentence for models in by_rate for sentence in _findings(models, aims)]
    sections: list[Section] = [_candidates(weighed, aims)]
    sections += [_differences(weighed, e.text, options.level) for e in aims]
    if options.require:
        sections.append(_requirements(weighed))
    sections += [_by_group(weighed, column) for column in audit.groups]
    sections += [chart for models in by_rate for chart in _charts(models, aims)]
    classes = audit.tallied.classes
    is_low = classes and scores.lower_is_positive == bool(classes.favored[0])
    rule = (
        f"Each model is cut so that the same share of rows gets the favorable decision: those "
        f"with a score at or {'below' if is_low else 'above'} its threshold."
    )
    if not options.rates():
        cut = scores.even if options.threshold is None else options.threshold
        rule += f" That share is the incumbent's own, with its score cut at {cut:g}."
        if not _LOPSIDED < rates[0] < 1 - _LOPSIDED:
            findings.append(
                "That share is the incumbent's own, and nearly all its decisions are alike. Say "
                "where the models would be cut with --favorable-rate SHARE."
            )
    facts = [Fact("incumbent", scores.name, rule), Fact("favorable_rates", rates)]
    return Account([*findings, *_warnings(weighed, aims, audit)], sections, facts)


def _share(rate: float) -> str:
    return f"{100 * rate:.4g}%"


def _is_off(each: Weighed) -> bool:
    return each.reached - each.cut.asked > max(_OFF_RATE, 1 / each.cut.decided.rows)


def _findings(models: Sequence[Weighed], aims: Aims) -> Iterator[str]:
    """At one rate. The incumbent comes first."""
    incumbent, *candidates = models
    opening = f"With {_share(incumbent.cut.asked)} of decisions favorable"
    old = f"the incumbent {quote(incumbent.cut.model)}"
    fairness = [e.text for e, aim in aims.items() if aim and aim.of_groups]
    wanted = fairness or [e.text for e, aim in aims.items() if aim]
    quality = "fairer" if fairness else "better"

    def where(each: Weighed, finding: str) -> list[str]:
        return [text for text, found in each.differences.items() if found.finding == finding]

    def change(each: Weighed, text: str) -> str:
        own, other = (number(x.figures[text].value or 0) for x in (each, incumbent))
        return f"{text} is {own} against {other}"

    def standing(each: Weighed) -> tuple[bool, bool, list[float]]:
        values = ((each.figures[e.text].value, aim) for e, aim in aims.items() if e.text in wanted)
        merits = [-math.inf if v is None else aim.merit(v) for v, aim in values if aim]
        return each.meets, not where(each, "worse"), merits

    sound = [each for each in candidates if not (_is_off(each) or each.cut.is_reversed)]
    better = [each for each in sound if {*where(each, "better")} & {*wanted}]
    total = plural(len(candidates), "candidate")
    if not wanted:
        yield f"{opening}, {total} stand beside {old}."
    elif not better:
        yield f"{opening}, no candidate is clearly {quality} than {old} ({len(candidates)} tried)."
    else:
        best = max(better, key=standing)
        gains = "; ".join(change(best, text) for text in where(best, "better") if text in wanted)
        costs = "; ".join(change(best, text) for text in where(best, "worse"))
        cost = f"It is clearly worse elsewhere: {costs}" if costs else "It is clearly worse on none"
        yield (
            f"{opening}, {len(better)} of {total} {'are' if better[1:] else 'is'} clearly "
            f"{quality} than {old}. For {quote(best.cut.model)}, {gains}. "
            f"{cost}{'' if costs else ' of the figures'}."
        )
    if incumbent.verdicts:
        meeting = listing([each.cut.model for each in models if each.meets])
        words = f"every requirement is met by {meeting}"
        yield f"At that share {words if meeting else 'none is shown to meet the requirements'}."


def _warnings(weighed: Sequence[Weighed], aims: Aims, audit: Audit) -> Iterator[str]:
    tallied = audit.tallied
    for each in filter(_is_off, weighed):
        yield (
            f"Warning: tied scores make {quote(each.cut.model)} favor {_share(each.reached)} of "
            f"the rows, not {_share(each.cut.asked)}, so its figures are not like for like."
        )
    if opposed := {each.cut.model: 0 for each in weighed if each.cut.is_reversed}:
        yield (
            f"Warning: the scores in {listing(list(opposed))} run against the labels. All models "
            "are read in one direction: check --lower-is-positive and --positive."
        )
    if tallied.classes and tallied.classes.favorable_is_assumed:
        yield (
            f"{quote(tallied.classes.favorable_text)} is taken to be good for the person. If it is "
            "not, say which class is with --favorable VALUE."
        )
    unlabelled = tallied.tally.rows_in(~tallied.labelled) / tallied.rows
    if unlabelled > _UNLABELLED and any(CATALOGUE[m.name].needs_label for m in metrics_in(aims)):
        yield (
            f"Warning: {unlabelled:.0%} of the rows have no label. If those are the ones that the "
            "incumbent refused, nothing shows how a candidate would fare on them."
        )


def _mark(value: bool | None) -> Cell:
    return None if value is None else "yes" if value else "no"


def _candidates(weighed: Sequence[Weighed], aims: Aims) -> Table:
    records: list[dict[str, Cell]] = [
        {
            "candidate": each.cut.model,
            "asked_rate": each.cut.asked,
            "favorable_rate": each.reached,
            "threshold": each.cut.threshold,
            **each.figures,
            **({"meets": _MEETS[status_of(list(each.verdicts))]} if each.verdicts else {}),
            "unbeaten": _mark(each.unbeaten),
        }
        for each in weighed
    ]
    notes = []
    if ways := [f"{e.text} {aim.words}" for e, aim in aims.items() if aim]:
        notes.append(
            "Unbeaten: at this rate no other model is as good on every figure and better on one. "
            f"Better means: {'; '.join(ways)}."
        )
    notes += [
        f"Which way {e.text} is better is not known, so it counts for no mark. Give it to "
        "--maximize or --minimize."
        for e, aim in aims.items()
        if not aim
    ]
    rows = [list(record.values()) for record in records]
    return Table("candidates", "The incumbent and the candidates", [*records[0]], rows, notes, 2)


def _differences(weighed: Sequence[Weighed], text: str, level: float) -> Table:
    rows: list[list[Cell]] = [
        [each.cut.model, each.cut.asked, found.alone, found.of_many, found.finding or "unclear"]
        for each in weighed
        if (found := each.differences.get(text))
    ]
    note = (
        "The best of many looks better than it is. So the second interval is widened until it "
        "holds for every candidate and rate at once, and the finding rests on that one."
    )
    notes = [note] if text == list(weighed[0].figures)[-1] else []
    columns = ["candidate", "asked_rate", "difference", "best of many", "finding"]
    title = f"{text}: candidate less incumbent, with paired {percent(level)} intervals"
    return Table(f"differences:{text}", title, columns, rows, notes, labels=2)


def _requirements(weighed: Sequence[Weighed]) -> Table:
    rows: list[list[Cell]] = [
        [each.cut.model, each.cut.asked, v.requirement.text, v.outcome, v.figure]
        for each in weighed
        for v in each.verdicts
    ]
    doubts = [
        f"Unsure for {each.cut.model} at {each.cut.asked:g}: {verdict_words(verdict)}."
        for each in weighed
        for verdict in each.verdicts
        if verdict.outcome == "unsure"
    ]
    columns = ["candidate", "asked_rate", "requirement", "verdict", "value"]
    return Table("candidate_requirements", "Requirements", columns, rows, doubts, labels=3)


def _by_group(weighed: Sequence[Weighed], column: str) -> Table:
    rows: list[list[Cell]] = []
    lowest, highest = [], []  # each model's rows that set its gap
    for each in weighed:
        groups = grouping(each.cut.decided, [column])
        rates = figures(bind(FAVORABLE_RATE, each.cut.decided, by=groups))
        ranked = sorted(
            (r.value or 0, len(rows) + g) for g, r in enumerate(rates) if groups.compared[g]
        )
        lowest += [row for _, row in ranked[:1]]
        highest += [row for _, row in ranked[-1:]]
        rows += [
            [each.cut.model, each.cut.asked, shown(value), int(size), rate]
            for (value,), size, rate in zip(groups.values, groups.rows, rates, strict=True)
        ]
    columns = ["candidate", "asked_rate", "group", "rows", "favorable_rate"]
    title = f"Favorable decisions by {column}"
    return Table(f"by:{column}", title, columns, rows, labels=3, notable=[*lowest, *highest])


def _charts(models: Sequence[Weighed], aims: Aims) -> Iterator[Chart]:
    """The first figure of performance against each disparity, at one rate."""
    disparities = [e.text for e, aim in aims.items() if aim and aim.of_groups]
    others = [e.text for e in aims if e.text not in disparities]
    if not disparities:
        disparities, others = others[1:2], others[:1]
    named: dict[str, list[Weighed]] = {}
    for each in models:
        name = f"{each.cut.model} (incumbent)" if each.cut.is_incumbent else each.cut.model
        if len(models) > _NAMED_IN_CHART and not each.cut.is_incumbent:
            few = sum(bool(m.unbeaten) for m in models) <= _NAMED_IN_CHART - 2
            name = (name if few else "unbeaten") if each.unbeaten else "the others"
        named.setdefault(name, []).append(each)

    def values(these: Sequence[Weighed], text: str) -> list[float]:
        return [math.nan if (v := each.figures[text].value) is None else v for each in these]

    title = f"Performance against disparity, with {_share(models[0].cut.asked)} favorable"
    for across, up in ((x, y) for x in disparities for y in others[:1]):
        series = [Series(n, values(m, across), values(m, up), "points") for n, m in named.items()]
        yield Chart(title, across, up, series)
