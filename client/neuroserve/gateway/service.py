"""Runs the gateway until it is told to stop."""

import logging
import signal
import ssl
import threading
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass

from prometheus_client import start_http_server
from pynetdicom import _config

from neuroserve.errors import NeuroserveError
from neuroserve.gateway import metrics
from neuroserve.gateway.receiver import Receiver
from neuroserve.gateway.spool import Spool
from neuroserve.gateway.worker import Worker

_LOG = logging.getLogger(__name__)
_WORKERS = 2  # so that a PACS that does not answer holds up no analysis
_TICK_SECONDS = 0.25


@dataclass(frozen=True)
class Ports:
    host: str
    dicom: int
    metrics: int
    tls: ssl.SSLContext | None


def serve(spool: Spool, receiver: Receiver, worker: Worker, ports: Ports) -> None:
    """A step that is under way at the end is repeated after the next start."""
    _set_up_logs()
    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())
    with closing(receiver):
        with _listening("--metrics-port", ports.metrics):
            metrics_port = start_http_server(ports.metrics, ports.host)[0].server_port
        with _listening("--port", ports.dicom):
            port = receiver.listen(ports.host, ports.dicom, ports.tls)
        for _ in range(_WORKERS):
            threading.Thread(target=worker.run, daemon=True).start()
        url = f"http://{ports.host}:{metrics_port}/metrics"
        _LOG.info("DICOM on %s:%d, metrics on %s", ports.host, port, url)
        while not stop.wait(_TICK_SECONDS):
            try:
                spool.take_requests()
                spool.expire()
            except OSError as error:
                _LOG.error("The spool fails: %s.", error.strerror)
                stop.wait(10)
            metrics.observe(spool)


@contextmanager
def _listening(option: str, port: int) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise NeuroserveError(
            f"Port {port} cannot be opened: {error.strerror}. Check --host and {option}."
        ) from None


def _set_up_logs() -> None:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    _config.LOG_HANDLER_LEVEL = "none"
    for library in ("pydicom", "pynetdicom", "dicomweb_client", "urllib3"):  # they quote values
        logging.getLogger(library).setLevel(logging.CRITICAL + 1)
    warnings.simplefilter("ignore")
