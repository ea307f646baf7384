"""`neuroserve-server`."""

import os
import select
import signal
import sys
from contextlib import closing, suppress

from pydantic import ValidationError

from neuroserve_server.container import forbid_core_dumps, tune_allocator
from neuroserve_server.engine import Engine
from neuroserve_server.errors import NeuroserveError
from neuroserve_server.logs import start_logging
from neuroserve_server.models.bundle import load_bundles
from neuroserve_server.rpc.security import Security
from neuroserve_server.rpc.server import serving
from neuroserve_server.settings import Settings


def main() -> None:
    try:
        _run(Settings(_cli_parse_args=True))
    except ValidationError as error:
        faults = (f"{'.'.join(map(str, f['loc']))}: {f['msg']}" for f in error.errors())
        sys.exit(f"neuroserve-server: {'; '.join(faults)}")
    except NeuroserveError as error:
        sys.exit(f"neuroserve-server: {error}")


def _run(settings: Settings) -> None:
    private = settings.private_socket
    start_logging("warning" if private else settings.log_level)
    forbid_core_dumps()
    tune_allocator(settings.threads)
    signalled = _stop_signals()
    security = Security(settings)
    engine = Engine(load_bundles(settings.models), settings.limits, settings.threads)
    with closing(engine):
        if not private:  # a private server's one caller waits either way
            engine.warm_up()
        with serving(engine, settings, security):
            if private:
                print("ready", flush=True)
            # A private server's parent closes stdin, or dies, when it needs it no more.
            select.select([signalled, sys.stdin] if private else [signalled], [], [])
    if private:
        with suppress(OSError):  # the parent removes it too, unless it was killed
            private.parent.rmdir()


def _stop_signals() -> int:
    """A pipe that a signal makes readable, whichever thread the kernel gives it to."""
    reading, writing = os.pipe()
    os.set_blocking(writing, False)
    signal.set_wakeup_fd(writing)
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: None)
    return reading


if __name__ == "__main__":
    main()
