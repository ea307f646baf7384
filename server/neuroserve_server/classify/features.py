"""What the classical classifiers see of a normalized slice: its pixels, or its texture."""

import cv2
import numpy as np
from numpy.typing import NDArray

from neuroserve_server.imaging.head import TISSUE_LEVEL

PIXELS_SIDE = 75
TEXTURE_NAMES = (
    "angular second moment",
    "sum average",
    "sum variance",
    "sum entropy",
    "difference variance",
    "difference entropy",
    "correlation",
    "mean",
    "standard deviation",
)
_LEVELS = 32
_AIR = TISSUE_LEVEL // 4

Floats = NDArray[np.float64]


def pixels(image: NDArray[np.uint8]) -> NDArray[np.float32]:
    """From 0 to 1, as Maru and Banerjee 2024 take them."""
    small = cv2.resize(image, (PIXELS_SIDE, PIXELS_SIDE), interpolation=cv2.INTER_AREA)
    return small.ravel() / np.float32(255)


def texture(image: NDArray[np.uint8]) -> NDArray[np.float32]:
    """Sharmila and Joseph's (2018) nine features of the head's co-occurrence matrix."""
    smooth = np.asarray(cv2.GaussianBlur(image, (0, 0), 0.8), np.uint8)
    return haralick(co_occurrence(smooth // (256 // _LEVELS), smooth > _AIR))


def co_occurrence(levels: NDArray[np.uint8], inside: NDArray[np.bool_]) -> Floats:
    """The share of each pair of levels among neighbors in all eight directions."""
    at, side = np.where(inside, levels, _LEVELS).astype(np.intp), _LEVELS + 1
    pairs = (
        (at[:, 1:], at[:, :-1]),
        (at[1:], at[:-1]),
        (at[1:, 1:], at[:-1, :-1]),
        (at[1:, :-1], at[:-1, 1:]),
    )
    counts = np.sum([np.bincount((a * side + b).ravel(), minlength=side**2) for a, b in pairs], 0)
    counts = counts.reshape(side, side)[:-1, :-1]
    return np.asarray((counts + counts.T) / max(1, 2 * counts.sum()))


def haralick(shares: Floats) -> NDArray[np.float32]:
    row, column = np.indices(shares.shape)
    sums = np.bincount((row + column).ravel(), shares.ravel())
    differences = np.bincount(abs(row - column).ravel(), shares.ravel())
    mean, variance, _ = _moments(shares.sum(0))
    correlation = ((row - mean) * (column - mean) * shares).sum() / variance if variance else 1
    described = [*_moments(sums), *_moments(differences)[1:], correlation, mean, variance**0.5]
    return np.array([(shares**2).sum(), *described], np.float32)


def _moments(shares: NDArray[np.generic]) -> tuple[float, float, float]:
    """The mean, variance and entropy of a distribution over 0, 1, 2 and so on."""
    values = np.flatnonzero(shares)
    weights = shares[values].astype(np.float64)
    mean = float(values @ weights)
    return mean, float((values - mean) ** 2 @ weights), float(-np.log2(weights) @ weights)
