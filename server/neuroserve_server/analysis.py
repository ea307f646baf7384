"""From a study to its findings. Classify and Segment both come here, so they always agree."""

from dataclasses import replace
from statistics import fmean

import numpy as np

from neuroserve_server.assembly import UsedSeries, assemble
from neuroserve_server.classify.ensemble import Ballot, pool
from neuroserve_server.classify.grade import Grade, grade_glioma
from neuroserve_server.classify.looking import look_at
from neuroserve_server.classify.sequences import guess_from_slice
from neuroserve_server.classify.verdict import Evidence, decide, leading_label
from neuroserve_server.classify.volume import vote_on_volume
from neuroserve_server.findings import Findings
from neuroserve_server.imaging.brain import covers_whole_brain
from neuroserve_server.imaging.regions import BRAIN, WHOLE, Region
from neuroserve_server.imaging.scan import Prepared, Scan, plane
from neuroserve_server.imaging.study import Sequence, Study
from neuroserve_server.models.bundle import Bundle
from neuroserve_server.models.labels import GLIOMA
from neuroserve_server.models.reader import SliceReader
from neuroserve_server.segment.network import Sweep, sweep_volume
from neuroserve_server.segment.outline import LIKELY, Outline, outline
from neuroserve_server.trace import Stage

_SURELY_SOUND, _SURELY_SOUND_UP_CLOSE = 0.8, 0.65
_SPECK_PIXELS = 100  # about 1 cm²
_REVEALING = (Sequence.FLAIR, Sequence.T1C)
_LEAST_HEAD_PIXELS = 80  # of about 2.3 mm, a little coarser than any scan in training
_TRUSTED_GUESS = 0.9  # of a sequence on which a tumor is ruled out
_BRAIN_SHARE = 0.25  # of a head's slices, at least, show brain


def analyze(study: Study, bundle: Bundle, reader: SliceReader) -> Findings:
    if all(series.volume.is_slice for series in study.series):
        return _analyze_slices(study, bundle, reader, list(study.warnings))
    return _analyze_volumes(study, bundle, reader, list(study.warnings))


def _analyze_slices(
    study: Study, bundle: Bundle, reader: SliceReader, warnings: list[str]
) -> Findings:
    reader.trace.begin(Stage.PREPROCESS)
    prepared = [Prepared.of(series) for series in study.series]
    reader.trace.begin(Stage.INFER)
    images = [plane(item.image, item.grid.planes[0], 0)[None] for item in prepared]
    readings, ballots = look_at(images, bundle, reader)
    reader.trace.begin(Stage.POSTPROCESS)
    outlines, used, weights = [], [], []
    for item, image, reading, ballot in zip(prepared, images, readings, ballots, strict=True):
        named = item.series.sequence
        sequence, guess = (named, None) if named else guess_from_slice(reading, image)
        used.append(UsedSeries(item.series.name, sequence, guess))
        scores = np.expand_dims(reading.masks, item.grid.planes[0] + 1)
        label = leading_label(ballot, bundle.manifest)
        is_sound = label == bundle.manifest.no_tumor_label
        sure = _SURELY_SOUND if ballot.close_up is None else _SURELY_SOUND_UP_CLOSE
        if is_sound and ballot.probabilities.max() >= sure:
            marked = np.count_nonzero(scores[:BRAIN].max(0) >= LIKELY)
            scores[:BRAIN] *= marked > _SPECK_PIXELS  # the vote overrules specks, but no mass
        for_tumor = bundle.manifest.has_outline(label)
        outlines.append(outline(Scan(item, {sequence: item.image}), scores, expect_tumor=for_tumor))
        weights.append(0.001 if is_sound else 1.0)  # healthy slices do not outvote a tumor
    evidence = Evidence(
        ballot=pool(ballots, weights),
        brain_mri=fmean([reading.brain_mri for reading in readings], weights),
        has_lesion=not all(found.is_empty for found in outlines),
        has_doubtful_spots=any(found.has_doubtful_spots for found in outlines),
        gap=_gap_in_slices(prepared),
    )
    verdict = decide(evidence, bundle.manifest)
    return Findings(bundle, verdict, None, outlines, used, warnings, study, list(study.left_out))


def _gap_in_slices(prepared: list[Prepared]) -> str | None:
    if prepared[0].series.uid:
        return "they are single slices of a study"
    if all(span.stop - span.start < _LEAST_HEAD_PIXELS for p in prepared for span in p.head.box):
        return f"the head is under {_LEAST_HEAD_PIXELS} pixels across"
    return None


def _analyze_volumes(
    study: Study, bundle: Bundle, reader: SliceReader, warnings: list[str]
) -> Findings:
    reader.trace.begin(Stage.PREPROCESS)
    scan, used, left_out = assemble(study, reader, warnings)
    reader.trace.begin(Stage.INFER)
    sweep, found, ballot = _search(scan, bundle, reader)
    if found.is_empty and len(scan.images) > 1:
        found, ballot = _search_singly(scan, bundle, reader, warnings) or (found, ballot)
    reader.trace.begin(Stage.POSTPROCESS)
    evidence = Evidence(
        ballot=ballot,
        brain_mri=float(np.quantile(sweep.brain_mri, 1 - _BRAIN_SHARE)),
        has_lesion=not found.is_empty,
        has_doubtful_spots=found.has_doubtful_spots,
        gap=_gap(found) if found.is_empty else None,
    )
    verdict = decide(evidence, bundle.manifest)
    grade = _grade(found, bundle) if verdict.label == GLIOMA else None
    return Findings(bundle, verdict, grade, [found], used, warnings, study, left_out)


def _search(scan: Scan, bundle: Bundle, reader: SliceReader) -> tuple[Sweep, Outline, Ballot]:
    sweep = sweep_volume(scan, reader)
    found = outline(scan, sweep.scores)
    return sweep, found, vote_on_volume(found, sweep.scores[WHOLE], bundle, reader)


def _search_singly(
    scan: Scan, bundle: Bundle, reader: SliceReader, warnings: list[str]
) -> tuple[Outline, Ballot] | None:
    """Sequences that look sound can hide what one of them shows."""
    for sequence in filter(scan.images.__contains__, _REVEALING):
        alone = replace(scan, images={sequence: scan.images[sequence]})
        _, found, ballot = _search(alone, bundle, reader)
        if not found.is_empty and bundle.manifest.has_outline(
            leading_label(ballot, bundle.manifest)
        ):
            warnings.append(
                f"The sequences together show no tumor, but the {sequence.title_text} "
                "alone does. The answer rests on it."
            )
            return replace(found, scan=scan), ballot
    return None


def _gap(found: Outline) -> str | None:
    scan = found.scan
    revealing = [
        image
        for sequence, image in scan.images.items()
        if sequence in _REVEALING and scan.guessed.get(sequence, 1) >= _TRUSTED_GUESS
    ]
    if not revealing:
        return "there is no T1c or FLAIR"
    if not scan.grid.geometry.has_spacing:
        return "without a voxel size, their coverage is unknown"
    if not any(covers_whole_brain(image, found.brain, scan.grid.geometry) for image in revealing):
        return "they do not cover the whole brain"
    return None


def _grade(found: Outline, bundle: Bundle) -> Grade | None:
    geometry = found.scan.grid.geometry
    if bundle.grade is None or Region.CORE not in found.shown or not geometry.has_spacing:
        return None
    tumor = found.scores[:, found.marked] >= LIKELY
    return grade_glioma(tumor, geometry.voxel_mm3 / 1000, bundle.grade)
