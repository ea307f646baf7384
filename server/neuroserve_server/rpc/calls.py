"""What surrounds every call: its trace, its metrics, and the status of each error."""

import logging
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import grpc
from google.protobuf import any_pb2, duration_pb2
from google.protobuf.message import Message
from google.rpc import error_details_pb2, status_pb2
from grpc_status import rpc_status

from neuroserve_server.errors import InputError, OverloadedError, TooLargeError
from neuroserve_server.rpc import metrics
from neuroserve_server.trace import CallEndedError, Stage, Trace

_LOG = logging.getLogger(__name__)
_RETRY_AFTER = duration_pb2.Duration(nanos=100_000_000)
_STATUSES = {
    InputError: (grpc.StatusCode.INVALID_ARGUMENT, "BAD_INPUT"),
    TooLargeError: (grpc.StatusCode.RESOURCE_EXHAUSTED, "TOO_LARGE"),
    OverloadedError: (grpc.StatusCode.UNAVAILABLE, "OVERLOADED"),
}


@contextmanager
def call(
    rpc: str, context: grpc.ServicerContext, on_stage: Callable[[Stage], None] = lambda stage: None
) -> Iterator[Trace]:
    trace = Trace(context.is_active, on_stage)
    started = time.perf_counter()
    code = grpc.StatusCode.OK
    metrics.IN_FLIGHT.labels(rpc).inc()
    try:
        yield trace
    except GeneratorExit:
        code = _ended_code(context)
        raise
    except (CallEndedError, grpc.RpcError):
        code = _ended_code(context)
        context.abort(code, "The call ended before its answer was ready.")
    except Exception as error:
        code, status = _status_of(error)
        context.abort_with_status(rpc_status.to_status(status))
    finally:
        metrics.IN_FLIGHT.labels(rpc).dec()
        metrics.CALLS.labels(rpc, code.name).inc()
        metrics.CALL_SECONDS.labels(rpc).observe(time.perf_counter() - started)
        for stage, seconds in list(trace.end().items()):
            metrics.STAGE_SECONDS.labels(rpc, stage).observe(seconds)


def _ended_code(context: grpc.ServicerContext) -> grpc.StatusCode:
    expired = context.time_remaining() == 0
    return grpc.StatusCode.DEADLINE_EXCEEDED if expired else grpc.StatusCode.CANCELLED


def _status_of(error: Exception) -> tuple[grpc.StatusCode, status_pb2.Status]:
    known = next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), None)
    code, reason = known or (grpc.StatusCode.INTERNAL, "INTERNAL")
    text = str(error) if known else "The server failed on this call. Its log says where."
    if not known:  # the error's own text may quote the input
        _LOG.error("%s at\n%s", type(error), "".join(traceback.format_tb(error.__traceback__)))
    details: list[Message] = [error_details_pb2.ErrorInfo(reason=reason, domain="neuroserve")]
    if code is grpc.StatusCode.UNAVAILABLE:
        details.append(error_details_pb2.RetryInfo(retry_delay=_RETRY_AFTER))
    packed = [any_pb2.Any() for _ in details]
    for holder, detail in zip(packed, details, strict=True):
        holder.Pack(detail)
    return code, status_pb2.Status(code=code.value[0], message=text, details=packed)
