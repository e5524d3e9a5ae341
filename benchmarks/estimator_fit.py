"""Time `ConstrainedClassifier.fit` beside fairlearn's `ThresholdOptimizer`, in one process.

    python benchmarks/estimator_fit.py [ROUNDS]

Both take the same frozen model and 16,000 rows, and may read sex. fairlearn asks for a gap of 0 in
expectation; fairpost's limit holds on the decisions themselves. The status is 1 if some fit is not
twice as fast.
"""

import sys
import time
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd
from fairlearn.postprocessing import ThresholdOptimizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression

from fairpost.estimators import ConstrainedClassifier, scorer

SOURCE = Path(__file__).parents[1] / "sample_data/adult_fit.parquet"
FEATURES = ["m_logistic", "m_forest", "m_bayes"]
JOBS = {
    "equalized_odds": "equalized_odds(sex)",
    "demographic_parity": "demographic_parity(sex)",
    "true_positive_rate_parity": "equal_opportunity(sex)",
}
LIMITS = (0.005, 0.02)


def milliseconds(calls: list, rounds: int) -> list[float]:
    """The median processor time of each call. They take turns, after a round that is not timed."""
    times = [[] for _ in calls]
    for _ in range(rounds + 1):
        for call, own in zip(calls, times, strict=True):
            start = time.process_time()
            call()
            own.append(time.process_time() - start)
    return [1e3 * median(own[1:]) for own in times]


def main(rounds: int = 5) -> int:
    rows = pd.read_parquet(SOURCE)
    X, y, sex = rows[[*FEATURES, "sex", "id"]], rows["label"], rows["sex"]
    model = LogisticRegression().fit(X[FEATURES], y)
    print("| requirement | fit, ms | fairlearn, ms | ratio | accuracy | fairlearn's |")
    print("|---|--:|--:|--:|--:|--:|")
    ratios = []
    for constraint, gap in JOBS.items():
        peer = ThresholdOptimizer(
            estimator=model, constraints=constraint, prefit=True, predict_method="predict_proba"
        )
        ours = [
            ConstrainedClassifier(
                FrozenEstimator(model),
                require=f"{gap} <= {limit}",
                using="sex",
                key="id",
                confidence="none",
            )
            for limit in LIMITS
        ]
        calls = [partial(peer.fit, X[FEATURES], y, sensitive_features=sex)]
        theirs, *times = milliseconds([*calls, *(partial(c.fit, X, y) for c in ours)], rounds)
        accuracy = np.mean(peer.predict(X[FEATURES], sensitive_features=sex, random_state=0) == y)
        for fitted, limit, own in zip(ours, LIMITS, times, strict=True):
            if scorer(gap)(fitted, X, y) > limit:
                sys.exit(f"the decisions break {fitted.require}")
            ratios.append(theirs / own)
            print(
                f"| `{fitted.require}` | {own:.0f} | {theirs:.0f} | {ratios[-1]:.1f} | "
                f"{fitted.score(X, y):.4f} | {accuracy:.4f} |"
            )
    return int(min(ratios) < 2)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
