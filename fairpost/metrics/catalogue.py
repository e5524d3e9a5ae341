"""Every metric: its formula in words, and the same formula over a tally's entries."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Literal

import numpy as np

from fairpost.frozen import frozen
from fairpost.metrics.terms import Apply, Term
from fairpost.metrics.view import CALIBRATION_BINS, View
from fairpost.tables.arrays import Floats, Mask


@frozen
class Definition:
    formula: str
    build: Callable[[View], Term]
    family: Literal["classes", "score", "ranking", "regression", "amount", "any"] = "classes"
    needs_label: bool = True
    needs_decision: bool = True
    per_class: bool = False  # counts one class against the rest
    within: bool | None = None  # needs labels only for selected (True) or rejected (False) rows
    span: tuple[float, float] = (0, 1)  # of its values
    binary_span: tuple[float, float] | None = None  # where two classes narrow it
    counts: bool = False  # it is the number of decided rows times a share in the span
    better: int = 0  # 1 where a higher value is better, -1 where a lower one is, 0 where neither is

    @property
    def reads_score(self) -> bool:
        return self.family in ("score", "ranking")


def _count(formula: str, actual: bool, selected: bool) -> Definition:
    return Definition(
        formula,
        lambda v: v.total(v.cell(actual=actual, selected=selected), v.judged),
        per_class=True,
        within=selected,
        counts=True,
        better=_way(actual, selected),
    )


def _way(actual: bool, selected: bool) -> int:
    """More right decisions are better, and more wrong ones worse."""
    return 1 if actual == selected else -1


def _of_label(formula: str, actual: bool, selected: bool) -> Definition:
    def build(v: View) -> Term:
        lacking = f"no rows labelled {v.side(actual)}"
        return v.rate(v.cell(actual=actual, selected=selected), v.cell(actual=actual), lacking)

    return Definition(formula, build, per_class=True, better=_way(actual, selected))


def _of_decision(formula: str, actual: bool, selected: bool) -> Definition:
    def build(v: View) -> Term:
        lacking = f"no labelled rows decided {v.side(selected)}"
        return v.rate(v.cell(actual=actual, selected=selected), v.cell(selected=selected), lacking)

    return Definition(
        formula, build, per_class=True, within=selected, better=_way(actual, selected)
    )


def _selection_rate(v: View) -> Term:
    return v.rate(v.selected, v.decided, "no decided rows")


def _f1(v: View) -> Term:
    actual, selected = v.cell(actual=True), v.cell(selected=True)
    lacking = f"no rows labelled or decided {v.side(True)}"
    return v.rate(2.0 * (actual & selected), 1.0 * actual + selected, lacking)


def _over_classes(operator: str, name: str) -> Callable[[View], Term]:
    return lambda v: Apply(operator, tuple(map(CATALOGUE[name].build, v.each_class())))


def _mcc(v: View) -> Term:
    labels = [c.rate(c.cell(actual=True), v.judged) for c in v.each_class()]
    decisions = [c.rate(c.cell(selected=True), v.judged) for c in v.each_class()]

    def unlike(first: Term, left: list[Term], right: list[Term]) -> Term:
        products = tuple(Apply("*", pair) for pair in zip(left, right, strict=True))
        return Apply("-", (first, Apply("+", products)))

    one = v.constant(1)
    spreads = Apply("*", (unlike(one, labels, labels), unlike(one, decisions, decisions)))
    agreement = unlike(CATALOGUE["accuracy"].build(v), labels, decisions)
    lacking = "the labels or the decisions are all of one class"
    return Apply("/", (agreement, v.root(spreads)), lacking)


def _calibration_error(v: View) -> Term:
    return Apply("+", tuple(Apply("abs", (v.overconfidence(b),)) for b in range(CALIBRATION_BINS)))


def _r2(v: View) -> Term:
    variance = Apply("variance", (v.label_moment("label squared"), v.label_moment("label")))
    unexplained = Apply("/", (v.error("squared"), variance), "the labels are all equal")
    return Apply("-", (v.constant(1), unexplained))


def auc(positive: Floats, negative: Floats) -> Floats:
    beaten = np.cumsum(negative, axis=0) - negative / 2
    return (positive * beaten).sum(axis=0) / (positive.sum(axis=0) * negative.sum(axis=0))


def auc_of_rows(scores: Floats, positive: Floats | Mask, negative: Floats | Mask) -> float:
    """The auc of rows in any order, given what each weighs as a positive and as a negative."""
    place = np.unique(scores, return_inverse=True)[1]
    return float(auc(np.bincount(place, positive) * 1.0, np.bincount(place, negative) * 1.0))


def average_precision(positive: Floats, negative: Floats) -> Floats:
    hits, selected = (np.cumsum(x[::-1], axis=0) for x in (positive, positive + negative))
    precision = hits / np.where(selected > 0, selected, 1)
    return (positive[::-1] * precision).sum(axis=0) / positive.sum(axis=0)


def _of_score(formula: str, build: Callable[[View], Term], most: float = 1) -> Definition:
    return Definition(formula, build, "score", needs_decision=False, span=(0, most), better=-1)


def _of_error(formula: str, build: Callable[[View], Term]) -> Definition:
    return Definition(formula, build, "regression", span=(0, math.inf), better=-1)


def _of_amount(formula: str, build: Callable[[View], Term], least: float = -math.inf) -> Definition:
    span = (least, math.inf)
    return Definition(formula, build, "amount", needs_label=False, needs_decision=False, span=span)


def _of_ranking(
    formula: str, function: Callable[[Floats, Floats], Floats], hits: bool | None = None
) -> Definition:
    def build(v: View) -> Term:
        return v.ranked(function, hits)

    return Definition(formula, build, "ranking", needs_decision=False, per_class=True, better=1)


CATALOGUE: dict[str, Definition] = {
    "tp": _count("rows labelled positive and decided positive", True, True),
    "fp": _count("rows labelled negative and decided positive", False, True),
    "tn": _count("rows labelled negative and decided negative", False, False),
    "fn": _count("rows labelled positive and decided negative", True, False),
    "count": Definition(
        "decided rows, labelled or not",
        lambda v: v.total(v.counted, np.ones(len(v.tally), bool)),
        "any",
        needs_label=False,
        needs_decision=False,
        span=(1, 1),
        counts=True,
    ),
    "accuracy": Definition(
        "share of labelled rows decided as labelled",
        lambda v: v.rate(v.judged & (v.label == v.predicted), v.judged),
        better=1,
    ),
    "error": Definition(
        "1 - accuracy", lambda v: v.rate(v.judged & (v.label != v.predicted), v.judged), better=-1
    ),
    "selection_rate": Definition(
        "share of rows decided positive", _selection_rate, needs_label=False, per_class=True
    ),
    "favorable_rate": Definition(
        "share of rows decided as a favorable class",
        lambda v: v.rate(v.favored, v.decided, "no decided rows"),
        needs_label=False,
        better=1,
    ),
    "base_rate": Definition(
        "share of labelled rows labelled positive",
        lambda v: v.rate(v.label == v.class_code, v.labelled),
        needs_decision=False,
        per_class=True,
    ),
    "tpr": _of_label("tp / (tp + fn)", True, True),
    "fpr": _of_label("fp / (fp + tn)", False, True),
    "tnr": _of_label("tn / (fp + tn)", False, False),
    "fnr": _of_label("fn / (tp + fn)", True, False),
    "precision": _of_decision("tp / (tp + fp)", True, True),
    "npv": _of_decision("tn / (tn + fn)", False, False),
    "fdr": _of_decision("fp / (tp + fp)", False, True),
    "false_omission_rate": _of_decision("fn / (tn + fn)", True, False),
    "f1": Definition("2 tp / (2 tp + fp + fn)", _f1, per_class=True, better=1),
    "balanced_accuracy": Definition(
        "mean of the classes' recalls", _over_classes("mean", "tpr"), better=1
    ),
    "gmean": Definition(
        "geometric mean of the classes' recalls", _over_classes("geomean", "tpr"), better=1
    ),
    "macro_f1": Definition("mean of the classes' f1", _over_classes("mean", "f1"), better=1),
    "mcc": Definition(
        "Matthews' correlation between labels and decisions", _mcc, span=(-1, 1), better=1
    ),
    "churn": Definition(
        "share of rows whose decision differs from another column's",
        lambda v: v.rate(v.compared & (v.decision != v.other), v.compared, "no rows to compare"),
        needs_label=False,
        better=-1,
    ),
    "auc": _of_ranking("chance that a positive outscores a negative, ties counting half", auc),
    "bpsn_auc": _of_ranking(
        "auc of the group's negatives and the other rows' positives", auc, True
    ),
    "bnsp_auc": _of_ranking(
        "auc of the group's positives and the other rows' negatives", auc, False
    ),
    "average_precision": _of_ranking(
        "mean, over the positives, of the precision at their score", average_precision
    ),
    "brier": replace(
        _of_score(
            "mean (probability - label)²; summed over the classes where there are three or more",
            lambda v: v.mean("brier", span=(0, 1 if len(v.classes) == 2 else 2)),
            most=2,
        ),
        binary_span=(0, 1),
    ),
    "log_loss": _of_score(
        "mean -ln(probability of the label)", lambda v: v.mean("log_loss"), math.inf
    ),
    "calibration_error": _of_score(
        "mean over rows of |mean probability - share right| in the row's tenth of [0, 1]",
        _calibration_error,
    ),
    "mse": _of_error("mean (decision - label)²", lambda v: v.error("squared")),
    "rmse": _of_error("square root of mse", lambda v: v.root(v.error("squared"))),
    "mae": _of_error("mean |decision - label|", lambda v: v.error("absolute")),
    "bias": Definition(
        "mean (decision - label)",
        lambda v: v.error("signed"),
        "regression",
        span=(-math.inf, math.inf),
    ),
    "r2": Definition(
        "1 - mse / variance of the label", _r2, "regression", span=(-math.inf, 1), better=1
    ),
    "sum": _of_amount("total of x over the rows that have it", lambda v: v.amounts.total()),
    "average": _of_amount("mean of x over the rows that have it", lambda v: v.amounts.average()),
    "std": _of_amount("square root of the mean (x - average)²", lambda v: v.amounts.deviation(), 0),
}
ALIASES = {"recall": "tpr", "ppv": "precision"}
MULTICALIBRATION = "multicalibration_error"
SHORTHANDS = {
    "demographic_parity": ("gap", ("selection_rate",)),
    "equal_opportunity": ("gap", ("tpr",)),
    "equalized_odds": ("gap", ("tpr", "fpr")),
    "predictive_parity": ("gap", ("precision",)),
    "impact_ratio": ("ratio", ("favorable_rate",)),
}
WORST_CLASS = ("demographic_parity", "equal_opportunity", "equalized_odds")  # with no positive one


def formulas() -> dict[str, str]:
    """Every name of the language's metrics, with its formula."""
    listed = {f"{n}(x)" if d.family == "amount" else n: d.formula for n, d in CATALOGUE.items()}
    listed |= {alias: f"another name for {name}" for alias, name in ALIASES.items()}
    for name, (operator, metrics) in SHORTHANDS.items():
        parts = ", ".join(f"{operator}({metric}, by=g)" for metric in metrics)
        listed[f"{name}(g)"] = f"max({parts})" if metrics[1:] else parts
    listed[f"{MULTICALIBRATION}(by=g)"] = "the worst group's calibration_error, less its noise"
    return listed
