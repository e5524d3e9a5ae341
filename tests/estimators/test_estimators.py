"""`ConstrainedClassifier` and `scorer`, in the places where scikit-learn's users put them."""

import pickle

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn import config_context, metrics
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError, UndefinedMetricWarning
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    ShuffleSplit,
    cross_val_predict,
    cross_validate,
)
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import fairpost as fp
from fairpost.estimators import ConstrainedClassifier, scorer

SEEN = ["a", "b"]
PARITY = {"require": "demographic_parity(sex) <= 0.03", "using": "sex", "confidence": "none"}


def people(count, seed):
    random = np.random.default_rng(seed)
    sex = random.choice(["F", "M"], count)
    a, b = random.normal(size=count) + (sex == "M"), random.normal(size=count)
    merit = a + b + random.logistic(size=count) / 2
    ids = 7_000_001 + seed * count + np.arange(count)
    return pd.DataFrame({"id": ids, "a": a.round(), "sex": sex, "b": b.round()}), merit


(X, MERIT), (NEW, _) = people(900, 0), people(300, 1)
Y, GRADES = (MERIT > 0.5).astype(int), np.digitize(MERIT, [-0.5, 1.5])
WEIGHTS = np.random.default_rng(2).integers(0, 4, len(X))
MODEL = LogisticRegression().fit(X[SEEN], Y)
FROZEN = FrozenEstimator(MODEL)


def gap(values, rows=X):
    return np.ptp(pd.Series(values).groupby(rows["sex"].to_numpy()).mean().to_numpy())


def scored(rows, model=MODEL):
    return rows.assign(score=model.predict_proba(rows[SEEN])[:, 1])


@pytest.fixture(scope="module")
def fitted():
    return ConstrainedClassifier(FROZEN, key="id", **PARITY).fit(X, Y)


@parametrize_with_checks([ConstrainedClassifier(GaussianNB(), cv=2)])
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_the_checks_of_scikit_learn(estimator, check):
    check(estimator)


def test_a_frozen_model_gets_the_policy_and_the_decisions_of_the_command(fitted):
    same = fp.constrain(scored(X).assign(label=Y), key="id", **PARITY)
    assert fitted.policy_.definition.rules == same.policy.definition.rules
    assert fitted.policy_.definition.key == ("id",)  # there is a lottery to agree on
    assert list(fitted.predict(NEW)) == list(fitted.policy_.apply(scored(NEW)).rows["decision"])
    assert list(fitted.predict(NEW[::-1])) == list(fitted.predict(NEW)[::-1])
    assert gap(fitted.predict(X)) <= 0.03 < gap(MODEL.predict(X[SEEN]))
    assert fitted.report_.metrics["accuracy"].value == pytest.approx(fitted.score(X, Y))


def test_by_default_the_policy_is_fitted_on_cross_validated_scores():
    model = KNeighborsClassifier(7)
    ours = ConstrainedClassifier(model, **PARITY).fit(X.drop(columns="id"), Y)
    scores = cross_val_predict(model, X[SEEN], Y, method="predict_proba")[:, 1]
    same = fp.constrain(X.assign(score=scores, label=Y), **PARITY)
    assert ours.policy_.definition.rules == same.policy.definition.rules
    assert ours.estimator_.n_samples_fit_ == len(X)
    assert not hasattr(model, "classes_")


@pytest.mark.parametrize(
    ("keywords", "seen"),
    [
        ({"require": "demographic_parity(sex) <= 0.5"}, SEEN),
        ({"require": 'recall[sex == "F"] >= 0.5'}, SEEN),
        ({"group": ["sex", "b"]}, ["a"]),
        ({"require": "demographic_parity(sex) <= 0.5", "feature": "b"}, SEEN),
        ({"using": "b", "estimator_columns": ["b", 1]}, ["b", "a"]),
    ],
)
def test_the_model_does_not_see_what_is_only_measured_by(keywords, seen):
    ours = ConstrainedClassifier(GaussianNB(), key="id", cv=2, confidence="none", **keywords)
    ours.fit(X, Y)
    assert ours.estimator_columns_ == list(ours.estimator_.feature_names_in_) == seen


def test_the_rows_of_one_key_stay_in_one_fold():
    """Else a nearest neighbour would find each row's twin, and look perfect."""
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"id": np.arange(200), "a": random.random(200)})
    rows, noise = pd.concat([rows, rows]), np.tile(random.integers(0, 2, 200), 2)
    ours = ConstrainedClassifier(KNeighborsClassifier(1), key="id")
    for cv in (None, GroupKFold(3)):
        assert ours.set_params(cv=cv).fit(rows, noise).report_.metrics["accuracy"].value < 0.65
    with pytest.raises(fp.FairpostError, match="both sides of a split"):
        ours.set_params(cv=KFold(2)).fit(rows, noise)


def test_groups_go_to_a_splitter_that_takes_them():
    ours, groups = ConstrainedClassifier(GaussianNB(), cv=GroupKFold(2)), X["id"] % 7
    scores = cross_val_predict(
        ours.estimator, X[SEEN], Y, groups=groups, cv=ours.cv, method="predict_proba"
    )
    same = fp.constrain(X.assign(score=scores[:, 1], label=Y), maximize="accuracy").policy
    assert ours.fit(X[SEEN], Y, groups=groups).policy_.definition.rules == same.definition.rules
    with pytest.raises(fp.FairpostError, match="groups would have no effect"):
        ours.set_params(cv=2).fit(X[SEEN], Y, groups=groups)


def test_a_model_that_wants_a_hidden_column_is_told_the_way():
    model = make_pipeline(make_column_transformer((StandardScaler(), SEEN)), GaussianNB())
    with pytest.raises(ValueError, match="give estimator_columns"):
        ConstrainedClassifier(model, group="a").fit(X, Y)


def test_columns_in_another_order_are_refused(fitted):
    with pytest.raises(fp.FairpostError, match="another order"):
        clone(fitted).fit(X[SEEN], Y, columns=X[::-1])


def test_in_a_pipeline_and_a_search(tmp_path):
    scale = make_column_transformer(
        (StandardScaler(), SEEN), remainder="passthrough", verbose_feature_names_out=False
    )
    last = ConstrainedClassifier(LogisticRegression(), key="id", cv=2, **PARITY)
    grid = {
        "constrainedclassifier__require": [f"demographic_parity(sex) <= {x}" for x in (0.03, 0.5)]
    }
    scoring = {"fair": scorer("accuracy - demographic_parity(sex)"), "auc": scorer("auc")}
    pipeline = make_pipeline(scale.set_output(transform="pandas"), last)
    search = GridSearchCV(pipeline, grid, scoring=scoring, refit="fair", cv=2, error_score="raise")
    search.fit(X, Y)
    assert search.best_index_ == 0
    auc = metrics.roc_auc_score(Y, scored(X)["score"])
    assert search.cv_results_["mean_test_auc"] == pytest.approx(auc, abs=0.02)
    joblib.dump(search, tmp_path / "model")
    assert list(joblib.load(tmp_path / "model").predict(NEW)) == list(search.predict(NEW))


@pytest.mark.parametrize("reads", [{"using": "sex"}, {"using": None, "feature": SEEN}])
def test_a_saved_estimator_has_its_report_and_no_keys(reads):
    keywords = PARITY | {"require": "demographic_parity(sex) <= 0.2"} | reads
    ours = ConstrainedClassifier(FROZEN, key="id", **keywords).fit(X, Y)
    saved = pickle.dumps(ours)
    assert str(pickle.loads(saved).report_) == str(ours.report_)
    assert list(pickle.loads(saved).predict(NEW)) == list(ours.predict(NEW))
    assert X["id"][5].tobytes() not in saved
    assert b"7000006" not in saved


def test_prefit(fitted):
    ours = clone(fitted).set_params(estimator=MODEL, cv="prefit")
    assert list(ours.fit(X, Y).predict(NEW)) == list(fitted.predict(NEW))
    with pytest.raises(NotFittedError, match="FrozenEstimator"):
        clone(ours).fit(X, Y)


def test_a_clone_is_unfitted_and_keeps_a_frozen_model(fitted):
    copy = clone(fitted)
    with pytest.raises(NotFittedError):
        copy.predict(NEW)
    assert copy.fit(X, Y).estimator_.estimator is MODEL
    assert list(copy.predict(NEW)) == list(fitted.predict(NEW))


@pytest.mark.parametrize(
    "given",
    [
        lambda rows: (pl.from_pandas(rows), {}),
        lambda rows: (rows.set_index(["id", "sex"]), {}),
        lambda rows: (rows[SEEN], {"columns": rows[["sex", "id"]]}),
        lambda rows: (rows[SEEN].to_numpy(), {"columns": {"sex": rows.sex, "id": rows.id}}),
        lambda rows: (sparse.coo_array(rows[SEEN]), {"columns": rows[["sex", "id"]]}),
    ],
    ids=["polars", "index", "beside", "array", "sparse"],
)
@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_groups_and_keys_from_anywhere(fitted, given):
    (old, beside), (new, beside_new) = given(X), given(NEW)
    decided = clone(fitted).fit(old, Y, **beside).predict(new, **beside_new)
    assert list(decided) == list(fitted.predict(NEW))


def test_columns_of_an_array_by_place(fitted):
    model = FrozenEstimator(LogisticRegression().fit(X[SEEN].to_numpy(), Y))
    keywords = PARITY | {"require": "demographic_parity(x2) <= 0.03", "using": 2}
    ours = ConstrainedClassifier(model, key=0, **keywords).fit(X.to_numpy(), Y)
    assert list(ours.predict(NEW.to_numpy())) == list(fitted.predict(NEW))


def test_a_model_of_texts():
    texts = [f"a{a + 9:.0f} b{b + 9:.0f}" for a, b in X[SEEN].to_numpy()]
    ours = ConstrainedClassifier(make_pipeline(CountVectorizer(), MultinomialNB()), cv=2, **PARITY)
    decided = ours.fit(texts, Y, columns=X["sex"]).predict(texts, columns=X["sex"])
    assert gap(decided) < 0.15 < gap(ours.estimator_.predict(texts))


def test_metadata_routing():
    with config_context(enable_metadata_routing=True):
        model = GaussianNB().set_fit_request(sample_weight=True)
        ours = ConstrainedClassifier(model, key="id", cv=2, **PARITY)
        ours.set_fit_request(sample_weight=True)
        pipeline = make_pipeline(StandardScaler().set_fit_request(sample_weight=False), ours)
        weighted = scorer("accuracy").set_score_request(sample_weight=True)
        plain = scorer("demographic_parity(sex)").set_score_request(sample_weight=False)
        found = cross_validate(
            pipeline,
            X[SEEN],
            Y,
            params={"columns": X[["sex", "id"]], "sample_weight": WEIGHTS},
            scoring={"gap": plain, "accuracy": weighted},
            cv=KFold(2),
            return_estimator=True,
            error_score="raise",
        )
        first, rows = found["estimator"][0], X[:450]
        decided = first.predict(rows[SEEN], columns=rows[["sex", "id"]])
        assert first.score(rows[SEEN], Y[:450], columns=rows) == np.mean(decided == Y[:450])
    assert found["test_gap"][0] == pytest.approx(gap(decided, rows))
    right = np.average(decided == Y[:450], weights=WEIGHTS[:450])
    assert found["test_accuracy"][0] == pytest.approx(right)
    assert first[-1].estimator_.class_count_.sum() == WEIGHTS[450:].sum()


def test_a_weight_is_a_repeated_row():
    ours = ConstrainedClassifier(FROZEN, **PARITY | {"require": "demographic_parity(sex) <= 0.1"})
    rows = np.repeat(np.arange(len(X)), WEIGHTS * (1 + 3 * Y))
    weighted = clone(ours).fit(X, Y, sample_weight=WEIGHTS * (1 + 3 * Y)).predict(X)
    assert list(weighted) == list(clone(ours).fit(X.iloc[rows], Y[rows]).predict(X))
    assert list(weighted) != list(ours.fit(X, Y).predict(X))


def test_weights_that_the_model_cannot_take_are_not_dropped_in_silence():
    with pytest.warns(UserWarning, match="only the policy is weighted"):
        ConstrainedClassifier(KNeighborsClassifier(), cv=2).fit(X[SEEN], Y, WEIGHTS)


def test_a_search_passes_weights_to_a_scorer_as_to_its_own():
    scoring = {"ours": scorer("accuracy"), "theirs": "accuracy"}
    for scorers in (scoring, *({name: own} for name, own in scoring.items())):
        search = GridSearchCV(GaussianNB(), {}, scoring=scorers, refit=False, cv=2)
        results = search.fit(X[SEEN], Y, sample_weight=WEIGHTS).cv_results_
        if len(scorers) == 2:
            both = results["mean_test_theirs"]
        assert all(results[f"mean_test_{name}"] == pytest.approx(both) for name in scorers)


@pytest.mark.parametrize(
    ("classes", "positive"),
    [
        (["no", "yes"], None),
        (["repaid", "default"], "default"),
        (["ok, paid", "late, sold"], "late, sold"),
        ([False, True], None),
        ([-1, 1], None),
        ([1.0, 0.0], 0),
        ([2, 10], None),
    ],
)
@pytest.mark.parametrize("model", [GaussianNB(), RidgeClassifier()], ids=["proba", "margin"])
def test_labels_of_any_type(classes, positive, model):
    y = np.array(classes)[Y]
    ours = ConstrainedClassifier(
        FrozenEstimator(clone(model).fit(X[SEEN], y)),
        require="recall >= 0.97",
        positive=positive,
        confidence="none",
    )
    decided = ours.fit(X, y).predict(X)
    assert decided.dtype == y.dtype
    recall = np.mean(decided[Y == 1] == classes[1])
    assert scorer("recall")(ours, X, y) == pytest.approx(recall)
    assert recall >= 0.97
    assert np.mean(decided == y) > 0.65


@pytest.mark.parametrize("classes", [["low", "mid", "high"], [10, 9, 100], ["a,1", "b*", "c"]])
def test_many_classes(classes):
    y = np.array(classes)[GRADES]
    model = GaussianNB().fit(X[SEEN], y)
    require = f'recall("{classes[0]}") >= 0.9'
    ours = ConstrainedClassifier(FrozenEstimator(model), require=require, confidence="none")
    decided = ours.fit(X, y).predict(X)
    assert np.mean(decided[GRADES == 0] == classes[0]) >= 0.9
    names = [f"score_{name}" for name in model.classes_]
    scores = pd.DataFrame(model.predict_proba(X[SEEN]), columns=names)
    assert list(ours.policy_.apply(scores).rows["decision"]) == list(decided)
    macro = metrics.f1_score(y, decided, average="macro")
    assert scorer("macro_f1")(ours, X, y) == pytest.approx(macro)


def test_actions():
    ours = ConstrainedClassifier(
        FROZEN,
        maximize='accuracy[decision != "refer"]',
        require='selection_rate("refer") <= 0.2',
        confidence="none",
        options={"actions": ["0", "refer", "1"]},
    )
    decided = ours.fit(X, Y).predict(NEW)
    assert set(decided) == {"0", "refer", "1"}
    assert list(decided) == list(ours.policy_.apply(scored(NEW)).rows["decision"])


def test_infeasible_requirements_raise_with_the_conflict(fitted):
    ours = clone(fitted).fit(X, Y)
    ours.set_params(require=["recall >= 0.95", "accuracy >= 0.1", "selection_rate <= 0.1"])
    with pytest.raises(fp.FairpostError, match=r"recall >= 0.95.*selection_rate <= 0.1") as error:
        ours.fit(X, Y)
    assert "accuracy >= 0.1" not in str(error.value)
    with pytest.raises(NotFittedError):
        ours.predict(NEW)


def test_an_unseen_group_is_refused_unless_pooled(fitted):
    rows = NEW.assign(sex="X")
    with pytest.raises(fp.FairpostError, match="never saw"):
        fitted.predict(rows)
    pooled = clone(fitted).set_params(unseen="pooled").fit(X, Y)
    applied = pooled.policy_.apply(scored(rows), unseen="pooled", allow_drift=True)
    assert list(pooled.predict(rows)) == list(applied.rows["decision"])


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"using": "sx"}, 'no column "sx". Did you mean "sex"'),
        ({"key": 9}, "none at place 9"),
        ({"cv": 3}, "the estimator is frozen"),
        ({"positive": "maybe"}, "positive"),
        ({"options": {"score": "a"}}, 'no option "score"'),
        ({"options": {"key": "a"}}, "parameter of its own"),
        ({"options": {"treshold": 0.5}}, 'Did you mean "threshold"'),
        ({"estimator": GaussianNB(), "cv": ShuffleSplit(random_state=0)}, "some rows twice"),
        ({"estimator": GaussianNB(), "group": SEEN}, "no column of X"),
        ({"estimator": LinearRegression()}, "gives no scores"),
    ],
)
def test_a_mistake_is_refused_with_the_way_out(fitted, keywords, message):
    with pytest.raises(fp.FairpostError, match=message):
        clone(fitted).set_params(**keywords).fit(X, Y)


def test_scorers_agree_with_scikit_learn():
    rows, beside = X[SEEN], {"columns": X["sex"]}
    for ours, theirs in [("f1", "f1"), ("auc", "roc_auc"), ("balanced_accuracy",) * 2]:
        expected = metrics.get_scorer(theirs)(MODEL, rows, Y, sample_weight=WEIGHTS)
        assert scorer(ours)(MODEL, rows, Y, WEIGHTS) == pytest.approx(expected)
    lower = scorer("demographic_parity(sex)", greater_is_better=False)
    assert lower(MODEL, rows, Y, **beside) == pytest.approx(-gap(MODEL.predict(rows)))
    line = LinearRegression().fit(rows, MERIT)
    errors = gap((line.predict(rows) - MERIT) ** 2)
    assert scorer("gap(mse, by=sex)")(line, rows, MERIT, **beside) == pytest.approx(errors)


def test_an_undefined_score_is_nan_and_a_wrong_expression_is_refused_at_once():
    with pytest.warns(UndefinedMetricWarning, match="recall"):
        assert np.isnan(scorer("recall")(MODEL, X[SEEN], 0 * Y))
    with pytest.raises(fp.FairpostError, match='Did you mean "accuracy"'):
        scorer("acuracy")


def test_polars_text_columns_decide_as_those_of_pandas():
    random = np.random.default_rng(0)
    x = random.normal(size=300)
    columns = {"x": x, "g": random.choice(["a", "b"], 300), "id": [f"u{i}" for i in range(300)]}
    y = x + random.normal(size=300) > 0
    model = ConstrainedClassifier(
        LogisticRegression(), require="demographic_parity(g) <= 0.1", using="g", key="id", cv=2
    )
    first, second = (
        model.fit(X, y).predict(X) for X in (pl.DataFrame(columns), pd.DataFrame(columns))
    )
    assert first.tolist() == second.tolist()
