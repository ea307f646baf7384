"""What other scanners, protocols and file formats do to an image."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from neuroserve_server.imaging.head import TISSUE_LEVEL
from neuroserve_training.cnn.chance import blur, chance, field, remap, uniform


def _sometimes(image: Tensor, probability: float, low: float, high: float) -> Tensor:
    """A strength for each channel, or 0."""
    channels = image.shape[1]
    return uniform(image, low, high, channels, 1, 1) * chance(image, probability, channels, 1, 1)


def rescan(image: Tensor) -> Tensor:
    """Vary each channel on its own, as (batch, channel, row, column) with tissue near 1."""
    channels = image.shape[1]
    knots = (0.0, 0.3, 0.7, 1.0, 1.4, 2.0, 4.0)
    wobble = 1 + uniform(image, -1, 1, channels, 7) * _sometimes(image, 0.4, 0, 0.16)[..., 0]
    image = remap(image, knots, image.new_tensor(knots) * wobble)
    image = image.clamp(min=0) ** _sometimes(image, 0.6, -0.35, 0.35).exp()
    bias = field(image, 3, channels) * _sometimes(image, 0.6, 0, 0.2)
    image = image * (bias + _sometimes(image, 0.85, -0.25, 0.25)).exp()
    softness = _sometimes(image, 0.3, 0.3, 1.3)
    thick = _sometimes(image, 0.12, 0.8, 2.4)  # a series acquired across this plane
    down = chance(image, 0.5, channels, 1, 1)
    image = blur(image, softness + thick * down, softness + thick * ~down)
    image = image + _sometimes(image, 0.3, 0, 1.3) * (image - blur(image, 1.0))
    spread = _sometimes(image, 0.45, 0.05, 0.35).square()
    grain = torch.where(down, torch.randn_like(image), 1.4 * field(image, 110, channels))
    background = spread * torch.randn_like(image)
    noisy = torch.hypot(image.clamp(min=0) + spread * grain, background)
    image = torch.where((image > 0.02) | chance(image, 0.5, 1, 1, 1), noisy, image)
    image = image - _sometimes(image, 0.2, 0, 0.2)  # a viewer's window
    image = image.minimum(255 / TISSUE_LEVEL - _sometimes(image, 0.25, 0, 2.0))
    packed = chance(image, 0.15)
    image[packed] = _jpeg(image[packed])
    return image.clamp(0, 255 / TISSUE_LEVEL)


def misalign(image: Tensor) -> Tensor:
    """Shift some channels by up to two pixels, as an imperfect registration does."""
    planes = image.flatten(0, 1)[:, None]
    affine = torch.eye(2, 3, device=image.device).repeat(len(planes), 1, 1)
    affine[:, :, 2] = uniform(planes, -4, 4, 2) / image.shape[-1] * chance(planes, 0.4, 1)
    grid = F.affine_grid(affine, list(planes.shape), align_corners=False)
    return F.grid_sample(planes, grid, align_corners=False).view_as(image)


def field_of_view(image: Tensor) -> Tensor:
    """1 on one side of a line that cuts off part of the head, as (batch, 1, row, column)."""
    at = torch.linspace(-1, 1, image.shape[-1], device=image.device)
    angle = uniform(image, 0, 4, 1, 1, 1).floor() * math.pi / 2 + uniform(image, -0.2, 0.2, 1, 1, 1)
    distance = angle.cos() * at[:, None] + angle.sin() * at
    return (distance < uniform(image, 0.25, 0.85, 1, 1, 1)).float()


def _jpeg(image: Tensor) -> Tensor:
    at = torch.arange(8, device=image.device)
    basis = torch.cos((2 * at + 1) * at[:, None] * math.pi / 16) / 2
    basis[0] /= math.sqrt(2)
    blocks = image.shape[-1] // 8
    transform: Tensor = torch.block_diag(*[basis] * blocks)
    coarser = (1 + 0.5 * (at[:, None] + at)).repeat(blocks, blocks)
    step = coarser * uniform(image, 0.02, 0.15, 1, 1, 1)
    return transform.T @ ((transform @ image @ transform.T / step).round() * step) @ transform
