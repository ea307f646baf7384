"""What the blocking and the asyncio client share: requests and chunks."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Generic, TypedDict, TypeVar

import grpc

from neuroserve.errors import CallError
from neuroserve.inputs import Source, inputs_of, records_of, series_choices
from neuroserve.v1 import service_pb2 as pb
from neuroserve.v1.impute_pb2 import ImputeResponse, ImputeVolumeRequest
from neuroserve.v1.transfer_pb2 import Input, OutputKind, ReportReference

CHUNK_BYTES = 2**20
DEFAULT_TIMEOUT_SECONDS = 300.0
HEADER_BYTES = 2**17
_MOST_HEADERS = 100

_Part = TypeVar("_Part", pb.ClassifyVolumeRequest, pb.SegmentVolumeRequest)
_AnyPart = TypeVar(
    "_AnyPart", pb.ClassifyVolumeRequest, pb.SegmentVolumeRequest, ImputeVolumeRequest
)
_Answer = TypeVar("_Answer", pb.SegmentResponse, ImputeResponse)
OnStage = Callable[[str], None]


class ClassifyOptions(TypedDict, total=False):
    sequence: str | None  # t1, t1c, t2 or flair, for inputs that do not name theirs
    series: Mapping[str, str | None]  # DICOM series number or UID: its sequence, or None to skip
    model: str
    thorough: bool
    timeout: float  # seconds, retries included
    stream: bool  # by default, a case streams if it is larger than one chunk


class SegmentOptions(ClassifyOptions, total=False):
    method: str
    outputs: Iterable[str]  # mask, mask_array, overlay, report, dicom_seg, dicom_sr, memberships
    seeds: Iterable[Iterable[int]]  # for region-growing, each ([slice,] row, column)
    predecessor: ReportReference | None  # the DICOM SR that this one replaces
    on_stage: OnStage  # told each stage of a streamed call as it begins


class Upload:
    """One case, ready to be sent, and sent again."""

    def __init__(self, inputs: list[Input], stream: bool | None) -> None:
        self.inputs = inputs
        self.size_bytes = sum(len(item.content) for item in inputs)
        self.streams = self.size_bytes > CHUNK_BYTES if stream is None else stream

    def chunks(self, part: type[_AnyPart], chunk_bytes: int = CHUNK_BYTES) -> Iterator[_AnyPart]:
        for item in self.inputs:
            content, array = item.content, item.array if item.HasField("array") else None
            yield part(
                input=Input(content=content[:chunk_bytes], sequence=item.sequence, array=array)
            )
            for offset in range(chunk_bytes, len(content), chunk_bytes):
                yield part(more=content[offset : offset + chunk_bytes])


def check_options(given: Iterable[str], known: Iterable[str]) -> None:
    if unknown := set(given).difference(known):
        raise TypeError(f"Unknown option: {', '.join(sorted(unknown))}")


class Request(Upload):
    """A case to analyze, with its options."""

    def __init__(self, source: Source, given: ClassifyOptions | SegmentOptions) -> None:
        options = SegmentOptions(**given)
        check_options(options, SegmentOptions.__optional_keys__)
        self.records = records_of(source)
        inputs = [] if self.records else inputs_of(source, options.get("sequence"))
        super().__init__(inputs, False if self.records else options.get("stream"))
        self.options = pb.Options(
            model=options.get("model", ""),
            thorough=options.get("thorough", False),
            method=options.get("method", ""),
            series=series_choices(options.get("series", {})),
            predecessor=options.get("predecessor"),
            seeds=[pb.Seed(index=seed) for seed in options.get("seeds", ())],
            outputs=[
                OutputKind.Value(f"OUTPUT_KIND_{k.upper()}") for k in options.get("outputs", ())
            ],
        )

    def to_classify(self) -> pb.ClassifyRequest:
        return pb.ClassifyRequest(inputs=self.inputs, options=self.options, records=self.records)

    def parts(self, part: type[_Part], chunk_bytes: int = CHUNK_BYTES) -> Iterator[_Part]:
        yield part(start=pb.Start(size_bytes=self.size_bytes, options=self.options))
        yield from self.chunks(part, chunk_bytes)

    def not_analyzed(self, reason: str) -> pb.ReportNotAnalyzedRequest:
        """With the headers of files from all over the study, few enough for one message."""
        spread = self.inputs[:: 1 + len(self.inputs) // _MOST_HEADERS]
        headers = [Input(content=item.content[:HEADER_BYTES]) for item in spread]
        return pb.ReportNotAnalyzedRequest(inputs=headers, options=self.options, reason=reason)


def as_unary(answer: pb.ClassifyVolumeResponse) -> pb.ClassifyResponse:
    return pb.ClassifyResponse(
        classification=answer.classification, info=answer.info, records=answer.records
    )


class Assembler(Generic[_Answer]):
    """Puts a streamed answer back together."""

    def __init__(self, empty: _Answer, on_stage: OnStage | None) -> None:
        self._on_stage = on_stage
        self._answer: _Answer = empty
        self._chunks: list[list[bytes]] = []

    def add(self, part: Any) -> None:
        """Takes the next message of the stream that answers with this type."""
        match part.WhichOneof("part"):
            case "progress" if self._on_stage:
                self._on_stage(part.progress.stage)
            case "output":
                self._answer.outputs.append(part.output)
                self._chunks.append([part.output.content])
            case "more":
                self._chunks[-1].append(part.more)
            case "summary":
                self._answer.MergeFrom(part.summary)

    def answer(self) -> _Answer:
        if not self._answer.HasField("info"):
            raise CallError(grpc.StatusCode.DATA_LOSS, "The answer ended before its summary.")
        for output, chunks in zip(self._answer.outputs, self._chunks, strict=True):
            output.content = b"".join(chunks)
        return self._answer
