"""Each segmenter's Dice on fold 0, through the RPCs, as the tables in docs/methods.md.

python benchmarks/segmenters.py DATA [--models DIR] [--validation] [--only tumor|tissue]
"""

import argparse
from pathlib import Path
from statistics import median

import numpy as np

from neuroserve import Client, file_input, mask_array
from neuroserve_server.imaging.regions import Region, Tissue
from neuroserve_server.imaging.study import Sequence
from neuroserve_server.methods import Method
from neuroserve_training.evaluation.scores import region_dice
from neuroserve_training.evaluation.statistics import dice
from neuroserve_training.index import read_data_set
from neuroserve_training.prepare import read_mask, read_regions
from neuroserve_training.split import split

METHODS = [method for method in Method if method is not Method.TISSUE]
SETS = ("tumor-slices", "glioma", "lower-grade", "healthy")


def print_table(header, rows):
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(row), "|")
    print()


def tumor_table(client, data, validation):
    columns = {}  # title: method: a figure for each case
    costs = {method: [] for method in METHODS}
    for name in SETS:
        parts = split(read_data_set(data / name, Sequence.T1C))
        for case in parts.validation if validation else parts.test:
            truth = read_regions(case, None)
            inputs = [file_input(path.read_bytes(), key) for key, path in case.images.items()]
            seconds = {}
            for method in METHODS:
                answer = client.segment(inputs, method=method, outputs=["mask_array"])
                seconds[method] = sum(answer.info.stage_seconds.values())
                figures = {f"`{name}` {r}": region_dice(answer, r, t) for r, t in truth.items()}
                empty = {f"`{name}` left empty": not answer.measurements.lesions}
                for title, figure in (figures or empty).items():
                    columns.setdefault(title, {}).setdefault(method, []).append(figure)
                if Region.ENHANCING in truth:
                    costs[method].append(seconds[method] / seconds[Method.NETWORK])
    titles = [f"{title} ({len(column[Method.NETWORK])})" for title, column in columns.items()]
    rows = [
        [
            f"`{method}`",
            *(f"{np.mean(column[method]):.3f}" for column in columns.values()),
            f"{median(costs[method]):.1f}×",
        ]
        for method in METHODS
    ]
    print_table(["Method", *titles, "Time"], rows)


def tissue_table(client, data):
    rows = []
    for folder in sorted((data / "tissue").iterdir()):
        t1, truth = (next(folder.glob(f"*_{name}.nii.gz")) for name in ("t1", "tissues"))
        found = mask_array(client.segment(t1, method="tissue", outputs=["mask_array"]))
        true = read_mask(truth)
        rows.append([folder.name, *(f"{dice(found == t, true == t):.3f}" for t in Tissue)])
    print_table(["Brain", "CSF", "Gray matter", "White matter"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds the data sets")
    parser.add_argument("--models", help="a bundle's folder, if not the shipped one")
    parser.add_argument("--validation", action="store_true", help="fold 1, and no tissue table")
    parser.add_argument("--only", choices=["tumor", "tissue"])
    arguments = parser.parse_args()
    with Client(models=arguments.models) as client:
        print(f"Model version {client.models()[0].version}\n")
        if arguments.only != "tissue":
            tumor_table(client, arguments.data, arguments.validation)
        if arguments.only != "tumor" and not arguments.validation:
            tissue_table(client, arguments.data)


if __name__ == "__main__":
    main()
