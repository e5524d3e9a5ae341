import numpy as np
import pytest

from fairpost.methods.constrain.solver.sparse import Sparse


@pytest.mark.parametrize("filled", [0, 0.15, 1])
def test_a_sparse_matrix_does_as_a_dense_one(filled):
    random = np.random.default_rng(0)
    dense = random.standard_normal((9, 7)) * (random.random((9, 7)) < filled)
    sparse = Sparse.of_rows([np.arange(7)] * 9, dense, 7)
    right, left = random.standard_normal((7, 3)), random.standard_normal(9)
    assert sparse @ right == pytest.approx(dense @ right)
    assert abs(sparse).T @ left == pytest.approx(np.abs(dense).T @ left)
    assert sparse.largest(right[:, 0]) == pytest.approx(np.abs(dense * right[:, 0]).max(axis=1))
    columns, values = sparse.block(rows := np.array([8, 0, 4]))
    assert columns.tolist() == np.flatnonzero(dense[rows].any(axis=0)).tolist()
    assert (values == dense[np.ix_(rows, columns)]).all()
