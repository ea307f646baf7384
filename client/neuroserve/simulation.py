"""A four-sequence study with a known lesion, simulated from the MNI152 template."""

from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from neuroserve.errors import NeuroserveError

# The intensity of fluid, gray matter, white matter, edema, enhancing tumor, necrosis and vessels
_INTENSITIES = {
    "t1": (180, 520, 740, 540, 500, 330, 300),
    "t1c": (230, 590, 700, 560, 1350, 380, 1500),
    "t2": (1500, 720, 500, 1080, 860, 1400, 900),
    "flair": (130, 620, 490, 1030, 840, 700, 200),
}
_NOISE = 14

Field = NDArray[np.float32]


@dataclass(frozen=True)
class SimulatedStudy:
    images: dict[str, NDArray[np.int16]]  # by sequence; indexed (right, anterior, superior)
    mask: NDArray[np.uint8]  # 1 necrosis, 2 edema, 3 enhancing
    index_to_ras_mm: NDArray[np.float64]

    @property
    def whole_ml(self) -> float:
        return np.count_nonzero(self.mask) / 1000  # the voxels are 1 mm³

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        for name, voxels in {**self.images, "seg": self.mask}.items():
            image = nib.Nifti1Image(voxels, self.index_to_ras_mm)
            nib.save(image, folder / f"simulated_{name}.nii.gz")


def simulate_study(
    center_ras_mm: tuple[float, float, float] = (-30, -20, 24),
    radius_mm: float = 14,
    seed: int = 0,
) -> SimulatedStudy:
    """A ring-enhancing mass of `radius_mm` with edema around it. A radius of 0 means none."""
    rng = np.random.default_rng(seed)
    fluid, gray, white, affine = _tissues()
    brain = fluid + gray + white

    def bumps(cells: int) -> Field:
        coarse: Field = rng.standard_normal((cells,) * 3, np.float32)
        for axis, size in enumerate(brain.shape):
            stretch = ndimage.zoom(np.eye(cells, dtype=np.float32), (size / cells, 1))
            coarse = np.moveaxis(np.tensordot(stretch, coarse, (1, axis)), 0, axis)
        return np.ascontiguousarray(coarse)

    center = np.linalg.solve(affine, (*center_ras_mm, 1))[:3].astype(np.float32)
    x, y, z = (
        at - c for at, c in zip(np.indices(brain.shape, np.float32, True), center, strict=True)
    )
    distance = np.sqrt(x**2 + (y / 1.2) ** 2 + z**2) + 1.4 * bumps(12) + 0.5 * bumps(36)

    def within(reach: Field | float) -> Field:
        return np.asarray(np.clip(reach - distance + 0.5, 0, 1) * brain * (radius_mm > 0))

    core = within(radius_mm)
    necrosis = np.minimum(core, within(radius_mm - 5 + 1.5 * bumps(28)))
    whole = np.maximum(core, within(radius_mm + 12 * white + 2 * bumps(14)) * (1 - fluid))
    sulci = (fluid > 0.15) & (ndimage.uniform_filter(white, 15) < 0.3)
    vessels = np.clip(1.3 - 3 * np.hypot(bumps(26), bumps(26)), 0, 1) * sulci * (1 - whole)
    healthy = [tissue * (1 - whole - vessels) for tissue in (fluid, gray, white)]
    shares = [*healthy, whole - core, core - necrosis, necrosis, vessels]
    images = {}
    for name, intensities in _INTENSITIES.items():
        clean = sum(share * level for share, level in zip(shares, intensities, strict=True))
        textured = clean * (1 + 0.03 * bumps(4) + 0.06 * whole * bumps(48))
        noisy = textured + _NOISE * rng.standard_normal(brain.shape, np.float32)
        images[name] = (noisy.clip(1) * (brain > 0)).astype(np.int16)
    mask = np.select([necrosis > 0.5, core > 0.5, whole > 0.5], [1, 3, 2]).astype(np.uint8)
    return SimulatedStudy(images, mask, affine)


@cache
def _tissues() -> tuple[Field, Field, Field, NDArray[np.float64]]:
    """The share of fluid, gray and white matter in each voxel, and the template's affine."""
    nilearn = find_spec("nilearn")  # importing it would take seconds
    if nilearn is None or nilearn.origin is None:
        raise NeuroserveError(
            "The simulated scan needs the brain template in nilearn. Run: pip install nilearn"
        )
    folder = Path(nilearn.origin).parent / "datasets" / "data"
    t1, gray, white = (
        nib.Nifti1Image.from_filename(
            folder / f"mni_icbm152_{name}_tal_nlin_sym_09a_converted.nii.gz"
        )
        for name in ("t1", "gm", "wm")
    )
    brain = np.asarray(t1.dataobj) > 0
    matter: list[NDArray[Any]] = [image.get_fdata(dtype=np.float32) for image in (gray, white)]
    matter = [np.ascontiguousarray(share / share.max() * brain) for share in matter]
    return np.clip(brain - matter[0] - matter[1], 0, 1), matter[0], matter[1], t1.affine
