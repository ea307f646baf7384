"""From the network's scores to lesions, and to a label map on the input's own grid."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from neuroserve_server.imaging.components import components
from neuroserve_server.imaging.grid import resize
from neuroserve_server.imaging.regions import BRAIN, CORE, ENHANCING, WHOLE, MaskValue, Region
from neuroserve_server.imaging.scan import Scan
from neuroserve_server.imaging.study import Sequence

LIKELY = 128  # of 255
_SURE = 215  # what a lesion must reach somewhere
_FAINTEST = 20
_LEAST_PIXELS = 12
_LEAST_VOXELS = 150  # of about 1 mm³
_LEAST_SHARE_OF_LARGEST = 0.03
_TRACE_MM3, _TRACE_SHARE = 500, 0.02


@dataclass(frozen=True)
class Outline:
    scan: Scan
    scores: NDArray[np.uint8]  # whole, core, enhancing; LIKELY or more only inside lesions
    brain: NDArray[np.bool_]
    shown: tuple[Region, ...]  # the regions that the scan's sequences can show
    has_doubtful_spots: bool  # ones that were too small or faint to keep
    tissues: NDArray[np.uint8] | None = None  # Tissue values, on the grid of `mask`
    memberships: NDArray[np.uint8] | None = None  # cluster, then the head's box; 255 is 1

    @cached_property
    def marked(self) -> NDArray[np.bool_]:
        """Where there is tumor, on the working grid."""
        return np.asarray(self.scores[WHOLE] >= LIKELY)

    @cached_property
    def is_empty(self) -> bool:
        return not self.marked.any()

    @cached_property
    def working_mask(self) -> NDArray[np.uint8]:
        return self._paint(list(self.scores))

    @cached_property
    def mask(self) -> NDArray[np.uint8]:
        """MaskValues on the grid of the reference series."""
        grid = self.scan.grid
        mask = np.zeros(grid.source_shape, np.uint8)
        if not self.is_empty:
            head = grid.crop(mask)
            head[...] = self._paint([resize(channel, head.shape) for channel in self.scores])
        return mask

    def _paint(self, scores: list[NDArray[np.uint8]]) -> NDArray[np.uint8]:
        tumor = scores[WHOLE] >= LIKELY
        values = np.full(np.count_nonzero(tumor), MaskValue.UNDIVIDED, np.uint8)
        if Region.CORE in self.shown:
            core = scores[CORE][tumor] >= LIKELY
            if Region.WHOLE in self.shown:
                values[:] = MaskValue.EDEMA
            values[core] = MaskValue.NECROTIC
            values[core & (scores[ENHANCING][tumor] >= LIKELY)] = MaskValue.ENHANCING
        mask = np.zeros(tumor.shape, np.uint8)
        mask[tumor] = values
        return mask


def shown_regions(scan: Scan) -> tuple[Region, ...]:
    whole = (Region.WHOLE,) if {Sequence.T2, Sequence.FLAIR} & scan.images.keys() else ()
    return whole + ((Region.CORE, Region.ENHANCING) if Sequence.T1C in scan.images else ())


def outline(scan: Scan, scores: NDArray[np.uint8], *, expect_tumor: bool = False) -> Outline:
    """With `expect_tumor`, a scan without a clear lesion gets its likeliest one."""
    shown = shown_regions(scan)
    tumor = scores[:BRAIN].copy()
    np.maximum(tumor[WHOLE], tumor[CORE], out=tumor[WHOLE])
    if shown[:1] == (Region.CORE,):  # edema does not show, so the mass is what gets outlined
        mass_peak = int(tumor[CORE].max())
        if mass_peak >= LIKELY or (expect_tumor and 2 * mass_peak >= tumor[WHOLE].max()):
            if mass_peak < LIKELY:
                tumor[CORE] = _raised(tumor[CORE])
            tumor[WHOLE] = tumor[CORE]
    if expect_tumor and tumor[WHOLE].max() < LIKELY:
        tumor[WHOLE] = _raised(tumor[WHOLE])
    spots = components(tumor[WHOLE] >= LIKELY)
    least = _least_voxels(scan)
    doubtful = False
    for spot in spots:
        values = tumor[WHOLE][spot.box][spot.inside]
        large = spot.voxels >= max(least, _LEAST_SHARE_OF_LARGEST * spots[0].voxels)
        if not ((large and values.max() >= _SURE) or (expect_tumor and spot is spots[0])):
            tumor[WHOLE][spot.box][spot.inside] = 0
            doubtful |= large
    drop_trace_of_enhancement(scan, tumor)
    return Outline(scan, tumor, scores[BRAIN] >= LIKELY, shown, doubtful)


def drop_trace_of_enhancement(scan: Scan, tumor: NDArray[np.uint8]) -> None:
    """In a large core, a speck that enhances is mostly a vessel."""
    geometry = scan.grid.geometry
    if geometry.has_spacing and not scan.reference.series.volume.is_slice:
        core = np.minimum(tumor[WHOLE], tumor[CORE]) >= LIKELY
        most = min(_TRACE_MM3 / geometry.voxel_mm3, _TRACE_SHARE * np.count_nonzero(core))
        if np.count_nonzero(tumor[ENHANCING][core] >= LIKELY) < most:
            tumor[ENHANCING] = 0


def _raised(scores: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Scaled so that what reaches half of the peak counts as likely."""
    peak = int(scores.max())
    return (scores * (255 / peak)).astype(np.uint8) if peak >= _FAINTEST else scores


def _least_voxels(scan: Scan) -> float:
    geometry = scan.grid.geometry
    if scan.reference.series.volume.is_slice or not geometry.has_spacing:
        return _LEAST_PIXELS
    spacing = np.delete(geometry.spacing_mm, scan.grid.planes[0]).mean()
    return max(_LEAST_PIXELS, float(_LEAST_VOXELS * spacing**3 / geometry.voxel_mm3))
