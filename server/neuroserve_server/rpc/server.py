"""Listen, report health, and drain."""

import logging
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection
from prometheus_client import start_http_server

from neuroserve.v1 import service_pb2, service_pb2_grpc
from neuroserve_server.engine import Engine
from neuroserve_server.errors import NeuroserveError
from neuroserve_server.rpc import metrics
from neuroserve_server.rpc.admission import MOST_CALLS, Admission
from neuroserve_server.rpc.gate import Gate
from neuroserve_server.rpc.security import Security
from neuroserve_server.rpc.servicer import Servicer
from neuroserve_server.settings import Settings

_LOG = logging.getLogger(__name__)
_SERVICE = service_pb2.DESCRIPTOR.services_by_name["NeuroserveService"].full_name
_MESSAGE_BYTES = 16 * 2**20
_SPARE_THREADS = 8  # for health checks and refusals
_DRAIN_SECONDS = 30


@contextmanager
def serving(engine: Engine, settings: Settings, security: Security) -> Iterator[None]:
    server = grpc.server(
        ThreadPoolExecutor(MOST_CALLS + _SPARE_THREADS, "calls"),
        interceptors=[Gate(security)],
        options=[
            ("grpc.max_receive_message_length", _MESSAGE_BYTES),
            ("grpc.so_reuseport", 0),  # else a second server would silently share the port
            ("grpc.http2.min_ping_interval_without_data_ms", 10_000),
        ],
    )
    servicer = Servicer(engine, Admission(settings.limits, settings.threads))
    service_pb2_grpc.add_NeuroserveServiceServicer_to_server(servicer, server)
    checks = health.HealthServicer()
    checks.set(_SERVICE, health_pb2.HealthCheckResponse.SERVING)
    health_pb2_grpc.add_HealthServicer_to_server(checks, server)
    names = [_SERVICE, health.SERVICE_NAME, reflection.SERVICE_NAME]
    reflection.enable_server_reflection(names, server)
    for name, bundle in engine.bundles.items():
        metrics.MODEL_INFO.labels(name, bundle.version).set(1)
    addresses = _listen(server, settings, security)
    server.start()
    _LOG.info("Ready: %s", addresses)
    try:
        yield
    finally:
        checks.enter_graceful_shutdown()
        server.stop(0 if settings.private_socket else _DRAIN_SECONDS).wait()


def _listen(server: grpc.Server, settings: Settings, security: Security) -> str:
    if settings.private_socket:
        server.add_insecure_port(f"unix:{settings.private_socket}")
        return str(settings.private_socket)
    host = f"[{settings.host}]" if ":" in settings.host else settings.host
    try:
        port = security.add_port(server, f"{host}:{settings.port}")
    except RuntimeError:
        raise NeuroserveError(
            f"Cannot listen on {host}:{settings.port}. Choose another --host or --port."
        ) from None
    try:
        http, _ = start_http_server(settings.metrics_port, settings.host)
    except OSError as error:
        raise NeuroserveError(
            f"Cannot serve metrics on {host}:{settings.metrics_port} ({error.strerror}). "
            "Choose another --metrics-port."
        ) from None
    return f"gRPC on {host}:{port}, metrics on http://{host}:{http.server_port}/metrics"
