"""Sort a series' frames onto regular grids, by their positions alone."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import isclose

import numpy as np
from numpy.typing import NDArray

from neuroserve_server.errors import InputError
from neuroserve_server.formats.dicom.frames import Frame, UnusableError, frames_of
from neuroserve_server.formats.dicom.instances import Instance
from neuroserve_server.imaging.study import LeftOut
from neuroserve_server.imaging.volume import Geometry

_SAME_PLACE_MM = 0.05
_SAME_PLANE = 0.002  # in each direction cosine, and in each pixel spacing in mm
_SAME_ECHO_SHARE = 0.02  # the packages of one fast spin echo can differ that little
_OFF_GRID_SHARE = 0.15  # of the distance between slices
_LEAST_PRESENT_SHARE = 0.5
_MOST_PLANES = 64


@dataclass(frozen=True)
class Stack:
    """Frames of one contrast on one grid, at one or more time points."""

    name: str
    frames: dict[tuple[int, int], Frame]  # by (time, slice), in that order
    shape: tuple[int, int, int, int]  # time, slice, row, column
    geometry: Geometry

    @property
    def first(self) -> Frame:
        return next(iter(self.frames.values()))

    @cached_property
    def missing(self) -> list[tuple[int, int]]:
        return [(t, k) for t, k in np.ndindex(self.shape[:2]) if (t, k) not in self.frames]

    def time_points(self) -> list[list[Frame]]:
        groups = defaultdict(list)
        for (time, _), frame in self.frames.items():
            groups[time].append(frame)
        return list(groups.values())


def stacks_of(name: str, series: list[Instance], left_out: list[LeftOut]) -> list[Stack]:
    """One for each plane, echo and image type. Adds to `left_out` what forms no volume."""
    frames, faults = [], defaultdict(list)
    for instance in series:
        try:
            frames += frames_of(instance)
        except UnusableError as error:
            faults[str(error)].append(f"File {instance.number}")
    for fault, files in faults.items():
        left_out.extend(LeftOut(which, fault) for which in (files if frames else [name]))
    frames.sort(key=lambda frame: frame.instance_number)
    groups = sorted(_alike(frames), key=lambda group: group[0].echo_ms or 0)
    if len(groups) > _MOST_PLANES:
        left_out.append(LeftOut(name, "has images in too many planes to form a volume"))
        return []
    return stacked(name, [part for group in groups for part in _acquisitions(group)], left_out)


def stacked(name: str, groups: list[list[Frame]], left_out: list[LeftOut]) -> list[Stack]:
    stacks = []
    for part, group in enumerate(groups, 1):
        part_name = f"{name}, part {part}" if len(groups) > 1 else name
        try:
            stacks.append(replace(_stack(group), name=part_name))
        except UnusableError as error:
            left_out.append(LeftOut(part_name, str(error)))
    return stacks


def _alike(frames: list[Frame]) -> list[list[Frame]]:
    groups: list[list[Frame]] = []
    for frame in frames:
        group = next((group for group in groups if _are_alike(group[0], frame)), None)
        if group is not None:
            group.append(frame)
        elif len(groups) <= _MOST_PLANES:
            groups.append([frame])
    return groups


def _are_alike(one: Frame, other: Frame) -> bool:
    if not isclose(one.echo_ms or 0, other.echo_ms or 0, rel_tol=_SAME_ECHO_SHARE):
        return False
    kinds = [(f.shape, f.inversion_ms, f.image_type) for f in (one, other)]
    planes = (f.orientation + f.pixel_spacing_mm for f in (one, other))
    return kinds[0] == kinds[1] and all(
        abs(a - b) <= _SAME_PLANE for a, b in zip(*planes, strict=True)
    )


def _acquisitions(frames: list[Frame]) -> list[list[Frame]]:
    """All together if they share a grid, as interleaved packages do; else each by itself."""
    try:
        _stack(frames)
    except UnusableError:
        groups = defaultdict(list)
        for frame in frames:
            groups[frame.moments].append(frame)
        if 2 * len(groups) < len(frames):
            return list(groups.values())
    return [frames]


def _stack(frames: list[Frame]) -> Stack:
    first = frames[0]
    slices, origin, step = _lattice(np.array([frame.position_mm for frame in frames]), first)
    times = _times(frames, slices)
    shape = (max(times) + 1, max(slices) + 1, *first.shape)
    if len(frames) < _LEAST_PRESENT_SHARE * shape[0] * shape[1]:
        raise UnusableError("lacks more than half of its slices")
    across, down = np.reshape(first.orientation, (2, 3))
    matrix = np.eye(4)
    between_rows, between_columns = first.pixel_spacing_mm
    matrix[:3] = np.column_stack([step, down * between_rows, across * between_columns, origin])
    try:
        geometry = Geometry(matrix)
    except InputError:
        raise UnusableError("has an impossible voxel size or position") from None
    placed = dict(zip(zip(times, slices, strict=True), frames, strict=True))
    return Stack("", dict(sorted(placed.items())), shape, geometry)


def _lattice(
    positions: NDArray[np.float64], first: Frame
) -> tuple[list[int], NDArray[np.float64], NDArray[np.float64]]:
    """Each position's slice index, with the place of slice 0 and the step to the next."""
    order = np.argsort(positions @ first.normal, kind="stable")
    ordered = positions[order]
    gaps = np.diff(ordered @ first.normal)
    steps = gaps[gaps > _SAME_PLACE_MM]
    indices = np.zeros(len(ordered))
    step = first.normal * first.thickness_mm
    if steps.size:
        indices[1:] = np.rint(gaps / np.median(steps[steps < 1.5 * steps.min()])).cumsum()
        step = (ordered[-1] - ordered[0]) / indices[-1]
    off_grid = np.linalg.norm(ordered - ordered[0] - np.outer(indices, step), axis=1).max()
    if not off_grid <= _OFF_GRID_SHARE * np.linalg.norm(step):
        raise UnusableError("has unevenly spaced slices")
    return [int(index) for index in indices[np.argsort(order)]], ordered[0], step


def _times(frames: list[Frame], slices: list[int]) -> list[int]:
    counts = Counter(slices)
    repeats = max(counts.values())
    if repeats == 1:
        return [0] * len(frames)
    for counter in zip(*(frame.moments for frame in frames), strict=True):
        if (times := _counted(counter)) and _tell_apart(times, slices, repeats):
            return times
    if min(counts.values()) == repeats:  # nothing is missing, so the frames' own order serves
        seen = Counter[int]()
        return [seen.update([index]) or seen[index] - 1 for index in slices]
    for times in _by_instance_number(frames, slices, repeats):
        if _tell_apart(times, slices, repeats):
            return times
    raise UnusableError("has several images at one position, and nothing tells them apart")


def _counted(counter: Sequence[float | None]) -> list[int]:
    """From 0. A counter that mostly rises by 1 skips the time points that are missing."""
    known = [int(value) for value in counter if value is not None and abs(value) < 2**31]
    if len(known) < len(counter):
        return []
    distinct = sorted(set(known))
    if len(distinct) > 2 and np.median(np.diff(distinct)) < 2:
        return [value - distinct[0] for value in known]
    ranks = {value: rank for rank, value in enumerate(distinct)}
    return [ranks[value] for value in known]


def _tell_apart(times: list[int], slices: list[int], repeats: int) -> bool:
    """A counter that changes from slice to slice is no clock."""
    unique = len(set(zip(times, slices, strict=True))) == len(times)
    return unique and len(set(times)) < 2 * repeats


def _by_instance_number(
    frames: list[Frame], slices: list[int], repeats: int
) -> Iterator[list[int]]:
    """Scanners count through the slices of each time point, or the time points of each slice."""
    numbers = [frame.instance_number - 1 for frame in frames]
    if min(numbers) < 0:
        return
    count = max(slices) + 1
    if len({(n % count, index) for n, index in zip(numbers, slices, strict=True)}) <= count:
        yield [n // count for n in numbers]
    if len({(n // repeats, index) for n, index in zip(numbers, slices, strict=True)}) <= count:
        yield [n % repeats for n in numbers]
