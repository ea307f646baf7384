"""The RPCs. Unary and streamed calls differ only in how the case arrives and the answer leaves."""

from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from queue import SimpleQueue
from typing import Any, Generic, TypeVar

from grpc import ServicerContext

from neuroserve.v1 import service_pb2 as pb
from neuroserve.v1.impute_pb2 import (
    ImputeRequest,
    ImputeResponse,
    ImputeVolumeRequest,
    ImputeVolumeResponse,
)
from neuroserve.v1.service_pb2_grpc import NeuroserveServiceServicer
from neuroserve.v1.transfer_pb2 import Progress
from neuroserve_server.classify.records import Record
from neuroserve_server.engine import Engine, Options
from neuroserve_server.filling.job import File, FillOptions
from neuroserve_server.formats.reading import Input
from neuroserve_server.formats.writing import Output, OutputKind, write_outputs
from neuroserve_server.rpc import answers, converters, impute_converters, streams
from neuroserve_server.rpc.admission import Admission
from neuroserve_server.rpc.calls import call
from neuroserve_server.trace import Stage, Trace

Stages = SimpleQueue[Stage | None]
_Options = TypeVar("_Options")
_Part = TypeVar("_Part")
_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Case(Generic[_Options]):
    inputs: list[Input]
    options: _Options
    records: list[Record] = field(default_factory=list)


class Servicer(NeuroserveServiceServicer):
    def __init__(self, engine: Engine, admission: Admission) -> None:
        self._engine = engine
        self._admission = admission

    def Classify(
        self, request: pb.ClassifyRequest, context: ServicerContext
    ) -> pb.ClassifyResponse:
        with (
            call("Classify", context) as trace,
            self._whole(request, converters.options_of) as case,
        ):
            case.records.extend(record.values for record in request.records)
            return self._classify(case, trace)

    def ClassifyVolume(
        self, request_iterator: Iterator[pb.ClassifyVolumeRequest], context: ServicerContext
    ) -> pb.ClassifyVolumeResponse:
        with (
            call("ClassifyVolume", context) as trace,
            self._streamed(request_iterator, converters.options_of) as case,
        ):
            answer = self._classify(case, trace)
            return pb.ClassifyVolumeResponse(
                classification=answer.classification, info=answer.info, records=answer.records
            )

    def Segment(self, request: pb.SegmentRequest, context: ServicerContext) -> pb.SegmentResponse:
        with call("Segment", context) as trace, self._whole(request, converters.options_of) as case:
            answer, outputs = self._segment(case, trace)
            answer.outputs.extend(map(converters.output_message, outputs))
            return answer

    def SegmentVolume(
        self, request_iterator: Iterator[pb.SegmentVolumeRequest], context: ServicerContext
    ) -> Iterator[pb.SegmentVolumeResponse]:
        stages: Stages = SimpleQueue()
        with (
            call("SegmentVolume", context, stages.put) as trace,
            self._streamed(request_iterator, converters.options_of) as case,
        ):
            part = pb.SegmentVolumeResponse
            answer, outputs = yield from _progress(part, stages, lambda: self._segment(case, trace))
            yield from streams.answer_parts(part, converters.output_message, outputs)
            yield part(summary=answer)

    def Impute(self, request: ImputeRequest, context: ServicerContext) -> ImputeResponse:
        with (
            call("Impute", context) as trace,
            self._whole(request, impute_converters.options_of) as case,
        ):
            answer, files = self._impute(case, trace)
            answer.outputs.extend(map(impute_converters.output_message, files))
            return answer

    def ImputeVolume(
        self, request_iterator: Iterator[ImputeVolumeRequest], context: ServicerContext
    ) -> Iterator[ImputeVolumeResponse]:
        stages: Stages = SimpleQueue()
        with (
            call("ImputeVolume", context, stages.put) as trace,
            self._streamed(request_iterator, impute_converters.options_of) as case,
        ):
            part = ImputeVolumeResponse
            answer, files = yield from _progress(part, stages, lambda: self._impute(case, trace))
            yield from streams.answer_parts(part, impute_converters.output_message, files)
            yield part(summary=answer)

    def ReportNotAnalyzed(
        self, request: pb.ReportNotAnalyzedRequest, context: ServicerContext
    ) -> pb.ReportNotAnalyzedResponse:
        with (
            call("ReportNotAnalyzed", context) as trace,
            self._whole(request, converters.options_of) as case,
        ):
            with self._turn(case, trace):
                report = self._engine.report_not_analyzed(case.inputs, request.reason, case.options)
            return pb.ReportNotAnalyzedResponse(report=converters.output_message(report))

    def ListModels(
        self, request: pb.ListModelsRequest, context: ServicerContext
    ) -> pb.ListModelsResponse:
        with call("ListModels", context):
            return pb.ListModelsResponse(models=map(answers.model, self._engine.bundles.values()))

    @contextmanager
    def _whole(
        self, request: Any, options_of: Callable[[Any], _Options]
    ) -> Iterator[Case[_Options]]:
        streams.check_count(len(request.inputs), self._engine.limits)
        inputs = [converters.input_of(message) for message in request.inputs]
        with self._admission.place(_size_bytes(inputs)):
            yield Case(inputs, options_of(request.options))

    @contextmanager
    def _streamed(
        self, parts: Iterator[Any], options_of: Callable[[Any], _Options]
    ) -> Iterator[Case[_Options]]:
        start = streams.start_of(parts)
        options = options_of(start.options)
        with self._admission.place(start.size_bytes):
            yield Case(
                streams.receive_inputs(parts, start.size_bytes, self._engine.limits), options
            )

    def _turn(self, case: Case[Any], trace: Trace) -> AbstractContextManager[None]:
        return self._admission.turn(_size_bytes(case.inputs), trace)

    def _classify(self, case: Case[Options], trace: Trace) -> pb.ClassifyResponse:
        with self._turn(case, trace):
            found = self._engine.classify(case.inputs, case.records, case.options, trace)
            return answers.classify_response(found, trace)

    def _segment(
        self, case: Case[Options], trace: Trace
    ) -> tuple[pb.SegmentResponse, list[Output]]:
        with self._turn(case, trace):
            findings = self._engine.segment(case.inputs, case.options, trace)
            default = OutputKind.MASK_ARRAY if case.inputs[0].array else OutputKind.MASK
            kinds = case.options.outputs or [default]
            outputs = list(write_outputs(findings, kinds, case.options.provenance))
            measurements = converters.measurements(findings)
        answer = pb.SegmentResponse(
            classification=converters.classification(findings),
            measurements=measurements,
            info=converters.call_info(findings, trace),
        )
        return answer, outputs

    def _impute(self, case: Case[FillOptions], trace: Trace) -> tuple[ImputeResponse, list[File]]:
        with self._turn(case, trace):
            filled = self._engine.impute(case.inputs, case.options, trace)
        return impute_converters.summary(filled, case.options, trace), filled.files


def _progress(
    part: Callable[..., _Part], stages: Stages, work: Callable[[], _Result]
) -> Generator[_Part, None, _Result]:
    """Does the work aside, so that this thread can send each stage as it begins."""
    with ThreadPoolExecutor(1) as aside:
        result = aside.submit(work)
        result.add_done_callback(lambda _: stages.put(None))
        while stage := stages.get():
            yield part(progress=Progress(stage=stage.value))
        return result.result()


def _size_bytes(inputs: list[Input]) -> int:
    return sum(len(item.content) for item in inputs)
