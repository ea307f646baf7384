"""What a series' headers say that it shows."""

import re

from neuroserve_server.formats.dicom.frames import Frame
from neuroserve_server.formats.dicom.instances import (
    MR_IMAGE_CLASSES,
    Instance,
    number,
    parsing,
    text,
)
from neuroserve_server.imaging.study import Sequence


def _words(*forms: str) -> re.Pattern[str]:
    """Digits and underscores part words too, as in "3D_AX_T1"."""
    return re.compile(rf"(?<![a-z])(?:{'|'.join(forms)})(?![a-z])")


_MODALITIES = {
    "CT": "CT",
    "PT": "PET",
    "NM": "a nuclear medicine scan",
    "US": "ultrasound",
    **dict.fromkeys(("CR", "DX", "MG", "XA"), "an X-ray image"),
}
_HEAD = _words(
    "brain|head|skull|neuro[a-z]*|c[eé]r[eé]br[a-z]*|crani[a-z]*|cr[aâ]ne|kopf|hirn|gehirn",
    "sch(?:ae|ä)del|pituitary|sella|iac|orbits?|headneck|wholebody",
)
_OTHER_PARTS = _words(
    "knee|shoulder|hip|ankle|foot|elbow|wrist|hand|thigh|femur|forearm|leg|extremity",
    "[ctl]?s?spine|lumbar|abdomen|abdomenpelvis|pelvis|prostate|liver|kidney|breast|chest|heart",
    "cardiac|knie|schulter|genou|[eé]paule",
)
_LOCALIZER = _words("locali[sz]er|loc|[a-z]*scout|(?:smart)?survey|3.?pl(?:ane)?|tri.?plan[a-z]*")
_OTHER_CONTRASTS = {
    "a diffusion scan": _words("[a-z]?dwi|dti|e?adc|diff(?:usion)?|tracew?|colfa"),
    "a perfusion or functional scan": _words(
        "perf(?:usion)?|pwi|dsc|dce|(?:pc|p)?asl|r?cb[fv]|mtt|ttp|(?:rs)?fmri|bold"
    ),
    "a susceptibility scan": _words(r"swi|swan|t2.?star|t2w?\s?\*|hemo|medic|qsm"),
    "an angiogram or a projection": _words("tof|mra|mrv|angio[a-z]*|m?mip|minip|projection"),
    "a map or a subtraction": _words(
        "field.?map(?:ping)?|map|sub(?!-?[0-9])|subtraction|calibration"
    ),
    "a screenshot": _words("screen.?(?:save|shot)"),
}
_FLAIR = _words("flair|dark.?fluid|da.fl|t2f")
_T1 = _words("t1[wnc]?|t1(?:ce|gd|post|pre|w?[a-z]?se)|mp.?rage|bravo|f?spgr|[sev]t1w?")
_T2 = _words("t2w?|t2w?[a-z]?se|[sev]t2w?")
_NOT_SURGERY = "(?!.?op)"
_BEFORE_AGENT = _words(
    f"(?:t1)?pre{_NOT_SURGERY}(?:.?(?:contrast|gad|gd))?|nativ[e]?|t1n|(?:non?|w/?o|without|sans|ohne)"
    ".?(?:contrast|gado?|gd|km|c)|wo|w/o"
)
_AFTER_AGENT = re.compile(
    _words(
        f"(?:t1)?post{_NOT_SURGERY}(?:.?(?:contrast|gad|gd))?",
        "t1(?:ce?|gd)|gado?|gd|ce|km|contrast",
    ).pattern
    + r"|\+\s?c(?![a-z])|(?<![a-z])c\s?\+"
)
_NO_AGENT = re.compile(r"|no|none|n/?a|0|-", re.IGNORECASE)

_LEAST_FLAIR_INVERSION_MS = 1500
_LEAST_T2_ECHO_MS = 60
_LEAST_T2_REPETITION_MS = 1500
_LONGEST_T1_ECHO_MS = 30
_LONGEST_T1_REPETITION_MS = 1000
_LEAST_T1_INVERSION_MS = 350  # a shorter one suppresses fat


def _said(instance: Instance, *keywords: str) -> str:
    with parsing(instance.number):
        return text(instance.dataset, *keywords).lower()


def _title(instance: Instance) -> str:
    """Some makers put the name of the whole exam in ProtocolName, so it only stands in."""
    return _said(instance, "SeriesDescription") or _said(instance, "ProtocolName")


def why_not_mr(instance: Instance) -> str | None:
    modality = _said(instance, "Modality").upper()
    if modality == "MR" or (not modality and _said(instance, "SOPClassUID") in MR_IMAGE_CLASSES):
        return None
    return f"is {_MODALITIES.get(modality, 'not MR')}"


def why_not_brain_mr(instance: Instance) -> str | None:
    """Only a header that names another part counts. Without one, the pixels decide."""
    if reason := why_not_mr(instance):
        return reason
    for said in (
        _said(instance, "BodyPartExamined"),
        _title(instance),
        _said(instance, "StudyDescription"),
    ):
        if _HEAD.search(said):
            return None
        if part := _OTHER_PARTS.search(said):
            return f"is not of the brain: its header says {part[0]}"
    return None


def is_localizer(instance: Instance) -> bool:
    return bool(_LOCALIZER.search(f"{_title(instance)} {_said(instance, 'ImageType')}"))


def why_not_anatomical(instance: Instance) -> str | None:
    if is_localizer(instance):
        return "is a localizer"
    said = f"{_title(instance)} {_said(instance, 'ImageType', 'AcquisitionContrast')}"
    for kind, form in _OTHER_CONTRASTS.items():
        if form.search(said):
            return f"is {kind}"
    scanning = _said(instance, "ScanningSequence", "ImageType").split()
    if "mosaic" in scanning or ("ep" in scanning and not _FLAIR.search(said)):
        return "is an echo-planar scan"
    return None


def possible_sequences(frame: Frame) -> tuple[Sequence, ...]:
    """One if the headers settle it, several if the pixels must, and none for another contrast."""
    title = _title(frame.instance)
    timed = _by_timing(frame)
    if timed == () and not _T1.search(title):
        return ()
    if timed in ((Sequence.FLAIR,), (Sequence.T2,)):
        # Some scanners leave out a FLAIR's inversion time.
        return (Sequence.FLAIR,) if _FLAIR.search(title) else timed
    if timed or _T1.search(title):  # a "T1 FLAIR" is a T1
        if _BEFORE_AGENT.search(title):
            return (Sequence.T1,)
        if _AFTER_AGENT.search(title) or _has_agent(frame.instance):
            return (Sequence.T1C,)
        return (Sequence.T1, Sequence.T1C)
    if _FLAIR.search(title):
        return (Sequence.FLAIR,)
    return (Sequence.T2,) if _T2.search(title) else tuple(Sequence)


def _has_agent(instance: Instance) -> bool:
    with parsing(instance.number):
        named = not _NO_AGENT.fullmatch(text(instance.dataset, "ContrastBolusAgent").strip())
        return named or bool(instance.dataset.get("ContrastBolusAgentSequence"))


def _by_timing(frame: Frame) -> tuple[Sequence, ...] | None:
    """None if the times are absent or say nothing."""
    echo, inversion = frame.echo_ms, frame.inversion_ms or 0
    repetition = number(frame.attributes, "RepetitionTime")
    if not (echo and repetition):
        return None
    scanning = _said(frame.instance, "ScanningSequence").split()
    if echo >= _LEAST_T2_ECHO_MS and repetition >= _LEAST_T2_REPETITION_MS:
        if inversion >= _LEAST_FLAIR_INVERSION_MS:
            return (Sequence.FLAIR,)
        return None if "ir" in scanning and not inversion else (Sequence.T2,)
    if echo > _LONGEST_T1_ECHO_MS:
        return None
    if "gr" in scanning:
        if echo >= 15:  # T2*
            return ()
        return None if _T2.search(_title(frame.instance)) else (Sequence.T1,)
    if repetition <= _LONGEST_T1_REPETITION_MS or inversion >= _LEAST_T1_INVERSION_MS:
        return (Sequence.T1,)
    return () if "se" in scanning and "ir" not in scanning else None  # proton density
