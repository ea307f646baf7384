"""Turn a call away before any of its body is read, and watch those that get in."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import Any

import grpc
from google.protobuf.message import DecodeError
from grpc_health.v1 import health

from neuroserve_server.errors import InputError, NeuroserveError, OverloadedError
from neuroserve_server.rpc import metrics
from neuroserve_server.rpc.admission import AT_CAPACITY
from neuroserve_server.rpc.calls import UnauthenticatedError, call, status_of
from neuroserve_server.rpc.security import Security
from neuroserve_server.rpc.stalls import Patience, Watchdog
from neuroserve_server.settings import Settings

_NO_TOKEN = UnauthenticatedError(
    "The call has no valid token. Send `authorization: Bearer TOKEN`; "
    "the bundled client reads it from NEUROSERVE_TOKEN or --token-file."
)
_FULL = OverloadedError(AT_CAPACITY)


class Gate(grpc.ServerInterceptor):
    """Streams have places of their own, so that they cannot shut slices out."""

    def __init__(self, security: Security, settings: Settings) -> None:
        self._security = security
        self._watchdog = Watchdog(settings.stall_seconds)
        streams = max(1, settings.calls // 4)
        self._unary_places = threading.Semaphore(settings.calls)
        self._stream_places = threading.Semaphore(streams)
        self.places = settings.calls + streams

    def intercept_service(
        self,
        continuation: Callable[[grpc.HandlerCallDetails], Any],
        handler_call_details: grpc.HandlerCallDetails,
    ) -> Any:
        handler = continuation(handler_call_details)
        service, _, rpc = handler_call_details.method[1:].partition("/")
        if handler is None or service == health.SERVICE_NAME:
            return handler
        if not self._security.admits(handler_call_details.invocation_metadata):
            return _refusal(rpc, _NO_TOKEN)
        places = self._stream_places if handler.request_streaming else self._unary_places
        if not places.acquire(blocking=False):
            return _refusal(rpc, _FULL)

        def serve(messages: Iterator[bytes], context: grpc.ServicerContext) -> Iterator[bytes]:
            try:
                with self._watchdog.watching(context) as patience:
                    requests = _requests(messages, handler.request_deserializer, patience)
                    for answer in _answers(handler, rpc, requests, context):
                        message = handler.response_serializer(answer)
                        with patience:
                            yield message
                        patience.moved(len(message))
            finally:
                places.release()

        # On the wire, a unary call is a stream of one; served so, its waits can be watched.
        return grpc.stream_stream_rpc_method_handler(serve)


def _requests(
    messages: Iterator[bytes], parse: Callable[[bytes], Any], patience: Patience
) -> Iterator[Any]:
    def receive() -> Any:
        with patience:
            message = next(messages)
        patience.moved(len(message))
        try:
            return parse(message)
        except DecodeError:  # gRPC's own answer would be INTERNAL
            raise InputError("A message is not one that this RPC takes. See protos/.") from None

    return iter(receive, None)


def _answers(handler: Any, rpc: str, requests: Iterator[Any], context: grpc.ServicerContext) -> Any:
    if handler.request_streaming:
        answer = (handler.stream_stream or handler.stream_unary)(requests, context)
    else:
        answer = (handler.unary_stream or handler.unary_unary)(
            _only(requests, rpc, context), context
        )
    return answer if handler.response_streaming else [answer]


def _only(requests: Iterator[Any], rpc: str, context: grpc.ServicerContext) -> Any:
    try:
        for request in requests:
            return request
        raise InputError("The call brought no request.")
    except (InputError, grpc.RpcError):
        with call(rpc, context):
            raise


class _SameThread(ThreadPoolExecutor):
    """A refusal costs less than handing it to another thread."""

    _done: Future[Any] = Future()
    _done.set_result(None)

    def submit(self, work: Callable[..., Any], /, *arguments: Any, **_: Any) -> Future[Any]:
        work(*arguments)
        return self._done


@cache
def _refusal(rpc: str, error: NeuroserveError) -> Any:
    status = status_of(error)
    counter = metrics.CALLS.labels(rpc, status.code.name)

    def refuse(_: object, context: grpc.ServicerContext) -> None:
        counter.inc()
        context.abort_with_status(status)

    vars(refuse)["experimental_thread_pool"] = _SameThread()
    return grpc.stream_unary_rpc_method_handler(refuse)
