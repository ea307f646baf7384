"""Gaps in a 4D scan, from each voxel's own time course and what all courses share."""

import numpy as np

from neuroserve_server.errors import TooLargeError
from neuroserve_server.impute.gaussian import gaussian
from neuroserve_server.impute.hiding import gaps_like
from neuroserve_server.impute.linear import linear
from neuroserve_server.impute.methods import by_name
from neuroserve_server.impute.rows import Floats, Indices, Rows, mean_and_spread
from neuroserve_server.impute.scans.kriging import Kriging
from neuroserve_server.impute.scans.lines import fill_along
from neuroserve_server.impute.scans.verdict import Check, Verdict, judge

_CELLS_AT_ONCE = 2**21
_TRIAL_CELLS = 2**19
_LONGEST_WINDOW = 256  # frames modeled together
_BLOCK_SIDE = 2
_MOST_BLOCK_CELLS = 2_000_000
_SHORTEST_COUNTED = 64


def fill_over_time(scan: Floats, check: Check) -> Verdict:
    """In place, for every voxel that some frame knows. `scan` is (frame, slice, row, column)."""
    courses = scan.reshape(len(scan), -1)
    gaps, varying = np.isnan(courses), _varying(courses)
    wanting = varying[np.any(gaps, axis=0)[varying]]
    verdict = Verdict()
    if len(wanting):
        most = _TRIAL_CELLS // len(scan)
        sample = courses[:, np.union1d(*(v[:: 1 + len(v) // most] for v in (wanting, varying)))]
        hidden = gaps_like(np.isnan(sample), True, np.random.default_rng(0))
        trial = np.where(hidden, np.float32(np.nan), sample)
        line = linear(Rows.series(trial, check))
        verdict = judge(_estimate(trial, line, check)[hidden], line[hidden], sample[hidden])
        if verdict.expected_rmse:  # a constant voxel is filled without error
            share = gaps[:, wanting].sum() / np.count_nonzero(gaps & ~gaps.all(axis=0))
            verdict = Verdict(verdict.share, verdict.expected_rmse * float(share) ** 0.5)
    parts = -(-len(varying) * len(scan) // _CELLS_AT_ONCE) if verdict.share else 0
    for part in (varying[number::parts] for number in range(parts)):
        own = courses[:, part]
        line = linear(Rows.series(own, check))
        blend = line + verdict.share * (_estimate(own, line, check) - line)
        courses[:, part] = np.where(np.isnan(own), blend, own)
    fill_along(scan, 0, check)
    return verdict


def fill_by_name(scan: Floats, method: str, check: Check) -> None:
    """In place, with each small block of voxels as the variables of one series."""
    courses = scan.reshape(len(scan), -1)
    varying = _varying(courses)
    corners = np.array(np.unravel_index(varying, scan.shape[1:])) // _BLOCK_SIDE
    blocks = np.ravel_multi_index(tuple(corners), scan.shape[1:])
    wanting = np.isin(blocks, blocks[np.any(np.isnan(courses), axis=0)[varying]])
    if wanting.sum() * max(len(scan), _SHORTEST_COUNTED) > _MOST_BLOCK_CELLS:
        raise TooLargeError(
            f"For {method}, frames × voxels around gaps can be at most {_MOST_BLOCK_CELLS:,}. "
            "Use auto, or crop the scan."
        )
    order = blocks[wanting].argsort(kind="stable")
    ends = np.flatnonzero(np.diff(blocks[wanting][order])) + 1
    for block in np.split(varying[wanting][order], ends) if len(order) else ():
        own = courses[:, block].astype(float)
        level = np.nanmean(own, axis=0)  # the Fourier estimate is pulled toward 0
        filled, _ = by_name(method, Rows.series(own - level, check))
        courses[:, block] = np.where(np.isnan(own), filled + level, own)
    fill_along(scan, 0, check)


def _varying(courses: Floats) -> Indices:
    return np.flatnonzero(np.fmax.reduce(courses) > np.fmin.reduce(courses))


def _estimate(courses: Floats, line: Floats, check: Check) -> Floats:
    filled = line.copy()
    for window in np.array_split(np.arange(len(line)), -(-len(line) // _LONGEST_WINDOW)):
        missing = np.all(np.isnan(courses[window]), axis=1)
        present = window[~missing]
        if len(present) < 3:
            continue
        if np.isnan(courses[present]).any():
            filled[present] = _from_other_voxels(courses[present], line[present], check)
        if missing.any():
            filled[window[missing]] = Kriging(missing, check)(filled[present])
    return filled


def _from_other_voxels(courses: Floats, line: Floats, check: Check) -> Floats:
    """With frames as the variables and voxels as the cases of a joint Gaussian model."""
    mean, spread = mean_and_spread(line)
    cases = ((courses - mean) / spread).T.astype(np.float32)
    found = gaussian(Rows(cases, None, np.zeros(len(cases), np.intp), check))
    return np.where(np.isnan(courses), found.T * spread + mean, courses)
