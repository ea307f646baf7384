"""One ballot for a volume, from a few slices through its largest lesion."""

from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from neuroserve_server.classify.ensemble import Ballot, pool, with_types_of
from neuroserve_server.classify.looking import look_at
from neuroserve_server.imaging.components import components
from neuroserve_server.imaging.measurements import areas
from neuroserve_server.imaging.regions import CORE, WHOLE
from neuroserve_server.imaging.scan import Scan, plane
from neuroserve_server.imaging.study import Sequence
from neuroserve_server.models.bundle import Bundle
from neuroserve_server.models.reader import SliceReader
from neuroserve_server.segment.outline import LIKELY, Outline

_KEY_SLICES = 9


def vote_on_volume(
    found: Outline, suspicion: NDArray[np.uint8], bundle: Bundle, reader: SliceReader
) -> Ballot:
    """Without a lesion, the slices go through whatever raised some `suspicion`."""
    scan = found.scan
    keys = _key_slices(scan, suspicion >= LIKELY // 2 if found.is_empty else _largest(found))
    _, ballots = look_at([scan.slice(*key) for key in keys], bundle, reader)
    ballot = pool(ballots, [1.0] * len(keys))
    if Sequence.T1C not in scan.images or len(scan.images) == 1 or found.is_empty:
        return ballot
    # Only on T1c has the model seen real tumors of every type. A slice's type counts as far as
    # the mass that it found is this lesion, and not a gland or a vessel elsewhere.
    contrast = [plane(scan.images[Sequence.T1C], *key)[None] for key in keys]
    readings, ballots = look_at(contrast, bundle, reader)
    shares = [
        float(mass[plane(found.scores[WHOLE], *key) >= LIKELY].sum() + 1) / (mass.sum() + 255)
        for key, mass in zip(keys, (reading.masks[CORE] for reading in readings), strict=True)
    ]
    typing = pool(ballots, shares)
    is_tumor = np.array(bundle.manifest.labels) != bundle.manifest.no_tumor_label
    return with_types_of(typing, fmean(shares), ballot, is_tumor)


def _largest(found: Outline) -> NDArray[np.bool_]:
    lesion, mask = components(found.marked)[0], np.zeros_like(found.marked)
    mask[lesion.box] = lesion.inside
    return mask


def _key_slices(scan: Scan, suspect: NDArray[np.bool_]) -> list[tuple[int, int]]:
    """Axes and indices: spread over the widest part of what is suspect, else of the head."""
    planes = scan.grid.planes
    where = suspect if suspect.any() else scan.reference.image >= scan.reference.image.mean()
    keys = set()
    for axis in planes:
        profile = areas(where, axis)
        wide = np.flatnonzero(profile >= 0.4 * profile.max())
        count = _KEY_SLICES // len(planes)
        keys |= {(axis, int(wide[int((n + 0.5) / count * len(wide))])) for n in range(count)}
    return sorted(keys)
