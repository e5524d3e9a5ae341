"""What --impact says of each group against the reference, beyond the ratio itself."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats.contingency import relative_risk

import fairpost


@pytest.fixture(scope="module")
def rows():
    random = np.random.default_rng(0)
    race = random.choice(["a", "b", "c", "d"], 6000, p=[0.6, 0.3, 0.099, 0.001])
    score = 600 + 50 * random.standard_normal(6000) - 20 * (race == "b")
    return pd.DataFrame({"race": race, "score": score, "decision": (score > 590) * 1})


def impact(rows, **options):
    options = {"group": ["race"], "impact": True, "reference": {"race": "a"}, **options}
    table = next(s for s in fairpost.report(rows, **options).sections if s.key == "impact:race")
    return {row["race"]: row for row in table.records()}


def test_a_ratios_interval_is_near_the_textbook_one(rows):
    found, counts = impact(rows), rows.groupby("race").decision.agg(["sum", "size"])
    for race in "bc":
        textbook = relative_risk(*counts.loc[race], *counts.loc["a"]).confidence_interval()
        limits = found[race]["ratio low"], found[race]["ratio high"]
        assert limits == pytest.approx(tuple(textbook), abs=0.008)
    assert found["a"]["ratio low"] is None


def test_the_score_difference_is_in_deviations_of_all_rows(rows):
    found, means = impact(rows)["b"]["score difference"], rows.groupby("race").score.mean()
    assert found.value == pytest.approx((means.b - means.a) / rows.score.std(ddof=0))
    error = np.sqrt((1 / rows.race.value_counts()[["a", "b"]]).sum())
    assert 0.9 < (found.high - found.low) / (2 * 1.96 * error) < 1.3


def test_it_needs_a_score_of_numbers_and_hides_what_is_suppressed(rows):
    assert "score difference" not in impact(rows.drop(columns="score"))["b"]
    assert "score difference" not in impact(rows.assign(score="high"))["b"]
    assert impact(rows.assign(score=1))["b"]["score difference"].reason == "the scores do not vary"
    found = impact(rows, suppress=20)
    assert found["d"]["score difference"] is found["d"]["ratio low"] is None
    assert found["b"]["score difference"].value < 0
