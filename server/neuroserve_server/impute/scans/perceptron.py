"""A small regression network that trains within a call."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from neuroserve_server.impute.rows import Floats

_UNITS = 96
_RATE = 4e-3
_WARM_UP_STEPS = 30


class Perceptron:
    """Two hidden layers beside a linear path. It starts by predicting 0."""

    def __init__(self, inputs: int, random: np.random.Generator) -> None:
        first = random.standard_normal((inputs, _UNITS), np.float32) / inputs**0.5
        second = random.standard_normal((_UNITS, _UNITS), np.float32) / _UNITS**0.5
        zeros = [np.zeros(size, np.float32) for size in (_UNITS, _UNITS, _UNITS, inputs)]
        self._weights: list[NDArray[Any]] = [first, second, *zeros]

    def __call__(self, inputs: Floats) -> Floats:
        return self._forward(inputs)[-1]

    def fit(self, batch: Callable[[], tuple[Floats, Floats]], steps: int, pace: float = 1) -> None:
        """Adam on the squared error, at a rate that falls to nothing."""
        means = [np.zeros_like(weights) for weights in self._weights]
        squares = [np.zeros_like(weights) for weights in self._weights]
        for step in range(1, steps + 1):
            rate = pace * _RATE * min(step / _WARM_UP_STEPS, 1.01 - step / steps)
            rate *= (1 - 0.99**step) ** 0.5
            slopes = self._slopes(*batch())
            for weights, slope, mean, square in zip(
                self._weights, slopes, means, squares, strict=True
            ):
                mean[:] += 0.1 * (slope - mean)
                square[:] += 0.01 * (
                    slope * slope + 1e-20 - square
                )  # never subnormal, which is slow
                weights[:] -= rate * mean / (np.sqrt(square) + 1e-8)

    def _forward(self, inputs: Floats) -> tuple[Floats, Floats, Floats]:
        first, second, first_bias, second_bias, last, direct = self._weights
        low = np.maximum(inputs @ first + first_bias, 0)
        high = np.maximum(low @ second + second_bias, 0)
        return low, high, high @ last + inputs @ direct

    def _slopes(self, inputs: Floats, wanted: Floats) -> list[Floats]:
        low, high, found = self._forward(inputs)
        error = (found - wanted) / len(wanted)
        at_high = error[:, None] * self._weights[4] * (high > 0)
        at_low = at_high @ self._weights[1].T * (low > 0)
        biases = at_low.sum(axis=0), at_high.sum(axis=0)
        return [inputs.T @ at_low, low.T @ at_high, *biases, error @ high, error @ inputs]
