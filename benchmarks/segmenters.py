"""Each segmenter's Dice on fold 0, as the tables in docs/methods.md.

python benchmarks/segmenters.py DATA [--models DIR] [--validation] [--only tumor|tissue] [--write]

It calls the server's engine directly, so that the network reads each case once for all methods.
"""

import argparse
import re
import time
from collections import defaultdict
from contextlib import closing
from pathlib import Path
from statistics import mean, median

import nibabel as nib
import numpy as np
from scipy import ndimage

from neuroserve_server.engine import Engine, Options
from neuroserve_server.formats.reading import Input
from neuroserve_server.imaging.head import bounding_box
from neuroserve_server.imaging.regions import Region, Tissue
from neuroserve_server.imaging.study import Sequence
from neuroserve_server.limits import Limits
from neuroserve_server.methods import Method, redrawn
from neuroserve_server.models.bundle import DEFAULT_MODEL, SHIPPED, load_bundles
from neuroserve_server.trace import Trace
from neuroserve_training.evaluation.scores import SCORED_VALUES
from neuroserve_training.evaluation.statistics import dice
from neuroserve_training.index import read_data_set
from neuroserve_training.prepare import read_mask, read_regions
from neuroserve_training.split import TEST_FOLD, VALIDATION_FOLD

DOCS = Path(__file__).parent.parent / "docs/methods.md"
SETS = ("tumor-slices", "glioma", "lower-grade", "healthy")
ROWS = {f"`{method}`": method for method in Method if method is not Method.TISSUE}
SEEDED = "`region-growing`, one seed"


def table(header, rows):
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, ["---"] * len(header), *rows))


def cases_of(folder, fold):
    return [case for case in read_data_set(folder, Sequence.T1C) if case.fold == fold]


def deepest(mask):
    """Where a user would click."""
    box = bounding_box(mask)
    depth = ndimage.distance_transform_edt(np.pad(mask[box], [(0, 0), (1, 1), (1, 1)]))
    at = np.unravel_index(depth[:, 1:-1, 1:-1].argmax(), mask[box].shape)
    return tuple(int(span.start + index) for span, index in zip(box, at, strict=True))


def observe(engine, name, case):
    """Row, column and figure."""
    inputs = [Input(path.read_bytes(), sequence) for sequence, path in case.images.items()]
    started = time.process_time()
    findings = engine.segment(inputs, Options(method="network"), Trace())
    analysis_seconds = time.process_time() - started
    truth = read_regions(case, None, findings.main_outline.scan.reference.series.volume)
    runs = {row: (method, ()) for row, method in ROWS.items()}
    if truth:
        runs[SEEDED] = Method.REGION_GROWING, (deepest(next(iter(truth.values()))),)
    for row, (method, seeds) in runs.items():
        started = time.process_time()
        outline = redrawn(findings, method, seeds, False, Trace()).main_outline
        if Region.ENHANCING in truth:
            yield row, "CPU time", 1 + (time.process_time() - started) / analysis_seconds
        for region, true in truth.items():
            marked = np.zeros(256, bool)
            marked[list(SCORED_VALUES[region])] = True
            yield row, f"`{name}`, {region}", dice(marked[outline.mask], true)
        if not truth:
            yield row, f"`{name}`, left empty", outline.is_empty


def tumor_table(engine, data, fold):
    columns = defaultdict(lambda: defaultdict(list))
    for name in SETS:
        for case in cases_of(data / name, fold):
            for row, column, figure in observe(engine, name, case):
                columns[column][row].append(figure)
    costs = columns.pop("CPU time")
    titles = [f"{title} ({len(column['`network`'])})" for title, column in columns.items()]
    rows = [
        [
            row,
            *(f"{mean(column[row]):.2f}" if column[row] else "" for column in columns.values()),
            f"{median(costs[row]):.1f}×",
        ]
        for row in (*ROWS, SEEDED)
    ]
    return table(["Method", *titles, "CPU time"], rows)


def tissue_table(engine, data, fold):
    def tissues(content):
        findings = engine.segment([Input(content, Sequence.T1)], Options(method="tissue"), Trace())
        return findings.main_outline.tissues

    def without_skull(case):
        head = nib.load(case.first_image)
        brain = np.where(nib.load(case.brain).get_fdata() > 0, head.get_fdata(), 0)
        return nib.Nifti1Image(brain, head.affine).to_bytes()

    def overlaps(found, true):
        return [dice(found == tissue, true == tissue) for tissue in Tissue]

    rows = {}
    for folder in sorted((data / "tissue").iterdir()) if fold == TEST_FOLD else ():
        t1, truth = (next(folder.glob(f"*_{name}.nii.gz")) for name in ("t1", "tissues"))
        rows[f"`tissue`, {folder.name}"] = overlaps(tissues(t1.read_bytes()), read_mask(truth))
    heads = [
        overlaps(tissues(case.first_image.read_bytes()), tissues(without_skull(case)))
        for case in cases_of(data / "healthy", fold)
    ]
    rows[f"`healthy`, with skull against without ({len(heads)})"] = np.mean(heads, 0)
    cells = [[title, *(f"{figure:.2f}" for figure in row)] for title, row in rows.items()]
    return table(["Brains", "CSF", "Gray matter", "White matter"], cells)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds the data sets")
    parser.add_argument("--models", type=Path, default=SHIPPED / DEFAULT_MODEL)
    parser.add_argument("--only", choices=["tumor", "tissue"])
    purpose = parser.add_mutually_exclusive_group()
    purpose.add_argument("--validation", action="store_true", help="fold 1, and not `tissue`")
    purpose.add_argument("--write", action="store_true", help="replace the tables in the docs")
    arguments = parser.parse_args()
    fold = VALIDATION_FOLD if arguments.validation else TEST_FOLD
    with closing(Engine(load_bundles(arguments.models), Limits(), 2)) as engine:
        version = next(iter(engine.bundles.values())).version
        for name, measure in (("tumor", tumor_table), ("tissue", tissue_table)):
            if arguments.only in (None, name):
                text = f"Model version `{version}`:\n\n{measure(engine, arguments.data, fold)}"
                print(text, flush=True)
                if arguments.write:
                    place = rf"(?s)(?<=<!-- {name} -->\n).*?(?=\n<!-- end -->)"
                    page = re.sub(place, text, DOCS.read_text("utf-8"), count=1)
                    DOCS.write_text(page, "utf-8")


if __name__ == "__main__":
    main()
