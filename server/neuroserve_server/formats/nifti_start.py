"""Tell a NIfTI file by its first bytes, without nibabel, which is slow to import."""

import io
from typing import Any, BinaryIO, cast

from isal import igzip, isal_zlib

HEADER_BYTES = 540  # of NIfTI-2, the longer one
READ_ERRORS: tuple[Any, ...] = (OSError, EOFError, isal_zlib.error)


def is_nifti(content: bytes) -> bool:
    """A damaged gzip file counts too, so that reading it names the damage."""
    try:
        return nifti_version(inflated(content).read(HEADER_BYTES)) is not None
    except READ_ERRORS:
        return True


def inflated(content: bytes) -> BinaryIO:
    stream = io.BytesIO(content)
    return cast(BinaryIO, igzip.open(stream)) if content.startswith(b"\x1f\x8b") else stream


def nifti_version(start: bytes) -> int | None:
    if start[344:348] == b"n+1\0":
        return 1
    return 2 if start[4:8] == b"n+2\0" else None
