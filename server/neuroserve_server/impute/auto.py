"""`auto`: hides known cells, tries every estimator on them, and blends those that err least."""

from collections.abc import Callable, Container
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from neuroserve_server.impute.gaussian import gaussian
from neuroserve_server.impute.hiding import gaps_like
from neuroserve_server.impute.level import median, subject_means
from neuroserve_server.impute.linear import depths, linear
from neuroserve_server.impute.matching import matched
from neuroserve_server.impute.rows import Flags, Floats, Indices, Rows, mean_and_spread
from neuroserve_server.impute.smooth import shared_trend, smooth
from neuroserve_server.impute.variables import Variable

_TRIAL_CELLS = 150_000  # a smaller table gets several trials
_MOST_TRIALS = 8
_BLEND_PARTS = 6
_FEWEST_TRIED = 40  # cells from which a kind of gap gets a blend of its own
_MOST_TRIED = 2000
_SHALLOW_ROWS = 2
_LARGEST_MATCHED_SERIES = 50_000  # cells
_WIDEST_TREND, _WIDEST_MATCHED = 64, 500

_IN_TIME: dict[str, Callable[[Rows], Floats]] = {
    "linear": linear,
    "smooth-2": partial(smooth, stiffness=0.3, tension=0.02),
    "smooth-8": partial(smooth, stiffness=20, tension=0.1),
    "smooth-24": partial(smooth, stiffness=1000, tension=1),
    "smooth-80": partial(smooth, stiffness=100_000, tension=10),
}


@dataclass(frozen=True)
class Choice:
    weights: dict[str, float]  # each estimator's share in the filled values
    expected_error: float | None  # None where no cell could be hidden


@dataclass(frozen=True)
class _Tried:
    """The hidden cells of one variable."""

    truth: Floats  # cell, its columns
    estimates: Floats  # estimator, cell, its columns
    kinds: Indices


def auto(rows: Rows, variables: list[Variable]) -> tuple[Floats, dict[int, Choice]]:
    """The filled matrix, and the choice for each variable that has gaps, by its number."""
    firsts = [variable.columns.start for variable in variables]
    gaps = np.isnan(rows.values[:, firsts])
    names = _estimators(rows)
    tried, guess = _trials(rows, variables, gaps, names)
    kinds = _kinds(rows, gaps)
    blends, choices = {}, {}
    for number, trial in tried.items():
        weights, error = _blends(variables[number], trial, kinds[gaps[:, number], number])
        shares = zip(names, weights.mean(axis=0).tolist(), strict=True)
        blends[number] = weights
        choices[number] = Choice({name: share for name, share in shares if share}, error)
    used = {name for choice in choices.values() for name in choice.weights}
    estimates, _ = _estimate(
        replace(rows, guess=guess), names, used, gaps_only=np.isnan(rows.values)
    )
    filled = rows.values.copy()
    places = np.isnan(filled).cumsum().reshape(filled.shape) - 1
    for number, weights in blends.items():
        cells = gaps[:, number], variables[number].columns
        filled[cells] = np.einsum("ge,egc->gc", weights, estimates[:, places[cells]])
    return filled, choices


def _estimators(rows: Rows) -> list[str]:
    """The first wins a tie, and serves where nothing can be measured."""
    width = rows.values.shape[1]
    names = ["median", "gaussian"] if rows.times is None else [*_IN_TIME, "gaussian", "median"]
    if rows.times is not None and 1 < width <= _WIDEST_TREND:
        names.append("shared-trend")
    affordable = rows.times is None or rows.values.size <= _LARGEST_MATCHED_SERIES
    if affordable and 1 < width <= _WIDEST_MATCHED:
        names.append("matched")
    return [*names, "subject-mean"] if len(rows.starts) > 1 else names


def _estimate(
    rows: Rows, names: list[str], used: Container[str], gaps_only: Flags
) -> tuple[Floats, Floats | None]:
    """Each estimator's values for the cells `gaps_only`, and the Gaussian model's for all."""
    mean, spread = mean_and_spread(rows.values)
    guess = None if rows.guess is None else (rows.guess - mean) / spread
    standard = replace(rows, values=(rows.values - mean) / spread, guess=guess)
    joint = gaussian(standard) if "gaussian" in used or "matched" in used else None
    estimators: dict[str, Callable[[Rows], Floats | None]] = {
        **_IN_TIME,
        "gaussian": lambda _: joint,
        "median": median,
        "subject-mean": subject_means,
        "shared-trend": shared_trend,
        "matched": lambda given: None if joint is None else matched(given, joint),
    }
    columns = np.nonzero(gaps_only)[1]
    low, high = np.fmin.reduce(rows.values)[columns], np.fmax.reduce(rows.values)[columns]
    estimates = np.zeros((len(names), len(columns)))
    for number, name in enumerate(names):
        rows.check()
        if name in used and (found := estimators[name](standard)) is not None:
            values = np.nan_to_num(found[gaps_only]) * spread[columns] + mean[columns]
            estimates[number] = values.clip(low, high)
    return estimates, None if joint is None else joint * spread + mean


def _trials(
    rows: Rows, variables: list[Variable], gaps: Flags, names: list[str]
) -> tuple[dict[int, _Tried], Floats | None]:
    random = np.random.default_rng(0)
    widths = [variable.columns.stop - variable.columns.start for variable in variables]
    parts: dict[int, list[_Tried]] = {n: [] for n in np.flatnonzero(gaps.any(axis=0)).tolist()}
    for _ in range(np.clip(_TRIAL_CELLS // rows.values.size, 1, _MOST_TRIALS)):
        hidden = gaps_like(gaps, rows.times is not None, random)
        wide = np.repeat(hidden, widths, axis=1)
        trial = rows.holding(np.where(wide, np.nan, rows.values))
        estimates, guess = _estimate(trial, names, names, wide)
        kinds, places = _kinds(rows, gaps | hidden), wide.cumsum().reshape(wide.shape) - 1
        for number, found in parts.items():
            at = np.flatnonzero(hidden[:, number])
            at = at[:: max(1, len(at) // _MOST_TRIED)]
            cells = at, variables[number].columns
            found.append(_Tried(rows.values[cells], estimates[:, places[cells]], kinds[at, number]))
    tried = {
        number: _Tried(
            np.concatenate([part.truth for part in found]),
            np.concatenate([part.estimates for part in found], axis=1),
            np.concatenate([part.kinds for part in found]),
        )
        for number, found in parts.items()
    }
    return tried, guess


def _kinds(rows: Rows, gaps: Flags) -> Indices:
    """For each cell: 1 if it is far in time from a known one, plus 2 if its row is mostly empty."""
    kinds = np.broadcast_to(2 * (gaps.mean(axis=1, keepdims=True) > 0.6), gaps.shape)
    if rows.times is None:
        return kinds
    marks = rows.holding(np.where(gaps, np.float32(np.nan), np.float32(0)))
    return np.asarray(kinds + (depths(marks) > _SHALLOW_ROWS))


def _blends(variable: Variable, tried: _Tried, kinds: Indices) -> tuple[Floats, float | None]:
    """The estimators' weights for each real gap, and the mean error to expect."""
    weights = np.zeros((len(kinds), len(tried.estimates)))
    if not len(tried.truth):
        weights[:, 0] = 1
        return weights, None
    error = 0.0
    for kind in np.unique(kinds):
        alike = tried.kinds == kind
        alike |= alike.sum() < _FEWEST_TRIED
        weights[kinds == kind], own = _blend(
            variable, tried.estimates[:, alike], tried.truth[alike]
        )
        error += own * float(np.mean(kinds == kind))
    return weights, error


def _blend(variable: Variable, estimates: Floats, truth: Floats) -> tuple[Floats, float]:
    """Adds, a part at a time, the estimator that lowers the error most (Caruana et al. 2004)."""
    counts, total = np.zeros(len(estimates)), np.zeros_like(truth)
    best = counts, np.inf
    for parts in range(1, (_BLEND_PARTS if len(truth) >= _FEWEST_TRIED else 1) + 1):
        errors = variable.errors((total + estimates) / parts, truth).mean(axis=1)
        chosen = int(np.argmax(errors <= errors.min() * (1 + 1e-9)))
        counts[chosen] += 1
        total += estimates[chosen]
        if errors[chosen] < 0.999 * best[1]:
            best = counts / parts, float(errors[chosen])
    return best
