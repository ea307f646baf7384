"""The label map of an outline, and the names and colors of its values."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from neuroserve_server.imaging.regions import MaskValue, Tissue
from neuroserve_server.segment.outline import Outline

Color = tuple[int, int, int]
Legend = Mapping[int, tuple[str, Color]]

# Colors that stay apart under the common kinds of color blindness
LEGEND: Legend = {
    MaskValue.EDEMA: ("edema", (86, 180, 233)),
    MaskValue.UNDIVIDED: ("tumor", (230, 130, 200)),
    MaskValue.NECROTIC: ("non-enhancing core", (240, 228, 66)),
    MaskValue.ENHANCING: ("enhancing", (255, 90, 40)),
}
TISSUE_LEGEND: Legend = {
    Tissue.CSF: ("CSF", (40, 130, 255)),
    Tissue.GRAY_MATTER: ("gray matter", (0, 158, 115)),
    Tissue.WHITE_MATTER: ("white matter", (245, 200, 90)),
    MaskValue.UNDIVIDED: LEGEND[MaskValue.UNDIVIDED],
}


def label_map(outline: Outline) -> NDArray[np.uint8]:
    return outline.mask if outline.tissues is None else outline.tissues


def legend_for(outline: Outline) -> Legend:
    return LEGEND if outline.tissues is None else TISSUE_LEGEND
