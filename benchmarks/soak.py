"""50,000 calls of every RPC, on inputs of ever new shapes. Memory may grow by under 5%.

python -m benchmarks.soak
"""

import io
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image
from pydicom import uid

from benchmarks.processes import chart_memory_bytes, load, tree_bytes
from neuroserve.load import phantom
from neuroserve.simulation import simulate_study
from tests.dicom import scanner
from tests.support import nifti_bytes, running_server

ROUNDS = 10
# Calls a round
CASES = {
    **{"Classify": 750, "Segment": 220, "Impute": 22, "ListModels": 1500},
    **{"ClassifyVolume": 1, "SegmentVolume": 3, "ImputeVolume": 2, "ReportNotAnalyzed": 2},
}
RECORDS = {"Classify": 2000, "ClassifyVolume": 500}


def write_cases(folder: Path, seed: int, study) -> list[Path]:
    rng = np.random.default_rng(seed)
    for n in range(32):
        picture = Image.open(io.BytesIO(phantom.slice_jpeg(n).content))
        picture = picture.resize(rng.integers(100, 700, 2).tolist()).convert(["L", "RGB"][n % 2])
        picture.save(folder / f"{n}.{['jpg', 'png', 'jpg', 'tif'][n % 4]}", compression="tiff_lzw")
    for n in range(10):
        table = phantom.table_with_gaps(n, *rng.integers((20, 3), (80, 7)))
        (folder / f"{n}.csv").write_bytes(table.content)
    for n in range(2):
        steps, margin = (1, 1, rng.integers(3, 8)), rng.integers(0, 20)
        voxels = study.images["flair"][margin:, margin:, :: steps[2]]
        (folder / f"{n}.nii").write_bytes(nifti_bytes(voxels, np.diag([*steps, 1.0])))
    for name in ("plain", "packed"):
        instances = scanner.head(study, "t1c", step=1)[rng.integers(30, 50) : 150 : 4]
        for instance in instances if name == "packed" else ():
            instance.compress(uid.RLELossless)
        scanner.save(instances, folder / name)
    return sorted(folder.iterdir())


def write_records(folder: Path, seed: int) -> list[Path]:
    rng = np.random.default_rng(seed)
    for n in range(20):
        rows = [f"{age},{age % 2}" for age in rng.integers(20, 90, rng.integers(1, 8))]
        (folder / f"records-{n}.csv").write_text("\n".join(["Age_at_diagnosis,IDH1", *rows]))
    return sorted(folder.glob("records-*"))


def failures(address: str, mix: dict[str, int], paths: list[Path]) -> int:
    options = [f"--count={sum(mix.values())}", "--warm-up=0", "--timeout=300"]
    run = load(address, *options, *(f"--rpc={rpc}={n}" for rpc, n in mix.items()), *map(str, paths))
    for status, text in run["error_texts"].items():
        print(f"{status}: {text}")
    return sum(mix.values()) - run["total"]["succeeded"]


def main() -> None:
    study, sizes, failed = simulate_study(), [], 0
    with running_server(f"--memory={chart_memory_bytes()}", "--threads=2") as server:
        print(f"At the start: {tree_bytes(server.process.pid) / 2**20:.0f} MiB", flush=True)
        for seed in range(ROUNDS):
            with tempfile.TemporaryDirectory() as folder:
                failed += failures(server.address, CASES, write_cases(Path(folder), seed, study))
                failed += failures(server.address, RECORDS, write_records(Path(folder), seed))
            sizes.append(tree_bytes(server.process.pid))
            calls = (seed + 1) * sum([*CASES.values(), *RECORDS.values()])
            print(f"{calls:,} calls, {failed} failed: {sizes[-1] / 2**20:.0f} MiB", flush=True)
    growth = sizes[-1] / sizes[0] - 1
    print(f"Growth since the first round, which starts the decoders: {growth:.1%}")
    sys.exit(0 if growth < 0.05 and not failed else 1)


if __name__ == "__main__":
    main()
