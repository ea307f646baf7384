"""Pictures of filled values among the known ones."""

import io
from collections.abc import Callable

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from neuroserve_server.filling.order import Order
from neuroserve_server.filling.table_files import Fill
from neuroserve_server.impute.rows import Flags, Floats

_KNOWN, _FILLED, _INK, _FRAME = (120, 144, 168), (230, 97, 0), (30, 30, 30), (205, 205, 205)
_GRID = (232, 232, 232)
_MOST_PANELS = 20
_WIDTH, _PANEL, _TOP, _LEFT = 1400, 150, 36, 90
_PLOT_WIDTH, _PLOT_HEIGHT = _WIDTH - _LEFT - 20, _PANEL - 40
_TICKS, _AXIS_HEIGHT = 6, 20
_CUT_SIDE = 400


def table_plot(fills: list[Fill], order: Order, caption: Callable[[int], str]) -> bytes:
    """A panel for each of the columns with the most gaps."""
    shown = sorted(fills, key=lambda fill: -len(fill.rows))[:_MOST_PANELS]
    shown.sort(key=lambda fill: fill.feature.index)
    is_one_series = order.times is not None and not order.subjects.any()
    along = order.times if is_one_series else np.arange(float(len(order.rows)))
    across = _spread(np.asarray(along)[order.rows.argsort()], _PLOT_WIDTH)
    axis = "time" if is_one_series else "row, by subject" if order.subjects.any() else "row"
    title = f"By {axis}. {len(shown)} of {len(fills)} filled columns." if fills else "No gaps."
    image, pen = _canvas(_WIDTH, _TOP + _PANEL * len(shown) + _AXIS_HEIGHT, title)
    ticks = {int(np.abs(across - x).argmin()) for x in np.linspace(0, _PLOT_WIDTH, _TICKS)}
    for row in ticks if shown else ():
        x, text = _LEFT + across[row], caption(row)[:26]
        bottom, half = image.height - _AXIS_HEIGHT - 8, pen.textlength(text) / 2
        pen.line((x, _TOP + 21, x, bottom + 4), _GRID)
        pen.text((np.clip(x, half, _WIDTH - half - 4), bottom + 6), text, _INK, anchor="ma")
    for number, fill in enumerate(shown):
        feature, top = fill.feature, _TOP + number * _PANEL + 26
        values = feature.values.copy()
        values[fill.rows] = fill.values
        heights = top + _PLOT_HEIGHT - _spread(values, _PLOT_HEIGHT)
        pen.rectangle((_LEFT - 5, top - 5, _WIDTH - 15, top + _PLOT_HEIGHT + 5), outline=_FRAME)
        name = " ".join(feature.column.name.split())[:100]
        pen.text((_LEFT, top - 23), f"{name}: {len(fill.rows):,} filled", _INK)
        for value, y in ((np.nanmax(values), top), (np.nanmin(values), top + _PLOT_HEIGHT)):
            text = f"{value:.5g}"
            if feature.variable.is_category:
                text = str(feature.column.labels[feature.examples(np.array([value]))[0]])
            pen.text((_LEFT - 10, y), " ".join(text.split())[:10], _INK, anchor="rm")
        radius = 3 if len(values) < 500 else 1
        for rows, color in ((~np.isnan(feature.values), _KNOWN), (fill.rows, _FILLED)):
            points = (_LEFT + across[rows]).round() + 1j * heights[rows].round()
            for point in np.unique(points).tolist():
                pen.circle((point.real, point.imag), radius, color)
    return _png(image)


def scan_plot(scan: Floats, filled: Flags, steps: Floats) -> bytes:
    """Three cuts through the fullest gap, and below them the same with filled voxels tinted.

    `steps` has a row for each of slice, row and column: one step along it, in RAS millimeters.
    """
    steps = np.nan_to_num(steps, posinf=0, neginf=0)
    extents = np.linalg.norm(steps, axis=1).clip(1e-6) * scan.shape[1:]
    frame = int(filled.sum(axis=(1, 2, 3)).argmax())
    volume, mask = np.nan_to_num(scan[frame]), filled[frame]
    low, high = np.percentile(volume, (0.5, 99.8))
    title = f"Frame {frame}" if len(scan) > 1 else ""
    image, pen = _canvas(3 * _CUT_SIDE, _TOP + 2 * _CUT_SIDE, title)
    for axis in range(3):
        others = tuple(other for other in range(3) if other != axis)
        index = int(((mask + 1e-6) * (volume > low + (high - low) / 10)).sum(axis=others).argmax())
        gray = (255 * (volume.take(index, axis) - low) / (high - low or 1)).clip(0, 255)
        plain = np.repeat(gray[..., None], 3, axis=2)
        tinted = np.where(
            mask.take(index, axis)[..., None], 0.6 * plain + 0.4 * np.array(_FILLED), plain
        )
        height, width = (int(1 + (_CUT_SIDE - 3) * extents[at] / extents.max()) for at in others)
        rises = steps[others[0], 1:].sum() >= 0  # front and top of the head go up
        for row, pixels in enumerate((plain, tinted)):
            cut = Image.fromarray(pixels[:: -1 if rises else 1].astype(np.uint8))
            cut = cut.resize((width, height), Image.Resampling.NEAREST)
            cut = cut.crop(_centered(width, height))
            image.paste(cut, (axis * _CUT_SIDE + 1, _TOP + row * _CUT_SIDE))
        name = ("slice", "row", "column")[axis]
        pen.text((axis * _CUT_SIDE + 8, _TOP + 6), f"{name} {index}", "white")
    return _png(image)


def _centered(width: int, height: int) -> tuple[int, int, int, int]:
    side = _CUT_SIDE - 2
    left, top = (width - side) // 2, (height - side) // 2
    return left, top, left + side, top + side


def _spread(values: Floats, length: int) -> Floats:
    low, high = np.nanmin(values), np.nanmax(values)
    return np.asarray((values - low) / (high - low or 1) * length)


def _canvas(width: int, height: int, title: str) -> tuple[Image.Image, ImageDraw.ImageDraw]:
    image = Image.new("RGB", (width, height), "white")
    pen = ImageDraw.Draw(image)
    pen.font = ImageFont.load_default(14)
    for x, color, text in ((_LEFT, _KNOWN, "known"), (_LEFT + 90, _FILLED, "filled")):
        pen.circle((x + 4, 17), 4, color)
        pen.text((x + 14, 9), text, _INK)
    pen.text((_LEFT + 190, 9), title, _INK)
    return image, pen


def _png(image: Image.Image) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, "PNG", compress_level=3)
    return buffer.getvalue()
