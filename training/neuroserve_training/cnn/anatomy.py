"""Anatomy that the data lacks, drawn into training slices so that it cannot become a cue.

Images are (batch, sequence, row, column) with tissue near 1; masks have one channel.
"""

import torch
from torch import Tensor

from neuroserve_server.imaging.study import Sequence
from neuroserve_training.cnn.chance import blur, field, remap, uniform

T1, T1C, T2, FLAIR = (sequence.channel for sequence in Sequence)

# T1 intensities of air, bone, fluid, gray matter, white matter, fat and the brightest fat
_TISSUES = (0.0, 0.14, 0.38, 0.85, 1.25, 2.2, 3.7)
# What each sequence shows there: the lowest and the highest
_APPEARANCE = (
    ((0, 0.1, 0.3, 0.75, 1.1, 1.6, 2.4), (0, 0.2, 0.5, 0.95, 1.3, 2.6, 3.7)),
    ((0, 0.1, 0.3, 0.8, 1.05, 1.8, 2.8), (0, 0.2, 0.55, 1.0, 1.3, 3.0, 4.0)),
    ((0, 0.0, 1.6, 1.0, 0.65, 0.4, 0.6), (0, 0.4, 2.8, 1.35, 0.9, 2.4, 3.2)),
    ((0, 0.05, 0.15, 0.95, 0.8, 0.5, 0.6), (0, 0.2, 0.5, 1.25, 1.05, 2.2, 3.2)),
)


def _between(like: Tensor, low: tuple[float, ...], high: tuple[float, ...]) -> Tensor:
    """An intensity for each sequence, as (batch, sequence, 1, 1)."""
    bounds = like.new_tensor([low, high])[..., None, None]
    return torch.lerp(bounds[0], bounds[1], uniform(like, 0, 1, 4, 1, 1))


def imitate_sequences(t1: Tensor, brain: Tensor) -> Tensor:
    """Four sequences as they might look, from one T1-weighted channel."""
    low, high = t1.new_tensor(_APPEARANCE).unbind(1)
    inside = torch.lerp(low, high, uniform(t1, 0, 1, *low.shape))
    outside = inside.clone()  # where muscle takes the place of gray matter, and is darker
    outside[:, T2:, 3:5] *= uniform(t1, 0.35, 1.0, 2, 1)
    outside[:, T2, 2] *= uniform(t1, 0.1, 1.0)
    image = torch.lerp(remap(t1, _TISSUES, outside), remap(t1, _TISSUES, inside), brain)
    mucosa = (field(t1, 14) - 0.6).clamp(0, 1) * (1 - brain) * t1.clamp(max=1)
    return image + mucosa * _between(t1, (0, 0, 0, 0), (0, 1.6, 1.2, 0.8))


def put_in_skull(image: Tensor, brain: Tensor, head: Tensor, head_brain: Tensor) -> Tensor:
    """Surround a stripped brain with another person's head, and fill the gap with fluid."""
    fluid = _between(image, (0.2, 0.2, 0.9, 0.1), (0.5, 0.6, 2.6, 0.5))
    grain = 1 + 0.15 * field(image, 64, 4) + 0.15 * field(image, 20, 4)
    around = imitate_sequences(head, torch.zeros_like(brain))
    gap = torch.maximum(blur(head_brain, 1.0), (2 * blur(brain, 1.5)).clamp(max=1))
    return image + (1 - brain) * torch.lerp(around, fluid, gap) * grain


def add_white_matter_lesions(image: Tensor, depth: Tensor, tumor: Tensor) -> Tensor:
    """Caps and halos around the ventricles, and scattered spots. None of it is tumor."""
    flair = blur(image[:, FLAIR, None], 0.8)
    ventricles = ((flair < 0.55) & (depth < 0.5)).float()
    ventricles = (blur(ventricles, 1.5) > 0.65).float()
    reach = blur(ventricles, uniform(image, 2, 7, 1, 1, 1))
    patchy = reach * (1 + 0.5 * field(image, 10) + 0.25 * field(image, 40))
    halo = ((patchy - uniform(image, 0.06, 0.25, 1, 1, 1)) * 12).clamp(0, 1)
    seeds = field(image, 30) + 0.4 * field(image, 8)
    spots = ((seeds - uniform(image, 1.7, 3.0, 1, 1, 1)) * 3).clamp(0, 1)
    spots = spots * ((0.75 - depth) * 8).clamp(0, 1)
    tissue = ((flair - 0.55) * 4).clamp(0, 1) * (1 - 6 * blur(tumor, 6.0)).clamp(min=0)
    lesions = blur(torch.maximum(halo, spots), 0.7) * tissue
    return image * (1 + lesions * _between(image, (-0.3, -0.3, 0.25, 0.25), (0, 0, 0.9, 0.9)))


def change_tumor_contrast(image: Tensor, tumor: Tensor) -> Tensor:
    """Move the tumor's brightness toward its surroundings', or a little away from it."""
    ring = (blur(tumor, 5.0) > 0.05) * (1 - tumor) * (image > 0.3)

    def mean(weight: Tensor) -> Tensor:
        return (image * weight).sum((2, 3), True) / (weight.sum((2, 3), True) + 1)

    ratio = ((mean(ring) + 0.05) / (mean(tumor) + 0.05)).clamp(0.4, 2.5)
    return image * ratio ** (uniform(image, -0.35, 0.6, 4, 1, 1) * blur(tumor, 1.5))


def imitate_tumor(image: Tensor, t1c: Tensor, core: Tensor) -> Tensor:
    """Give a mass that was outlined on T1c a plausible look in imitated sequences."""
    grain = 1 + 0.08 * field(image, 40, 4) + 0.15 * (t1c - blur(t1c, 4.0))
    mass = _between(image, (0.6, 0, 0.9, 1.0), (1.0, 0, 2.0, 1.8)) * grain
    return torch.lerp(image, mass, blur(core, 1.0))
