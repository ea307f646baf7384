"""What a site pays to refit on 1,000 slices, and what it gains from unlabeled ones.

python benchmarks/site_training.py refit|pseudo-labels TUMOR_SLICES_FOLDER
"""

import argparse
import csv
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

_LABELED_PATIENTS = {"training": 4, "validation": 2}  # of each class
_STEPS = 120

Row = dict[str, str]


def train(*arguments: object) -> str:
    command = [sys.executable, "-m", "neuroserve_training", *map(str, arguments), "--sequence=t1c"]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def index(path: Path, rows: list[Row], *columns: str) -> Path:
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, [*columns, "patient", "fold"], extrasaction="ignore")
        writer.writeheader()
        writer.writerows(rows)
    return path


def refit(rows: list[Row], scratch: Path) -> None:
    some = sorted(rows, key=lambda row: row["image"][::-1])[:1000]
    data = index(scratch / "index.csv", some, "image", "mask", "label")
    started = time.perf_counter()
    train("fit", data, "--start=shipped", "--steps=0", "--out", scratch / "model")
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(
        f"{len(some)} slices: {time.perf_counter() - started:.0f} s, "
        f"{used.ru_utime + used.ru_stime:.0f} s of CPU, {used.ru_maxrss / 1024:.0f} MB"
    )


def pseudo_labels(rows: list[Row], scratch: Path, folder: Path) -> None:
    """From ImageNet weights, since the shipped network knows these patients' labels."""
    chosen: dict[tuple[str, str], set[str]] = {}
    for row in rows:
        side = "validation" if row["fold"] == "1" else "training"
        if (
            len(patients := chosen.setdefault((side, row["label"]), set()))
            < _LABELED_PATIENTS[side]
        ):
            patients.add(row["patient"])
    known = set().union(*chosen.values())
    labeled = [row for row in rows if row["patient"] in known]
    data = index(scratch / "index.csv", labeled, "image", "mask", "label")
    pile = index(
        scratch / "pile.csv", [row for row in rows if row["patient"] not in known], "image"
    )
    runs = {  # the run with pseudo-labels takes its steps twice
        "labels alone": ("--steps", 2 * _STEPS),
        "with pseudo-labels": ("--steps", _STEPS, "--unlabeled", pile),
    }
    for name, options in runs.items():
        train("fit", data, "--slices=500", "--out", scratch / "model", *options)
        for line in train("evaluate", folder, "--models", scratch / "model", "--json").splitlines():
            print(name, "{name}: {value:.3f} ({low:.2f} to {high:.2f})".format(**json.loads(line)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=("refit", "pseudo-labels"))
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    folder = arguments.folder.resolve()
    with (folder / "index.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["fold"] != "0"]
    rows = [row | {name: str(folder / row[name]) for name in ("image", "mask")} for row in rows]
    with tempfile.TemporaryDirectory() as scratch:
        if arguments.what == "refit":
            refit(rows, Path(scratch))
        else:
            pseudo_labels(rows, Path(scratch), folder)


if __name__ == "__main__":
    main()
