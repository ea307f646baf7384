"""Nested 10-fold scores of the records pipeline on public tables, as the rows of docs/records.md.

python benchmarks/records.py TABLES_FOLDER
"""

import argparse
import tempfile
from pathlib import Path

from neuroserve_training.progress import CONSOLE
from neuroserve_training.records.fit import Recipe, fit
from neuroserve_training.records.table import Reading

_OTHER_TESTS = ("Hinselmann", "Schiller", "Cytology")
TABLES = {
    "glioma, raw export": (
        "glioma/TCGA_GBM_LGG_Mutations_all.csv",
        Reading("Grade", ignore=("Project", "Primary_Diagnosis")),
    ),
    "glioma, cleaned": ("glioma/TCGA_InfoWithGrade.csv", Reading("Grade")),
    "wisconsin": ("wisconsin/breast-cancer-wisconsin.data", Reading("11", "1", header=False)),
    "cervical": ("cervical/risk_factors_cervical_cancer.csv", Reading("Biopsy")),
    "cervical, risk factors only": (
        "cervical/risk_factors_cervical_cancer.csv",
        Reading("Biopsy", ignore=_OTHER_TESTS),
    ),
    "leukaemia": ("leukaemia/golub.csv.gz", Reading("label")),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path)
    folder = parser.parse_args().tables
    CONSOLE.quiet = True
    for name, (file, reading) in TABLES.items():
        with tempfile.TemporaryDirectory() as out:
            plain, recurrent = (
                fit(folder / file, Recipe(reading, recurrent=again), Path(out, "model"))
                for again in (False, True)
            )
        accuracy, *others = plain
        cells = [
            f"{accuracy.value:.3f} ({accuracy.low:.2f} to {accuracy.high:.2f})",
            *(f"{score.value:.3f}" for score in (*others, recurrent[0])),
        ]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
