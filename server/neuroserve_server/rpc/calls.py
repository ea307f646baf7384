"""What surrounds every call: its trace, metrics and log line, and the status of each error."""

import logging
import random
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import grpc
from google.protobuf import duration_pb2
from google.rpc import error_details_pb2, status_pb2
from grpc_status import rpc_status

from neuroserve_server.errors import InputError, NeuroserveError, OverloadedError, TooLargeError
from neuroserve_server.rpc import metrics, spans
from neuroserve_server.trace import CallEndedError, Stage, Trace


class UnauthenticatedError(NeuroserveError):
    """The caller has not shown who it is."""


_LOG = logging.getLogger(__name__)
_RETRY_AFTER = duration_pb2.Duration(nanos=100_000_000)
_REQUEST_ID = "x-request-id"
_UUID = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){4}[0-9a-f]{8}", re.IGNORECASE)
_STATUSES = {
    InputError: (grpc.StatusCode.INVALID_ARGUMENT, "BAD_INPUT"),
    TooLargeError: (grpc.StatusCode.RESOURCE_EXHAUSTED, "TOO_LARGE"),
    OverloadedError: (grpc.StatusCode.UNAVAILABLE, "OVERLOADED"),
    UnauthenticatedError: (grpc.StatusCode.UNAUTHENTICATED, "NO_TOKEN"),
}
_FAILED = "The server failed on this call. Its log says where, under the call's x-request-id."


@contextmanager
def call(
    rpc: str, context: grpc.ServicerContext, on_stage: Callable[[Stage], None] = lambda stage: None
) -> Iterator[Trace]:
    trace = Trace(context.is_active, on_stage)
    headers = {key: str(value) for key, value in context.invocation_metadata()}
    request_id = _request_id(headers.get(_REQUEST_ID, ""))
    trailers = ((_REQUEST_ID, request_id),)
    context.set_trailing_metadata(trailers)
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
        status = status_of(error)
        code = status.code
        if code is grpc.StatusCode.INTERNAL:
            _LOG.exception("A call failed", extra={"fields": {"request_id": request_id}})
        context.set_trailing_metadata((*status.trailing_metadata, *trailers))
        context.abort(code, status.details)
    finally:
        _record(rpc, code, request_id, trace, headers.get("traceparent", ""))


def status_of(error: Exception) -> grpc.Status:
    known = next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), None)
    code, reason = known or (grpc.StatusCode.INTERNAL, "INTERNAL")
    text = str(error) if known else _FAILED  # the error's own text may quote the input
    status = status_pb2.Status(code=code.value[0], message=text)
    status.details.add().Pack(error_details_pb2.ErrorInfo(reason=reason, domain="neuroserve"))
    if code is grpc.StatusCode.UNAVAILABLE:
        status.details.add().Pack(error_details_pb2.RetryInfo(retry_delay=_RETRY_AFTER))
    return rpc_status.to_status(status)


def _request_id(offered: str) -> str:
    """The caller's own only if it is a UUID: any other text might name a patient."""
    return offered if _UUID.fullmatch(offered) else random.randbytes(16).hex()


def _ended_code(context: grpc.ServicerContext) -> grpc.StatusCode:
    expired = context.time_remaining() == 0
    return grpc.StatusCode.DEADLINE_EXCEEDED if expired else grpc.StatusCode.CANCELLED


def _record(rpc: str, code: grpc.StatusCode, request_id: str, trace: Trace, parent: str) -> None:
    stages, seconds = trace.end(), time.perf_counter() - trace.started
    metrics.IN_FLIGHT.labels(rpc).dec()
    metrics.CALLS.labels(rpc, code.name).inc()
    metrics.CALL_SECONDS.labels(rpc).observe(seconds)
    for stage, spent in stages.items():
        metrics.STAGE_SECONDS.labels(rpc, stage).observe(spent)
    fields = {
        "request_id": request_id,
        "rpc": rpc,
        "status": code.name,
        "seconds": round(seconds, 4),
        "stage_seconds": {stage: round(spent, 4) for stage, spent in stages.items()},
    }
    if spans.exporter:
        fields["trace_id"] = spans.exporter.export(rpc, code, request_id, trace, parent)
    _LOG.info("Call ended", extra={"fields": fields})
