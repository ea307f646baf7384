"""A gateway as a real process, and the two ends of a PACS."""

import json
import re
import signal
import subprocess
import threading
from contextlib import contextmanager

from pydicom import uid
from pynetdicom import AE, evt

from neuroserve.gateway.layout import Layout
from tests.support import BIN, Server, eventually, run


class Gateway:
    def __init__(self, spool, *arguments):
        self.spool = spool
        defaults = ("--port=0", "--metrics-port=0", "--quiet-seconds=0")
        self.command = [BIN / "neuroserve", "gateway", "--spool", spool, *defaults]
        self.command += map(str, arguments)
        self.log = []

    def __enter__(self):
        process = subprocess.Popen(self.command, stderr=subprocess.PIPE, text=True)
        line = process.stderr.readline()
        while line and not (ready := re.search(r"DICOM on (\S+), metrics on (\S+)", line)):
            self.log.append(line)
            line = process.stderr.readline()
        assert line, self.log
        threading.Thread(target=self.log.extend, args=[process.stderr], daemon=True).start()
        self.running = Server(process, *ready.groups(), self.log)
        self.port = int(ready[1].rpartition(":")[2])
        return self

    def __exit__(self, *_):
        self.running.process.terminate()
        assert self.running.process.wait() in (0, -signal.SIGKILL), self.log

    def crash_and_restart(self):
        self.running.process.kill()
        self.running.process.wait()
        self.__enter__()

    def metric(self, name, **labels):
        return self.running.metric(f"neuroserve_gateway_{name}", **labels)

    def phases(self):
        return {state.study_uid: state.phase for state in Layout(self.spool).states()}

    def reaches(self, phase, study="2.25.1", seconds=60):
        eventually(lambda: self.phases().get(study) == phase, seconds)

    def instances(self):
        return len(list(self.spool.glob("studies/*/instances/*")))

    def command_line(self, *arguments):
        done = run("neuroserve", "gateway", *arguments, "--spool", self.spool)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def status(self):
        return [json.loads(line) for line in self.command_line("status", "--json").splitlines()]

    def associate(self, instances=(), calling="PACS", called="NEUROSERVE", **options):
        entity = AE(calling)
        entity.add_requested_context("1.2.840.10008.1.1")
        for context in {(i.SOPClassUID, i.file_meta.TransferSyntaxUID) for i in instances}:
            entity.add_requested_context(*context)
        return entity.associate("127.0.0.1", self.port, ae_title=called, **options)

    def send(self, instances, **options):
        """The status of each."""
        association = self.associate(instances, **options)
        statuses = [association.send_c_store(instance).Status for instance in instances]
        association.release()
        return statuses


class Pacs:
    """Keeps all that it is sent, doubles included, unless `status` is a failure."""

    def __init__(self):
        self.received = []
        self.status = 0

    def store(self, event):
        if not self.status:
            self.received.append(event.dataset)
            event.dataset.file_meta = event.file_meta
        return self.status

    @property
    def modalities(self):
        return [result.Modality for result in self.received]


@contextmanager
def running_pacs(
    classes=(uid.SegmentationStorage, uid.Comprehensive3DSRStorage), tls=None, host="127.0.0.1"
):
    pacs, entity = Pacs(), AE("PACS")
    for sop_class in classes:
        entity.add_supported_context(sop_class)
    listener = entity.start_server((host, 0), False, tls, [(evt.EVT_C_STORE, pacs.store)])
    pacs.address = f"PACS@{host}:{listener.server_address[1]}"
    try:
        yield pacs
    finally:
        entity.shutdown()
