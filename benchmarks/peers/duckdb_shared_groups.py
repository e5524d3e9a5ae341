"""SOURCE: the sums for probable (p_*) or flagged (i_*) groups, in one DuckDB query.

Prints the gaps that they imply.
"""

import json
import sys
from itertools import combinations_with_replacement

import duckdb
import numpy as np

rows = duckdb.read_parquet(sys.argv[1])
columns = [name for name in rows.columns if name[:2] in ("p_", "i_")]
size, probable = len(columns), columns[0].startswith("p_")
pairs = list(combinations_with_replacement(columns, 2)) if probable else []
sums = ", ".join(f"sum({x})::DOUBLE" for x in [*columns, *map(" * ".join, pairs)])
query = f"SELECT {sums} FROM rows GROUP BY label, old_decision ORDER BY label, old_decision"
found = np.array(rows.query("rows", query).fetchall())
totals = found[:, :size]
if probable:
    gram = np.zeros((size, size))
    gram[np.triu_indices(size)] = found[:, size:].sum(axis=0)
    totals = np.linalg.solve(gram + np.triu(gram, 1).T, totals.T).T
tn, fp, fn, tp = totals
print(json.dumps({"tpr": np.ptp(tp / (tp + fn)), "fpr": np.ptp(fp / (fp + tn))}))
