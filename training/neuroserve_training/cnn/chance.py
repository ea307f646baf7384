"""Random numbers and fields for a batch, on the batch's device."""

from itertools import pairwise

import torch
from torch import Tensor
from torch.nn import functional as F


def uniform(like: Tensor, low: float, high: float, *shape: int) -> Tensor:
    """One value, or one array of `shape`, for each item of `like`."""
    return low + (high - low) * torch.rand(len(like), *shape, device=like.device)


def chance(like: Tensor, probability: float, *shape: int) -> Tensor:
    return uniform(like, 0, 1, *shape) < probability


def field(image: Tensor, cells: int, channels: int = 1) -> Tensor:
    """Smooth noise of about unit spread, with `cells` bumps across the image."""
    noise = torch.randn(len(image), channels, cells, cells, device=image.device)
    coarse = F.interpolate(noise, scale_factor=2.0, mode="bicubic") if cells < 32 else noise
    return F.interpolate(coarse, image.shape[-2:], mode="bilinear")


def blur(image: Tensor, rows: Tensor | float, columns: Tensor | float | None = None) -> Tensor:
    """Gaussian blur; a tensor of sigmas, in pixels, broadcasts as (batch, channel, 1, 1)."""
    at = torch.arange(image.shape[-1], device=image.device)
    squared = (at[:, None] - at).square()

    def matrix(sigma: Tensor | float) -> Tensor:
        weights = torch.exp((-squared / (2 * sigma**2 + 1e-6)).clamp(min=-30))
        return weights / weights.sum(-1, keepdim=True)

    return matrix(rows) @ image @ matrix(rows if columns is None else columns).mT


def remap(image: Tensor, knots: tuple[float, ...], values: Tensor) -> Tensor:
    """A piecewise linear curve for each (item, channel): `values` holds its height at `knots`."""
    result = values[..., 0, None, None]
    for index, (low, high) in enumerate(pairwise(knots)):
        slope = (values[..., index + 1] - values[..., index]) / (high - low)
        result = torch.addcmul(result, slope[..., None, None], (image - low).clamp(0, high - low))
    return result
