"""The bound on a sampling error, against exact ones."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from fairpost.methods.sampling_error import SamplingError, common_score, tails


def of_a_rate(events, rows):
    rate = events / rows
    influence = np.repeat([1 - rate, -rate], [events, rows - events])[:, None] / rows
    return SamplingError.of(
        (influence**2).sum(0), (influence**3).sum(0), np.array([1 - rate]) / rows
    )


@pytest.mark.parametrize("level", [0.8, 0.95, 0.999])
@pytest.mark.parametrize(
    ("events", "rows"), [(0, 500), (2, 500), (60, 200), (480, 500), (9, 10**5)]
)
def test_the_margin_of_a_rate_is_that_of_clopper_and_pearson(events, rows, level):
    exact = stats.beta.ppf(level, events + 1, rows - events) - events / rows
    assert of_a_rate(events, rows).margins(stats.norm.ppf(level)) == pytest.approx(exact, rel=0.04)


@given(st.integers(0, 50), st.floats(-1, 4))
def test_a_score_is_the_inverse_of_a_margin(events, score):
    error = of_a_rate(events, 50 + events // 2)
    assert error.scores(error.margins(score)) == pytest.approx(score, abs=1e-6)


def test_the_rule_of_three_gives_the_rows_needed():
    growth = of_a_rate(0, 100).growth_needed(np.array([0.001]), 0.95)
    assert 100 * growth == pytest.approx(3000, rel=0.02)
    assert of_a_rate(30, 100).growth_needed(np.zeros(1), 0.95) is None


def test_only_limits_that_are_near_share_the_risk():
    scores = np.array([0.0, 0.0, 6.0])
    assert common_score(scores, scores == 0, 0.05) == pytest.approx(1.96, abs=0.002)
    assert common_score(scores[1:], scores[1:] == 0, 0.05) == pytest.approx(1.645, abs=0.002)
    assert tails(scores) == pytest.approx(stats.norm.sf(scores), rel=1e-4)
