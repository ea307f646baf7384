"""What a NIfTI file's name says: its sequence, its patient, or that it is a mask."""

import re
from dataclasses import dataclass

_EDGE = r"(?<![a-z0-9])({})(?![a-z0-9])"
_GAP = r"[-_ .+]?"
_AGENT = r"(?:ce|c|gd|gad|gado|post|contrast|km)"
# In order of precedence: a "T2 FLAIR" is a FLAIR, and a "T1 post" is no plain T1.
_SEQUENCES = {
    "t1c": re.compile(_EDGE.format(rf"t1w?{_GAP}{_AGENT}")),
    "flair": re.compile(_EDGE.format(rf"(?:t2w?{_GAP})?flair|t2f")),
    "t1": re.compile(_EDGE.format(rf"t1[wn]?(?:{_GAP}pre)?|mprage")),
    "t2": re.compile(_EDGE.format(r"t2w?")),
}
_CONTRAST = re.compile(r"(?<![a-z0-9])(ce-[a-z0-9]+|ce|post|gd|gado?|contrast)(?![a-z0-9])")
_BIDS_PROTOCOL = re.compile(r"_(acq|rec)-[a-z0-9]+")
_MASK = re.compile(r"(?<![a-z])(d?seg|segmentation|(brain)?mask|labels?)(?![a-z])[-_0-9]*$")
_SUFFIX = re.compile(r"\.nii(\.gz)?$", re.IGNORECASE)


@dataclass(frozen=True)
class NiftiName:
    sequence: str | None
    rest: str  # the same for all of one patient's files
    is_mask: bool


def is_nifti_name(name: str) -> bool:
    return bool(_SUFFIX.search(name))


def parse_nifti_name(name: str) -> NiftiName:
    stem = _BIDS_PROTOCOL.sub("", _SUFFIX.sub("", name).lower())
    is_mask = bool(_MASK.search(stem))
    found = [(m, sequence) for sequence, form in _SEQUENCES.items() for m in form.finditer(stem)]
    if not found:
        return NiftiName(None, stem, is_mask)
    # The last one counts, since an ID may look like a sequence, as in "T1_flair".
    match, sequence = max(found, key=lambda pair: (pair[0].end(), -pair[0].start()))
    rest = stem[: match.start()] + stem[match.end() :]
    if sequence == "t1" and _CONTRAST.search(rest):
        sequence, rest = "t1c", _CONTRAST.sub("", rest)
    return NiftiName(sequence, "_".join(re.findall(r"[^-_ .+]+", rest)), is_mask)
