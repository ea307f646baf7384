"""A server of the client's own, as a child process."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from neuroserve.errors import NeuroserveError


class PrivateServer:
    """Listens on a Unix socket in a private folder, and ends when this process does."""

    def __init__(self, models: str | os.PathLike[str] | None = None) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="neuroserve-")
        socket = Path(self._folder.name, "socket")
        self.address = f"unix:{socket}"
        command = [sys.executable, "-P", "-m", "neuroserve_server", f"--private-socket={socket}"]
        with tempfile.TemporaryFile("w+") as log:
            self._process = subprocess.Popen(
                command + ([f"--models={os.fspath(models)}"] if models else []),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                start_new_session=True,  # Ctrl-C is for the parent, which then closes stdin
            )
            assert self._process.stdout
            if not self._process.stdout.readline():
                self.close()
                log.seek(0)
                raise NeuroserveError(f"The server did not start. {log.read().strip()}")

    def close(self) -> None:
        if self._process.returncode is None:
            self._process.communicate()
        self._folder.cleanup()
