"""`--missing` in a fit: the policy remembers it, and `apply` reads the rows alike."""

import numpy as np
import pandas as pd
import pytest

import fairpost as fp

PARITY = "gap(selection_rate, by=g) <= 0.02"
FITS = {
    "constrain": (fp.constrain, {"using": "g", "require": PARITY}),
    "constrain by features": (fp.constrain, {"feature": "g", "require": PARITY}),
    "postshift": (fp.postshift, {"using": "g", "maximize": "balanced_accuracy"}),
    "prepend": (fp.prepend, {"using": "g"}),
    "regress": (fp.regress, {"using": "g", "label": "amount"}),
    "derandomize": (fp.derandomize, {"feature": "g", "method": "cluster", "clusters": 3}),
}


@pytest.fixture(scope="module")
def rows():
    """The score runs low where the group is unknown, so those rows get a rule of their own."""
    rng = np.random.default_rng(0)
    g, score = rng.choice(["a", "b", "?", ""], 2000), rng.uniform(0.05, 0.6, 2000)
    chance = score + 0.35 * np.isin(g, ["?", ""]) + 0.1 * (g == "b")
    label, amount = (rng.random(2000) < chance) * 1, chance + rng.normal(0, 0.1, 2000)
    return pd.DataFrame(
        {"id": range(2000), "g": g, "score": score, "label": label, "amount": amount}
    )


def fitted(name, rows, **more):
    fit, options = FITS[name]
    oracle = {"oracle": rows} if fit is fp.postshift else {}
    return fit(rows, key="id", group="g", **options, **oracle, **more)


def groups(result):
    return [record["g"] for record in result.report.table("by:g").records()]


@pytest.mark.parametrize("name", FITS)
def test_a_saved_policy_decides_the_fitted_rows_alike(name, rows, tmp_path):
    fit = fitted(name, rows, missing="?", policy=tmp_path / "p.json")
    for new in (rows, rows.replace({"g": {"?": ""}})):
        applied = fp.apply(tmp_path / "p.json", new)
        assert applied.rows.decision.equals(fit.rows.decision)
    assert fit.rows.g.equals(rows.g)


@pytest.mark.parametrize("name", ["constrain", "postshift", "regress"])
def test_the_value_is_fitted_as_an_empty_cell(name, rows):
    emptied = fitted(name, rows.replace({"g": {"?": ""}}))
    fit = fitted(name, rows, missing="?")
    assert fit.rows.decision.tolist() == pytest.approx(emptied.rows.decision.tolist())
    assert groups(fit) == ["a", "b", "(missing)"]


def test_apply_measures_by_the_policy_unless_told_otherwise(rows):
    fit = fitted("constrain", rows, missing="?")
    assert "Reads as an empty cell: ?." in str(fit.policy)
    assert groups(fit.policy.apply(rows)) == ["a", "b", "(missing)"]
    other = fit.policy.apply(rows, missing="b")
    assert sorted(groups(other)) == ["(missing)", "?", "a"]
    assert other.rows.decision.equals(fit.rows.decision)


def test_apply_never_decides_by_its_own_missing(rows):
    fit = fitted("constrain", rows)
    applied = fit.policy.apply(rows, missing="a")
    assert "a" not in groups(applied)
    assert applied.rows.decision.equals(fit.rows.decision)
