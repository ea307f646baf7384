"""python -m benchmarks.peers ENVIRONMENTS [--pictures FOLDER] [--study FOLDER]

The peers listen on every address, so `make benchmark` runs this in a network namespace.
"""

import argparse
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from benchmarks.latency import median_ms
from benchmarks.peers import default_export, rates, study
from benchmarks.peers.pipeline import Pipeline, canvas_of
from benchmarks.processes import load
from neuroserve.cli.tables import print_table
from neuroserve.load.phantom import slice_jpeg
from neuroserve.simulation import simulate_study
from neuroserve_server.models.bundle import DEFAULT_MODEL, SHIPPED
from tests.support import BIN

BUNDLE = SHIPPED / DEFAULT_MODEL
_ROUNDS = 5
Row = tuple[str, str, str, str]


def beside_peers(
    environments: Path, pictures: dict[bytes, str], scratch: Path, seconds: float
) -> Iterator[Row]:
    canvases = [canvas_of(picture) for picture in pictures]
    floats = default_export.with_float_networks(BUNDLE, scratch / "float", canvases)
    bundles = {
        "default export": default_export.with_default_searches(floats, scratch / "default"),
        "float32 networks, our kNN": floats,
        "our files": BUNDLE,
    }
    for files, bundle in bundles.items():
        pipeline = Pipeline(bundle, 1)
        expected = {picture: pipeline(picture)[0][0].decode() for picture in pictures}
        our_rate, best = 0.0, dict.fromkeys(rates.PEERS, 0.0)
        with rates.ours() as ours:
            for set_up in rates.SET_UPS:  # in turns, since a machine's speed drifts
                our_rate = max(our_rate, rates.rate([ours], pictures, seconds)[0])
                for name in rates.PEERS:
                    with rates.peer(name, environments, bundle, set_up) as target:
                        best[name] = max(best[name], rates.rate([target], expected, seconds)[0])
        theirs = ", ".join(f"{name} {rate:.0f}" for name, rate in best.items())
        ratio = our_rate / max(best.values())
        yield f"Classify calls/s; peers serve {files}", f"{our_rate:.0f}", theirs, f"{ratio:.2f}×"


def beside_ourselves(pictures: dict[bytes, str], folder: Path, seconds: float) -> Iterator[Row]:
    bare, canvases = Pipeline(BUNDLE, 1), [canvas_of(picture) for picture in pictures]
    with rates.ours() as one, rates.ours() as other:
        rounds = [
            (
                rates.bare_rate(bare.infer, canvases, seconds),
                rates.rate([one], pictures, seconds)[1],
                rates.rate([one, other], pictures, seconds)[1],
            )
            for _ in range(_ROUNDS)
        ]
        bare_rate, alone, both = map(median, zip(*rounds, strict=True))

        def total(*options: str) -> dict:
            return load(one.address, str(folder), f"--duration={2 * seconds}", *options)["total"]

        idle = total("--callers=1")["latency_ms"]["p50"]
        capacity = total(f"--callers={3 * rates.CORES}")["per_second"]
        tail = total(f"--rate={capacity / 2}", "--poisson")["latency_ms"]["p99"]
    work = "Calls a server CPU-second"
    yield work, f"{alone:.0f}", f"bare onnxruntime {bare_rate:.0f}", f"{alone / bare_rate:.0%}"
    yield f"{work}, two replicas", f"{both:.0f}", f"one {alone:.0f}", f"{both / alone:.0%}"
    yield "p99 at half capacity, ms", f"{tail:.1f}", f"idle p50 {idle:.1f}", f"{tail / idle:.1f}×"
    command = [BIN / "neuroserve", "classify", next(folder.iterdir())]
    cold = median_ms(lambda: subprocess.run(command, check=True, capture_output=True), 5)
    yield "`neuroserve classify` from cold, s", f"{cold / 1000:.2f}", "", ""


def beside_monai(folder: Path) -> Iterator[Row]:
    (ours, peak), theirs = study.our_seconds_and_bytes(folder), study.monai_seconds()
    yield "A study, file to mask, s", f"{ours:.2f}", f"MONAI {theirs:.1f}", f"{theirs / ours:.1f}×"
    yield "Peak server memory for it, MB", f"{peak / 1e6:.0f}", "", ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("environments", type=Path, help="holds the venvs kserve and triton")
    parser.add_argument("--pictures", type=Path, help="default: generated 512×512 JPEGs")
    parser.add_argument("--study", type=Path, help="default: a simulated four-sequence study")
    parser.add_argument("--seconds", type=float, default=5, help="of each run")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        if not given.pictures:
            (scratch / "pictures").mkdir()
            for seed in range(16):
                (scratch / f"pictures/{seed}.jpg").write_bytes(slice_jpeg(seed).content)
        if not given.study:
            simulate_study().save(scratch / "study")
        folder, bare = given.pictures or scratch / "pictures", Pipeline(BUNDLE, 1)
        contents = [path.read_bytes() for path in sorted(folder.iterdir())]
        pictures = {content: bare(content)[0][0].decode() for content in contents}
        rows = [
            *beside_peers(given.environments.absolute(), pictures, scratch, given.seconds),
            *beside_ourselves(pictures, folder, given.seconds),
            *beside_monai(given.study or scratch / "study"),
        ]
    print_table(("Work", "neuroserve", "Beside", "Ratio"), rows)


main()
