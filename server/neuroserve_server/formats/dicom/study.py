"""From a whole DICOM study to the few series that the model reads."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from neuroserve_server.errors import InputError
from neuroserve_server.formats.decoders import DecoderPool
from neuroserve_server.formats.dicom import Choices, protocols
from neuroserve_server.formats.dicom.instances import (
    Instance,
    by_series,
    read_images,
    series_number,
)
from neuroserve_server.formats.dicom.pixels import read_voxels
from neuroserve_server.formats.dicom.series import refusal
from neuroserve_server.formats.dicom.stacks import Stack, stacked, stacks_of
from neuroserve_server.imaging.study import LeftOut, Sequence, Series, Study
from neuroserve_server.imaging.volume import Volume
from neuroserve_server.limits import Limits, VoxelBudget

CURE = "This model reads brain MRI: send a T1, contrast T1, T2 or FLAIR series."
_MOST_TIME_POINTS = 4
_MOST_GUESSED = 6  # series that are decoded only to see what they are
_WHOLE_BRAIN_MM = 120
_MOST_LOCALIZER_SLICES = 15
_THIN_SLICE_MM = 2.5


@dataclass(frozen=True)
class _Candidate:
    stack: Stack
    sequences: tuple[Sequence, ...]
    is_chosen: bool  # by the caller

    @property
    def merit(self) -> tuple[float, ...]:
        """The caller's word, then coverage, an original, no gaps, fine voxels, and the latest.

        Of thick slices, axial ones come first: the model has seen most of those.
        """
        stack, spacing = self.stack, self.stack.geometry.spacing_mm
        return (
            self.is_chosen,
            stack.shape[1] > 1,
            stack.first.is_magnitude,
            min(len(stack.frames) * spacing[0], _WHOLE_BRAIN_MM) // 10,
            "DERIVED" not in stack.first.image_type,
            -len(stack.missing),
            bool(spacing.max() <= _THIN_SLICE_MM or np.abs(stack.first.normal).argmax() == 2),
            -round(spacing.max(), 1),
            series_number([stack.first.instance]),
            stack.first.instance_number,
        )


def read_dicom_study(
    files: list[tuple[bytes, Sequence | None]],
    choices: Choices,
    limits: Limits,
    decoders: DecoderPool,
    fault_in: Callable[[Volume], str | None],
    over_time: bool = False,
) -> Study:
    """A sequence given with any file holds for that file's whole series."""
    images, left_out = read_images([content for content, _ in files], limits)
    groups = by_series(images)
    chosen = _chosen(groups, [sequence for _, sequence in files], choices)
    by_choice = _chosen(groups, [None] * len(files), choices)  # these overrule a body part too
    usable = {}
    for name, images in groups.items():
        why_not = protocols.why_not_mr if name in by_choice else protocols.why_not_brain_mr
        reason = why_not(images[0])
        if name not in chosen:
            reason = reason or protocols.why_not_anatomical(images[0])
        elif chosen[name] is None:
            reason = "was ruled out by the caller"
        if reason:
            left_out.append(LeftOut(name, reason))
        else:
            usable[name] = stacks_of(name, images, left_out)
    shapes = [stack.shape for stacks in usable.values() for stack in stacks]
    over_time = over_time and len(shapes) == 1 and shapes[0][0] > 1
    candidates = []
    for name, stacks in usable.items():
        candidates += _candidates(name, stacks, chosen.get(name), left_out, over_time)
    budget, series, warnings = VoxelBudget(limits), [], []
    for candidate in candidates if over_time else _best(candidates, left_out):
        found, stack = _series(candidate, budget, decoders), candidate.stack
        if fault := fault_in(found.volume):
            left_out.append(LeftOut(stack.name, fault))
            continue
        series.append(found)
        if stack.missing:
            warnings.append(
                f"{stack.name} lacks {len(stack.missing)} of its {stack.shape[1]} slices. "
                "The others keep their places, and the gaps are interpolated."
            )
    if not series:
        raise refusal(left_out, CURE)
    return Study(tuple(series), tuple(warnings), tuple(left_out), over_time)


def _chosen(
    groups: dict[str, list[Instance]], by_file: list[Sequence | None], choices: Choices
) -> dict[str, Sequence | None]:
    chosen: dict[str, Sequence | None] = {}
    names = {name.removeprefix("Series "): name for name in groups}
    names |= {images[0].series_uid: name for name, images in groups.items()}
    for name, images in groups.items():
        given = {sequence for image in images if (sequence := by_file[image.number - 1])}
        if len(given) > 1:
            raise InputError(f"The files of {name} are named as different sequences. Name one.")
        if given:
            chosen[name] = given.pop()
    if any(key not in names for key, _ in choices):
        known = ", ".join(list(groups)[:20])
        raise InputError(f"A chosen series is not in the study, which has: {known}.")
    chosen |= {names[key]: sequence for key, sequence in choices}
    for sequence in Sequence:
        if len(same := [name for name in chosen if chosen[name] is sequence]) > 1:
            raise InputError(
                f"{same[0]} and {same[1]} are both named {sequence.title_text}. Name only one."
            )
    return chosen


def _candidates(
    name: str, stacks: list[Stack], chosen: Sequence | None, left_out: list[LeftOut], in_time: bool
) -> list[_Candidate]:
    planes = {int(np.abs(stack.first.normal).argmax()) for stack in stacks}
    is_sparse = all(stack.shape[1] <= _MOST_LOCALIZER_SLICES for stack in stacks)
    if len(planes) == 3 and is_sparse and not chosen:
        left_out.append(LeftOut(name, "is a localizer"))
        return []
    candidates = []
    for stack in stacks:
        sequences = (chosen,) if chosen else protocols.possible_sequences(stack.first)
        if not chosen and (reason := protocols.why_not_anatomical(stack.first.instance)):
            left_out.append(LeftOut(stack.name, reason))
        elif stack.shape[0] > _MOST_TIME_POINTS and not in_time:
            left_out.append(LeftOut(stack.name, f"is a 4D scan of {stack.shape[0]} time points"))
        elif not (chosen or stack.first.is_magnitude):
            left_out.append(LeftOut(stack.name, "is not a magnitude image"))
        elif stack.first.is_dixon_remainder and not chosen:
            left_out.append(
                LeftOut(stack.name, "is the fat or opposed-phase image of a Dixon scan")
            )
        elif not sequences:
            left_out.append(LeftOut(stack.name, "is another sequence, by its timing or its name"))
        else:
            parts = stacked(stack.name, stack.time_points(), left_out)
            candidates += [_Candidate(part, sequences, bool(chosen)) for part in parts]
    return candidates


def _best(candidates: list[_Candidate], left_out: list[LeftOut]) -> list[_Candidate]:
    """The best of each sequence, then, best first, those whose pixels may yet fill a free one."""
    ranked = sorted(candidates, key=lambda candidate: candidate.merit, reverse=True)
    has_volume = any(candidate.stack.shape[1] > 1 for candidate in ranked)
    usable = [one for one in ranked if one.stack.shape[1] > 1 or not has_volume]
    named: dict[Sequence, _Candidate] = {}
    for candidate in usable:
        if len(candidate.sequences) == 1:
            named.setdefault(candidate.sequences[0], candidate)
    unsure = [one for one in usable if not named.keys() >= set(one.sequences)]
    kept = {one.stack.name for one in (*named.values(), *unsure[:_MOST_GUESSED])}
    for candidate in candidates:
        if candidate.stack.name in kept:
            continue
        if has_volume and candidate.stack.shape[1] == 1:
            reason = "is a single slice beside a volume"
        elif rival := named.get(candidate.sequences[0]):
            reason = f"repeats a sequence for which {rival.stack.name} serves better"
        else:
            reason = "names no sequence, and other series serve better"
        left_out.append(LeftOut(candidate.stack.name, reason))
    is_sure = {one.stack.name for one in named.values()}
    return [one for one in candidates if one.stack.name in is_sure] + unsure[:_MOST_GUESSED]


def _series(candidate: _Candidate, budget: VoxelBudget, decoders: DecoderPool) -> Series:
    stack, sequences = candidate.stack, candidate.sequences
    (voxels,) = read_voxels(stack, budget, decoders)
    _interpolate(voxels, [index for _, index in stack.missing])
    return Series(
        Volume(voxels, stack.geometry),
        stack.name,
        sequences[0] if len(sequences) == 1 else None,
        source=stack,
        possible_sequences=sequences,
        uid=stack.first.instance.series_uid,
    )


def _interpolate(voxels: NDArray[np.float32], missing: list[int]) -> None:
    present = np.setdiff1d(np.arange(len(voxels)), missing)
    for index in missing:
        after = int(np.searchsorted(present, index))
        low, high = present[after - 1], present[after]
        share = np.float32((index - low) / (high - low))
        voxels[index] = (1 - share) * voxels[low] + share * voxels[high]
