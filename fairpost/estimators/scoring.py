"""An expression of the metric language as a scikit-learn scorer."""

import warnings
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.utils.metadata_routing import MetadataRequest, get_routing_for_object
from sklearn.utils.validation import column_or_1d

from fairpost.commands.judging import Judged
from fairpost.commands.report.options import ReportOptions
from fairpost.errors import FairpostError, quote
from fairpost.estimators.classifier import ConstrainedClassifier
from fairpost.estimators.columns import GivenColumns, read_by
from fairpost.estimators.model import ModelClasses, response_method
from fairpost.metrics.binding import bind
from fairpost.metrics.contents import reads_score
from fairpost.metrics.language import parse_expression
from fairpost.metrics.minimum import GroupMinimum
from fairpost.metrics.plan import TallyPlan
from fairpost.metrics.verdicts import figure
from fairpost.pipeline.inputs import open_source

_OPTIONS = (
    *("positive", "favorable", "actions", "bins", "missing"),
    *("min_group_size", "min_group_share", "group_probs", "group_flags"),
)


def scorer(expression: str, *, greater_is_better: bool = True, **options: Any) -> "Scorer":
    """A scorer of any expression, such as "accuracy - 2 * equalized_odds(sex)".

    Searches take the largest score, so without `greater_is_better` the figure is negated.
    `options` are those of `fairpost.report` that say what the classes and the groups are.
    """
    if unknown := sorted(options.keys() - _OPTIONS):
        raise FairpostError(
            f"scorer has no option {quote(unknown[0])}. It has {', '.join(_OPTIONS)}."
        )
    parse_expression(*ReportOptions(metric=[expression], **options).metric)
    return Scorer(expression, greater_is_better, options)


@dataclass
class Scorer:
    expression: str
    greater_is_better: bool
    options: dict[str, Any]
    _requests: dict[str, Any] = field(
        default_factory=lambda: {"columns": True, "sample_weight": None}, repr=False
    )

    def __call__(
        self, estimator: Any, X: Any, y: Any, sample_weight: Any = None, *, columns: Any = None
    ) -> float:
        """NaN, with a warning, where the figure is undefined."""
        expression, given = parse_expression(self.expression), GivenColumns(X, columns)
        takes = columns is not None and get_routing_for_object(estimator).consumes(
            "predict", ["columns"]
        )
        decisions = estimator.predict(X, **({"columns": columns} if takes else {}))
        label, decision = given.free("label"), given.free("decision")
        keywords = {**self.options, "label": label, "decision": decision}
        added: dict[str, Any]
        if is_classifier(estimator):
            constrained, _ = _constrained(estimator)
            positive = self.options.get("positive", constrained.positive if constrained else None)
            classes = ModelClasses.of(estimator.classes_, positive)
            keywords |= classes.options()
            decided = decisions if "actions" in self.options else classes.column(decisions)
            added = {label: classes.column(y), decision: decided}
            if reads_score([expression]):
                name = given.free("score")
                model, method, seen = _scoring(estimator, X)
                added |= classes.score_columns(classes.scores(model, method, seen), name)
                keywords |= classes.score_options(name, method)
        else:
            keywords["task"] = "regression"
            added = {label: column_or_1d(y), decision: column_or_1d(decisions)}
        if sample_weight is not None:
            keywords["weight"] = weight = given.free("weight")
            added[weight] = column_or_1d(sample_weight, dtype=np.float64)

        options = ReportOptions(**keywords)
        source = open_source(given.table(read_by(options, [expression]), added), options)
        judged = Judged.find(source, options)
        plan = TallyPlan.of(
            source, judged.roles, [expression], minimum=GroupMinimum.of(options), judged=decision
        )
        found = figure(bind(expression, judged.count(source, plan)))
        if found.value is None:
            problem = f"{quote(self.expression)} is undefined: {found.reason}."
            warnings.warn(problem, UndefinedMetricWarning, stacklevel=2)
            return np.nan
        return found.value if self.greater_is_better else -found.value

    def set_score_request(self, **requests: bool | str | None) -> Self:
        """Ask metadata routing for `sample_weight` or `columns`, as with scikit-learn's scorers."""
        self._requests |= requests
        return self

    def _accept_sample_weight(self) -> bool:
        """A search asks this of its scorers where metadata is not routed."""
        return True

    def get_metadata_routing(self) -> Any:
        request = MetadataRequest(owner="scorer")
        for name, alias in self._requests.items():
            request.score.add_request(param=name, alias=alias)
        return request


def _constrained(estimator: Any) -> tuple[ConstrainedClassifier | None, list[Any]]:
    """The `ConstrainedClassifier` that ends a pipeline or a search, and the steps before it."""
    estimator = getattr(estimator, "best_estimator_", estimator)
    if hasattr(estimator, "steps"):
        found, before = _constrained(estimator.steps[-1][1])
        return found, [*(step for _, step in estimator.steps[:-1]), *before]
    return estimator if isinstance(estimator, ConstrainedClassifier) else None, []


def _scoring(estimator: Any, X: Any) -> tuple[Any, str, Any]:
    """The model that gives the scores, its method for them, and what it sees of X."""
    constrained, before = _constrained(estimator)
    if constrained is None:
        return estimator, response_method(estimator), X
    for step in before:
        if step not in (None, "passthrough"):
            X = step.transform(X)
    return constrained.estimator_, constrained._method, constrained._seen(X)
