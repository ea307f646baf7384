"""Made-up scans of the usual sizes. They cost a server what real ones do, and show nothing real."""

import gzip
import io

import nibabel as nib
import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

from neuroserve.inputs import file_input
from neuroserve.v1.transfer_pb2 import Input

_STUDY_SHAPE = (240, 240, 155)
# The intensity of fluid, gray matter, white matter, edema, the enhancing rim and necrosis
_LEVELS = {
    "t1": (40, 110, 160, 115, 105, 70),
    "t1c": (45, 110, 135, 105, 245, 70),
    "t2": (240, 120, 85, 180, 140, 225),
    "flair": (30, 130, 105, 215, 175, 145),
}


def slice_jpeg(seed: int, side: int = 512) -> Input:
    buffer = io.BytesIO()
    Image.fromarray(_head((side, side), seed, ["t1c"])[0]).save(buffer, "JPEG", quality=85)
    return file_input(buffer.getvalue())


def study(seed: int, shape: tuple[int, ...] = _STUDY_SHAPE) -> list[Input]:
    heads = _head(shape, seed, [*_LEVELS])
    return [file_input(_nifti(head), name) for name, head in zip(_LEVELS, heads, strict=True)]


def scan_with_gaps(seed: int, shape: tuple[int, ...] = _STUDY_SHAPE) -> Input:
    (head,) = _head(shape, seed, ["t1"])
    head[:, :, [shape[2] // 3, shape[2] // 2]] = 0
    return file_input(_nifti(head))


def table_with_gaps(seed: int, rows: int = 200, columns: int = 8) -> Input:
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(rows, 3)) @ rng.normal(size=(3, columns))
    values += rng.normal(0, 0.2, values.shape)
    values[rng.random(values.shape) < 0.05] = np.nan
    buffer, header = io.BytesIO(), ",".join(f"marker_{n}" for n in range(columns))
    np.savetxt(buffer, values, "%.3f", ",", header=header, comments="")
    return file_input(buffer.getvalue())


def _nifti(head: NDArray[np.uint8]) -> bytes:
    """A .nii.gz file. However many voxels, they span as many mm as the usual study's."""
    affine = np.diag([*np.divide(_STUDY_SHAPE, head.shape), 1])
    return gzip.compress(nib.Nifti1Image(4 * head.astype("i2"), affine).to_bytes(), 1)


def _head(shape: tuple[int, ...], seed: int, sequences: list[str]) -> list[NDArray[np.uint8]]:
    rng = np.random.default_rng(seed)
    axes = np.meshgrid(
        *(np.linspace(-1, 1, n, dtype="f4") for n in shape), indexing="ij", sparse=True
    )
    coarse = rng.standard_normal((40,) * len(shape), np.float32)
    folds = ndimage.zoom(coarse, np.divide(shape, 40), order=1)
    radius = np.sqrt(sum((at / r) ** 2 for at, r in zip(axes, (0.6, 0.75, 0.88), strict=False)))
    center = rng.uniform(-0.25, 0.25, len(shape)).tolist()
    lesion = np.sqrt(sum((at - c) ** 2 for at, c in zip(axes, center, strict=True))) + folds / 80
    depth = radius + folds / 8
    tissue = np.select(
        [lesion < 0.1, lesion < 0.15, lesion < 0.24, depth < 0.75, depth < 1], [5, 4, 3, 2, 1]
    )
    inside = radius < 1
    images = []
    for name in sequences:
        image = np.zeros(shape, np.uint8)
        levels = np.take(_LEVELS[name], tissue[inside])
        image[inside] = (levels + rng.normal(0, 4, levels.shape)).clip(1, 255)
        images.append(image)
    return images
