"""Metrics and probes over plain HTTP, since Kubernetes' gRPC probes cannot speak TLS."""

import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from http.server import ThreadingHTTPServer

from prometheus_client import MetricsHandler


def serve_probes(host: str, port: int, is_ready: Callable[[], bool]) -> int:
    """Serves /livez, /readyz and, at any other path, the metrics. Returns the port."""

    class Handler(MetricsHandler):
        timeout = 10

        def do_GET(self) -> None:
            if self.path not in ("/livez", "/readyz"):
                return super().do_GET()
            self.send_response(200 if self.path == "/livez" or is_ready() else 503)
            return self.end_headers()

    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET

        def server_bind(self) -> None:
            """As the base class does, without its look-up of this machine's name."""
            self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            self.socket.bind(self.server_address)

        def finish_request(self, *request: object) -> None:
            with suppress(ConnectionError):
                super().finish_request(*request)  # type: ignore[arg-type]

    server = Server((host, port), Handler)
    threading.Thread(target=server.serve_forever, args=[60], name="probes", daemon=True).start()
    return int(server.socket.getsockname()[1])
