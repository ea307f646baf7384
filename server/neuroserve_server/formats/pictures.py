"""PNG, JPEG and TIFF in. Runs native decoders, so the server calls it in a worker."""

import io
import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, ImageSequence

from neuroserve_server.errors import InputError, TooLargeError

_FORMATS = ("JPEG", "PNG", "TIFF")
_MAGIC = (b"\xff\xd8\xff", b"\x89PNG", b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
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
            for page in ImageSequence.Iterator(image) if image.format == "TIFF" else [image]:
                max_pixels -= page.width * page.height
                if max_pixels < 0:
                    raise too_large
                page.draft("L", page.size)
                pages.append(_gray(page))
    except Image.DecompressionBombError:
        raise too_large from None
    except (OSError, SyntaxError, ValueError, EOFError, TypeError):
        raise InputError("The picture is truncated or damaged. Export it again.") from None
    return np.stack([page for page in pages if page.shape == pages[0].shape])  # no thumbnails


def _gray(page: Image.Image) -> NDArray[Any]:
    ImageOps.exif_transpose(page, in_place=True)
    if page.mode in _GRAY_MODES:
        return np.asarray(page)
    if page.has_transparency_data:
        page = Image.alpha_composite(Image.new("RGBA", page.size, "black"), page.convert("RGBA"))
    return np.asarray(page.convert("L"))
