"""Real server processes, and the files that tests send to them."""

import gzip
import io
import os
import re
import shutil
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import urlsplit

import nibabel as nib
import numpy as np
import openpyxl
import pytest
from PIL import Image
from prometheus_client.parser import text_string_to_metric_families

ROOT = Path(__file__).parent.parent
BIN = Path(sys.executable).parent


def missing(what):
    """Skips on a user's machine, and fails in CI."""
    if os.environ.get("CI") == "true":
        pytest.fail(f"CI lacks {what}")
    pytest.skip(f"needs {what}", allow_module_level=True)


def need_program(name):
    return shutil.which(name) or missing(f"the program {name}")


def need_module(name):
    if find_spec(name) is None:
        missing(f"the Python package {name}")


def run(program, *arguments, **options):
    command = [BIN / program, *map(str, arguments)]
    return subprocess.run(
        command, capture_output=True, text=True, timeout=600, check=False, **options
    )


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.05)


@dataclass
class Server:
    process: subprocess.Popen
    address: str
    metrics_url: str
    log: list

    def get(self, path):
        with closing(HTTPConnection(urlsplit(self.metrics_url).netloc)) as connection:
            connection.request("GET", f"/{path}")
            answer = connection.getresponse()
            return answer.status, answer.read().decode()

    def probe(self, name):
        return self.get(name)[0]

    def metric(self, name, **labels):
        _, text = self.get("metrics")
        return sum(
            sample.value
            for family in text_string_to_metric_families(text)
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        )


@contextmanager
def running_server(*arguments, program=(BIN / "neuroserve-server",), **options):
    command = [*program, "--port=0", "--metrics-port=0", *map(str, arguments)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **options) as process:
        log = []
        reader = threading.Thread(target=log.extend, args=[process.stderr], daemon=True)
        try:
            for line in process.stderr:
                log.append(line)
                if ready := re.search(r"gRPC on (\S+), metrics on (\S+)", line):
                    break
            else:
                pytest.fail(f"the server did not start: {''.join(log)}")
            reader.start()
            yield Server(process, *ready.groups(), log)
        finally:
            process.terminate()
            if reader.is_alive():
                reader.join()


def picture_bytes(pixels, format_name="PNG", **options):
    image = pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)
    buffer = io.BytesIO()
    image.save(buffer, format_name, **options)
    return buffer.getvalue()


def nifti_bytes(voxels, affine):
    return nib.Nifti1Image(voxels, affine).to_bytes()


def workbook_bytes(rows):
    book, buffer = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    book.save(buffer)
    return buffer.getvalue()


def read_nifti_output(output):
    return nib.Nifti1Image.from_bytes(gzip.decompress(output.content))


def read_png_output(output):
    return Image.open(io.BytesIO(output.content))


def dice(marked, true):
    marked, true = np.asarray(marked) > 0, np.asarray(true) > 0
    return 2 * (marked & true).sum() / (marked.sum() + true.sum())
