"""Why a formula is undefined, which groups set its value, and which rows it leaves out."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from fairpost.frozen import frozen
from fairpost.metrics.binding import Formula
from fairpost.metrics.labelled_tally import DECISION, is_other_axis
from fairpost.metrics.terms import (
    Across,
    Apply,
    Denoised,
    Earlier,
    Ranked,
    Rate,
    Term,
    Total,
    Undefined,
    evaluate,
    walk,
)
from fairpost.names import column_words
from fairpost.tables.arrays import Floats


@frozen
class Extreme:
    metric: str
    end: str  # highest or lowest
    group: str
    value: float


def reason(formula: Formula, mass: Floats | None = None) -> str:
    """Why the formula has no value."""
    return reasons(formula, [0], mass)[0]


def reasons(formula: Formula, parts: list[int], mass: Floats | None = None) -> list[str]:
    if not parts:  # The closures below would keep the formula alive until a collection.
        return []
    mass = formula.tallied.tally.mass if mass is None else mass
    known: dict[Term, Floats] = {}
    lacks: dict[Term, list[str]] = {}

    def undefined(term: Term) -> np.ndarray:
        if term not in known:
            known[term] = np.isnan(evaluate(term, mass))
        return known[term]

    def why(term: Term, part: int) -> str:
        match term:
            case Undefined(text):
                return text
            case Denoised(inner):
                return why(inner, part)
            case Earlier(inner, place, _, names):
                if place[part] < 0 or formula.earlier is None:
                    return _where("too few earlier rows", names[part])
                cause = reasons(replace(formula.earlier, term=inner), [int(place[part])])[0]
                return f"in the earlier rows, {cause}"
            case Rate() | Ranked():
                if term not in lacks:
                    lacks[term] = _lacking(term, formula)
                return _where(lacks[term][part], term.scope.names[part])
            case Apply(operator, operands, lacking):
                if spoilt := [operand for operand in operands if undefined(operand)[part]]:
                    return why(spoilt[0], part)
                return lacking or ("a division by zero" if operator == "/" else "no real value")
            case Across(operator, inner):
                members = term.members()[part]
                if undefined(inner)[members].any():
                    group = members.start + int(undefined(inner)[members].argmax())
                    cause, name = why(inner, group), term.groups.names[group]
                    return cause if name in cause else f"{cause} where {name}"
                if members.stop - members.start < term.fewest:
                    return _too_few(term, formula)
                negative = (evaluate(inner, mass)[members] < 0).any()
                where = "negative in a" if negative else "0 in every"
                return f"{term.text} is {where} group"
        raise AssertionError(term)

    return [why(formula.term, part) for part in parts]


def _lacking(term: Rate | Ranked, formula: Formula) -> list[str]:
    """[parts]: what the term lacks, wherever it is undefined."""
    tallied = formula.tallied

    def has(entries: Any) -> np.ndarray:
        return term.scope.reweighted(np.abs(term.scope.weights)).total(entries * 1.0) > 0

    if isinstance(term, Ranked):
        weightless = has(term.tally.mass == 0)
        words = np.where(weightless, "rows of weight above 0 have ", "")
        words = np.char.add(words, "labels of one class only")
        return np.where(has(term.tally.rows), words, "no labelled rows").tolist()
    undecided = _undecided(formula)
    causes = {
        "no rows": ~has(tallied.tally.rows),
        "too few rows for least squares": has(term.denominator * tallied.tally.mass)
        & (term.scope.reweighted(1.0 * (term.scope.weights < 0)).total(tallied.tally.mass) > 0),
        "only rows of weight 0": has(term.denominator) & bool(tallied.weight),
        "no labelled rows": ~has(tallied.labelled) & ("label" in term.lacking),
        "no decided rows": ~has(~undecided),
        f"{term.lacking} among those with a decision": has(undecided & tallied.labelled),
    }
    return np.select(list(causes.values()), list(causes), term.lacking).tolist()


def _undecided(formula: Formula) -> np.ndarray:
    """[entries]: where a decision that the formula reads is empty."""
    undecided = np.zeros(len(formula.tallied.tally), bool)
    for name in (a for a in formula.axes if a == DECISION or is_other_axis(a)):
        undecided |= formula.tallied.undecided(name)
    return undecided


def _too_few(term: Across, formula: Formula) -> str:
    count = "no groups" if term.fewest == 1 else f"fewer than {term.fewest} groups"
    words = f"{count} of {column_words(term.columns, ', ')} to compare"
    if not term.small[0]:
        return words
    cause = "suppressed or too small" if formula.tallied.published else "too small"
    return f"{words} ({term.small[0]:,} more {'are' if term.small[0] > 1 else 'is'} {cause})"


def too_little_to_pass(formula: Formula) -> str | None:
    """Why a value that is defined is still no evidence: a lone group, or a count among no rows."""
    mass = formula.tallied.tally.mass
    for term in walk(formula.term):
        if isinstance(term, Across) and any(m.stop - m.start < 2 for m in term.members()):
            return f"fewer than 2 groups of {', '.join(term.columns)} to compare"
        if isinstance(term, Total) and term.reachable is not None:
            # That nobody got a decision is a finding, as long as somebody could have.
            if not (mass * term.among * term.reachable).any():
                return _where("no rows", term.scope.names[0])
        elif isinstance(term, Total) and (empty := term.scope.total(mass * term.among) == 0).any():
            rows = "rows with the amount" if term.summed else "labelled rows"
            rows = "rows" if term.among.all() else rows
            return _where(f"no {rows}", term.scope.names[empty.argmax()])
    if formula.earlier and (cause := too_little_to_pass(formula.earlier)):
        return f"in the earlier rows, {cause}"
    return None


def _where(cause: str, name: str) -> str:
    return f"{cause} where {name}" if name else cause


def spoilt_by_some_groups(formula: Formula, mass: Floats | None = None) -> bool:
    """Whether a comparison has undefined groups, and enough others to do without them."""
    mass = formula.tallied.tally.mass if mass is None else mass
    for term in (term for term in walk(formula.term) if isinstance(term, Across)):
        defined = ~np.isnan(evaluate(term.inner, mass))
        if term.fewest <= defined.sum() < len(defined):
            return True
    return False


def extremes(formula: Formula) -> list[Extreme]:
    """The groups at the ends of the comparisons that a defined formula's value rests on."""
    return list(_extremes(formula.term, formula.tallied.tally.mass))


def _extremes(term: Term, mass: Floats) -> Iterator[Extreme]:
    if isinstance(term, Apply):
        operands = term.operands
        if term.operator in ("min", "max"):
            values = [evaluate(operand, mass)[0] for operand in operands]
            operands = (operands[values.index((min if term.operator == "min" else max)(values))],)
        for operand in operands:
            yield from _extremes(operand, mass)
    elif isinstance(term, Across) and term.operator not in ("mean", "geomean"):
        groups = evaluate(term.inner, mass)
        order = np.argsort(groups, kind="stable")
        for end, group, spared in (("highest", order[-1], "min"), ("lowest", order[0], "max")):
            if term.operator != spared:
                yield Extreme(term.text, end, term.groups.names[group], float(groups[group]))


def left_out(formula: Formula) -> str | None:
    """Says how many groups are too small for the formula's comparisons, if any are."""
    small = (term.small for term in walk(formula.term) if isinstance(term, Across))
    groups, rows = max(small, default=(0, 0))
    if not groups:
        return None
    noun = "row" if rows == 1 else "rows"
    return f"not compared, for their size: {groups:,} of the groups, with {rows:,} {noun}"
