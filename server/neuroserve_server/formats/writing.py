"""The files that a caller can ask for."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from enum import StrEnum

import numpy as np
from numpy.typing import NDArray

from neuroserve_server.errors import InputError
from neuroserve_server.findings import Findings
from neuroserve_server.formats.dicom import Provenance
from neuroserve_server.formats.drawing import overlay_png, palette_png
from neuroserve_server.segment.legend import label_map, legend_for
from neuroserve_server.segment.outline import Outline


class OutputKind(StrEnum):
    MASK = "mask"
    MASK_ARRAY = "mask_array"
    OVERLAY = "overlay"
    REPORT = "report"
    DICOM_SEG = "dicom_seg"
    DICOM_SR = "dicom_sr"
    MEMBERSHIPS = "memberships"


@dataclass(frozen=True)
class Output:
    kind: OutputKind
    name: str
    content: bytes
    shape: tuple[int, ...] = ()


_DICOM_KINDS = (OutputKind.DICOM_SEG, OutputKind.DICOM_SR)
_PLAIN = Provenance((), None)


def write_outputs(
    findings: Findings, kinds: Collection[OutputKind], provenance: Provenance = _PLAIN
) -> Iterator[Output]:
    if any(kind in _DICOM_KINDS for kind in kinds):
        yield from _dicom_files(findings, kinds, provenance)
    for kind in dict.fromkeys(kind for kind in kinds if kind not in _DICOM_KINDS):
        if kind is OutputKind.REPORT:
            from neuroserve_server.formats.report import report_html  # noqa: PLC0415

            yield Output(kind, "report.html", report_html(findings))
            continue
        outlines = [findings.main_outline] if findings.study.over_time else findings.outlines
        for number, outline in enumerate(outlines, 1):
            tag = f"-{number}" if len(outlines) > 1 else ""
            if kind is OutputKind.OVERLAY:
                yield Output(kind, f"overlay{tag}.png", overlay_png(findings, outline))
            elif kind is OutputKind.MEMBERSHIPS:
                yield Output(kind, f"memberships{tag}.nii.gz", _memberships_file(outline))
            elif kind is OutputKind.MASK_ARRAY:
                mask = _label_map(findings, outline)
                mask = mask[0] if len(mask) == 1 else mask
                yield Output(kind, f"mask{tag}.raw", mask.tobytes(), mask.shape)
            else:
                suffix, content = _mask_file(_label_map(findings, outline), outline)
                yield Output(kind, f"mask{tag}{suffix}", content)


def _dicom_files(
    findings: Findings, kinds: Collection[OutputKind], provenance: Provenance
) -> Iterator[Output]:
    from neuroserve_server.formats.dicom.results import Results  # noqa: PLC0415  (slow to import)

    if not findings.study.series[0].uid:
        raise InputError("A SEG or an SR needs DICOM input. Ask for the mask instead.")
    results = Results(findings, provenance)
    if OutputKind.DICOM_SEG in kinds:
        for number, content in enumerate(results.segmentations(), 1):
            name = "seg.dcm" if number == 1 else f"seg-{number}.dcm"
            yield Output(OutputKind.DICOM_SEG, name, content)
    if OutputKind.DICOM_SR in kinds:
        yield report_output(results.report())


def report_output(content: bytes) -> Output:
    return Output(OutputKind.DICOM_SR, "sr.dcm", content)


def _label_map(findings: Findings, outline: Outline) -> NDArray[np.uint8]:
    if findings.study.over_time:
        return np.stack([one.mask for one in findings.outlines])
    return label_map(outline)


def _mask_file(mask: NDArray[np.uint8], outline: Outline) -> tuple[str, bytes]:
    series = outline.scan.reference.series
    from_nifti = series.source is not None and not series.uid
    if not from_nifti and len(mask) == 1 and not series.volume.geometry.has_orientation:
        return ".png", palette_png(mask[0], legend_for(outline))
    return ".nii.gz", _nifti_file(mask, outline)


def _memberships_file(outline: Outline) -> bytes:
    assert outline.memberships is not None
    grid = outline.scan.grid
    shares = np.zeros((len(outline.memberships), *grid.source_shape), np.uint8)
    for whole, head in zip(shares, outline.memberships, strict=True):
        grid.crop(whole)[...] = head
    return _nifti_file(shares, outline, of_shares=True)


def _nifti_file(mask: NDArray[np.uint8], outline: Outline, *, of_shares: bool = False) -> bytes:
    import nibabel as nib  # noqa: PLC0415

    from neuroserve_server.formats.nifti import write_mask  # noqa: PLC0415

    series = outline.scan.reference.series
    header = series.source if isinstance(series.source, nib.Nifti1Header) else None
    return write_mask(mask, series.volume.geometry, header, of_shares=of_shares)
