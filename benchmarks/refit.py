"""Time and memory to refit the SVM, the kNN and the stack on 1,000 slices.

python benchmarks/refit.py TUMOR_SLICES_FOLDER
"""

import argparse
import csv
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder.resolve()
    with (folder / "index.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["fold"] != "0"]
    rows = sorted(rows, key=lambda row: row["image"][::-1])[:1000]  # from all patients
    with tempfile.TemporaryDirectory() as scratch:
        with Path(scratch, "index.csv").open("w", newline="") as file:
            writer = csv.DictWriter(file, list(rows[0]))
            writer.writeheader()
            writer.writerows(row | {n: folder / row[n] for n in ("image", "mask")} for row in rows)
        command = [sys.executable, "-m", "neuroserve_training", "fit", scratch, "--sequence=t1c"]
        started = time.perf_counter()
        subprocess.run([*command, "--start=shipped", "--steps=0", f"--out={scratch}/m"], check=True)
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(
        f"{len(rows)} slices: {time.perf_counter() - started:.0f} s, "
        f"{used.ru_utime + used.ru_stime:.0f} s of CPU, {used.ru_maxrss / 1024:.0f} MB"
    )


if __name__ == "__main__":
    main()
