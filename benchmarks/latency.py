"""Time of each call on an idle server, beside bare onnxruntime on the same core.

python benchmarks/latency.py [--picture FILE] [--study FOLDER]
"""

import argparse
import io
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from neuroserve import Client
from neuroserve.cli.tables import print_table
from neuroserve.simulation import simulate_study
from neuroserve_server.models.bundle import DEFAULT_MODEL, SHIPPED, load_bundle


def median_ms(work: Callable[[], object], repeats: int) -> float:
    times = []
    for _ in range(repeats + 1):
        started = time.perf_counter()
        work()
        times.append(1000 * (time.perf_counter() - started))
    return float(np.median(times[1:]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--picture", type=Path, help="default: a simulated 512×512 JPEG")
    parser.add_argument("--study", type=Path, help="default: a simulated four-sequence study")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, Client() as client:
        simulated = simulate_study()
        simulated.save(Path(scratch, "study"))
        pixels = (np.rot90(simulated.images["t1c"][:, :, 96]) / 6).clip(0, 255).astype(np.uint8)
        Image.fromarray(pixels).resize((512, 512)).save(Path(scratch, "slice.jpg"), quality=90)
        study = arguments.study or Path(scratch, "study")
        path = arguments.picture or Path(scratch, "slice.jpg")
        picture, large = path.read_bytes(), io.BytesIO()
        Image.open(path).resize((2048, 2048)).save(large, "JPEG")
        network = load_bundle(SHIPPED / DEFAULT_MODEL).network
        command = [Path(sys.executable).with_name("neuroserve"), "classify"]
        cold = partial(subprocess.run, check=True, capture_output=True)
        files = ("mask", "overlay", "report")
        work: dict[str, tuple[Callable[[], object], int]] = {
            "bare network, one slice": (partial(network.read, np.ones((1, 192, 192), "u1")), 300),
            "Classify, picture": (partial(client.classify, picture), 300),
            "Classify, picture, thorough": (partial(client.classify, picture, thorough=True), 50),
            "Classify, picture at 2048×2048": (partial(client.classify, large.getvalue()), 20),
            "Segment, picture": (partial(client.segment, picture), 100),
            "Classify, study": (partial(client.classify, study), 5),
            "Segment, study": (partial(client.segment, study), 5),
            "Segment, study, overlay and report": (
                partial(client.segment, study, outputs=files),
                5,
            ),
            "Segment, study, thorough": (partial(client.segment, study, thorough=True), 1),
            "`neuroserve classify`, picture, from cold": (partial(cold, [*command, path]), 5),
            "`neuroserve classify`, study, from cold": (partial(cold, [*command, study]), 3),
        }
        times = {name: median_ms(*job) for name, job in work.items()}
    bare = next(iter(times.values()))
    rows = [(name, f"{ms:.1f}", f"{ms / bare:.1f}") for name, ms in times.items()]
    print_table(("Work", "Median ms", "× bare network"), rows)


if __name__ == "__main__":
    main()
