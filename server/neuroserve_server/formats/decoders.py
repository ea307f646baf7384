"""Native decoders in worker processes, so that a crash on a damaged file fails one call only.

Run as a module, this is the worker. It ends when its parent closes the pipe.
"""

import json
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from io import BufferedRWPair
from pkgutil import resolve_name
from queue import LifoQueue
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from neuroserve_server.container import memory_cap, tune_allocator
from neuroserve_server.errors import InputError, TooLargeError
from neuroserve_server.limits import SMALL_CLAIM_BYTES, claim_memory, memory_claims

Decoder = Callable[..., NDArray[Any]]  # a module-level function of bytes and JSON values


class _MemoryWantedError(Exception):
    """The decoder has claimed more than it was granted."""


_ERRORS = {error.__name__: error for error in (InputError, TooLargeError, _MemoryWantedError)}
_UNCLAIMED_BYTES = 128 * 2**20  # past this, a file has lied about its size, and its decoder fails
_MOST_SPARES = 8
_SOCKET_BYTES, _BUFFER_BYTES = 2**20, 2**19
_KEPT_BYTES = 8 * 2**20  # of freed memory, so that the next picture finds its pages mapped
_BLOCKED_SECONDS = 300  # for a decoder that hangs without computing
_DAMAGED = "It is damaged in a way that its decoder cannot handle. Export it again."


def _pipe(end: socket.socket) -> BufferedRWPair:
    """A message is a line of JSON and then its bytes. A picture passes in one system call."""
    end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SOCKET_BYTES)
    return cast(BufferedRWPair, end.makefile("rwb", _BUFFER_BYTES))


def _send(pipe: BufferedRWPair, head: object, body: bytes | memoryview = b"") -> None:
    pipe.write(json.dumps(head).encode() + b"\n")
    pipe.write(body)
    pipe.flush()


class _Worker:
    def __init__(self) -> None:
        ours, theirs = socket.socketpair()
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,  # decoders print bits of the file
            )
        with ours:
            ours.settimeout(_BLOCKED_SECONDS)
            self.pipe = _pipe(ours)

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()
        with suppress(OSError):  # it tries to send what the worker did not take
            self.pipe.close()


class DecoderPool:
    """Starts one worker at once and the others when calls overlap.

    Each decoder has workers of its own, so that no picture waits for a study's frames.
    """

    def __init__(self, size: int, cpu_seconds: float = 30) -> None:
        self.size = size
        self._cpu_seconds = cpu_seconds  # not wall time: a busy machine makes no file damaged
        self._lock = threading.Lock()
        self._spare = [_Worker()]
        self._idle: dict[str, LifoQueue[_Worker | None]] = {}

    def run(self, decoder: Decoder, content: bytes, *arguments: object) -> NDArray[Any]:
        """A decoder that needs much memory claims it first, all at once, with `claim_memory`."""
        name = f"{decoder.__module__}:{decoder.__name__}"
        try:
            return self._ask(name, content, arguments, SMALL_CLAIM_BYTES)
        except _MemoryWantedError as wanted:
            claim_memory(wanted.args[0])  # it may wait, and holds no worker meanwhile
            return self._ask(name, content, arguments, wanted.args[0])

    def start_spares(self) -> None:
        """So that the first calls to overlap do not wait for a process to start."""
        self._spare += [_Worker() for _ in range(min(self.size, _MOST_SPARES))]

    def close(self) -> None:
        for worker in self._spare + [w for idle in self._idle.values() for w in idle.queue if w]:
            worker.stop()

    def _workers_for(self, name: str) -> LifoQueue[_Worker | None]:
        with self._lock:
            if name not in self._idle:
                self._idle[name] = LifoQueue()
                for _ in range(self.size + 1):
                    self._idle[name].put(None)
            return self._idle[name]

    def _new_worker(self) -> _Worker:
        with self._lock:
            return self._spare.pop(0) if self._spare else _Worker()

    def _ask(self, name: str, content: bytes, arguments: object, granted: int) -> NDArray[Any]:
        idle = self._workers_for(name)
        worker = idle.get()
        try:
            if worker is None or worker.process.poll() is not None:
                worker = self._new_worker()
            _send(worker.pipe, [name, arguments, granted, self._cpu_seconds, len(content)], content)
            reply = json.loads(worker.pipe.readline())
            if "error" in reply:
                raise _ERRORS[reply["error"]](*reply["arguments"])
            array = np.empty(reply["shape"], reply["dtype"])
            if worker.pipe.readinto(array.data) < array.nbytes:
                raise EOFError
            return array
        except (OSError, EOFError, json.JSONDecodeError):
            if worker is None:
                raise
            worker.stop()
            raise InputError(_DAMAGED) from None
        finally:
            idle.put(worker)


def _decode(pipe: BufferedRWPair, job: bytes) -> None:
    name, arguments, granted, cpu_seconds, size_bytes = json.loads(job)
    decoder, content = resolve_name(name), pipe.read(size_bytes)

    def grant(size_bytes: int) -> None:
        if size_bytes > granted:
            raise _MemoryWantedError(size_bytes)

    signal.setitimer(signal.ITIMER_PROF, cpu_seconds)  # its signal ends the process
    try:
        with memory_claims(grant), memory_cap(_UNCLAIMED_BYTES + granted + 2 * len(content)):
            array = decoder(content, *arguments)
    except Exception as error:  # the worker lives on, since a new one costs a second
        told = error if type(error) in _ERRORS.values() else InputError(_DAMAGED)
        _send(pipe, {"error": type(told).__name__, "arguments": told.args})
    else:
        _send(pipe, {"dtype": array.dtype.str, "shape": array.shape}, array.ravel().data)
    signal.setitimer(signal.ITIMER_PROF, 0)


if __name__ == "__main__":
    for sent_to_the_group in (signal.SIGINT, signal.SIGTERM):  # the server still has to drain
        signal.signal(sent_to_the_group, signal.SIG_IGN)
    tune_allocator(1, _KEPT_BYTES)
    with _pipe(socket.socket(fileno=sys.stdin.fileno())) as parent:
        for line in parent:
            _decode(parent, line)
