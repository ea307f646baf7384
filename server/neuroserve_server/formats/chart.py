"""Histograms as the lines and ticks of the report's chart."""

from dataclasses import dataclass

import numpy as np

from neuroserve_server.imaging.histograms import Histogram
from neuroserve_server.segment.legend import Color, Legend

_TICKS = 6


@dataclass(frozen=True)
class Chart:
    """Places are in percent of the plot, from its top left corner."""

    shapes: list[tuple[str, Color, str]]  # name, color, and a polygon's points
    across: list[tuple[float, str]]  # the place and the text of each tick
    up: list[tuple[float, str]]


def chart_of(histograms: list[Histogram], legend: Legend) -> Chart | None:
    if not histograms:
        return None
    bins, low = len(histograms[0].counts), histograms[0].low
    span, top = bins * histograms[0].bin_width, 1.05 * max(max(one.counts) for one in histograms)
    edges = np.linspace(0, 100, bins + 1).repeat(2)
    shapes = []
    for one in histograms:
        heights = 100 - 100 / top * np.pad(np.repeat(one.counts, 2), 1)
        points = " ".join(f"{x:.2f},{y:.2f}" for x, y in zip(edges, heights, strict=True))
        shapes.append((*legend[one.mask_value], points))
    return Chart(
        shapes,
        [(100 * (tick - low) / span, f"{tick:,.6g}") for tick in _ticks(low, low + span)],
        [(100 - 100 * tick / top, f"{tick:,.0f}") for tick in _ticks(0, top) if tick % 1 == 0],
    )


def _ticks(low: float, high: float) -> list[float]:
    """At multiples of 1, 2 or 5 times a power of ten."""
    least = (high - low) / _TICKS
    steps = 10.0 ** np.floor(np.log10(least)) * np.array([1, 2, 5, 10])
    step = float(steps[steps >= least][0])
    return [n * step for n in range(int(np.ceil(low / step)), int(high // step) + 1)]
