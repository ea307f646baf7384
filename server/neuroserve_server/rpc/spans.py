"""OpenTelemetry traces, if the standard OTEL_* variables name a collector."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager

import grpc

from neuroserve.v1 import service_pb2
from neuroserve_server.trace import Trace

SERVICE = service_pb2.DESCRIPTOR.services_by_name["NeuroserveService"]
_ENDPOINTS = ("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
_SERVER_FAULTS = ("INTERNAL", "UNAVAILABLE", "DEADLINE_EXCEEDED")


class Exporter:
    """Spans are made from a finished call's timings, so nothing of its input can get in."""

    def __init__(self) -> None:
        from opentelemetry.exporter.otlp.proto.grpc import trace_exporter  # noqa: PLC0415
        from opentelemetry.sdk import resources, trace  # noqa: PLC0415
        from opentelemetry.sdk.trace.export import BatchSpanProcessor  # noqa: PLC0415

        name = os.environ.get("OTEL_SERVICE_NAME", "neuroserve")
        self.provider = trace.TracerProvider(
            resource=resources.Resource.create({"service.name": name})
        )
        self.provider.add_span_processor(BatchSpanProcessor(trace_exporter.OTLPSpanExporter()))
        self._tracer = self.provider.get_tracer("neuroserve")

    def export(
        self, rpc: str, code: grpc.StatusCode, request_id: str, trace: Trace, traceparent: str
    ) -> str:
        """Returns the trace ID."""
        from opentelemetry.trace import SpanKind, StatusCode, set_span_in_context  # noqa: PLC0415
        from opentelemetry.trace.propagation import tracecontext  # noqa: PLC0415

        epoch = time.time() - time.perf_counter()
        span = self._tracer.start_span(
            f"{SERVICE.full_name}/{rpc}",
            tracecontext.TraceContextTextMapPropagator().extract({"traceparent": traceparent}),
            SpanKind.SERVER,
            {"rpc.method": rpc, "rpc.response.status_code": code.name, "request_id": request_id},
            start_time=int((epoch + trace.started) * 1e9),
        )
        inside = set_span_in_context(span)
        for stage, begun, ended in trace.intervals:
            child = self._tracer.start_span(
                stage.value, inside, start_time=int((epoch + begun) * 1e9)
            )
            child.end(int((epoch + ended) * 1e9))
        if code.name in _SERVER_FAULTS:
            span.set_status(StatusCode.ERROR)
        span.end()
        return f"{span.get_span_context().trace_id:032x}"


exporter: Exporter | None = None


@contextmanager
def exporting() -> Iterator[None]:
    global exporter  # noqa: PLW0603  (one for the process, like its metrics and its log)
    if any(map(os.environ.get, _ENDPOINTS)):
        exporter = Exporter()
    try:
        yield
    finally:
        if exporter:
            exporter.provider.shutdown()
