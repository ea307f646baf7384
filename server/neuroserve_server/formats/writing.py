"""The files that a caller can ask for."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import StrEnum

import nibabel as nib

from neuroserve_server.findings import Findings
from neuroserve_server.formats.drawing import overlay_png, palette_png
from neuroserve_server.formats.nifti import write_mask
from neuroserve_server.formats.report import report_html
from neuroserve_server.segment.outline import Outline


class OutputKind(StrEnum):
    MASK = "mask"
    MASK_ARRAY = "mask_array"
    OVERLAY = "overlay"
    REPORT = "report"


@dataclass(frozen=True)
class Output:
    kind: OutputKind
    name: str
    content: bytes
    shape: tuple[int, ...] = ()


def write_outputs(findings: Findings, kinds: Iterable[OutputKind]) -> Iterator[Output]:
    for kind in dict.fromkeys(kinds):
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


def _mask_file(outline: Outline) -> tuple[str, bytes]:
    series = outline.scan.reference.series
    header = series.source if isinstance(series.source, nib.Nifti1Header) else None
    if header is None and len(outline.mask) == 1 and not series.volume.geometry.has_orientation:
        return ".png", palette_png(outline.mask[0])
    return ".nii.gz", write_mask(outline.mask, series.volume.geometry, header)
