"""Which calls a load test makes. Their messages are built once, before any clock runs."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import cycle
from typing import Any

from neuroserve import wire
from neuroserve.cases import PICTURE_SUFFIXES, find_cases
from neuroserve.dicom_files import is_dicom_file
from neuroserve.errors import CaseError, NeuroserveError
from neuroserve.imputing import ImputeRequest
from neuroserve.inputs import inputs_of
from neuroserve.load import phantom
from neuroserve.v1 import service_pb2 as pb
from neuroserve.v1.transfer_pb2 import Input

RPCS = pb.DESCRIPTOR.services_by_name["NeuroserveService"].methods_by_name
_MESSAGE_BYTES = 16 * 2**20 - 2**16  # what a server takes in one message


@dataclass(frozen=True)
class _Case:
    inputs: list[Input]
    name: str
    is_dicom: bool

    @property
    def size_bytes(self) -> int:
        return sum(len(item.content) for item in self.inputs)

    @property
    def is_large(self) -> bool:
        return self.size_bytes > wire.CHUNK_BYTES

    @property
    def is_table(self) -> bool:
        return self.name.endswith((".csv", ".tsv", ".txt", ".data", ".xlsx"))

    @property
    def is_picture(self) -> bool:
        return self.name.endswith(PICTURE_SUFFIXES)


@dataclass(frozen=True)
class Job:
    rpc: str
    messages: list[Any]


class Workload:
    """An endless mix of jobs: RPCs by their weights, and each one's cases in turn."""

    def __init__(self, mix: list[str], paths: list[str], options: wire.SegmentOptions) -> None:
        self._options = options
        self._given = [case for path in paths for case in _read(path)]
        self.weights = dict(map(_weighted, mix)) or self._natural_mix()
        self._jobs = {rpc: cycle(self._jobs_for(rpc)) for rpc in self.weights}

    def jobs(self) -> Iterator[Job]:
        """Each RPC is spread evenly, so that even a short run has the right shares."""
        credit, total = dict.fromkeys(self.weights, 0.0), sum(self.weights.values())
        while True:
            for rpc, weight in self.weights.items():
                credit[rpc] += weight
            rpc = max(credit, key=credit.__getitem__)
            credit[rpc] -= total
            yield next(self._jobs[rpc])

    def _natural_mix(self) -> dict[str, float]:
        """As `neuroserve classify` and `neuroserve impute` would send the cases."""
        rpcs = [
            ("Impute" if case.is_table else "Classify") + ("Volume" if case.is_large else "")
            for case in self._given
        ]
        return {rpc: rpcs.count(rpc) for rpc in rpcs} or {"Classify": 1}

    def _jobs_for(self, rpc: str) -> list[Job]:
        if rpc == "ListModels":
            return [Job(rpc, [pb.ListModelsRequest()])]
        cases = [case.inputs for case in self._suited_to(rpc)] if self._given else _generated(rpc)
        return [Job(rpc, self._messages(rpc, inputs)) for inputs in cases]

    def _messages(self, rpc: str, inputs: list[Input]) -> list[Any]:
        if rpc.startswith("Impute"):
            gaps = ImputeRequest(inputs, {})
            return list(gaps.parts()) if RPCS[rpc].client_streaming else [gaps.whole()]
        request, kind = wire.Request(inputs, self._options), getattr(pb, f"{rpc}Request")
        if rpc == "ReportNotAnalyzed":
            return [request.not_analyzed("This is a load test.")]
        if RPCS[rpc].client_streaming:
            return list(request.parts(kind))
        return [kind(inputs=request.inputs, options=request.options)]

    def _suited_to(self, rpc: str) -> list[_Case]:
        streams = RPCS[rpc].client_streaming
        if rpc == "ReportNotAnalyzed":
            cases = [case for case in self._given if case.is_dicom]
        else:
            cases = [
                case
                for case in self._given
                if not (case.is_picture if rpc.startswith("Impute") else case.is_table)
                and (streams or case.size_bytes < _MESSAGE_BYTES)
            ]
        if not cases and rpc.startswith("Classify"):  # then the tables are patient records
            cases = [case for case in self._given if case.is_table]
        if not cases:
            raise NeuroserveError(f"No PATH is a case of a kind and size that {rpc} takes.")
        return [case for case in cases if case.is_large == streams] or cases


def _generated(rpc: str) -> list[list[Input]]:
    match rpc:
        case "Classify" | "Segment":
            return [[phantom.slice_jpeg(seed)] for seed in range(8)]
        case "ClassifyVolume" | "SegmentVolume":
            return [phantom.study(0)]
        case "Impute":
            return [[phantom.table_with_gaps(seed)] for seed in range(8)]
        case "ImputeVolume":
            return [[phantom.scan_with_gaps(0)]]
    raise NeuroserveError(f"{rpc} needs a DICOM study as a PATH.")


def _read(path: str) -> list[_Case]:
    try:
        return [
            _Case(inputs_of(case), case.path.lower(), any(map(is_dicom_file, case.files)))
            for case in find_cases(path)
        ]
    except CaseError as error:
        raise CaseError(f"{path}: {error}") from None


def _weighted(text: str) -> tuple[str, float]:
    name, _, weight = text.partition("=")
    rpc = {rpc.lower(): rpc for rpc in RPCS}.get(name.strip().replace("-", "").lower())
    if rpc is None or (weight and not (weight.replace(".", "", 1).isdecimal() and float(weight))):
        raise NeuroserveError(
            f"Write --rpc as NAME or NAME=WEIGHT, with a positive weight. RPCs: {', '.join(RPCS)}."
        )
    return rpc, float(weight or 1)
