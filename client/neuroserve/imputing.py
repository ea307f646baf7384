"""The request and the answer of `impute`."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, TypedDict

from neuroserve import wire
from neuroserve.inputs import Source, inputs_of
from neuroserve.v1 import impute_pb2 as pb

if TYPE_CHECKING:
    from numpy.typing import NDArray

Names = str | Iterable[str | int]  # of columns, or their numbers from 1

_OF_THE_CALL = ("timeout", "stream", "on_stage")
_TEXT_LISTS = ("missing", "time", "group", "exclude")


class ImputeOptions(TypedDict, total=False):
    """All but the last three are described in impute.proto."""

    method: str
    missing: str | float | Iterable[str | float]
    plot: bool
    time_series: bool
    time: Names
    group: Names
    exclude: Names
    header: bool | None
    decimal_mark: str
    sheet: str
    format: str
    slices: Iterable[int]
    frames: Iterable[int]
    timeout: float
    stream: bool
    on_stage: wire.OnStage


class ImputeRequest(wire.Upload):
    def __init__(self, source: Source, given: ImputeOptions) -> None:
        wire.check_options(given, ImputeOptions.__optional_keys__)
        super().__init__(inputs_of(source), given.get("stream"))
        fields: dict[str, Any] = {k: v for k, v in given.items() if k not in _OF_THE_CALL}
        for name in fields.keys() & _TEXT_LISTS:
            is_single = isinstance(fields[name], str) or not isinstance(fields[name], Iterable)
            fields[name] = map(str, [fields[name]] if is_single else fields[name])
        self.options = pb.ImputeOptions(**fields)

    def whole(self) -> pb.ImputeRequest:
        return pb.ImputeRequest(inputs=self.inputs, options=self.options)

    def parts(self) -> Iterator[pb.ImputeVolumeRequest]:
        start = pb.ImputeStart(size_bytes=self.size_bytes, options=self.options)
        yield pb.ImputeVolumeRequest(start=start)
        yield from self.chunks(pb.ImputeVolumeRequest)


def impute_output(answer: pb.ImputeResponse, kind: str = "filled") -> pb.ImputeOutput:
    """The answer's `filled`, `mask` or `plot`."""
    wanted = pb.ImputeOutputKind.Value(f"IMPUTE_OUTPUT_KIND_{kind.upper()}")
    for output in answer.outputs:
        if output.kind == wanted:
            return output
    raise ValueError(f"The answer has no {kind}.")


def impute_array(answer: pb.ImputeResponse, kind: str = "filled") -> "NDArray[Any]":
    """The `filled` array of an array that was sent, or the `mask` of that or of a table."""
    import numpy as np  # noqa: PLC0415  (slow to import, and files do without)

    output = impute_output(answer, kind)
    if not output.HasField("array"):
        raise ValueError(f"It is a file, {output.name}. Take its bytes from impute_output.")
    values = np.frombuffer(output.content, np.dtype(output.array.data_type).newbyteorder("<"))
    return values.reshape(output.array.shape).copy()
