"""SOURCE CATEGORIES NUMBERS NEW: MCGrad fits with its defaults, and is judged on the new rows."""

import json
import sys

import numpy as np
import pandas as pd
from mcgrad.methods import MCGrad

categories, numbers = (names.split(",") for names in sys.argv[2:4])
rows = pd.read_parquet(sys.argv[1], columns=[*categories, *numbers, "label", "score"])
columns = {
    "prediction_column_name": "score",
    "categorical_feature_column_names": categories,
    "numerical_feature_column_names": numbers,
}
model = MCGrad()
model.fit(rows, label_column_name="label", **columns)
new = pd.read_parquet(sys.argv[4])
chances = model.predict(new, **columns)
print(json.dumps({"log_loss": float(-np.log(np.where(new["label"], chances, 1 - chances)).mean())}))
