"""The regions that clusters form in each slice, and the SVM that says which are tumor."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from neuroserve_server.imaging.head import TISSUE_LEVEL
from neuroserve_server.imaging.study import Sequence
from neuroserve_server.models.sessions import Session
from neuroserve_server.segment.morphology import BRIDGE, SQUARE

CLUSTERS = 6
REVEALING = (Sequence.FLAIR, Sequence.T2, Sequence.T1C, Sequence.T1)  # the first shows most
_SURROUNDINGS = (21, 21)


@dataclass(frozen=True)
class Regions:
    numbers: NDArray[np.int32]  # row, column; 0 outside the brain
    features: NDArray[np.float32]  # a row for each region from 1 on; bundles depend on the columns


def regions_of(
    clusters: NDArray[np.uint8], image: NDArray[np.uint8], scores: NDArray[np.uint8]
) -> Regions:
    """Of one slice. `clusters` counts from 1, and `scores` is the network's for the tumor."""
    numbers, count = np.zeros(clusters.shape, np.int32), 0
    for cluster in range(1, CLUSTERS + 1):
        members = (clusters == cluster).view(np.uint8)
        thick = cv2.morphologyEx(members, cv2.MORPH_OPEN, BRIDGE)
        for part in (thick, members - thick):
            found, labels = cv2.connectedComponents(part, connectivity=4)
            np.add(labels, count, numbers, where=part > 0, casting="unsafe")
            count += found - 1
    brain = numbers > 0
    inside = numbers[brain] - 1
    area = np.bincount(inside, minlength=count)

    def mean(values: NDArray[np.generic]) -> NDArray[np.float64]:
        return np.asarray(np.bincount(inside, values[brain], count) / area)

    level, score = image / np.float32(TISSUE_LEVEL), scores / np.float32(255)
    brightness, near_score = mean(level), cv2.blur(score, (7, 7))
    tumor_level = (level * score).sum() / (score.sum() + 1)
    border = cv2.morphologyEx(clusters, cv2.MORPH_GRADIENT, SQUARE) > 0
    columns = (
        np.log(area) / 4,
        mean(border),
        mean(clusters) / CLUSTERS,
        brightness,
        np.sqrt(np.maximum(0, mean(level**2) - brightness**2)) * 10,
        brightness - mean(cv2.blur(level, _SURROUNDINGS)),
        np.abs(brightness - tumor_level),
        mean(score) * 3,
        mean(near_score) * 3,
    )
    return Regions(numbers, np.stack(columns, 1).astype(np.float32))


def tumor_regions(
    clusters: NDArray[np.uint8], image: NDArray[np.uint8], scores: NDArray[np.uint8], svm: Session
) -> NDArray[np.bool_]:
    """Of one slice, and possibly none."""
    if not clusters.any():
        return np.zeros(clusters.shape, bool)
    regions = regions_of(clusters, image, scores)
    is_tumor = svm.last_output(regions.features)[:, 1] > 0.5
    return np.asarray(np.append(False, is_tumor)[regions.numbers])
