"""What the long runs share: the load test, and what a server and its decoders use."""

import json
import subprocess
from contextlib import suppress

import psutil
import yaml

from tests.support import BIN, ROOT


def load(address: str, *options: str) -> dict:
    command = [BIN / "neuroserve", "load", f"--server={address}", "--json", *options]
    (run,) = json.loads(subprocess.check_output(command))["runs"]
    return run


def chart_memory_bytes() -> int:
    values = yaml.safe_load((ROOT / "helm/neuroserve/values.yaml").read_text())
    return int(values["resources"]["limits"]["memory"].removesuffix("Gi")) * 2**30


def tree_cpu_seconds(pid: int) -> float:
    parent = psutil.Process(pid)
    return sum(sum(one.cpu_times()[:4]) for one in (parent, *parent.children(recursive=True)))


def tree_bytes(pid: int) -> int:
    """Resident memory. Pages that the processes share count once for each."""
    total, parent = 0, psutil.Process(pid)
    for process in (parent, *parent.children()):
        with suppress(psutil.NoSuchProcess):
            total += process.memory_info().rss
    return total
