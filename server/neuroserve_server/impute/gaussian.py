"""A joint Gaussian model of the columns, and in a series of their past: a vector autoregression.

The likeliest values of all gaps are one sparse least-squares problem. The model is fitted by
stochastic EM, since fitting it to its own best guesses would overstate how well it predicts.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import cholesky, solve, solve_triangular

from neuroserve_server.impute.level import subject_means
from neuroserve_server.impute.linear import depths, linear
from neuroserve_server.impute.rows import Flags, Floats, Indices, Rows
from neuroserve_server.impute.seasons import periods

_SHALLOW_ROWS = 3
_MOST_BLOCK_ENTRIES = 2**22
_MOST_REGRESSED = 3000
_ROUNDS = 3
_STEPS = 20
_LAST_STEPS = 30
_WIDEST_BLOCK = 96  # columns modeled together
_MOST_WEIGHTS = 400  # for each column
_ROWS_PER_WEIGHT = 8
_JITTER = 1e-4  # variance that no column can explain, which keeps the equations well conditioned
_RIDGE = 4.0
_SHRINKAGE = 0.5  # of the covariance toward its diagonal, for each column per row
_SPARSEST_GRID = 3  # places in time for each row


def gaussian(rows: Rows) -> Floats:
    """Values must be standardized."""
    count, width = rows.values.shape
    if rows.times is None and count < width // 2:  # then rows predict each other better
        return gaussian(Rows(rows.values.T, None, np.zeros(width, np.intp), rows.check)).T
    blocks = np.array_split(np.arange(width), -(-width // _WIDEST_BLOCK))
    if len(blocks) > 1:
        return np.hstack([_joint(rows.holding(rows.values[:, block])) for block in blocks])
    return _joint(rows)


def _joint(rows: Rows) -> Floats:
    level = subject_means(rows)
    centered = rows.holding(rows.values - level)
    if rows.guess is not None:
        start = np.where(np.isnan(rows.values), rows.guess - level, centered.values)
    else:
        start = _first_guess(centered)
    places, lags = _places_and_lags(rows, start)
    grid = np.zeros((places[-1] + 1, start.shape[1]), np.float32)
    grid[places] = start
    inside = np.zeros(len(grid), bool)
    for first, length in zip(rows.starts, rows.lengths, strict=True):
        inside[places[first] : places[first + length - 1] + 1] = True
    free = np.repeat(inside[:, None], start.shape[1], axis=1)
    free[places] = np.isnan(rows.values)
    informative = ~free.all(axis=1) & inside
    random = np.random.default_rng(0)
    draw = grid
    for _ in range(_ROUNDS if rows.guess is None else 1):
        rows.check()
        model = _Model(draw, lags, inside, informative)
        draw = model.settle(
            draw, free, np.asarray(random.standard_normal(grid.shape, np.float32)), _STEPS
        )
    model = _Model(draw, lags, inside, informative)
    return np.asarray(model.settle(grid, free, 0, _LAST_STEPS)[places] + level)


def _first_guess(rows: Rows) -> Floats:
    """A straight line, but deep in a gap a regression on the other columns, where EM is slow."""
    if rows.times is None:
        return np.nan_to_num(rows.values)
    start, known = np.nan_to_num(linear(rows)), ~np.isnan(rows.values)
    deep = (depths(rows) > _SHALLOW_ROWS) & ~known
    for column in np.tile(np.flatnonzero(deep.any(axis=0)), 2):
        seen = start[known[:, column]][:: 1 + len(start) // _MOST_REGRESSED]
        moments, others = seen.T @ seen, np.arange(start.shape[1]) != column
        ridge = (_RIDGE + 0.05 * len(seen)) * np.eye(others.sum())
        weights = np.linalg.solve(moments[others][:, others] + ridge, moments[others, column])
        start[deep[:, column], column] = start[deep[:, column]][:, others] @ weights
    return start


def _places_and_lags(rows: Rows, start: Floats) -> tuple[Indices, list[int]]:
    """Rows go on an even grid of time, with subjects further apart than any lag."""
    count, width = start.shape
    if rows.times is None:
        return np.arange(count), []
    between = np.isinf(rows.steps)
    steps = np.where(between, 1, rows.steps.round().clip(1, 200)).astype(np.intp)
    if steps.sum() > _SPARSEST_GRID * count:
        steps[:] = 1
    length = count // len(rows.starts)
    wanted = [1, 2]
    even = np.repeat(start, np.append(steps, 1), axis=0)
    for period in periods(even, length):
        wanted += [period, period + 1, period - 1]
    wanted += [3]
    affordable = max(1, min(count // _ROWS_PER_WEIGHT, _MOST_WEIGHTS) // width)
    lags = [lag for lag in dict.fromkeys(wanted) if lag <= max(1, length // 4)][:affordable]
    steps[between] += max(lags)
    return np.append(0, steps.cumsum()), lags


class _Model:
    """Filters a grid into independent errors of unit variance."""

    def __init__(self, grid: Floats, lags: list[int], inside: Flags, informative: Flags) -> None:
        self._lags, self._inside = [0, *lags], inside[:, None].astype(np.float32)
        count, width = grid.shape
        padded = np.vstack([np.zeros((max(self._lags), width), np.float32), grid])
        end = len(padded)
        design = np.hstack([padded[end - count - lag : end - lag] for lag in self._lags])
        design = design[informative]
        moments = (design.T @ design).astype(float)
        moments += np.eye(len(moments)) * (_JITTER * max(len(design), 1))
        past, cross = moments[width:, width:], moments[width:, :width]
        weights = solve(past + _RIDGE * np.eye(len(past)), cross, assume_a="pos") if lags else cross
        covariance = (moments[:width, :width] - cross.T @ weights) / max(len(design), 1)
        covariance += np.diag(np.diag(covariance)) * width / max(len(design), 1) * _SHRINKAGE
        whitener = solve_triangular(cholesky(covariance), np.eye(width))
        filters = np.vstack([whitener, -weights @ whitener]).astype(np.float32)
        self._filters = filters.reshape(-1, width, width)
        self._transposed = self._filters.transpose(0, 2, 1).copy()

    def settle(self, grid: Floats, free: Flags, errors: Floats | int, steps: int) -> Floats:
        """Move the free cells so that the grid's errors come near these, by conjugate gradients."""
        precondition = self._preconditioner(free)
        grid = grid.copy()
        residual = self._spread(errors - self._errors(grid))
        direction = precondition(residual)
        size = np.vdot(residual, direction)
        for _ in range(steps):
            if size < 1e-6:
                break
            change = self._errors(direction)
            length = size / np.vdot(change, change * self._inside)
            grid += length * direction
            residual -= length * self._spread(change)
            scaled = precondition(residual)
            previous, size = size, np.vdot(residual, scaled)
            direction = scaled + size / previous * direction
        return grid

    def _preconditioner(self, free: Flags) -> Callable[[Floats], Floats]:
        """Cells that move together converge slowly one by one, so a mostly empty row is a block."""
        precision = (self._filters @ self._transposed).sum(axis=0, dtype=float)
        scale = free / np.diag(precision).astype(np.float32)
        width = len(precision)
        rows = np.flatnonzero(free.sum(axis=1) > max(1, width / 2))
        rows = rows[: max(free.size, _MOST_BLOCK_ENTRIES) // width**2]
        both = free[rows, :, None] & free[rows, None]
        _, first, which = np.unique(
            np.packbits(free[rows], axis=1), return_index=True, return_inverse=True, axis=0
        )
        inverses = np.linalg.inv(np.where(both[first], precision, np.eye(width)))
        blocks = inverses.astype(np.float32)[which] * both

        def precondition(residual: Floats) -> Floats:
            scaled: Floats = residual * scale
            scaled[rows] = (blocks @ residual[rows, :, None])[..., 0]
            return scaled

        return precondition

    def _errors(self, grid: Floats) -> Floats:
        errors: Floats = grid @ self._filters[0]
        for lag, weights in zip(self._lags[1:], self._filters[1:], strict=True):
            errors[lag:] += grid[:-lag] @ weights
        return errors

    def _spread(self, errors: Floats) -> Floats:
        errors = errors * self._inside
        grid: Floats = errors @ self._transposed[0]
        for lag, weights in zip(self._lags[1:], self._transposed[1:], strict=True):
            grid[:-lag] += errors[lag:] @ weights
        return grid
