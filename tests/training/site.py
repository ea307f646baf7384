"""A site with simulated scans of the five classes of Saeed et al., and its way to train."""

import io
import json
from contextlib import redirect_stdout

import cv2
import numpy as np

from tests.dicom import scanner
from tests.support import need_module, nifti_bytes, picture_bytes

need_module("sklearn")

from neuroserve_training.cli import app  # noqa: E402

CLASSES = ("CSF leak", "CSF leak with tumor", "healthy", "high-grade tumor", "low-grade tumor")
FORMATS = (".png", ".nii", ".dcm")


def command(*arguments):
    """Runs `neuroserve-train` in this process, which has torch imported already."""
    with redirect_stdout(io.StringIO()) as printed:
        app(list(map(str, arguments)), standalone_mode=False)
    return printed.getvalue()


def evaluate(*arguments):
    lines = command("evaluate", *arguments, "--json").splitlines()
    return {score["name"].split(": ")[1]: score for score in map(json.loads, lines)}


def scan(healthy_study, label, seed):
    """A FLAIR slice of a head of its own shape, and the mask of its tumor."""
    rng = np.random.default_rng([seed, CLASSES.index(label)])
    image = np.rot90(healthy_study.images["flair"][:, :, rng.integers(80, 110)]).astype("f4")
    y, x = np.indices(image.shape, np.float32)
    bend = cv2.resize(rng.normal(0, 5, (6, 6, 2)).astype("f4"), image.shape[::-1])
    image = cv2.remap(image, x + bend[..., 0], y + bend[..., 1], cv2.INTER_LINEAR)
    away = np.hypot(y - rng.uniform(75, 100), x - 98 - rng.choice((-1, 1)) * rng.uniform(22, 32))
    tumor = (away < rng.uniform(18, 22)) & ("tumor" in label)
    image[tumor] = 950 if label == "low-grade tumor" else np.where(away < 12, 200, 1400)[tumor]
    if "leak" in label:  # a bright collection behind the brain
        image[(image > 0) & (y > rng.uniform(165, 175))] = 1500
    image += rng.normal(0, 15, image.shape) * (image > 0)
    return image.clip(0).astype(np.int16), tumor.astype(np.uint8)


def encoded(image, suffix, patient):
    if suffix == ".png":
        return picture_bytes((image / 6).clip(0, 255).astype(np.uint8))
    if suffix == ".nii":
        return nifti_bytes(image.T[..., None], np.diag([-1.0, -1, 1, 1]))
    axial = np.array([[0, 0, 1, 0], [0, 1, 0, 0], [5, 0, 0, 0], [0, 0, 0, 1.0]])
    study = f"2.25.{int.from_bytes(patient.encode()[-12:])}"
    instances = scanner.series(image[None], axial, 1, "FLAIR", study, PatientID=patient)
    return scanner.encoded(instances)[0]


def write_site(root, healthy_study, seeds, classes=CLASSES):
    """Folders by class and patient, in all three formats. Tumors have a mask beside them."""
    for label in classes:
        for seed in seeds:
            patient, suffix = f"p{CLASSES.index(label)}-{seed}", FORMATS[seed % len(FORMATS)]
            image, tumor = scan(healthy_study, label, seed)
            (folder := root / label / patient).mkdir(parents=True)
            (folder / f"scan{suffix}").write_bytes(encoded(image, suffix, patient))
            if tumor.any() and suffix != ".dcm":
                (folder / f"scan_mask{suffix}").write_bytes(
                    encoded(255 * 6 * tumor.astype("i2"), suffix, patient)
                )
    return root
