"""DICOM instances as plain 3D or 4D series, whatever they show."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from neuroserve_server.errors import InputError
from neuroserve_server.formats.decoders import DecoderPool
from neuroserve_server.formats.dicom.instances import by_series, number, read_images
from neuroserve_server.formats.dicom.pixels import read_voxels
from neuroserve_server.formats.dicom.protocols import is_localizer, why_not_mr
from neuroserve_server.formats.dicom.stacks import Stack, stacks_of
from neuroserve_server.imaging.study import LeftOut
from neuroserve_server.imaging.volume import Geometry
from neuroserve_server.limits import Limits, VoxelBudget

_MOST_LISTED = 6


@dataclass(frozen=True)
class DicomSeries:
    name: str  # such as "Series 5"
    voxels: NDArray[np.float32]  # time, slice, row, column; NaN in a missing slice
    geometry: Geometry
    missing: list[tuple[int, int]]  # (time, slice)
    repetition_seconds: float | None
    left_out: list[LeftOut]  # the files and series that are no part of it


def read_series(contents: list[bytes], limits: Limits, decoders: DecoderPool) -> DicomSeries:
    """The one MR series among these files. A 3D series has one time point."""
    stacks, left_out = read_stacks(contents, limits)
    if not stacks:
        raise refusal(left_out, "Send the images of one MR series.")
    if len(stacks) > 1:
        names = "; ".join(stack.name for stack in stacks[:_MOST_LISTED])
        raise InputError(f"The files hold {len(stacks)} series or echoes ({names}). Send one.")
    (stack,) = stacks
    voxels = read_voxels(stack, VoxelBudget(limits), decoders)
    repetition_ms = number(stack.first.attributes, "RepetitionTime")
    seconds = repetition_ms / 1000 if repetition_ms else None
    return DicomSeries(stack.name, voxels, stack.geometry, stack.missing, seconds, left_out)


def read_stacks(contents: list[bytes], limits: Limits) -> tuple[list[Stack], list[LeftOut]]:
    """Every MR volume among these files, not yet decoded."""
    images, left_out = read_images(contents, limits)
    stacks = []
    for name, series in by_series(images).items():
        if reason := why_not_mr(series[0]):
            left_out.append(LeftOut(name, reason))
        elif is_localizer(series[0]):
            left_out.append(LeftOut(name, "is a localizer"))
        else:
            for stack in stacks_of(name, series, left_out):
                if is_localizer(stack.first.instance):
                    left_out.append(LeftOut(stack.name, "is a localizer"))
                else:
                    stacks.append(stack)
    return stacks, left_out


def refusal(left_out: list[LeftOut], cure: str) -> InputError:
    """For a case with nothing to use. Series come first, since they say more than files."""
    ordered = sorted(left_out, key=lambda item: item.name.startswith("File"))
    causes = [f"{item.name} {item.reason}." for item in ordered[:_MOST_LISTED]]
    if len(ordered) > _MOST_LISTED:
        causes.append(f"{len(ordered) - _MOST_LISTED} more cannot be used either.")
    return InputError(" ".join([*causes, cure]))
