"""PNG, JPEG and TIFF in. Runs native decoders, so the server calls it in a worker."""

import io
import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, ImageSequence

from neuroserve_server.errors import InputError, TooLargeError
from neuroserve_server.limits import claim_memory

_FORMATS = ("JPEG", "PNG", "TIFF")
_MAGIC = (b"\xff\xd8\xff", b"\x89PNG", b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_BYTES_PER_PIXEL = 16  # four copies of four channels, to lay it on black
_GRAY_MODES = ("L", "I", "F", "I;16", "I;16B", "I;16L")


def is_picture(content: bytes) -> bool:
    return content.startswith(_MAGIC)


def decode_picture(content: bytes, max_pixels: int) -> NDArray[Any]:
    """Gray values as (page, row, column), turned as a viewer would show them."""
    too_large = TooLargeError(f"It declares over {max_pixels:,} pixels, which is the limit.")
    pages = []
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            Image.open(io.BytesIO(content), formats=_FORMATS) as image,
        ):
            pixels = sum(page.width * page.height for page in _pages(image))
            if pixels > max_pixels:
                raise too_large
            claim_memory(pixels * _BYTES_PER_PIXEL)
            for page in _pages(image):
                page.draft("L", page.size)
                pages.append(_gray(page))
    except Image.DecompressionBombError:
        raise too_large from None
    except (OSError, SyntaxError, ValueError, EOFError, TypeError):
        raise InputError("The picture is truncated or damaged. Export it again.") from None
    return np.stack([page for page in pages if page.shape == pages[0].shape])  # no thumbnails


def _pages(image: Image.Image) -> Iterable[Image.Image]:
    return ImageSequence.Iterator(image) if image.format == "TIFF" else [image]


def _gray(page: Image.Image) -> NDArray[Any]:
    ImageOps.exif_transpose(page, in_place=True)
    if page.mode in _GRAY_MODES:
        return np.asarray(page)
    if page.has_transparency_data:
        page = Image.alpha_composite(Image.new("RGBA", page.size, "black"), page.convert("RGBA"))
    return np.asarray(page.convert("L"))
