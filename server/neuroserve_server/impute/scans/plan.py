"""Which estimator gets which gaps of a scan."""

from dataclasses import dataclass

import numpy as np

from neuroserve_server.errors import InputError
from neuroserve_server.impute.methods import AUTO
from neuroserve_server.impute.rows import Flags, Floats
from neuroserve_server.impute.scans.frames import fill_by_name, fill_over_time
from neuroserve_server.impute.scans.lines import fill_along
from neuroserve_server.impute.scans.slices import refine_slices
from neuroserve_server.impute.scans.verdict import Check, Verdict
from neuroserve_server.impute.scans.voxels import refine_voxels

_FEWEST_FRAMES = 8  # with fewer, a voxel's neighbors say more than its time course


@dataclass(frozen=True)
class Part:
    """One kind of gap, and how it was filled."""

    name: str
    voxels: int
    weights: dict[str, float]
    expected_rmse: float | None = None


def fill_scan(scan: Floats, method: str, check: Check) -> list[Part]:
    """In place. `scan` is (frame, slice, row, column), with NaN in its gaps."""
    if method not in (AUTO, "linear") and len(scan) == 1:
        raise InputError(f"{method} needs a 4D scan. For a volume, use auto or linear.")
    steps = (
        (_in_space, _in_time)
        if method == AUTO and len(scan) < _FEWEST_FRAMES
        else (_in_time, _in_space)
    )
    return [part for step in steps for part in step(scan, method, check)]


def _in_time(scan: Floats, method: str, check: Check) -> list[Part]:
    gaps = np.isnan(scan)
    count = int(np.count_nonzero(gaps & ~gaps.all(axis=0)))
    if not count:
        return []
    if method == AUTO:
        return [_part("over time", count, "time-courses", fill_over_time(scan, check))]
    if method == "linear":
        fill_along(scan, 0, check)
    else:
        fill_by_name(scan, method, check)
    return [Part("over time", count, {method: 1})]


def _in_space(scan: Floats, method: str, check: Check) -> list[Part]:
    gaps = np.isnan(scan)
    present = ~gaps.all(axis=(1, 2, 3))
    gaps[~present] = False
    scattered, planes = gaps.copy(), {}
    for axis in (1, 2, 3):
        missing: Flags = np.all(np.moveaxis(gaps, axis, 1), axis=(2, 3))
        if count := int(np.count_nonzero(np.moveaxis(scattered, axis, 1)[missing])):
            planes[axis] = missing, count
            np.moveaxis(scattered, axis, 1)[missing] = False
    for axis in dict.fromkeys((*planes, 1, 2, 3)) if gaps.any() else ():
        fill_along(scan, axis, check)
    parts = []
    if count := int(np.count_nonzero(scattered)):
        frames = np.flatnonzero(scattered.any(axis=(1, 2, 3))) if method == AUTO else ()
        verdicts = [refine_voxels(scan[t], scattered[t], ~gaps[t], check) for t in frames]
        parts.append(_part("voxels", count, "random-field", _mean(verdicts)))
    for axis, (missing, count) in planes.items():
        verdict = Verdict()
        if method == AUTO:
            stacks = np.moveaxis(scan[present], axis, 1)
            verdict = refine_slices(stacks, missing[present], check)
            scan[present] = np.moveaxis(stacks, 1, axis)
        parts.append(_part("slices", count, "slice-network", verdict))
    return parts


def _mean(verdicts: list[Verdict]) -> Verdict:
    errors = [verdict.expected_rmse for verdict in verdicts if verdict.expected_rmse is not None]
    if not errors:
        return Verdict()
    return Verdict(float(np.mean([verdict.share for verdict in verdicts])), float(np.mean(errors)))


def _part(name: str, voxels: int, estimator: str, verdict: Verdict) -> Part:
    shares = {estimator: verdict.share, "linear": round(1 - verdict.share, 6)}
    weights = {which: share for which, share in shares.items() if share}
    return Part(name, voxels, weights, verdict.expected_rmse)
