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
_LOCALIZER = _words(
    "locali[sz]er|loc|[a-z]*scout|(?:smart)?survey|smartbrain|3.?pl(?:ane)?|tri.?plan[a-z]*"
)
_OTHER_CONTRASTS = {
    "a diffusion scan": _words("[a-z]?dwi|dti|[de]?adc(?:reg)?|diff(?:usion)?|tracew?|colfa"),
    "a perfusion or functional scan": _words(
        "perf(?:usion)?|pwi|dsc|dce|(?:pc|p)?asl|[ns]?r?cb[fv](?:reg)?|mtt|ttp|(?:rs)?fmri|bold"
    ),
    "a susceptibility scan": _words(r"swip?|swan|t2.?star|t2w?\s?\*|hemo|medic|qsm|mpgr"),
    "an angiogram or a projection": _words(
        "tof|mra|mrv|angio[a-z]*|m?mip|minip|projection|venc|qflow"
    ),
    "a map or a subtraction": _words(
        "field.?map(?:ping)?|map|sub(?!-?[0-9])|subtraction|cal(?:ibration)?|^mask"
    ),
    "a screenshot": _words("screen.?(?:save|shot)"),
    "a steady-state scan": _words("ciss|ci3d|fiesta|trufi|truefisp|b.?[ft]fe|bssfp"),
    "one inversion of an MP2RAGE": _words("inv.?[12]"),
}
_RUN_ON = "(?:ax(?:ial)?|tra|sag|cor|[ft]?se|[dsev]){0,3}"  # as in "AXT1" and "3DT2"
_FLAIR = _words("[a-z]*flair[a-z]*|dark.?fluid|da.fl|t2f")
_T1 = _words(f"{_RUN_ON}t1(?![0-9])[a-z]*|mp.?rage|bravo|f?spgr")
_T2 = _words(f"{_RUN_ON}t2(?![0-9])[a-z]*")
_PROTON_DENSITY = _words("pdw?|proton.?density")
_OF_THE_AGENT = "(?!.?(?:op|surg|resec|treat|biop|rt|fossa|scan|sat))"
_AGENT = "contrast[eo]?|gad[a-z]*|gd|ce|km|mdc"
_BEFORE_AGENT = _words(
    f"pre{_OF_THE_AGENT}(?:.?(?:{_AGENT}))?|nati[fv]e?|t1n",
    f"(?:non?|w/?o|without|sans|ohne|sin|senza).?(?:{_AGENT}|c)|wo|w/o",
)
_AFTER_AGENT = re.compile(
    _words(
        f"post{_OF_THE_AGENT}(?:.?(?:{_AGENT}))?|{_AGENT}|{_RUN_ON}t1w?(?:ce?|gd)|w(?=/wo)"
    ).pattern
    + r"|\+\s?c(?![a-z])|(?<![a-z])c\s?\+"
)
_NO_AGENT = re.compile(r"|no|none|n/?a|0|-", re.IGNORECASE)

_LEAST_FLAIR_INVERSION_MS = 1200
_LEAST_T2_ECHO_MS = 60
_LEAST_T2_REPETITION_MS = 1500
_LEAST_FLAIR_REPETITION_MS = 7500
_LEAST_T2_STAR_ECHO_MS = 15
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
        _said(instance, "SeriesDescription"),
        _said(instance, "BodyPartExamined"),  # often only that of the coil or the protocol's folder
        _said(instance, "ProtocolName"),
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
    is_planar = "ep" in _scanning(instance) and not _FLAIR.search(said)
    return "is an echo-planar scan" if is_planar or "mosaic" in said.split() else None


def _scanning(instance: Instance) -> list[str]:
    """The terms of ScanningSequence, which an Enhanced image spreads over other attributes."""
    terms = _said(instance, "ScanningSequence").split()
    terms += {"spin": ["se"], "gradient": ["gr"]}.get(_said(instance, "EchoPulseSequence"), [])
    return terms + ["ep"] * (_said(instance, "EchoPlanarPulseSequence") == "yes")


def possible_sequences(frame: Frame) -> tuple[Sequence, ...]:
    """One if the headers settle it, several if the pixels must, and none for another contrast."""
    title = _title(frame.instance)
    timed = _by_timing(frame, title)
    if timed == () and not _T1.search(title):
        return ()
    if timed and Sequence.T1 not in timed:
        # Some scanners leave out a FLAIR's inversion time.
        return (Sequence.FLAIR,) if _FLAIR.search(title) else timed
    if timed or _T1.search(title):  # a "T1 FLAIR" is a T1
        return _by_agent(frame.instance, title)
    if _FLAIR.search(title):
        return (Sequence.FLAIR,)
    if _T2.search(title):
        return (Sequence.T2,)
    return () if _PROTON_DENSITY.search(title) else tuple(Sequence)


def _by_agent(instance: Instance, title: str) -> tuple[Sequence, ...]:
    """The title counts most, since some scanners name the agent in every series of the exam."""
    before = _BEFORE_AGENT.search(title)
    after = _AFTER_AGENT.search(_BEFORE_AGENT.sub("wo", title))
    if before:
        return (Sequence.T1, Sequence.T1C) if after else (Sequence.T1,)
    return (Sequence.T1C,) if after or _has_agent(instance) else (Sequence.T1, Sequence.T1C)


def _has_agent(instance: Instance) -> bool:
    with parsing(instance.number):
        named = not _NO_AGENT.fullmatch(text(instance.dataset, "ContrastBolusAgent").strip())
        return named or bool(instance.dataset.get("ContrastBolusAgentSequence"))


def _by_timing(frame: Frame, title: str) -> tuple[Sequence, ...] | None:
    """None if the times are absent or say nothing."""
    echo, inversion = frame.echo_ms, frame.inversion_ms or 0
    repetition = number(frame.attributes, "RepetitionTime")
    if not (echo and repetition):
        return None
    scanning = _scanning(frame.instance)
    if echo >= _LEAST_T2_ECHO_MS and repetition >= _LEAST_T2_REPETITION_MS:
        if inversion >= _LEAST_FLAIR_INVERSION_MS:
            return (Sequence.FLAIR,)
        if inversion >= _LEAST_T1_INVERSION_MS:  # a T1 FLAIR with a long echo train, perhaps
            return None
        is_slow = repetition >= _LEAST_FLAIR_REPETITION_MS and not _T2.search(title)
        may_be_flair = not inversion and ("ir" in scanning or is_slow)
        return (Sequence.T2, Sequence.FLAIR) if may_be_flair else (Sequence.T2,)
    if "gr" in scanning and "se" not in scanning:
        return () if echo >= _LEAST_T2_STAR_ECHO_MS or _T2.search(title) else (Sequence.T1,)
    if echo > _LONGEST_T1_ECHO_MS:
        is_first_echo = _PROTON_DENSITY.search(title) and not inversion
        return () if is_first_echo else None
    if repetition <= _LONGEST_T1_REPETITION_MS or inversion >= _LEAST_T1_INVERSION_MS:
        return (Sequence.T1,)
    return () if "se" in scanning and "ir" not in scanning else None  # proton density
