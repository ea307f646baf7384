"""Simulated inputs of a usual size, or `times` as many pixels, voxels, rows or files."""

from functools import cached_property
from pathlib import Path

import nibabel as nib
import numpy as np
from PIL import Image

from neuroserve.simulation import SimulatedStudy, simulate_study
from neuroserve_server.imaging.grid import resize
from tests.dicom import scanner
from tests.support import workbook_bytes


class Inputs:
    def __init__(self, folder: Path, times: int) -> None:
        self._folder, self._times, self._rng = folder, times, np.random.default_rng(times)
        self._whole = simulate_study((25, -35, 30), 17, seed=11)
        folder.mkdir()

    def picture(self, suffix: str) -> Path:
        side = round(512 * self._times**0.5)
        pixels = resize(np.rot90(self._whole.images["t1c"][:, :, 102])[None], (1, side, side))[0]
        pixels = (pixels + self._rng.normal(0, 12, pixels.shape)).clip(0, 1500)
        pixels = pixels.astype("u2") if suffix == ".tif" else (pixels / 6).astype("u1")
        Image.fromarray(pixels).save(path := self._folder / f"slice{suffix}")
        return path

    @cached_property
    def pictures(self) -> Path:
        (folder := self._folder / "pictures").mkdir()
        for number in range(20 * self._times):
            pixels = np.rot90(self._whole.images["t1c"][:, :, 60 + number % 70]) / 6
            image = Image.fromarray(pixels.clip(0, 255).astype("u1")).resize((512, 512))
            image.save(folder / f"{number}.jpg")
        return folder

    @cached_property
    def _study(self) -> SimulatedStudy:
        """T1c and FLAIR, as fine as it takes."""
        shape = np.rint(np.multiply(self._whole.mask.shape, self._times ** (1 / 3))).astype(int)
        images = {name: resize(self._whole.images[name], (*shape,)) for name in ("t1c", "flair")}
        scale = np.diag([*np.divide(self._whole.mask.shape, shape), 1])
        return SimulatedStudy(
            images, np.zeros((1, 1, 1), "u1"), self._whole.index_to_ras_mm @ scale
        )

    @cached_property
    def nifti(self) -> Path:
        self._study.save(self._folder / "nifti")
        return self._folder / "nifti"

    @cached_property
    def dicom(self) -> Path:
        for number, (name, title) in enumerate({"t1c": "T1 post", "flair": "FLAIR"}.items(), 1):
            series = scanner.head(self._study, name, 1, number=number, title=title)
            scanner.save(series, self._folder / "dicom")
        return self._folder / "dicom"

    @cached_property
    def t1(self) -> Path:
        image = resize(self._whole.images["t1"], self._study.images["t1c"].shape)
        return self._saved("head_t1.nii", image, self._study.index_to_ras_mm)

    @cached_property
    def gappy_volume(self) -> Path:
        image = self._study.images["flair"].astype("f4")
        image[:, :, 50::25] = np.nan
        return self._saved("gappy.nii", image, self._study.index_to_ras_mm)

    @cached_property
    def gappy_frames(self) -> Path:
        head, frames = self._whole.images["t2"][::4, ::4, ::8].astype("f4"), 40 * self._times
        image = head[..., None] * (1 + 0.02 * self._rng.normal(size=(*head.shape, frames)))
        image[..., 7::20] = np.nan
        return self._saved("bold.nii", image.astype("f4"), np.diag([4.0, 4, 8, 1]))

    def table(self, suffix: str) -> Path:
        """Twelve drifting variables, with a gap in one cell of ten."""
        values = self._rng.normal(size=(2000 * self._times, 4)).cumsum(0)
        values = values @ self._rng.normal(size=(4, 12))
        values += self._rng.normal(size=values.shape)
        cells = np.where(self._rng.random(values.shape) < 0.1, None, values.round(2))
        return self._table(f"table{suffix}", [[f"x{n}" for n in range(12)], *cells.tolist()])

    @cached_property
    def records(self) -> Path:
        rows = self._rng.integers([20, 0, 0, 0], [90, 2, 2, 2], (1000 * self._times, 4))
        header = ["Age_at_diagnosis", "IDH1", "PTEN", "ATRX"]
        return self._table("records.csv", [header, *rows.tolist()])

    def _saved(self, name: str, voxels: np.ndarray, index_to_ras_mm: np.ndarray) -> Path:
        nib.save(nib.Nifti1Image(voxels, index_to_ras_mm), self._folder / name)
        return self._folder / name

    def _table(self, name: str, rows: list[list]) -> Path:
        lines = (",".join("" if cell is None else str(cell) for cell in row) for row in rows)
        content = workbook_bytes(rows) if name.endswith(".xlsx") else "\n".join(lines).encode()
        (self._folder / name).write_bytes(content)
        return self._folder / name
