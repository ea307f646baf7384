"""Send cases to a server as a user would, and score the answers."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from neuroserve import CallError, Client, mask_array
from neuroserve.v1 import service_pb2, transfer_pb2
from neuroserve_server.imaging.regions import REGION_VALUES, MaskValue, Region
from neuroserve_server.imaging.study import Sequence
from neuroserve_server.models.labels import NO_TUMOR, UNCERTAIN
from neuroserve_server.models.manifest import VIT_MEMBER, Score
from neuroserve_training.errors import DataError
from neuroserve_training.evaluation import statistics
from neuroserve_training.index import Case
from neuroserve_training.prepare import MaskValues, read_regions
from neuroserve_training.progress import track
from neuroserve_training.reading import inputs_for
from neuroserve_training.split import split_unit

_CASES_AT_ONCE = 2
SCORED_VALUES = REGION_VALUES | {  # a core is scored as all but edema
    Region.CORE: (*REGION_VALUES[Region.CORE], MaskValue.UNDIVIDED)
}


@dataclass(frozen=True)
class Observation:
    """One case's part in one measure."""

    measure: str
    value: Any
    statistic: statistics.Statistic = np.mean


@dataclass(frozen=True)
class Examiner:
    client: Client
    mask_values: MaskValues | None = None
    thorough: bool = False
    model: str = ""
    outlines: bool = True  # false for a model that only classifies
    no_tumor_label: str = NO_TUMOR

    def score(self, cases: list[Case]) -> list[Score]:
        with ThreadPoolExecutor(_CASES_AT_ONCE) as pool:
            seen = list(track("Scoring", pool.map(lambda c: list(self.observe(c)), cases), cases))
        return summarize(list(zip(cases, seen, strict=True)))

    def observe(self, case: Case) -> Iterator[Observation]:
        if not self.outlines:
            yield from _of_label(case, self._classify(case), self.no_tumor_label)
            return
        truth = read_regions(case, self.mask_values)
        # A lone image goes unnamed, as a picture from a user does.
        answer = self._segment(case, list(case.images), named=len(case.images) > 1)
        if case.label:
            yield from _of_label(case, answer, self.no_tumor_label)
        for region, true in truth.items():
            overlap = region_dice(answer, region, true)
            yield Observation(f"mean Dice, {region}", overlap)
            if region is Region.WHOLE:
                yield Observation(f"median Dice, {region}", overlap, np.median)
        for sequence in filter(None, case.images):
            alone = (
                answer if len(case.images) == 1 else self._segment(case, [sequence], named=False)
            )
            guess = transfer_pb2.Sequence.Name(alone.classification.series[0].sequence)
            yield Observation("sequence guessed right", guess == f"SEQUENCE_{sequence.name}")
            region = Region.CORE if sequence is Sequence.T1C else Region.WHOLE
            if alone is not answer and region in truth and sequence is not Sequence.T1:
                measure = f"mean Dice, {region}, {sequence.title_text} alone"
                yield Observation(measure, region_dice(alone, region, truth[region]))

    def _segment(
        self, case: Case, sequences: list[Sequence | None], *, named: bool
    ) -> service_pb2.SegmentResponse:
        inputs = [file for s in sequences for file in inputs_for(case, s, named=named)]
        try:
            return self.client.segment(
                inputs, outputs=["mask_array"], thorough=self.thorough, model=self.model
            )
        except CallError as error:
            raise DataError(f"{case.first_image}: {error}") from None

    def _classify(self, case: Case) -> service_pb2.SegmentResponse:
        inputs = [file for s in case.images for file in inputs_for(case, s, named=True)]
        try:
            answer = self.client.classify(inputs, thorough=self.thorough, model=self.model)
            return service_pb2.SegmentResponse(classification=answer.classification)
        except CallError as error:
            raise DataError(f"{case.first_image}: {error}") from None


def region_dice(
    answer: service_pb2.SegmentResponse, region: Region, true: NDArray[np.bool_]
) -> float:
    mask = mask_array(answer)
    if mask.squeeze().shape != true.squeeze().shape:
        raise DataError("A mask is not on the grid of its case's reference image.")
    return statistics.dice(np.isin(mask, SCORED_VALUES[region]).reshape(true.shape), true)


def _of_label(
    case: Case, answer: service_pb2.SegmentResponse, healthy: str
) -> Iterator[Observation]:
    found, true = answer.classification, healthy if case.label == NO_TUMOR else case.label
    if true == healthy:
        clean = found.label in (healthy, UNCERTAIN) and not answer.measurements.lesions
        yield Observation("empty mask and no tumor label", clean)
    else:
        yield Observation(f"called {NO_TUMOR}", found.label == healthy)
    yield Observation("accuracy", found.label == true)
    for vote in found.votes:
        where = ", where it is asked" if vote.member == VIT_MEMBER else ""
        yield Observation(f"accuracy of the {vote.member}{where}", vote.label == true)
    confidence, likeliest = max((p, label) for label, p in found.probabilities.items())
    pair = confidence, likeliest == true
    yield Observation("calibration error", pair, statistics.calibration_error)
    if case.grade:
        pair = case.grade == "high", found.grade == case.grade
        yield Observation("grade, balanced accuracy", pair, statistics.balanced_accuracy)


def summarize(observed: list[tuple[Case, list[Observation]]]) -> list[Score]:
    measures: dict[str, list[tuple[Case, Observation]]] = {}
    for case, observations in observed:
        for seen in observations:
            measures.setdefault(f"{case.data_set}: {seen.measure}", []).append((case, seen))
    scores = []
    for name, pairs in measures.items():
        cases = [case for case, _ in pairs]
        value, low, high = (
            round(float(figure), 4)
            for figure in statistics.estimate(
                [seen.value for _, seen in pairs],
                [case.patient or case.first_image for case in cases],
                pairs[0][1].statistic,
            )
        )
        scores.append(Score(name=name, value=value, low=low, high=high, split_by=split_unit(cases)))
    return scores
