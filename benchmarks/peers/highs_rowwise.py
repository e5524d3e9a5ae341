"""SOURCE LIMIT METHOD: parity of every class by sex, as one program over all rows in HiGHS.

This is the program of LinearPost (Xian and Zhao): a chance of each class for each row, the most
accurate by the model's probabilities, with each group's rate within half the limit of a centre.
"""

import json
import sys

import numpy as np
import pyarrow.parquet as pq
from scipy import sparse
from scipy.optimize import linprog

table = pq.read_table(sys.argv[1])
names = [name[2:] for name in table.column_names if name.startswith("p_")]
scores = np.column_stack([table[f"p_{name}"].to_numpy() for name in names])
group = np.unique(table["sex"].to_numpy(), return_inverse=True)[1]
label = table["label"].to_numpy().astype(str)[:, None] == np.array(names)
rows, classes = scores.shape

shares = sparse.csr_array((1 / np.bincount(group)[group], (group, np.arange(rows))))
rates = sparse.kron(shares, sparse.eye(classes))
centres = sparse.kron(np.ones((shares.shape[0], 1)), sparse.eye(classes))
apart = sparse.hstack([rates, -centres])
whole = sparse.kron(sparse.eye(rows), np.ones((1, classes)))
solved = linprog(
    np.append(-scores.ravel(), np.zeros(classes)),
    A_ub=sparse.vstack([apart, -apart]) * rows,
    b_ub=np.full(2 * apart.shape[0], rows * float(sys.argv[2]) / 2),
    A_eq=sparse.hstack([whole, sparse.csr_array((rows, classes))]),
    b_eq=np.ones(rows),
    method=sys.argv[3],
)
print(json.dumps({"accuracy": float(solved.x[:-classes] @ label.ravel() / rows)}))
