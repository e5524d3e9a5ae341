"""A gap between averages over the selected rows, against every pair of thresholds."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

import fairpost


@pytest.mark.parametrize("seed", range(3))
def test_a_gap_in_the_average_loan_is_met_near_the_best_thresholds(seed):
    random = np.random.default_rng(seed)
    score, group = random.integers(1, 30, 1200) / 30, random.integers(2, size=1200)
    loan = (100_000 * (1 + score + 0.25 * group) + random.normal(0, 9_000, 1200)).round()
    label = (random.random(1200) < score) * 1
    rows = pd.DataFrame({"score": score, "g": group, "loan": loan, "label": label})

    def gap_and_accuracy(selected):
        means = [loan[selected & (group == g)].mean() for g in (0, 1)]
        return abs(means[0] - means[1]), (selected == label).mean()

    pairs = product(np.arange(29) / 30 + 0.01, repeat=2)
    outcomes = [gap_and_accuracy(score > np.array(cuts)[group]) for cuts in pairs]
    best = max(accuracy for gap, accuracy in outcomes if gap <= 10_000)
    rule = "gap(average(loan)[decision == 1], by=g) <= 10000"
    fit = fairpost.constrain(rows, using="g", require=rule, confidence="none")
    gap, accuracy = gap_and_accuracy(fit.rows.decision.to_numpy() == 1)
    assert gap <= 10_000
    # A difference of quotients is solved by a search, which is not exact.
    assert best - 0.01 <= accuracy < max(accuracy for _, accuracy in outcomes)
