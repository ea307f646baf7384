"""The nested tumor regions, and the mask values that make them up."""

from enum import IntEnum, StrEnum


class MaskValue(IntEnum):
    """As in BraTS 2023. 4 is unused, because BraTS editions disagree on it."""

    NECROTIC = 1
    EDEMA = 2
    ENHANCING = 3
    UNDIVIDED = 5


class Tissue(IntEnum):
    """The values of a tissue map, in which a tumor is MaskValue.UNDIVIDED."""

    CSF = 1
    GRAY_MATTER = 2
    WHITE_MATTER = 3


class Region(StrEnum):
    """Each lies inside the one before. The order is that of the network's output channels."""

    WHOLE = "whole"
    CORE = "core"
    ENHANCING = "enhancing"


WHOLE, CORE, ENHANCING, BRAIN = range(4)  # the network's output channels

REGION_VALUES = {
    Region.WHOLE: tuple(MaskValue),
    Region.CORE: (MaskValue.NECROTIC, MaskValue.ENHANCING),
    Region.ENHANCING: (MaskValue.ENHANCING,),
}
