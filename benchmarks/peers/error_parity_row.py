"""SOURCE LIMIT: the microseconds that error-parity takes to decide one row, after a fit by sex."""

import sys
import time
import timeit

import pandas as pd
from error_parity import RelaxedThresholdOptimizer

rows = pd.read_parquet(sys.argv[1], columns=["sex", "label", "score"])
score, group = rows["score"].to_numpy(), (rows["sex"] == "Male").to_numpy().astype(int)
optimizer = RelaxedThresholdOptimizer(
    predictor=lambda scores: scores, constraint="equalized_odds", tolerance=float(sys.argv[2])
)
optimizer.fit(score, rows["label"].to_numpy(), group=group)
singles = [(score[row : row + 1], group[row : row + 1]) for row in range(1000)]


def decide_each() -> None:
    for scores, groups in singles:
        optimizer(scores, group=groups)


print(min(timeit.repeat(decide_each, timer=time.process_time, number=1, repeat=7)) * 1000)
