"""What is to be predicted, by which candidates, and the loss that judges them."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from fairpost.errors import FairpostError, quote
from fairpost.frozen import frozen
from fairpost.methods.prepend.gather.candidates import first_values, from_columns, from_score
from fairpost.methods.prepend.options import PrependOptions
from fairpost.pipeline.inputs import allowed_columns, find_roles, require_right_way
from fairpost.pipeline.threshold import require_on_scale
from fairpost.policies.candidates import MAX_CANDIDATES, SUREST, Above, Candidate, Probability
from fairpost.policies.frame import Frame
from fairpost.tables.arrays import Mask
from fairpost.tables.batch import Batch
from fairpost.tables.classes import Classes
from fairpost.tables.numbers import looks_numeric
from fairpost.tables.roles import Roles, require_score
from fairpost.tables.source import Source

_FEW = 20  # whole-number labels that the candidates also give are classes up to this many


@frozen
class PredictionTask:
    roles: Roles
    loss: str
    candidates: Sequence[Candidate]
    own: int | None  # the candidate that is the user's one model, unchanged
    fits_lines: bool = False  # more candidates are to be fitted to the score

    @cached_property
    def frame(self) -> Frame:
        """What the candidates need of a policy, before there is one."""
        scores, classes = self.roles.scores, self.roles.classes
        return Frame(
            method="prepend",
            settings={},
            classes=classes,
            scores=scores,
            using=(),
            bins={},
            key=(),
            seed=0,
        )

    @cached_property
    def names(self) -> list[str]:
        return [candidate.name(self.frame) for candidate in self.candidates]

    @property
    def grain(self) -> float:
        """A right model loses t times this, in all, to another with a chance of at most e^-t."""
        return {"log": 1.0, "squared": 0.5}.get(self.loss, 0.0) if self.roles.classes else 0.0

    def labels(self, batch: Batch) -> tuple[Any, Mask]:
        """Each row's class or amount, and whether it has one: [rows] each."""
        if self.roles.classes is None:
            amounts = self.roles.amounts(batch)
            return amounts, ~np.isnan(amounts)
        labels = self.roles.labels(batch)
        return labels, labels < len(self.roles.classes)

    def losses(self, batch: Batch) -> list[Any]:
        """An array [rows] for each candidate; meaningless on rows with no label."""
        label = self.labels(batch)[0]
        with np.errstate(over="ignore", invalid="ignore"):
            return [self._loss(h.predict(batch, self.frame), label) for h in self.candidates]

    def _loss(self, predicted: Any, label: Any) -> Any:
        if self.loss == "zero-one":
            return predicted != label
        error = np.abs(predicted - label)
        if self.loss == "log":
            return -np.log((1 - error).clip(SUREST, 1 - SUREST))
        return error * error if self.loss == "squared" else error


def find_task(source: Source, options: PrependOptions) -> PredictionTask:
    label = options.label or "label"
    labels = first_values(source.head(label), label) if source.has(label) else set()
    amounts = len(labels) > 2 and all(map(looks_numeric, labels))
    kind = "regression" if amounts and options.loss in ("squared", "absolute") else None
    task = (
        _of_columns(source, options, kind, labels)
        if options.candidate
        else _of_score(source, options, kind)
    )
    cut = {h.scores(task.frame): None for h in task.candidates if isinstance(h, Above)}
    require_on_scale(source, list(cut), options.threshold)
    return task


def _of_score(source: Source, options: PrependOptions, task: str | None) -> PredictionTask:
    found = find_roles(source, options, needs_label=True, task=task)
    roles = require_score(source, found)
    loss = _loss(options, roles.classes)
    require_right_way(source, roles)
    candidates, first_is_own, fits_lines = from_score(source, roles, loss, options.threshold)
    return PredictionTask(roles, loss, candidates, 0 if first_is_own else None, fits_lines)


def _of_columns(
    source: Source, options: PrependOptions, task: str | None, labels: set[str]
) -> PredictionTask:
    named = Roles(None, options.label or "label", options.weight, options.key, None)
    columns = allowed_columns(source, named, options.candidate, [*options.using, *options.group])
    if len(columns) > MAX_CANDIDATES:
        raise FairpostError(
            f"there are {len(columns):,} candidates; the limit is {MAX_CANDIDATES}."
        )
    head = source.head(*columns)
    values = [first_values(head, column) for column in columns]
    words = [
        c for c, seen in zip(columns, values, strict=True) if not any(map(looks_numeric, seen))
    ]
    if task is None and _predicts_classes(options, labels, set().union(*values)):
        task, words = "multiclass", list(columns)
    # --logits describes the candidates here, and no score.
    roles = find_roles(
        source,
        options.changed(logits=None),
        needs_label=True,
        outcomes=words,
        task=task,
    )
    loss = _loss(options, roles.classes)
    if options.logits and len(roles.classes or ()) != 2:
        raise FairpostError("--logits with --candidate is for two classes. Drop it.")
    cut = Above(
        lower_is_positive=options.lower_is_positive,
        logits=options.logits,
        threshold=options.threshold,
    )
    return PredictionTask(roles, loss, from_columns(head, columns, roles.classes, loss, cut), None)


def _predicts_classes(options: PrependOptions, labels: set[str], predicted: set[str]) -> bool:
    """Whether there are over two classes, which the label alone leaves open if they are numbers."""
    if options.task or len(predicted) < 3:
        return options.task == "multiclass"
    if len(labels) < 3 or any("." in value for value in predicted if looks_numeric(value)):
        return False
    if options.loss is None and len(labels) > _FEW and all(map(looks_numeric, labels)):
        raise FairpostError(
            "the candidates give whole numbers, which could be classes or amounts. "
            "Pass --task multiclass or --task regression."
        )
    return options.loss == "zero-one" or len(predicted & labels) > len(predicted - labels)


def _loss(options: PrependOptions, classes: Classes | None) -> str:
    loss = options.loss or ("zero-one" if classes else "squared")
    if classes is None and loss in ("zero-one", "log"):
        raise FairpostError(
            f"--loss {loss} needs classes, and {quote(options.label or 'label')} holds amounts. "
            "Pass --loss squared or --loss absolute, or name the --task."
        )
    if classes and len(classes) > 2 and loss != "zero-one":
        raise FairpostError(
            f"--loss {loss} decides one number, and there are {len(classes)} classes. "
            "Pass --loss zero-one, or --task regression if the labels are amounts."
        )
    if options.threshold is not None and (loss != "zero-one" or len(classes or ()) != 2):
        raise FairpostError("--threshold is for two classes under --loss zero-one. Drop it.")
    return loss


def require_candidates_right_way(
    source: Source, task: PredictionTask, start: int, loss: float
) -> None:
    """A weak candidate may be right for one group, so ask only if the fit loses to a coin."""
    coin = {"squared": 0.25, "log": np.log(2)}.get(task.loss, 0.5)
    best = task.candidates[start]
    if loss > coin and best.column and isinstance(best, Above | Probability):
        require_right_way(source, task.roles.with_scores(best.scores(task.frame)))
