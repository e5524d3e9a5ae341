"""A classifier whose decisions are those of a `constrain` policy on another's scores."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa
from sklearn import get_config
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import accuracy_score
from sklearn.utils import _safe_indexing, get_tags
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import (
    _check_sample_weight,
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    has_fit_parameter,
    validate_data,
)

from fairpost.commands.export.options import DecidingOptions
from fairpost.errors import FairpostError, Status, listing, quote
from fairpost.estimators.columns import GivenColumns, as_matrix, read_by
from fairpost.estimators.folds import splits
from fairpost.estimators.model import ModelClasses, response_method
from fairpost.methods.constrain.fit import fit
from fairpost.methods.constrain.fit.goal import Goal
from fairpost.methods.constrain.options import ConstrainOptions
from fairpost.methods.constrain.report import describe
from fairpost.metrics.language import parse_expression
from fairpost.options.shared import RunOptions
from fairpost.pipeline.driver import run_fit
from fairpost.pipeline.inputs import open_source
from fairpost.reports.report import Report
from fairpost.results import Policy, Unseen
from fairpost.tables.arrays import Floats, Hashes, Ints
from fairpost.tables.folds import key_units

Names = str | int | Sequence[str | int] | None
Formulas = str | Sequence[str] | None

_COLUMNS = ("using", "feature", "key", "group")
_VALUES = ("require", "maximize", "minimize", "no_harm", "confidence", "bins", "favorable", "seed")
# The options that X, y and the model settle, and those for rows that are written.
_SETTLED = (
    *("score", "logits", "lower_is_positive", "label", "weight", "task", "classes", "alias"),
    *("output", "as_", "keep", "explain", "skip_invalid", "scheduler"),
)


class ConstrainedClassifier(ClassifierMixin, MetaEstimatorMixin, BaseEstimator):  # type: ignore[misc]
    """The best decisions that meet `require`, from the scores of any classifier.

    A column is named as in X or `columns`, or by its place in X. Those of an array are x0, x1, …

    Parameters
    ----------
    estimator : classifier
        It is fitted on all rows, and the policy on its cross-validated scores. A
        `FrozenEstimator` is used as it is.
    require, maximize, minimize, no_harm, confidence, using, feature, key, seed, group, bins, \
favorable
        As in `fairpost.constrain`.
    positive : class, default=None
        The positive class. Of two, it is `classes_[1]` by default.
    estimator_columns : columns, default=None
        Those of X that `estimator` sees. By default, all but those that an expression, `using`,
        `group` or `key` names; for a frozen estimator, those that it was fitted on.
    cv : int, splitter or "prefit", default=None
        5 stratified folds by default. The rows of one key stay together.
    response_method : {"auto", "predict_proba", "decision_function"}, default="auto"
        Where the scores come from. Those of `decision_function` are read as logits.
    unseen : {"refuse", "pooled"}, default=None
        What `predict` does with a `using` value that the fit never saw. By default it raises.
    n_jobs : int, default=None
        The folds to fit at once.
    options : dict, default=None
        Further keywords of `fairpost.constrain`, such as `min_group_size`.

    Attributes
    ----------
    policy_ : fairpost.Policy
    report_ : fairpost.Report
    estimator_ : the fitted classifier
    estimator_columns_ : the names of the columns that it sees
    classes_, n_features_in_, feature_names_in_ : as in scikit-learn
    """

    __metadata_request__fit: ClassVar = {"columns": True}
    __metadata_request__predict: ClassVar = {"columns": True}
    __metadata_request__score: ClassVar = {"columns": True}

    def __init__(
        self,
        estimator: Any,
        *,
        require: Formulas = None,
        maximize: str | None = None,
        minimize: str | None = None,
        no_harm: Formulas = None,
        confidence: float | str | None = None,
        using: Names = None,
        feature: Names = None,
        key: Names = None,
        seed: int | None = None,
        group: Names = None,
        bins: Mapping[str, Any] | None = None,
        positive: Any = None,
        favorable: Any = None,
        estimator_columns: Names = None,
        cv: Any = None,
        response_method: str = "auto",
        unseen: Unseen = None,
        n_jobs: int | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        self.estimator = estimator
        self.require = require
        self.maximize = maximize
        self.minimize = minimize
        self.no_harm = no_harm
        self.confidence = confidence
        self.using = using
        self.feature = feature
        self.key = key
        self.seed = seed
        self.group = group
        self.bins = bins
        self.positive = positive
        self.favorable = favorable
        self.estimator_columns = estimator_columns
        self.cv = cv
        self.response_method = response_method
        self.unseen = unseen
        self.n_jobs = n_jobs
        self.options = options

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, columns: Any = None, **params: Any
    ) -> Self:
        """`columns` is a data frame of groups and keys that are not in X.

        `params` go to the estimator's `fit` or, with metadata routing, where they are requested.
        Requirements that cannot be met raise `FairpostError`, which names the conflict.
        """
        self.__dict__.pop("policy_", None)  # a refit that fails leaves no policy of another model
        validate_data(self, X, y, skip_check_array=True)
        y = column_or_1d(y, warn=True)
        check_classification_targets(y)
        given = GivenColumns(X, columns)
        check_consistent_length(given.X, y)
        DecidingOptions(unseen=self.unseen)
        keywords = self._keywords(given)
        asked = ConstrainOptions(**keywords)
        frozen = self._frozen()
        if frozen is not None:
            check_is_fitted(
                frozen, msg="%(name)s is not fitted. Fit it, and put it in FrozenEstimator."
            )
        classes = ModelClasses.of(
            np.unique(y) if frozen is None else frozen.classes_, self.positive
        )
        self._classes, self.classes_ = classes, classes.values
        self._method = response_method(self.estimator, self.response_method)
        self._score = given.free("score")

        roles = {"label": given.free("label")}
        added = {roles["label"]: classes.column(y)}
        if sample_weight is not None:
            roles["weight"] = given.free("weight")
            sample_weight = added[roles["weight"]] = _check_sample_weight(
                sample_weight, y, dtype=np.float64
            )
        expressions = [*Goal.of(asked).expressions(), *map(parse_expression, asked.metric)]
        names = [name for name in read_by(asked, expressions) if name != self._score]
        table = given.table(names, added)
        named = set(table.column_names) - set(given.matching(asked.feature))
        self.estimator_columns_ = shown = self._shown(given, named, frozen)
        self._visible = None if shown == given.own else list(map(given.own.index, shown))

        fitting, splitting = self._routed(params, sample_weight, frozen is not None)
        if frozen is None:
            folds = splits(self.cv, given.X, classes.codes(y), _people(table, asked), splitting)
            rows, scores = self._cross_fit(self._seen(given.X), y, folds, fitting)
            table = table.take(rows)
        else:
            self.estimator_ = frozen
            scores = classes.scores(frozen, self._method, self._seen(given.X))
        for name, column in classes.score_columns(scores, self._score).items():
            table = table.append_column(name, pa.array(column))

        keywords |= roles | classes.options() | classes.score_options(self._score, self._method)
        options = ConstrainOptions(**keywords, as_=given.free("decision"), keep=roles["label"])
        self._finished = finished = run_fit(table, options, fit, describe)
        finished.rows = None  # a saved estimator holds no one's rows
        if finished.status != Status.OK or finished.policy is None:
            raise FairpostError(" ".join(finished.report().findings))
        self.policy_ = Policy(finished.policy)
        return self

    def predict(self, X: Any, *, columns: Any = None) -> Any:
        """The decision that `policy_` gives each row, whatever the other rows are."""
        check_is_fitted(self)
        given, policy = GivenColumns(X, columns), self.policy_.definition
        scores = self._classes.score_columns(self._scores(given.X), self._score)
        source = open_source(given.table(policy.columns(), scores), RunOptions(), policy)
        unseen = DecidingOptions(unseen=self.unseen).unseen
        codes = [policy.decide(batch, unseen=unseen).decisions for batch in source.batches(None)]
        classes = policy.required_classes()
        if classes.actions:
            return np.array(classes.decisions.typed)[np.concatenate(codes)]
        order = np.argsort([classes.index(name) for name in self._classes.names])
        return self.classes_[order][np.concatenate(codes)]

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, columns: Any = None) -> float:
        """The accuracy of `predict`."""
        return accuracy_score(y, self.predict(X, columns=columns), sample_weight=sample_weight)

    @property
    def report_(self) -> Report:
        """The fit's report, which is made when it is first asked for."""
        check_is_fitted(self)
        return self._finished.report()

    def get_metadata_routing(self) -> Any:
        fitting, splitting = (MethodMapping().add(caller="fit", callee=c) for c in ("fit", "split"))
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        if self._frozen() is None:
            router.add(estimator=self.estimator, method_mapping=fitting)
            router.add(splitter=self.cv, method_mapping=splitting)
        return router

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "policy_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        wrapped = get_tags(self.estimator)
        tags.input_tags.sparse = wrapped.input_tags.sparse
        tags.input_tags.allow_nan = wrapped.input_tags.allow_nan
        return tags

    def _frozen(self) -> Any:
        """The fitted estimator, unless it is to be fitted here."""
        if isinstance(self.cv, str) and self.cv == "prefit":
            return self.estimator
        if not isinstance(self.estimator, FrozenEstimator):
            return None
        if self.cv is not None:
            raise FairpostError("cv would have no effect: the estimator is frozen. Leave it out.")
        return self.estimator

    def _keywords(self, given: GivenColumns) -> dict[str, Any]:
        keywords = {name: getattr(self, name) for name in _VALUES}
        keywords |= {name: given.named(getattr(self, name)) for name in _COLUMNS}
        if not (self.maximize or self.minimize):
            keywords["maximize"] = "accuracy"
        for name in self.options or ():
            if name in (*keywords, "positive"):
                raise FairpostError(f"{name} is a parameter of its own. Take it out of options.")
            if name in _SETTLED:
                raise FairpostError(f"an estimator has no option {quote(name)}. Leave it out.")
        return {"quiet": True, **keywords, **(self.options or {})}

    def _shown(self, given: GivenColumns, named: Iterable[str], frozen: Any) -> list[str]:
        """The columns of X that the estimator sees. Measuring by one must not decide by it."""
        if self.estimator_columns is not None:
            asked = given.named(self.estimator_columns)
            shown = given.matching([asked] if isinstance(asked, str) else asked)
        elif given.has_names and hasattr(frozen, "feature_names_in_"):
            shown = list(frozen.feature_names_in_)
        elif getattr(frozen, "n_features_in_", None) == len(given.own):
            shown = given.own
        else:
            hidden = set(named)
            shown = [name for name in given.own if name not in hidden]
        for name in shown:
            if name not in given.own:
                raise FairpostError(f"X has no column {quote(name)}, which the estimator needs.")
        if given.own and not shown:
            raise FairpostError("the estimator would see no column of X. Give estimator_columns.")
        return shown

    def _seen(self, X: Any) -> Any:
        return X if self._visible is None else _safe_indexing(as_matrix(X), self._visible, axis=1)

    def _scores(self, X: Any) -> Floats:
        # An estimator that sees all of an array checks it, and has the better messages.
        if self._visible is not None or hasattr(self, "feature_names_in_"):
            validate_data(self, X, reset=False, skip_check_array=True)
        return self._classes.scores(self.estimator_, self._method, self._seen(X))

    def _routed(
        self, params: dict[str, Any], weights: Any, frozen: bool
    ) -> tuple[Mapping[str, Any], Mapping[str, Any]]:
        """The keywords of the estimator's `fit`, and of the splitter's `split`."""
        if frozen:
            if params:
                raise FairpostError(f"{min(params)} would have no effect: the estimator is frozen.")
            return {}, {}
        weighted = {} if weights is None else {"sample_weight": weights}
        if get_config()["enable_metadata_routing"]:
            routed = process_routing(self, "fit", **params, **weighted)
            return routed.estimator.fit, routed.splitter.split
        splitting = {"groups": params.pop("groups")} if "groups" in params else {}
        if has_fit_parameter(self.estimator, "sample_weight"):
            return params | weighted, splitting
        if weighted and not any(name.endswith("__sample_weight") for name in params):
            warnings.warn(
                f"{type(self.estimator).__name__}.fit takes no sample_weight, so only the policy "
                "is weighted. For a pipeline, also pass STEP__sample_weight.",
                stacklevel=3,
            )
        return params, splitting

    def _cross_fit(
        self, X: Any, y: Any, folds: Sequence[tuple[Ints, Ints]], params: Mapping[str, Any]
    ) -> tuple[Ints, Floats]:
        """Fit `estimator_`. Returns rows, and their scores from models that did not see them."""
        try:
            self.estimator_ = clone(self.estimator).fit(X, y, **params)
        except (ValueError, KeyError, IndexError) as error:
            if self._visible is not None:
                seen = listing(self.estimator_columns_)
                error.add_note(
                    f"The estimator saw only {seen}. To change that, give estimator_columns."
                )
            raise
        scores = Parallel(self.n_jobs)(
            delayed(_fold_scores)(self.estimator, self._classes, self._method, X, y, fold, params)
            for fold in folds
        )
        return np.concatenate([scored for _, scored in folds]), np.concatenate(scores)


def _fold_scores(
    estimator: Any,
    classes: ModelClasses,
    method: str,
    X: Any,
    y: Any,
    fold: tuple[Ints, Ints],
    params: Mapping[str, Any],
) -> Floats:
    training, scored = fold
    own = {
        name: _safe_indexing(value, training) if _is_by_row(value, len(y)) else value
        for name, value in params.items()
    }
    model = clone(estimator).fit(_safe_indexing(X, training), y[training], **own)
    return classes.scores(model, method, _safe_indexing(X, scored))


def _is_by_row(value: Any, rows: int) -> bool:
    shape = (len(value),) if isinstance(value, list) else getattr(value, "shape", ())
    return tuple(shape[:1]) == (rows,)


def _people(table: pa.Table, options: ConstrainOptions) -> Hashes | None:
    """[rows]: a hash of each row's key, if there is one."""
    if not options.key:
        return None
    source = open_source(table, RunOptions())
    key = source.columns(options.key)
    return np.concatenate([key_units(batch, key) for batch in source.batches(None)])
