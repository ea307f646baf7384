"""Images that are no brain MRI, so that the network learns to say so."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from neuroserve_training.cnn.chance import blur, chance, field, remap, uniform


def not_a_brain(image: Tensor) -> Tensor:
    """Takes slices of heads, as (batch, sequence, row, column), for their look of tissue."""
    kind = uniform(image, 0, 1, 1, 1, 1)
    drawn = torch.where(kind < 0.2, _shapes(image), _scene(image))
    picture = torch.where(kind < 0.45, drawn, _limb(image)).clamp(min=0)
    tissue = picture > 0.35 * picture.mean((2, 3), True)
    level = (picture * tissue).sum((2, 3), True) / (tissue.sum((2, 3), True) + 1)
    return (picture / (level + 1e-3) * uniform(image, 0.9, 1.3, 1, 1, 1)).expand_as(image)


def _texture(image: Tensor) -> Tensor:
    weights = uniform(image, 0, 1, 5, 1, 1, 1) ** 3
    noise = torch.stack([field(image, cells) for cells in (3, 6, 14, 40, image.shape[-1])], 1)
    return (weights * noise).sum(1) / weights.square().sum(1).sqrt()


def _warped(picture: Tensor, zoom: tuple[float, float], bend: float) -> Tensor:
    """Turned, stretched and bent, around any point. It is mirrored where it ends."""
    angle = uniform(picture, 0, 2 * math.pi)
    turn = torch.stack([angle.cos(), -angle.sin(), angle.sin(), angle.cos()], 1).view(-1, 2, 2)
    matrix = torch.cat([turn * uniform(picture, *zoom, 1, 2), uniform(picture, -1, 1, 2, 1)], 2)
    grid = F.affine_grid(matrix, list(picture.shape), align_corners=False)
    bent = (field(picture, 3, 2) + 0.2 * field(picture, 7, 2)) * uniform(picture, 0, bend, 1, 1, 1)
    return F.grid_sample(picture, grid + bent.movedim(1, -1), "bilinear", "reflection", False)


def _scene(image: Tensor) -> Tensor:
    """Photographs: textured things that hide each other."""
    picture = 1 + uniform(image, 0.05, 0.4, 1, 1, 1) * _warped(_texture(image), (0.1, 1.2), 0.4)
    for cells in (3, 4, 8, 20):
        thing = _warped(field(image, cells), (0.2, 1.3), 0.2) > uniform(image, 0.2, 3, 1, 1, 1)
        look = uniform(image, 0, 2, 1, 1, 1) * (1 + 0.2 * field(image, 3 * cells))
        picture = torch.where(thing, look, picture)
    return picture


def _limb(image: Tensor) -> Tensor:
    """Knees, shoulders and the like: real tissue in an order that no head has."""
    tissue = image.amax(1, True)
    picture = _warped(tissue, (0.15, 0.8), 0.35)
    for donor in (tissue, tissue.roll(1, 0)):
        edge = blur((field(image, 3) > 0.2).float(), 1.2)
        other = _warped(donor, (0.1, 0.9), 0.35) * uniform(image, 0.5, 1.8, 1, 1, 1)
        picture = torch.lerp(picture, other, edge) * (1 - edge * (1 - edge) * 3)
    streaks = _warped(field(image, 40), (0.03, 1.0), 0.2) * uniform(image, 0, 0.2, 1, 1, 1)
    at = torch.linspace(-1, 1, image.shape[-1], device=image.device)
    width = at.abs() + 0.15 * field(image, 3)
    body = blur((width < uniform(image, 0.5, 1.4, 1, 1, 1)).float(), 1.5)
    return (picture + uniform(image, 0, 0.3, 1, 1, 1)) * (1 + streaks) * body


def _shapes(image: Tensor) -> Tensor:
    """Noise and phantoms."""
    layout = field(image, 4) + 0.35 * field(image, 9) + 0.04 * field(image, 40)
    knots = (-3.0, -1.2, -1.1, -1.0, -0.3, -0.2, -0.1, 0.5, 0.6, 0.7, 1.3, 1.4, 3.0)
    levels = uniform(image, 0, 1.5, 1, 13) ** 2
    levels[..., [1, 4, 7, 10]] = levels[..., [0, 3, 6, 9]]  # flat organs with thin borders
    picture = remap(layout, knots, levels) * chance(image, 0.75, 1, 1, 1)
    picture = torch.where(picture.amax((2, 3), True) > 0, picture, 1.0)
    at = torch.linspace(-1, 1, image.shape[-1], device=image.device)

    def radius(spread: float, low: float, high: float) -> Tensor:
        center, size = uniform(image, -spread, spread, 2, 1, 1), uniform(image, low, high, 2, 1, 1)
        y = ((at[:, None] - center[:, :1]) / size[:, :1]).abs()
        x = ((at - center[:, 1:]) / size[:, 1:]).abs()
        return torch.where(chance(image, 0.3, 1, 1, 1), torch.maximum(y, x), torch.hypot(y, x))

    for _ in range(6):
        shape = (radius(0.6, 0.04, 0.45) < 1) & chance(image, 0.5, 1, 1, 1)
        picture = torch.where(shape, uniform(image, 0, 2.2, 1, 1, 1), picture)
    outline = radius(0.05, 0.6, 1.4) + uniform(image, 0, 0.08, 1, 1, 1) * field(image, 4)
    rim = (outline > uniform(image, 0.75, 1.1, 1, 1, 1)) * uniform(image, 1, 3, 1, 1, 1)
    body = torch.where(rim > 0, rim, picture) * (outline < 1)
    picture = torch.where(chance(image, 0.65, 1, 1, 1), body, picture)
    return picture * (1 + uniform(image, 0, 0.7, 1, 1, 1) * _texture(image))
