import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

from neuroserve import Client
from neuroserve.simulation import simulate_study
from tests.support import ROOT, missing, running_server

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

WIDEST_SLICE = 96  # of the simulated lesion


@pytest.fixture(scope="session")
def server():
    with running_server() as started:
        yield started


@pytest.fixture(scope="session")
def client(server):
    with Client(server.address) as connected:
        yield connected


@pytest.fixture(scope="session")
def study():
    """Four sequences with a ring-enhancing lesion on the left."""
    return simulate_study()


@pytest.fixture(scope="session")
def healthy_study():
    return simulate_study(radius_mm=0)


@pytest.fixture(scope="session")
def study_folder(study, tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    study.save(folder)
    return folder


@pytest.fixture(scope="session")
def picture(study):
    """An 8-bit T1c slice through the lesion."""
    return (np.rot90(study.images["t1c"][:, :, WIDEST_SLICE]) / 6).clip(0, 255).astype(np.uint8)


@pytest.fixture(scope="session")
def picture_core(study):
    return np.isin(np.rot90(study.mask[:, :, WIDEST_SLICE]), (1, 3))


@pytest.fixture(scope="session")
def data():
    """Gives the folder of a public data set, unpacking it on first use."""
    cache = Path(os.environ.get("NEUROSERVE_TEST_DATA", Path.home() / ".cache/neuroserve/data"))
    unpack = ROOT.parent / "shared/data/unpack.py"

    def folder(name):
        if not (cache / name).exists():
            if not unpack.exists():
                missing(f"the data set {name} in {cache}")
            subprocess.run([sys.executable, unpack, cache, name], check=True)
        return cache / name

    return folder
