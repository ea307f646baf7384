"""Time from a DICOM study's first byte to its SEG and SR, through each interface.

python -m benchmarks.pacs FOLDER    (from the repository's root; needs DCMTK's dcmsend)
"""

import argparse
import os
import resource
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from pydicom import dcmread

from neuroserve import Client
from neuroserve.cli.tables import print_table
from tests.gateway.parts import Gateway, running_pacs
from tests.support import BIN, running_server

Timing = tuple[float, float]  # seconds on the clock, and of all processes' CPU


def cpu_seconds(*pids: int) -> float:
    """Of this process, its ended children, and these running ones."""
    own = [resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]
    stats = [Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split() for pid in pids]
    ticks = sum(int(count) for fields in stats for count in fields[11:13])
    return sum(use.ru_utime + use.ru_stime for use in own) + ticks / os.sysconf("SC_CLK_TCK")


def timed(work: Callable[[], object], *pids: int) -> Timing:
    started, cpu = time.perf_counter(), cpu_seconds(*pids)
    work()
    return time.perf_counter() - started, cpu_seconds(*pids) - cpu


def through_gateway(files: list[Path], address: str, server_pid: int) -> Timing:
    with (
        tempfile.TemporaryDirectory() as spool,
        running_pacs() as pacs,
        Gateway(Path(spool), "--to", pacs.address, "--server", address) as gateway,
    ):

        def work() -> None:
            command = ["dcmsend", "-aec", "NEUROSERVE", "127.0.0.1", str(gateway.port), *files]
            subprocess.run(command, check=True)
            deadline = time.monotonic() + 120
            while pacs.modalities != ["SEG", "SR"]:
                assert time.monotonic() < deadline, gateway.log
                time.sleep(0.01)

        return timed(work, server_pid, gateway.running.process.pid)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", type=Path)
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    paths = sorted(path for path in arguments.study.rglob("*") if path.is_file())
    files = [path for path in paths if dcmread(path, stop_before_pixels=True).Modality == "MR"]
    contents = [path.read_bytes() for path in files]
    with (
        tempfile.TemporaryDirectory() as out,
        running_server() as server,
        Client(server.address) as client,
    ):
        pid = server.process.pid
        command = [BIN / "neuroserve", "segment", arguments.study, "--out", out]

        def call() -> Timing:
            return timed(lambda: client.segment(contents, outputs=("dicom_seg", "dicom_sr")), pid)

        work: dict[str, Callable[[], Timing]] = {
            "SegmentVolume": call,
            "Gateway: C-STORE in, C-STORE out": lambda: through_gateway(files, server.address, pid),
            "`neuroserve segment` from cold, with mask, overlay and report": lambda: timed(
                lambda: subprocess.run(command, check=True, capture_output=True)
            ),
            "pydicom, only to read the pixels": lambda: timed(
                lambda: [dcmread(path).pixel_array for path in files]
            ),
        }
        timings = {"SegmentVolume, a server's first DICOM call": [call()]}
        timings |= {name: [job() for _ in range(arguments.repeats)] for name, job in work.items()}
    medians = {name: [*map(statistics.median, zip(*t, strict=True))] for name, t in timings.items()}
    reading = list(medians.values())[-1][1]
    rows = [
        (name, f"{s:.2f}", f"{cpu:.2f}", f"{cpu / reading:.1f}")
        for name, (s, cpu) in medians.items()
    ]
    cores, load = len(os.sched_getaffinity(0)), os.getloadavg()[0]
    print(f"{len(files)} instances, {cores} cores, load {load:.1f}")
    print_table(("Work", "Median s", "CPU s", "CPU × pydicom"), rows)


if __name__ == "__main__":
    main()
