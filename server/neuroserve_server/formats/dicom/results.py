"""The SEG and the SR of one analysis, and the SR of a study that had none."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np
from isal import isal_zlib

from neuroserve_server.classify.verdict import NOT_BRAIN_MRI
from neuroserve_server.errors import InputError
from neuroserve_server.findings import RESEARCH_USE, Findings
from neuroserve_server.formats.dicom import Provenance, Report, codes
from neuroserve_server.formats.dicom.instances import Instance, check_one_study, read_header
from neuroserve_server.formats.dicom.origin import Origin, derived_uid, identity, software_version
from neuroserve_server.formats.dicom.protocols import why_not_brain_mr
from neuroserve_server.formats.dicom.report import Summary, write_report
from neuroserve_server.formats.dicom.segmentation import plan, write_segmentation
from neuroserve_server.formats.dicom.stacks import Stack
from neuroserve_server.imaging.regions import Tissue
from neuroserve_server.imaging.study import Series
from neuroserve_server.limits import Limits
from neuroserve_server.models.bundle import Bundle
from neuroserve_server.models.labels import UNCERTAIN

_LONGEST_REASON = 2000


class Results:
    def __init__(self, findings: Findings, provenance: Provenance) -> None:
        self._findings = findings
        self._predecessor = provenance.predecessor
        self._summary = _summary(findings)
        main = findings.main_outline
        self._origin = _origin(
            _stack(main.scan.reference.series).first.instance,
            findings.bundle,
            provenance.settings,
            [_fingerprint(series) for series in findings.study.series],
            findings.warnings,
        )
        outlines = [main, *(other for other in findings.outlines if other is not main)]
        plans = [
            plan(
                self._origin,
                _stack(outline.scan.reference.series),
                outline.mask,
                time_point=findings.time_point_of(outline),
            )
            for outline in outlines
            if self._summary.presence != codes.NOT_ATTEMPTED
        ]
        self._segs = [seg for seg in plans if seg]
        plans = [
            plan(self._origin, _stack(outline.scan.reference.series), outline.tissues, Tissue)
            for outline in outlines
            if outline.tissues is not None and self._summary.presence != codes.NOT_ATTEMPTED
        ]
        self._tissue_segs = [seg for seg in plans if seg]

    def segmentations(self) -> Iterator[bytes]:
        """One for each outline that marks something, after one for each tissue map."""
        for seg in self._tissue_segs:
            yield write_segmentation(seg, "AI: tissues")
        for seg in self._segs:
            yield write_segmentation(seg, self._summary.title)

    def report(self) -> bytes:
        used = {series.name for series in self._findings.series}
        stacks = [_stack(series) for series in self._findings.study.series if series.name in used]
        sources = (frame.instance for stack in stacks for frame in stack.frames.values())
        measured = self._findings.measurements if self._segs else None
        segs = self._segs + self._tissue_segs
        return write_report(self._origin, self._summary, sources, self._predecessor, segs, measured)


def report_not_analyzed(
    files: list[bytes], reason: str, predecessor: Report | None, bundle: Bundle, limits: Limits
) -> bytes:
    """`files` need hold only their headers."""
    headers = []
    for number, content in enumerate(files, 1):
        with suppress(InputError):
            header = read_header(number, content, limits)
            if not why_not_brain_mr(header):
                headers.append(header)
    if not headers:
        raise InputError("No file is a brain MR image with a readable header, so no report is due.")
    check_one_study(headers)
    headers.sort(key=lambda header: header.uid)
    summary = _not_analyzed(reason[:_LONGEST_REASON])
    origin = _origin(headers[0], bundle, [header.uid for header in headers], summary.conclusion)
    return write_report(origin, summary, headers, predecessor, [], None)


def _origin(source: Instance, bundle: Bundle, *causes: object) -> Origin:
    patient = [(int(e.tag), str(e.value)) for e in identity(source).iterall() if e.VR != "SQ"]
    study = str(source.dataset.StudyInstanceUID)
    basis = derived_uid(
        software_version(), bundle.manifest.name, bundle.version, study, patient, causes
    )
    return Origin(source, bundle.manifest.name, bundle.version, basis)


def _stack(series: Series) -> Stack:
    assert isinstance(series.source, Stack)
    return series.source


def _fingerprint(series: Series) -> object:
    """The same in any order and transfer syntax, and another if pixels or places are corrected."""
    frames = _stack(series).frames.values()
    return (
        series.uid,
        [str(sequence) for sequence in series.possible_sequences],
        [(f.instance.uid, f.position_mm, f.orientation, f.pixel_spacing_mm) for f in frames],
        isal_zlib.crc32(np.ascontiguousarray(series.volume.voxels).data),
    )


def _not_analyzed(reason: str) -> Summary:
    conclusion = f"Not analyzed, so a tumor is neither found nor ruled out. {reason}"
    return Summary("AI: not analyzed", codes.NOT_ATTEMPTED, conclusion, [RESEARCH_USE])


def _summary(findings: Findings) -> Summary:
    verdict, grade = findings.verdict, findings.grade
    if verdict.uncertain_reason == NOT_BRAIN_MRI:
        return _not_analyzed(NOT_BRAIN_MRI)
    used = "; ".join(f"{one.name} as {one.sequence.title_text}" for one in findings.series)
    comments = [f"Analyzed: {used}.", *findings.warnings, findings.scope]
    if findings.method != "network":
        comments.append(f"Segmented with the method {findings.method}.")
    if verdict.label == UNCERTAIN:
        conclusion = f"Indeterminate: a tumor is not ruled out. {verdict.uncertain_reason}"
        return Summary("AI: indeterminate", codes.INDETERMINATE, conclusion, comments)
    probabilities = {codes.CERTAINTY: verdict.probabilities[verdict.label]}
    if verdict.label == findings.bundle.manifest.no_tumor_label:
        conclusion = "No findings: none of the tumor types considered was found."
        return Summary(
            "AI: no findings", codes.ABSENT, conclusion, comments, None, None, probabilities
        )
    if grade:
        probabilities[codes.HIGH_GRADE_PROBABILITY] = grade.high_probability
    return Summary(
        title=f"AI: {findings.headline}",
        presence=codes.PRESENT,
        conclusion=f"Findings: {findings.headline}.",
        comments=comments,
        tumor_class=codes.CLASSES.get(verdict.label) or codes.private(verdict.label),
        grade=codes.private(f"{grade.name.title()} grade") if grade and grade.name else None,
        probabilities=probabilities,
    )
