"""Listen, report health, and drain."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from neuroserve.v1 import service_pb2_grpc
from neuroserve_server.engine import Engine
from neuroserve_server.errors import NeuroserveError
from neuroserve_server.rpc import metrics, spans
from neuroserve_server.rpc.admission import Admission
from neuroserve_server.rpc.gate import Gate
from neuroserve_server.rpc.probes import serve_probes
from neuroserve_server.rpc.security import Security
from neuroserve_server.rpc.servicer import Servicer
from neuroserve_server.rpc.spans import SERVICE
from neuroserve_server.settings import Settings

_LOG = logging.getLogger(__name__)
_SPARE_THREADS = 8  # for health checks
_OPTIONS = (
    ("grpc.max_receive_message_length", 16 * 2**20),
    ("grpc.so_reuseport", 0),  # else a second server would silently share the port
    ("grpc.http2.min_ping_interval_without_data_ms", 10_000),
    ("grpc.keepalive_time_ms", 60_000),
)


@contextmanager
def serving(engine: Engine, settings: Settings, security: Security) -> Iterator[None]:
    gate = Gate(security, settings)
    age = ("grpc.max_connection_age_ms", int(settings.max_connection_seconds * 1000))
    server = grpc.server(
        ThreadPoolExecutor(gate.places + _SPARE_THREADS, "calls"),
        interceptors=[gate],
        options=_OPTIONS if settings.private_socket else [*_OPTIONS, age],
    )
    servicer = Servicer(engine, Admission(settings))
    service_pb2_grpc.add_NeuroserveServiceServicer_to_server(servicer, server)
    checks = health.HealthServicer()
    checks.set(SERVICE.full_name, health_pb2.HealthCheckResponse.SERVING)
    health_pb2_grpc.add_HealthServicer_to_server(checks, server)
    names = [SERVICE.full_name, health.SERVICE_NAME, reflection.SERVICE_NAME]
    reflection.enable_server_reflection(names, server)
    for name, bundle in engine.bundles.items():
        metrics.MODEL_INFO.labels(name, bundle.version).set(1)
    metrics.start_at_zero(SERVICE.methods_by_name)
    ready = threading.Event()
    addresses = _listen(server, settings, security, ready.is_set)
    with nullcontext() if settings.private_socket else spans.exporting():
        server.start()
        ready.set()
        _LOG.info("Ready: %s with %d threads", addresses, settings.threads)
        try:
            yield
        finally:
            ready.clear()
            checks.enter_graceful_shutdown()
            _drain(server, settings)


def _drain(server: grpc.Server, settings: Settings) -> None:
    if settings.private_socket:
        server.stop(1).wait()  # without a grace, the client's gRPC can log a cancellation
        return
    _LOG.info("Draining")
    time.sleep(settings.drain_delay_seconds)
    server.stop(settings.drain_seconds).wait()
    _LOG.info("Stopped")


def _listen(
    server: grpc.Server, settings: Settings, security: Security, is_ready: Callable[[], bool]
) -> str:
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
        metrics_port = serve_probes(settings.host, settings.metrics_port, is_ready)
    except OSError as error:
        raise NeuroserveError(
            f"Cannot serve metrics on {host}:{settings.metrics_port} ({error.strerror}). "
            "Choose another --metrics-port."
        ) from None
    return f"gRPC on {host}:{port}, metrics on http://{host}:{metrics_port}/metrics"
