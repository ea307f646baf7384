"""Native decoders in worker processes, so that a crash on a damaged file fails one call only.

Run as a module, this is the worker. It ends when its parent closes the pipe.
"""

import json
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from pkgutil import resolve_name
from queue import LifoQueue
from typing import Any

import numpy as np
from numpy.typing import NDArray

from neuroserve_server.errors import InputError, TooLargeError

Decoder = Callable[..., NDArray[Any]]  # a module-level function of bytes and JSON values

_ERRORS = {error.__name__: error for error in (InputError, TooLargeError)}
_DAMAGED = "It is damaged in a way that its decoder cannot handle. Export it again."


class _Worker:
    def __init__(self) -> None:
        ours, theirs = socket.socketpair()
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,  # decoders print bits of the file
                env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},
            )
        self.pipe = Connection(ours.detach())

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()
        self.pipe.close()


class DecoderPool:
    """Starts one worker at once and the others when calls overlap."""

    def __init__(self, size: int, timeout_seconds: float = 30) -> None:
        self.size = size
        self._timeout_seconds = timeout_seconds
        self._idle: LifoQueue[_Worker | None] = LifoQueue()
        for worker in [None] * (size - 1) + [_Worker()]:
            self._idle.put(worker)

    def run(self, decoder: Decoder, content: bytes, *arguments: object) -> NDArray[Any]:
        worker = self._idle.get()
        try:
            if worker is None or worker.process.poll() is not None:
                worker = _Worker()
            name = f"{decoder.__module__}:{decoder.__name__}"
            worker.pipe.send_bytes(json.dumps([name, arguments]).encode())
            worker.pipe.send_bytes(content)
            if not worker.pipe.poll(self._timeout_seconds):
                raise TimeoutError
            reply = json.loads(worker.pipe.recv_bytes())
            if "error" in reply:
                raise _ERRORS[reply["error"]](reply["text"])
            return np.frombuffer(worker.pipe.recv_bytes(), reply["dtype"]).reshape(reply["shape"])
        except (OSError, EOFError):
            if worker is None:
                raise
            worker.stop()
            raise InputError(_DAMAGED) from None
        finally:
            self._idle.put(worker)

    def close(self) -> None:
        while not self._idle.empty():
            if worker := self._idle.get():
                worker.stop()


def _serve(pipe: Connection) -> None:
    while True:
        name, arguments = json.loads(pipe.recv_bytes())
        try:
            array = resolve_name(name)(pipe.recv_bytes(), *arguments)
        except (InputError, TooLargeError) as error:
            pipe.send_bytes(
                json.dumps({"error": type(error).__name__, "text": str(error)}).encode()
            )
        else:
            pipe.send_bytes(json.dumps({"dtype": array.dtype.str, "shape": array.shape}).encode())
            pipe.send_bytes(array.tobytes())
            del array


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with suppress(EOFError):
        _serve(Connection(sys.stdin.fileno()))
