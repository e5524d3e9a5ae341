"""SOURCE ROWS COLUMN...: SliceLine's worst slice on one or two columns, among the first ROWS."""

import json
import sys

import numpy as np
import pandas as pd
from sliceline.slicefinder import Slicefinder

columns = sys.argv[3:]
rows = pd.read_parquet(sys.argv[1], columns=[*columns, "label", "score"]).head(int(sys.argv[2]))
errors = ((rows["score"] > 0.5) != rows["label"]).to_numpy(float)
# It takes only categories, so numbers are cut into tenths.
codes = np.column_stack(
    [
        pd.qcut(cells, 10, labels=False, duplicates="drop")
        if pd.api.types.is_numeric_dtype(cells)
        else cells.factorize()[0]
        for _, cells in rows[columns].items()
    ]
)
finder = Slicefinder(alpha=0.95, max_l=2, min_sup=0.01, verbose=False).fit(codes, errors)
worst = finder.top_slices_statistics_[0]
print(json.dumps({"share": worst["slice_size"] / len(rows), "error": worst["slice_average_error"]}))
