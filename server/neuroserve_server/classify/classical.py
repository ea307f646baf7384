"""One classifier on features of single slices, as `neuroserve-train compare` exports it."""

from dataclasses import dataclass

import numpy as np

from neuroserve_server.classify.features import pixels, texture
from neuroserve_server.classify.verdict import NOT_BRAIN_MRI
from neuroserve_server.errors import InputError
from neuroserve_server.findings import RESEARCH_USE
from neuroserve_server.imaging.scan import Prepared, plane
from neuroserve_server.imaging.study import LeftOut, Study
from neuroserve_server.models.bundle import ClassicalBundle
from neuroserve_server.models.labels import UNCERTAIN
from neuroserve_server.models.reader import SliceReader
from neuroserve_server.trace import Stage


@dataclass(frozen=True)
class Opinion:
    bundle: ClassicalBundle
    label: str
    probabilities: dict[str, float]
    uncertain_reason: str
    warnings: list[str]
    left_out: list[LeftOut]

    @property
    def scope(self) -> str:
        labels = ", ".join(self.bundle.manifest.labels)
        return f"A baseline for comparison. It only chooses among: {labels}. {RESEARCH_USE}"


def classify_slices(study: Study, bundle: ClassicalBundle, reader: SliceReader) -> Opinion:
    manifest = bundle.manifest
    if not all(series.volume.is_slice for series in study.series):
        raise InputError("This model reads single slices. Send one, or name another model.")
    reader.trace.begin(Stage.PREPROCESS)
    images = [plane(one.image, one.grid.planes[0], 0) for one in map(Prepared.of, study.series)]
    reader.trace.begin(Stage.INFER)
    readings = list(reader.map(reader.read, (image[None] for image in images)))
    if manifest.features == "embedding":
        rows = np.array([reading.embedding for reading in readings])
    else:
        rows = np.array(list(map(pixels if manifest.features == "pixels" else texture, images)))
    votes = bundle.classifier.last_output(rows[:, manifest.columns or slice(None)])
    # Healthy slices do not outvote a tumor.
    healthy = manifest.no_tumor_label
    weights = [0.001 if manifest.labels[vote.argmax()] == healthy else 1 for vote in votes]
    chances = dict(zip(manifest.labels, np.average(votes, 0, weights).tolist(), strict=True))
    second, first = sorted(chances, key=chances.__getitem__)[-2:]
    reason = ""
    if np.average([one.brain_mri for one in readings], 0, weights) < manifest.brain_mri_probability:
        reason = NOT_BRAIN_MRI
    elif chances[first] - chances[second] <= manifest.close_vote_margin:
        reason = f"The vote between {first} and {second} is close."
    label = UNCERTAIN if reason else first
    return Opinion(bundle, label, chances, reason, list(study.warnings), list(study.left_out))
