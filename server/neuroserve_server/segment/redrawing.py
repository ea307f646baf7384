"""Each method, from the network's outline to its own. They see slices along the first axis."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from neuroserve_server.errors import InputError
from neuroserve_server.imaging.components import components
from neuroserve_server.imaging.grid import WorkingGrid, resize
from neuroserve_server.imaging.regions import CORE, ENHANCING, WHOLE, MaskValue, Region
from neuroserve_server.imaging.study import Sequence
from neuroserve_server.limits import claim_memory
from neuroserve_server.models.sessions import Session
from neuroserve_server.segment import region_growing
from neuroserve_server.segment.fcm import fuzzy_c_means_of_voxels
from neuroserve_server.segment.graph_cut import graph_cut
from neuroserve_server.segment.kmeans import k_means_of_voxels
from neuroserve_server.segment.morphology import smoothed
from neuroserve_server.segment.outline import LIKELY, Outline, drop_trace_of_enhancement, outline
from neuroserve_server.segment.region_svm import CLUSTERS, REVEALING, tumor_regions
from neuroserve_server.segment.tissue import brain_of, tissue_shares, trimmed
from neuroserve_server.trace import Trace

_BYTES_PER_VOXEL = 50  # at the peak of clustering
_SURE = np.uint8(255)


def by_fcm(found: Outline, svm: Session, with_memberships: bool) -> Outline:
    image, brain = _smoothed_brain(found)
    shares = np.zeros((CLUSTERS, 0), np.float32)
    if brain.any():
        shares = fuzzy_c_means_of_voxels(image[brain][None], CLUSTERS).memberships
    drawn = _picked(found, image, brain, shares.argmax(0), svm)
    if not with_memberships:
        return drawn
    return replace(drawn, memberships=_memberships(found, shares, brain))


def by_k_means(found: Outline, svm: Session) -> Outline:
    image, brain = _smoothed_brain(found)
    if not brain.any():
        return found
    return _picked(found, image, brain, k_means_of_voxels(image[brain][None], CLUSTERS), svm)


def by_region_growing(found: Outline, seeds: tuple[tuple[int, ...], ...], trace: Trace) -> Outline:
    grid = found.scan.grid
    image, brain = _smoothed_brain(found)
    spacing, axis = grid.geometry.spacing_mm, grid.planes[0]
    thickness = float(spacing[axis] / np.delete(spacing, axis).mean())
    points = [_working_index(seed, grid) for seed in seeds]
    if all(brain[point] for point in points):
        image = image * brain
    scores = _sliced(found, found.scores[WHOLE])
    regions = (
        (region_growing.grow_from_point(image, point, thickness) for point in points)
        if seeds
        else (
            region_growing.grow_from_lesion(image, lesion, scores, thickness)
            for lesion in components(scores >= LIKELY)
        )
    )
    marked = np.zeros(image.shape, bool)
    for region in regions:
        trace.check()
        marked[region.box] |= region.inside
    return _within(found, _unsliced(found, marked))


def by_graph_cut(time_points: list[Outline]) -> list[Outline]:
    first = time_points[0]

    def cut(channel: int, sequence: Sequence) -> NDArray[np.bool_]:
        images = np.stack([one.scan.images[sequence] for one in time_points])
        scores = np.stack([one.scores[channel] for one in time_points])
        return graph_cut(images, scores, first.scan.grid.geometry.spacing_mm)

    whole = cut(WHOLE, _revealing(first))
    parts = {}
    if Region.ENHANCING in first.shown:
        parts[ENHANCING] = cut(ENHANCING, Sequence.T1C)
        if Region.WHOLE in first.shown:
            parts[CORE] = cut(CORE, Sequence.T1C)
            whole |= parts[CORE]
    drawn = [_within(one, _lesions(one, whole[time])) for time, one in enumerate(time_points)]
    for channel, marked in parts.items():
        for one, frame in zip(drawn, marked, strict=True):
            one.scores[channel] = frame * _SURE
    for one in drawn:
        drop_trace_of_enhancement(one.scan, one.scores)
    return drawn


def with_tissues(found: Outline, with_memberships: bool) -> Outline:
    """At the input's own resolution, and around what the network outlines."""
    scan, grid = found.scan, found.scan.grid
    sequence = next((name for name in (Sequence.T1, Sequence.T1C) if name in scan.images), None)
    if sequence is None:
        raise InputError(
            "The method tissue needs a T1, and this case has none. If it does, name its sequence."
        )
    tissues = np.zeros(grid.source_shape, np.uint8)
    head = grid.crop(tissues)
    claim_memory(head.size * _BYTES_PER_VOXEL)
    if sequence is next(iter(scan.images)):
        image = scan.reference.head.normalize(grid.crop(scan.reference.series.volume.voxels))
    else:
        image = resize(scan.images[sequence].astype(np.float32), head.shape)
    image, tumor = _sliced(found, image), _sliced(found, grid.crop(found.mask) != 0)
    guess = trimmed(found.brain, grid.geometry.spacing_mm)
    guess = _sliced(found, resize(guess * _SURE, head.shape) >= LIKELY)
    brain = brain_of(image, guess | tumor) & ~tumor
    shares = tissue_shares(image, brain)
    labels = tumor * np.uint8(MaskValue.UNDIVIDED)
    labels[brain] = shares.argmax(0) + 1
    head[...] = _unsliced(found, labels)
    memberships = _memberships(found, shares, brain) if with_memberships else None
    return replace(found, tissues=tissues, memberships=memberships)


def _sliced(found: Outline, upright: NDArray[Any]) -> NDArray[Any]:
    return np.ascontiguousarray(np.moveaxis(upright, found.scan.grid.planes[0], 0))


def _unsliced(found: Outline, slices: NDArray[Any]) -> NDArray[Any]:
    return np.ascontiguousarray(np.moveaxis(slices, 0, found.scan.grid.planes[0]))


def _revealing(found: Outline) -> Sequence:
    if found.shown[:1] == (Region.CORE,):
        return Sequence.T1C
    return next(sequence for sequence in REVEALING if sequence in found.scan.images)


def _smoothed_brain(found: Outline) -> tuple[NDArray[np.uint8], NDArray[np.bool_]]:
    claim_memory(found.brain.size * _BYTES_PER_VOXEL)
    image = smoothed(_sliced(found, found.scan.images[_revealing(found)]))
    return image, _sliced(found, found.brain | found.marked)


def _picked(
    found: Outline,
    image: NDArray[np.uint8],
    brain: NDArray[np.bool_],
    cluster_of_voxel: NDArray[np.intp],
    svm: Session,
) -> Outline:
    clusters = np.zeros(brain.shape, np.uint8)
    clusters[brain] = cluster_of_voxel + 1
    slices = zip(clusters, image, _sliced(found, found.scores[WHOLE]), strict=True)
    picked = _unsliced(found, np.array([tumor_regions(*one, svm) for one in slices]))
    return _within(found, _lesions(found, picked))


def _lesions(found: Outline, marked: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Without the specks that the network's outline would drop too."""
    return outline(found.scan, np.broadcast_to(marked * _SURE, (4, *marked.shape))).marked


def _within(found: Outline, marked: NDArray[np.bool_]) -> Outline:
    """A new border, inside which the network's scores still tell the tumor's parts apart."""
    scores = found.scores.copy()
    scores[WHOLE] = marked * _SURE
    if Region.WHOLE not in found.shown and scores[CORE].max() >= LIKELY:
        scores[CORE] = scores[WHOLE]  # edema does not show, so all of it is the mass
    return replace(found, scores=scores)


def _memberships(
    found: Outline, shares: NDArray[np.float32], brain: NDArray[np.bool_]
) -> NDArray[np.uint8]:
    """In the head's box of the input's grid."""
    grid = found.scan.grid
    claim_memory(3 * len(shares) * int(np.prod(grid.source_shape)))
    frames = np.zeros((len(shares), *brain.shape), np.uint8)
    for frame, share in zip(frames, shares, strict=True):
        frame[brain] = share * 255 + 0.5
    shape = tuple(span.stop - span.start for span in grid.box)
    return np.stack([resize(_unsliced(found, frame), shape) for frame in frames])


def _working_index(seed: tuple[int, ...], grid: WorkingGrid) -> tuple[int, ...]:
    shape = grid.source_shape
    index = list(seed)
    if len(index) == 2 and 1 in shape:
        index.insert(shape.index(1), 0)
    if len(index) != 3 or any(at >= size for at, size in zip(index, shape, strict=True)):
        axes = zip(shape, ("slices", "rows", "columns"), strict=True)
        sizes = ", ".join(f"{size} {name}" for size, name in axes if size > 1)
        raise InputError(f"A seed is not in the image. Give an index from 0 for each of: {sizes}.")
    upright = np.linalg.solve(grid.orientation.to_source_index(shape), (*index, 1))[:3]
    starts, stops = np.transpose([(span.start, span.stop) for span in grid.box])
    if (upright < starts).any() or (upright >= stops).any():
        raise InputError("A seed lies outside the head. Its order is [slice,] row, column.")
    working = ((upright - starts + 0.5) / (stops - starts) * grid.shape).astype(int).tolist()
    return (working.pop(grid.planes[0]), *working)
