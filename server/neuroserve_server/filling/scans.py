"""Fill a scan. Known voxels keep their stored values, type and scaling."""

from dataclasses import dataclass
from typing import Any

import nibabel as nib
import numpy as np
from numpy.typing import NDArray

from neuroserve_server.errors import InputError
from neuroserve_server.filling.job import File, Filled, FillOptions, Part
from neuroserve_server.filling.plots import scan_plot
from neuroserve_server.formats import nifti
from neuroserve_server.formats.arrays import stored_array
from neuroserve_server.formats.decoders import DecoderPool
from neuroserve_server.formats.reading import Input
from neuroserve_server.formats.tables.columns import marker_numbers
from neuroserve_server.impute.rows import Flags, Floats
from neuroserve_server.impute.scans.plan import fill_scan
from neuroserve_server.impute.scans.voxels import DEEPEST, within_reach
from neuroserve_server.limits import Limits, VoxelBudget, claim_memory
from neuroserve_server.trace import Stage, Trace

_BYTES_PER_VOXEL = 24  # at the peak of a call, besides what reading claims
_BYTES_TO_LEARN = 200 * 2**20
_DESCRIPTION = "neuroserve impute: holds voxels that were not acquired; see the mask"


@dataclass(frozen=True)
class _Scan:
    stored: NDArray[Any]  # frame, slice, row, column
    header: nib.Nifti1Header | None  # None for a raw array
    warnings: tuple[str, ...] = ()

    @property
    def scaling(self) -> tuple[float, float]:
        slope, intercept = (None, None) if self.header is None else self.header.get_slope_inter()
        return slope or 1.0, intercept or 0.0


def fill_scan_case(
    inputs: list[Input], options: FillOptions, limits: Limits, decoders: DecoderPool, trace: Trace
) -> Filled:
    scan = _read(inputs, limits, decoders)
    claim_memory(scan.stored.size * _BYTES_PER_VOXEL + _BYTES_TO_LEARN)
    trace.begin(Stage.PREPROCESS)
    gaps = _gaps(scan, options)
    known = ~gaps & np.isfinite(scan.stored)
    if not known.any():
        raise InputError("Every voxel is missing, so there is nothing to fill them from.")
    first = scan.stored.flat[known.argmax()]
    low, high = (float(f(scan.stored, where=known, initial=first)) for f in (np.min, np.max))
    span = high - low or 1
    with np.errstate(over="ignore", invalid="ignore"):
        voxels: Floats = np.empty(gaps.shape, np.float32)
        for frame, stored in zip(voxels, scan.stored, strict=True):
            frame[:] = (stored.astype(np.promote_types(stored.dtype, np.float32)) - low) / span
    voxels[~known] = np.nan
    trace.begin(Stage.INFER)
    unit = span * abs(scan.scaling[0])
    parts = [
        Part(p.name, "voxels", p.voxels, p.weights, p.expected_rmse and p.expected_rmse * unit)
        for p in fill_scan(voxels, options.method, trace.check)
    ]
    trace.begin(Stage.POSTPROCESS)
    estimates = voxels[gaps].clip(0, 1).astype(float) * (high - low) + low
    filled = scan.stored.copy()
    filled[gaps] = estimates if filled.dtype.kind == "f" else estimates.round()
    files = _files(scan, filled, gaps, inputs[0])
    if options.plot:
        affine = np.eye(4) if scan.header is None else scan.header.get_best_affine()
        files.append(File("plot", ".png", scan_plot(voxels, gaps, affine[:3, 2::-1].T)))
    return Filled(files, parts, [*scan.warnings, *_warnings(gaps, known)])


def _read(inputs: list[Input], limits: Limits, decoders: DecoderPool) -> _Scan:
    if any(item.is_dicom for item in inputs):
        from neuroserve_server.formats.dicom.series import read_series  # noqa: PLC0415  (slow)

        series = read_series([item.content for item in inputs], limits, decoders)
        shape = series.voxels.shape[len(series.voxels) == 1 :]
        header = nifti.new_header(shape, series.geometry, series.repetition_seconds)
        notes = tuple(f"{item.name} {item.reason}." for item in series.left_out[:20])
        return _Scan(series.voxels, header, notes)
    (item,) = inputs
    if item.array:
        if len(item.array.shape) > 4:
            raise InputError("A scan as an array must have three or four axes.")
        VoxelBudget(limits).spend_on_volume(item.array.shape)
        stored = stored_array(item.content, item.array)
        return _Scan(stored.reshape(-1, *stored.shape[-3:]), None)
    stored, header = nifti.read_stored(item.content, VoxelBudget(limits))
    if any(size > 1 for size in header.get_data_shape()[4:]):
        raise InputError("It has more than four axes. Send a 3D or 4D scan.")
    return _Scan(stored, header)


def _gaps(scan: _Scan, options: FillOptions) -> Flags:
    gaps: Flags = np.isnan(scan.stored)
    markers = marker_numbers(options.missing)
    if len(markers) < len(options.missing) - sum(m.lower() == "nan" for m in options.missing):
        raise InputError("For a scan, each marker of a missing value must be a number.")
    slope, intercept = scan.scaling
    for marker in markers:
        stored = (marker - intercept) / slope
        is_rounded = scan.stored.dtype.kind != "f" and abs(stored - round(stored)) < 0.01
        gaps |= scan.stored == (round(stored) if is_rounded else stored)
    for axis, name, indices in ((0, "frames", options.frames), (1, "slices", options.slices)):
        if max(indices, default=0) >= gaps.shape[axis]:
            raise InputError(f"The scan's {name} are numbered 0 to {gaps.shape[axis] - 1}.")
        np.moveaxis(gaps, axis, 0)[list(set(indices))] = True
    return gaps


def _files(scan: _Scan, filled: NDArray[Any], gaps: Flags, item: Input) -> list[File]:
    mask = gaps.view(np.uint8)
    if scan.header is None:
        assert item.array
        shape = item.array.shape
        return [
            File.of_array("filled", filled.reshape(shape)),
            File.of_array("mask", mask.reshape(shape)),
        ]
    header, labels = scan.header.copy(), scan.header.copy()
    header["descrip"], labels["descrip"] = _DESCRIPTION, "neuroserve impute: 1 where filled"
    labels.set_slope_inter(1, 0)
    labels.set_intent("label")
    labels["cal_min"] = labels["cal_max"] = 0
    return [
        File("filled", ".nii.gz", nifti.write_stored(filled, header)),
        File("mask", ".nii.gz", nifti.write_stored(mask, labels)),
    ]


def _warnings(gaps: Flags, known: Flags) -> list[str]:
    if not gaps.any():
        return ["No voxel is missing. Name what to replace with --slices, --frames or --missing."]
    notes = ["Filled voxels are estimates, and cannot show what lay only in the gap."]
    if far := np.count_nonzero(~within_reach(np.any(known, axis=0))):
        notes.append(f"{far:,} places lie over {DEEPEST} voxels from any known one: mere guesses.")
    return notes
