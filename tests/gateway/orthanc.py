"""A real Orthanc, set up as docs/pacs.md says, on a network that has only loopback."""

import ctypes
import io
import json
import os
import shutil
import subprocess
import zipfile
from contextlib import contextmanager, suppress

import requests

from tests.support import ROOT, eventually, missing, need_program

URL = "http://127.0.0.1:8042"
_NEW_NETWORK = 0x40000000


@contextmanager
def own_network():
    """For this thread and what it starts. Orthanc listens on every address that it finds."""
    libc, ip = ctypes.CDLL(None), need_program("ip")
    home = os.open("/proc/thread-self/ns/net", os.O_RDONLY)
    try:
        if libc.unshare(_NEW_NETWORK):
            missing("the right to make a network namespace")
        try:
            subprocess.run([ip, "link", "set", "lo", "up"], check=True)
            yield
        finally:
            assert libc.setns(home, _NEW_NETWORK) == 0
    finally:
        os.close(home)


class Orthanc:
    def __init__(self, folder, **settings):
        self._program = need_program("Orthanc")
        self._folder = shutil.copytree(ROOT / "docs/examples/orthanc", folder / "orthanc")
        path = self._folder / "orthanc.json"
        path.write_text(json.dumps(json.loads(path.read_text()) | settings))

    def __enter__(self):
        command = [self._program, "--logfile=log", "orthanc.json"]
        self._process = subprocess.Popen(command, cwd=self._folder)
        eventually(self._answers)
        return self

    def __exit__(self, *_):
        self.kill()

    def kill(self):
        self._process.kill()
        self._process.wait()

    def call(self, path, **body):
        with requests.Session() as session:
            session.trust_env, session.auth = False, ("gateway", "secret")
            answer = session.request("POST" if body else "GET", f"{URL}/{path}", **body)
        answer.raise_for_status()
        return answer

    def upload(self, files):
        with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
            for number, content in enumerate(files):
                archive.writestr(f"{number}.dcm", content)
        self.call("instances", data=buffer.getvalue())

    def forward(self):
        """Returns the job that sends all that it holds to the gateway."""
        job = {"Resources": self.call("studies").json(), "Synchronous": False}
        return f"jobs/{self.call('modalities/neuroserve/store', json=job).json()['ID']}"

    def ends(self, job):
        eventually(lambda: self.call(job).json()["State"] in ("Success", "Failure"), 120)
        return self.call(job).json()["State"]

    def results(self):
        """The SEGs, then the SRs."""
        return [
            self.call(f"instances/{found}/file").content
            for modality in ("SEG", "SR")
            for found in self.call(
                "tools/find", json={"Level": "Instance", "Query": {"Modality": modality}}
            ).json()
        ]

    def _answers(self):
        assert self._process.poll() is None, (self._folder / "log").read_text()
        with suppress(requests.ConnectionError):
            return self.call("system")
