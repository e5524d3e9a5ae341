import numpy as np
import pytest

from fairpost.methods.adam import Adam


@pytest.mark.parametrize("momentum", [0.5, 0.9])
def test_steps_follow_the_papers_algorithm(momentum):
    found, expected, mean, square = np.ones(3), np.ones(3), 0, 0
    adam = Adam(found, momentum)
    for step, gradient in enumerate(np.random.default_rng(0).normal(size=(50, 3)), 1):
        adam.descend(gradient, 0.1)
        mean = momentum * mean + (1 - momentum) * gradient
        square = 0.99 * square + 0.01 * gradient**2
        expected -= 0.1 * mean / (1 - momentum**step) / np.sqrt(square / (1 - 0.99**step))
    assert found == pytest.approx(expected, abs=1e-5)
