"""Cases that arrive in chunks, and answers that leave in chunks."""

import io
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any, Literal, Protocol, TypeVar

from google.protobuf.message import Message

from neuroserve.v1 import transfer_pb2
from neuroserve_server.errors import InputError, TooLargeError
from neuroserve_server.formats.reading import Input
from neuroserve_server.limits import Limits
from neuroserve_server.rpc import converters

CHUNK_BYTES = 2**20
_Response = TypeVar("_Response")


class Part(Protocol):
    """A request message of any stream."""

    @property
    def input(self) -> transfer_pb2.Input: ...
    @property
    def more(self) -> bytes: ...
    def WhichOneof(self, oneof_group: Literal["part"]) -> str | None: ...


def start_of(parts: Iterator[Any]) -> Any:
    """The `start` of any stream."""
    first = next(parts, None)
    if first is None or not first.HasField("start"):
        raise InputError("A stream must open with a `start` message that declares its size.")
    return first.start


def receive_inputs(parts: Iterable[Part], size_bytes: int, limits: Limits) -> list[Input]:
    pieces: list[tuple[Input, io.BytesIO]] = []  # a buffer hands its bytes over without a copy
    received = 0
    for part in parts:
        kind = part.WhichOneof("part")
        if kind == "input":
            head = converters.input_of(part.input)
            pieces.append((replace(head, content=b""), io.BytesIO()))
            chunk = head.content
        elif not (kind == "more" and pieces and (chunk := part.more)):
            raise InputError("After `start`, send each `input`, followed by `more` with its bytes.")
        received += pieces[-1][1].write(chunk)
        if received > size_bytes:
            raise InputError(f"The stream brought more than the {size_bytes:,} bytes it declared.")
        check_count(len(pieces), limits)
    if received < size_bytes:
        raise InputError(
            f"The stream ended early, after {received:,} of the {size_bytes:,} bytes it declared."
        )
    return [replace(head, content=buffer.getvalue()) for head, buffer in pieces]


def check_count(inputs: int, limits: Limits) -> None:
    if inputs > limits.max_files:
        raise TooLargeError(f"A case can have at most {limits.max_files:,} files.")


def answer_parts(
    response: Callable[..., _Response], begin: Callable[..., Message], outputs: Iterable[Any]
) -> Iterator[_Response]:
    """`begin` makes an output's message, with so many bytes of its content."""
    for output in outputs:
        yield response(output=begin(output, CHUNK_BYTES))
        for offset in range(CHUNK_BYTES, len(output.content), CHUNK_BYTES):
            yield response(more=output.content[offset : offset + CHUNK_BYTES])
