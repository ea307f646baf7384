"""Between the messages of Impute and the server's own types."""

from dataclasses import asdict
from importlib.metadata import version
from typing import Any

from neuroserve.v1 import impute_pb2 as pb
from neuroserve.v1.transfer_pb2 import ArrayLayout, CallInfo
from neuroserve_server.errors import TooLargeError
from neuroserve_server.filling.job import File, Filled, FillOptions
from neuroserve_server.trace import Trace

_MOST_MARKERS = 50


def options_of(message: pb.ImputeOptions) -> FillOptions:
    if len(message.missing) > _MOST_MARKERS:
        raise TooLargeError(f"Name at most {_MOST_MARKERS} markers of a missing value.")
    given: dict[str, Any] = {
        field.name: tuple(value) if field.is_repeated else value
        for field, value in message.ListFields()
    }
    return FillOptions(**given)


def summary(filled: Filled, options: FillOptions, trace: Trace) -> pb.ImputeResponse:
    info = CallInfo(
        model=options.method,
        model_version=version("neuroserve"),
        warnings=filled.warnings,
        stage_seconds={stage.value: seconds for stage, seconds in trace.end().items()},
    )
    return pb.ImputeResponse(info=info, parts=[pb.FilledPart(**asdict(p)) for p in filled.parts])


def output_message(file: File, first_bytes: int | None = None) -> pb.ImputeOutput:
    layout = file.array
    return pb.ImputeOutput(
        kind=pb.ImputeOutputKind.Value(f"IMPUTE_OUTPUT_KIND_{file.kind.upper()}"),
        name=file.kind + file.suffix,
        content=file.content[:first_bytes],
        array=ArrayLayout(shape=layout.shape, data_type=layout.data_type) if layout else None,
    )
