"""Turn a call away before any of its body is read."""

from collections.abc import Callable
from typing import Any

import grpc
from grpc_health.v1 import health

from neuroserve_server.rpc import metrics
from neuroserve_server.rpc.security import Security


class Gate(grpc.ServerInterceptor):
    def __init__(self, security: Security) -> None:
        self._security = security

    def intercept_service(
        self,
        continuation: Callable[[grpc.HandlerCallDetails], Any],
        handler_call_details: grpc.HandlerCallDetails,
    ) -> Any:
        handler = continuation(handler_call_details)
        service, _, rpc = handler_call_details.method[1:].partition("/")
        authorization = dict(handler_call_details.invocation_metadata).get("authorization", "")
        if (
            not handler
            or service == health.SERVICE_NAME
            or self._security.admits(str(authorization))
        ):
            return handler

        def refuse(_: object, context: grpc.ServicerContext) -> None:
            metrics.CALLS.labels(rpc, "UNAUTHENTICATED").inc()
            context.abort(
                grpc.StatusCode.UNAUTHENTICATED,
                "The call has no valid token. Send `authorization: Bearer TOKEN`; "
                "the bundled client reads it from NEUROSERVE_TOKEN or --token-file.",
            )

        return grpc.stream_unary_rpc_method_handler(refuse)
