"""Scattered voxels and holes of one volume, by a Gaussian random field fitted to the rest of it."""

from itertools import product

import numpy as np
from scipy import ndimage
from scipy.sparse.linalg import LinearOperator, cg

from neuroserve_server.impute.rows import Flags, Floats
from neuroserve_server.impute.scans.lines import fill_along
from neuroserve_server.impute.scans.verdict import Check, Verdict, judge

DEEPEST = 5  # voxels further than this from a known one keep their straight line
_REACH = 2
_EARLIER = np.array([*list(product((-1, 0, 1), repeat=3))[:13], (-2, 0, 0), (0, -2, 0), (0, 0, -2)])
_MOST_EXAMPLES = 100_000
_MOST_TRIED = 50_000
_TRIAL_SHIFT = 11
_STEPS, _MOST_STEPS = 30, 300
_VOXEL_STEPS = 3_000_000  # few gaps can afford more steps


def within_reach(known: Flags) -> Flags:
    return np.asarray(ndimage.maximum_filter(known, 2 * DEEPEST + 1, axes=(-3, -2, -1)))


def refine_voxels(volume: Floats, wanted: Flags, known: Flags, check: Check) -> Verdict:
    """In place, where `wanted`. `volume` has straight lines in all its gaps."""
    wanted = wanted & within_reach(known)
    hidden = np.roll(wanted, (_TRIAL_SHIFT,) * 3, (0, 1, 2)) & known
    per_slice = hidden.sum(axis=(1, 2))
    outward = np.abs(np.arange(len(hidden)) - len(hidden) / 2).argsort()
    hidden[outward[1:][per_slice[outward].cumsum()[:-1] > _MOST_TRIED]] = False
    if not hidden.any() or hidden.sum() == known.sum():
        return Verdict()
    trial = np.where(hidden, np.float32(np.nan), volume)
    for axis in range(3):
        fill_along(trial, axis, check)
    verdict = judge(
        _likeliest(trial, hidden, known & ~hidden, check), trial[hidden], volume[hidden]
    )
    if verdict.share:
        found = _likeliest(volume, wanted, known, check)
        volume[wanted] += verdict.share * (found - volume[wanted])
    return verdict


def _likeliest(volume: Floats, free: Flags, known: Flags, check: Check) -> Floats:
    """The free voxels that make each voxel most predictable from those before it."""
    padded = np.pad(volume, 2 * _REACH, "edge")
    flat = padded.ravel()
    steps = _EARLIER @ (padded[0].size, padded.shape[2], 1)
    places, examples = (np.flatnonzero(np.pad(mask, 2 * _REACH)) for mask in (free, known))
    examples = examples[:: 1 + len(examples) // _MOST_EXAMPLES]
    is_known = np.pad(known, 2 * _REACH, "edge").ravel()
    complete = examples[is_known[examples[:, None] + steps].all(axis=1)]
    examples = complete if len(complete) > 50 * len(steps) else examples
    earlier = flat[examples[:, None] + steps].astype(float)
    level = earlier.mean(axis=1)  # weights that sum to 1 need no mean
    earlier -= level[:, None]
    weights = np.linalg.lstsq(earlier.T @ earlier, earlier.T @ (flat[examples] - level), 1e-9)[0]
    weights += (1 - weights.sum()) / len(weights)
    taps = [(0, 1.0), *zip(steps.tolist(), (-weights).tolist(), strict=True)]
    touched = np.zeros(len(flat), bool)
    for step, _ in taps:
        touched[places - step] = True
    rows = np.flatnonzero(touched)
    errors, scratch = np.zeros_like(flat), np.zeros_like(flat)

    def slope(values: Floats) -> Floats:
        check()
        errors[rows] = sum(weight * values.take(rows + step) for step, weight in taps)
        return np.asarray(sum(weight * errors.take(places - step) for step, weight in taps))

    def curvature(change: Floats) -> Floats:
        scratch[places] = change
        return slope(scratch)

    system = LinearOperator((len(places),) * 2, curvature, dtype=flat.dtype)
    most = int(np.clip(_VOXEL_STEPS // max(1, len(places)), _STEPS, _MOST_STEPS))
    return np.asarray(flat[places] + cg(system, -slope(flat), rtol=1e-4, maxiter=most)[0])
