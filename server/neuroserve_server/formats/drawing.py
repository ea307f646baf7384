"""Pictures of masks: the palette, outlines on a slice, and the overlay."""

import io

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from neuroserve_server.findings import Findings
from neuroserve_server.imaging.measurements import areas
from neuroserve_server.imaging.scan import plane
from neuroserve_server.imaging.study import Sequence
from neuroserve_server.segment.legend import LEGEND, Color, Legend, legend_for
from neuroserve_server.segment.outline import Outline

_SIDE_LETTERS = (("R", "L"), ("R", "L"), ("A", "P"))  # left and right edge, for each plane
_OVERLAY_PIXELS = 512
_WHITE = 200  # where the display window ends, in normalized intensity


def encode(image: Image.Image, format_name: str = "PNG") -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, format_name, compress_level=1, quality=85, subsampling=0)
    return buffer.getvalue()


def palette_png(mask: NDArray[np.uint8], legend: Legend = LEGEND) -> bytes:
    image = Image.fromarray(mask)
    image.putpalette(_palette(legend).tobytes())
    return encode(image)


def _palette(legend: Legend) -> NDArray[np.uint8]:
    palette = np.zeros((256, 3), np.uint8)
    for value, (_, color) in legend.items():
        palette[value] = color
    return palette


def widest_slice(outline: Outline, axis: int) -> int:
    """The one with the most tumor, else with the most brain."""
    return int(areas(outline.brain if outline.is_empty else outline.marked, axis).argmax())


def legend_of(outline: Outline) -> list[tuple[str, Color]]:
    labels = outline.working_mask if outline.tissues is None else outline.tissues
    present = np.unique(labels[labels != 0])
    return [entry for value, entry in legend_for(outline).items() if value in present]


def draw_slice(
    outline: Outline, sequence: Sequence, axis: int, index: int, pixels: int
) -> Image.Image:
    """A slice of the working grid with its outlines, in a square of `pixels`."""
    scan, grid = outline.scan, outline.scan.grid
    volume = scan.reference.series.volume
    if volume.is_slice:  # shown at its own sharpness
        gray = scan.reference.head.normalize(grid.crop(volume.voxels)).astype(np.uint8)
        gray, mask = plane(gray, axis, 0), plane(grid.crop(outline.mask), axis, 0)
    else:
        gray = plane(scan.images[sequence], axis, index)
        mask = plane(outline.working_mask, axis, index)
    extent = np.delete(grid.shape * grid.geometry.spacing_mm, axis)
    rows, columns = np.maximum(1, extent * pixels / extent.max()).astype(int).tolist()
    gray = np.asarray(Image.fromarray(gray).resize((columns, rows), Image.Resampling.BICUBIC))
    picture = np.dstack([cv2.convertScaleAbs(gray, alpha=255 / _WHITE)] * 3).astype(np.uint8)
    if outline.tissues is None:
        _draw_outlines(picture, mask, 1 + pixels // 400)
    else:
        tissues = grid.crop(outline.tissues)
        nearest = int((index + 0.5) * tissues.shape[axis] / grid.shape[axis])
        _tint(picture, plane(tissues, axis, nearest), legend_for(outline))
    square = Image.new("RGB", (pixels, pixels))
    square.paste(Image.fromarray(picture), ((pixels - columns) // 2, (pixels - rows) // 2))
    draw, font = ImageDraw.Draw(square), ImageFont.load_default(14)
    draw.text((6, 4), sequence.title_text, "white", font)
    if grid.geometry.has_orientation:
        left, right = _SIDE_LETTERS[axis]
        draw.text((4, pixels / 2), left, "white", font, "lm")
        draw.text((pixels - 4, pixels / 2), right, "white", font, "rm")
    return square


def _draw_outlines(picture: NDArray[np.uint8], mask: NDArray[np.uint8], width: int) -> None:
    for value, (_, color) in LEGEND.items():
        if (region := mask == value).any():
            enlarged = cv2.resize(region.astype(np.uint8) * 255, picture.shape[1::-1]) >= 128
            edges, _ = cv2.findContours(enlarged.view("u1"), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
            cv2.drawContours(picture, edges, -1, color, width)


def _tint(picture: NDArray[np.uint8], labels: NDArray[np.uint8], legend: Legend) -> None:
    """Tissues are too winding for outlines."""
    enlarged = cv2.resize(labels, picture.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    tinted = cv2.addWeighted(picture, 0.4, _palette(legend)[enlarged.view("u1")], 0.6, 0)
    np.copyto(picture, tinted, where=enlarged[..., None] != 0)


def key_views(outline: Outline) -> list[tuple[Sequence, int, int]]:
    """Sequence, axis and index: the reference in each plane, and one that shows edema."""
    scan = outline.scan
    sequences, planes = list(scan.images), scan.grid.planes
    views = [(sequences[0], axis, widest_slice(outline, axis)) for axis in planes]
    return views + [(sequence, *views[0][1:]) for sequence in sequences[1:2]]


def overlay_png(findings: Findings, outline: Outline) -> bytes:
    views = key_views(outline)
    side, across = _OVERLAY_PIXELS, min(2, len(views))
    bottom = side * -(-len(views) // across)
    sheet = Image.new("RGB", (side * across, bottom + 56))
    for number, view in enumerate(views):
        corner = (side * (number % across), side * (number // across))
        sheet.paste(draw_slice(outline, *view, side), corner)
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(15)
    draw.text((8, bottom + 6), f"{findings.headline}  ·  research use only", "white", font)
    x = 8.0
    for name, color in legend_of(outline):
        draw.text((x, bottom + 30), name, color, font)
        x += draw.textlength(name, font) + 20
    return encode(sheet)
