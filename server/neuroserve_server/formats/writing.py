"""The files that a caller can ask for."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from enum import StrEnum

import nibabel as nib

from neuroserve_server.errors import InputError
from neuroserve_server.findings import Findings
from neuroserve_server.formats.dicom import Provenance
from neuroserve_server.formats.drawing import overlay_png, palette_png
from neuroserve_server.formats.nifti import write_mask
from neuroserve_server.formats.report import report_html
from neuroserve_server.segment.outline import Outline


class OutputKind(StrEnum):
    MASK = "mask"
    MASK_ARRAY = "mask_array"
    OVERLAY = "overlay"
    REPORT = "report"
    DICOM_SEG = "dicom_seg"
    DICOM_SR = "dicom_sr"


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
            yield Output(kind, "report.html", report_html(findings))
            continue
        for number, outline in enumerate(findings.outlines, 1):
            tag = f"-{number}" if len(findings.outlines) > 1 else ""
            if kind is OutputKind.OVERLAY:
                yield Output(kind, f"overlay{tag}.png", overlay_png(findings, outline))
            elif kind is OutputKind.MASK_ARRAY:
                mask = outline.mask[0] if len(outline.mask) == 1 else outline.mask
                yield Output(kind, f"mask{tag}.raw", mask.tobytes(), mask.shape)
            else:
                suffix, content = _mask_file(outline)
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


def _mask_file(outline: Outline) -> tuple[str, bytes]:
    series = outline.scan.reference.series
    header = series.source if isinstance(series.source, nib.Nifti1Header) else None
    if header is None and len(outline.mask) == 1 and not series.volume.geometry.has_orientation:
        return ".png", palette_png(outline.mask[0])
    return ".nii.gz", write_mask(outline.mask, series.volume.geometry, header)
