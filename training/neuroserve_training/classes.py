"""Class names. Training knows the healthy class as no_tumor, and a bundle by the site's word."""

import re
from dataclasses import replace

from neuroserve_server.classify.cells import plain
from neuroserve_server.formats.tables.table import tidy
from neuroserve_server.models.labels import NO_TUMOR
from neuroserve_server.models.manifest import BaseManifest
from neuroserve_training.case import Case
from neuroserve_training.errors import DataError

_SPELLS_NO_TUMOR = re.compile(r"no ?tumou?rs?( (images|pictures|scans|slices))?")
_MEANS_NO_TUMOR = ("healthy", "healthy control", "control", "normal", "no")


def with_classes(cases: list[Case], healthy: str | None = None) -> list[Case]:
    """Each class in one spelling. `healthy` names one more that means no tumor."""
    spellings: dict[str, str] = {}
    named = []
    for case in cases:
        key = plain(name := " ".join(tidy(case.own_label or case.label).split()))
        name = NO_TUMOR if _SPELLS_NO_TUMOR.fullmatch(key) else spellings.setdefault(key, name)
        if key in _MEANS_NO_TUMOR or (healthy and key == plain(tidy(healthy))):
            named.append(replace(case, label=NO_TUMOR, own_label=name))
        else:
            named.append(replace(case, label=name))
    return named


def no_tumor_label(cases: list[Case], healthy: str | None = None) -> str:
    """The site's own word, if all its healthy cases have the same."""
    words = {case.own_label or NO_TUMOR for case in cases if case.label == NO_TUMOR}
    if healthy and plain(tidy(healthy)) not in map(plain, words):
        raise DataError(f"No case is {healthy}. Give --healthy the name of a class.")
    return words.pop() if len(words) == 1 else NO_TUMOR


def served_labels(labels: list[str], no_tumor: str) -> list[str]:
    return [no_tumor if label == NO_TUMOR else label for label in labels]


def trained_labels(manifest: BaseManifest) -> list[str]:
    return [NO_TUMOR if label == manifest.no_tumor_label else label for label in manifest.labels]
