"""A stack's voxels, in the scanner's own units."""

import io
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset, dcmread, uid
from pydicom.pixels.decoders.base import get_decoder

from neuroserve_server.errors import InputError
from neuroserve_server.formats.decoders import DecoderPool
from neuroserve_server.formats.dicom.frames import Frame
from neuroserve_server.formats.dicom.instances import Instance, number, parsing, text
from neuroserve_server.formats.dicom.stacks import Stack
from neuroserve_server.limits import VoxelBudget, claim_memory, stop_if_unwanted


def read_voxels(stack: Stack, budget: VoxelBudget, decoders: DecoderPool) -> NDArray[np.float32]:
    """(time, slice, row, column), with NaN where a slice is missing. Bright is always high."""
    budget.spend_on_volume(stack.shape)
    places = defaultdict(list)
    for place, frame in stack.frames.items():
        places[frame.instance].append(place)
    voxels = np.empty(stack.shape, np.float32)

    def fill(instance: Instance) -> None:
        frames = [stack.frames[place] for place in places[instance]]
        with parsing(instance.number), np.errstate(over="ignore", invalid="ignore"):
            stored = _stored(instance, sorted({frame.index for frame in frames}), decoders)
            for place, frame in zip(places[instance], frames, strict=True):
                voxels[place] = _plane(stored[frame.index], frame)
                if (frame.slope, frame.intercept) != (1, 0):
                    voxels[place] *= frame.slope
                    voxels[place] += frame.intercept

    if _is_native(stack.first.instance.dataset):
        for instance in places:
            fill(instance)
    else:
        with ThreadPoolExecutor(decoders.size) as threads:
            for _ in threads.map(fill, places):
                stop_if_unwanted()
    for place in stack.missing:
        voxels[place] = np.nan
    if text(stack.first.instance.dataset, "PhotometricInterpretation") == "MONOCHROME1":
        np.subtract(np.nanmax(voxels), voxels, out=voxels)
    return voxels


def decode_frames(content: bytes, indices: list[int]) -> NDArray[Any]:
    """Runs native decoders, so the server calls it in a worker."""
    try:
        dataset = dcmread(io.BytesIO(content))
        if dataset.file_meta.TransferSyntaxUID == uid.JPEGExtended12Bit and dataset.BitsStored > 8:
            # pydicom keeps it from GDCM, which goes by the stream's own markers and decodes it.
            dataset.file_meta.TransferSyntaxUID = uid.JPEGLossless
        claim_memory(len(indices) * dataset.Rows * dataset.Columns * dataset.BitsAllocated // 2)
        return np.stack(_decoded(dataset, indices))
    except (RuntimeError, ValueError):
        raise InputError("Its compressed pixels are truncated or damaged.") from None


def _is_native(dataset: Dataset) -> bool:
    syntax = dataset.file_meta.TransferSyntaxUID
    return syntax.is_transfer_syntax and not syntax.is_encapsulated


def _stored(
    instance: Instance, indices: list[int], decoders: DecoderPool
) -> dict[int, NDArray[Any]]:
    syntax = instance.dataset.file_meta.TransferSyntaxUID
    try:
        is_known = get_decoder(syntax).is_available
    except NotImplementedError:
        is_known = False
    if not is_known:
        kind = syntax.name if syntax.keyword else "a private transfer syntax"
        raise InputError(f"Its pixels are in {kind}, which cannot be read. Send it uncompressed.")
    if _is_native(instance.dataset):
        return dict(zip(indices, _decoded(instance.dataset, indices), strict=True))
    return dict(zip(indices, decoders.run(decode_frames, instance.content, indices), strict=True))


def _decoded(dataset: Dataset, indices: list[int]) -> list[NDArray[Any]]:
    decoder = get_decoder(dataset.file_meta.TransferSyntaxUID)
    options: dict[str, Any] = {"allow_excess_frames": False}
    if (number(dataset, "NumberOfFrames") or 1) == 1:
        return [decoder.as_array(dataset, **options)[0]]
    return [decoder.as_array(dataset, index=index, **options)[0] for index in indices]


def _plane(stored: NDArray[Any], frame: Frame) -> NDArray[Any]:
    if frame.tile is None:
        return stored
    rows, columns = frame.shape
    row, column = divmod(frame.tile, stored.shape[1] // columns)
    return stored[row * rows : (row + 1) * rows, column * columns : (column + 1) * columns]
