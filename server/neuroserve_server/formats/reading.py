"""Turn the inputs of a call into a study, whatever their format."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from neuroserve_server.errors import InputError, TooLargeError
from neuroserve_server.formats.arrays import ArrayLayout, read_array, read_frames
from neuroserve_server.formats.decoders import DecoderPool
from neuroserve_server.formats.dicom import Choices, is_dicom
from neuroserve_server.formats.nifti_start import is_nifti
from neuroserve_server.formats.pictures import decode_picture, is_picture
from neuroserve_server.imaging.study import Sequence, Series, Study
from neuroserve_server.imaging.volume import Geometry, Volume
from neuroserve_server.limits import Limits, VoxelBudget

FORMATS = ("DICOM", "PNG", "JPEG", "TIFF", "NIfTI", "raw array")
_SMALLEST_SIDE = 16
_LARGEST_VALUE = 1e30  # differences of larger ones overflow


@dataclass(frozen=True)
class Input:
    content: bytes
    sequence: Sequence | None = None
    array: ArrayLayout | None = None

    @property
    def is_dicom(self) -> bool:
        return self.array is None and is_dicom(self.content)


def read_study(
    inputs: list[Input],
    limits: Limits,
    decoders: DecoderPool,
    choices: Choices = (),
    *,
    over_time: bool = False,
) -> Study:
    """With `over_time`, a 4D scan that is alone in its case gives its time points."""
    if not inputs:
        raise InputError("The call has no input. Send at least one image.")
    if any(item.is_dicom for item in inputs):
        from neuroserve_server.formats.dicom.study import read_dicom_study  # noqa: PLC0415

        files = [(item.content, item.sequence) for item in inputs]
        return read_dicom_study(files, choices, limits, decoders, _fault_in, over_time)
    if choices:
        raise InputError("Series can be chosen only in a DICOM study, and this case is none.")
    budget = VoxelBudget(limits)
    series: list[Series] = []
    over_time = over_time and len(inputs) == 1
    for number, item in enumerate(inputs, 1):
        name = f"File {number}"
        with _blaming(name if len(inputs) > 1 else None, item.sequence):
            for found in _read_series(item, name, limits, budget, decoders, over_time):
                if fault := _fault_in(found.volume):
                    raise InputError(f"It {fault}.")
                series.append(found)
        if len(series) > limits.max_pictures:
            raise TooLargeError(f"A case can have at most {limits.max_pictures} images.")
    in_time = over_time and len(series) > 1 and _are_time_points(len(series), inputs[0])
    return Study(tuple(series), over_time=in_time)


def _are_time_points(frames: int, item: Input) -> bool:
    """A few unnamed frames of a NIfTI file are sequences, as some data sets store them."""
    return frames > len(Sequence) or bool(item.sequence or item.array)


@contextmanager
def _blaming(name: str | None, sequence: Sequence | None) -> Iterator[None]:
    try:
        yield
    except (InputError, TooLargeError) as error:
        if name is None:
            raise
        which = f"{name} ({sequence.title_text})" if sequence else name
        raise type(error)(f"{which}: {error}") from None


def _read_series(
    item: Input,
    name: str,
    limits: Limits,
    budget: VoxelBudget,
    decoders: DecoderPool,
    over_time: bool,
) -> list[Series]:
    if item.array and over_time and len(item.array.shape) == 4:
        return _frames(read_frames(item.content, item.array, budget), name, item.sequence)
    if item.array:
        return [Series(read_array(item.content, item.array, budget), name, item.sequence)]
    if not item.content:
        raise InputError("The file is empty.")
    if is_picture(item.content):
        pages = decoders.run(decode_picture, item.content, limits.max_picture_pixels)
        if len(pages) > 1:
            budget.spend_on_volume(pages.shape)
        else:
            budget.spend(pages.size)
        return [
            Series(Volume(pages.astype(np.float32), Geometry.unoriented()), name, item.sequence)
        ]
    if is_nifti(item.content):
        from neuroserve_server.formats.nifti import read_nifti  # noqa: PLC0415

        frames, header = read_nifti(item.content, budget)
        if len(frames) == 1:
            return [Series(frames[0], name, item.sequence, header)]
        if _are_time_points(len(frames), item) and not over_time:
            raise InputError(
                f"It is a 4D scan of {len(frames)} frames. "
                "Send one 3D volume, or segment it alone with the method graph-cut."
            )
        return _frames(frames, name, item.sequence, header)
    raise InputError(f"It is not an image in a known format. Send one of: {', '.join(FORMATS)}.")


def _frames(
    frames: list[Volume], name: str, sequence: Sequence | None, source: object = None
) -> list[Series]:
    return [Series(v, f"{name}, frame {n}", sequence, source) for n, v in enumerate(frames, 1)]


def _fault_in(volume: Volume) -> str | None:
    if sorted(volume.voxels.shape)[1] < _SMALLEST_SIDE:
        return f"is under {_SMALLEST_SIDE} pixels wide. Send the full-size image"
    low, high = float(volume.voxels.min()), float(volume.voxels.max())
    if not -_LARGEST_VALUE < low <= high < _LARGEST_VALUE:
        return "holds NaN or infinite values. Fill them in, or set them to 0"
    return "is constant: every voxel has the same value" if low == high else None
