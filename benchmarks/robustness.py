"""Does the model see the tumor, or the data set? Altered cases through the RPCs.

python benchmarks/robustness.py DATA [--validation] [--models DIR]
"""

import argparse
import io
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

from neuroserve import Client, array_input, file_input, mask_array
from neuroserve.cli.tables import print_scores
from neuroserve_server.imaging.grid import resize
from neuroserve_server.imaging.head import TISSUE_LEVEL
from neuroserve_server.imaging.regions import BRAIN, WHOLE
from neuroserve_server.imaging.study import Sequence
from neuroserve_server.imaging.volume import Geometry
from neuroserve_training.cnn.anatomy import put_in_skull
from neuroserve_training.evaluation.scores import Observation, summarize
from neuroserve_training.evaluation.statistics import dice
from neuroserve_training.index import Case, read_data_set
from neuroserve_training.prepare import prepare, read_mask, read_volume
from neuroserve_training.progress import track
from neuroserve_training.split import split

_SLICE_PIXEL_MM = 0.49


def jpeg(pixels: NDArray[np.float32], quality: int) -> bytes:
    buffer = io.BytesIO()
    Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(buffer, "JPEG", quality=quality)
    return buffer.getvalue()


def altered_slice(client: Client, case: Case) -> Iterator[Observation]:
    pixels = read_volume(case.first_image).voxels
    coarse = tuple(max(1, round(size * _SLICE_PIXEL_MM / 2)) for size in pixels.shape)
    label = client.classify(resize(resize(pixels, coarse), pixels.shape)[0]).classification.label
    yield Observation("2 mm pixels, accuracy", label == case.label)
    yield Observation("2 mm pixels, called no_tumor", label == "no_tumor")
    rng = np.random.default_rng(0)
    bias = np.linspace(0.7, 1.3, pixels.shape[2]) * 2
    worn = jpeg(pixels[0] * bias + rng.normal(0, 6, pixels.shape[1:]), 30)
    label = client.classify(worn).classification.label
    yield Observation("overexposed, biased, noisy JPEG, accuracy", label == case.label)


def several_slices(client: Client, cases: list[Case]) -> Iterator[Observation]:
    answer = client.classify([case.first_image for case in cases], stream=True)
    yield Observation(
        "a patient's pictures, accuracy", answer.classification.label == cases[0].label
    )
    slices = [read_volume(case.first_image).voxels for case in cases]
    stack = np.concatenate([pixels for pixels in slices if pixels.shape == slices[0].shape])
    spacing = (6, _SLICE_PIXEL_MM, _SLICE_PIXEL_MM)
    label = client.classify(
        array_input(stack, spacing_mm=spacing), stream=True
    ).classification.label
    yield Observation("the same stacked as a volume, accuracy", label == cases[0].label)


def free_slices(client: Client, case: Case) -> Iterator[Observation]:
    """Every slice that the mask leaves empty and in which the head is of some size."""
    if Sequence.T1C not in case.images or case.mask is None:
        return
    voxels, mask = read_volume(case.images[Sequence.T1C]).voxels, read_mask(case.mask)
    head = (voxels > voxels.mean()).sum((1, 2))
    for pixels in voxels[~mask.any((1, 2)) & (head > 0.25 * head.max())]:
        label = client.classify(pixels).classification.label
        yield Observation("tumor-free T1c slices called no_tumor", label == "no_tumor")


def as_scanned(client: Client, case: Case, processed: Case) -> Iterator[Observation]:
    assert processed.mask
    true_ml = np.count_nonzero(read_mask(processed.mask)) / 1000
    answer = client.segment([file_input(path, name) for name, path in case.images.items()])
    error = abs(answer.measurements.volumes_ml.get("whole", 0) / true_ml - 1)
    yield Observation("largest error of the whole volume", error, np.max)


def t2_with_skull(client: Client, case: Case, healthy: Case) -> Iterator[Observation]:
    glioma, host = prepare(case), prepare(healthy)
    brain = np.pad(glioma.masks[BRAIN], 24)
    (box,) = ndimage.find_objects(host.masks[BRAIN].astype(np.uint8))
    scale = np.array([span.stop - span.start for span in box]) / glioma.shape
    offset = np.array([span.start for span in box]) - 24 * scale
    head, head_brain = (
        ndimage.affine_transform(part.astype(np.float32), scale, offset, brain.shape, order=1)
        for part in (host.images[Sequence.T1] / TISSUE_LEVEL, host.masks[BRAIN])
    )
    t2 = np.pad(glioma.images[Sequence.T2] / TISSUE_LEVEL, 24)
    side = max(brain.shape[1:])
    square = [(0, 0), *((0, side - size) for size in brain.shape[1:])]
    parts = [
        torch.tensor(np.pad(p, square), dtype=torch.float32) for p in (t2, brain, head, head_brain)
    ]
    slices = []
    for index in range(0, len(t2), 5):
        torch.manual_seed(0)  # one skull for all slices
        slices.append(
            put_in_skull(
                *(
                    part[index, None, None].expand(1, n, -1, -1)
                    for part, n in zip(parts, (4, 1, 1, 1), strict=True)
                )
            )[0, Sequence.T2.channel].numpy()
        )
    geometry = Geometry.unoriented((5, 1, 1)).index_to_lps_mm
    mask = mask_array(client.segment(array_input(np.array(slices), "t2", index_to_lps_mm=geometry)))
    truth = np.pad(np.pad(glioma.masks[WHOLE], 24), square)[::5]
    yield Observation("mean Dice, whole, 5 mm T2 in a simulated skull", dice(mask > 0, truth))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--validation", action="store_true", help="fold 1, not fold 0")
    parser.add_argument("--models", type=Path)
    arguments = parser.parse_args()

    def cases(name: str) -> list[Case]:
        parts = split(read_data_set(arguments.data / name))
        return parts.validation if arguments.validation else parts.test

    by_patient: dict[str | None, list[Case]] = defaultdict(list)
    for case in cases("tumor-slices"):
        if case.label != "glioma":
            by_patient[case.patient].append(case)
    gliomas = {case.patient: case for case in read_data_set(arguments.data / "glioma")}
    scanned = read_data_set(arguments.data / "glioma-as-scanned")
    with Client(models=arguments.models) as client:
        checks = [
            *((case, altered_slice(client, case)) for case in cases("tumor-slices")),
            *((own[0], several_slices(client, own)) for own in by_patient.values() if own[1:]),
            *((case, free_slices(client, case)) for case in cases("lower-grade")),
            *((c, as_scanned(client, c, gliomas[c.patient])) for c in cases("glioma-as-scanned")),
            *(
                (
                    replace(c, data_set="glioma-as-scanned, trained on"),
                    as_scanned(client, c, gliomas[c.patient]),
                )
                for c in scanned
                if c.fold != 0
            ),
            *((c, t2_with_skull(client, c, cases("healthy")[0])) for c in cases("glioma")),
        ]
        observed = [(case, list(check)) for case, check in track("Scoring", checks, checks)]
    print_scores(summarize(observed))


if __name__ == "__main__":
    main()
