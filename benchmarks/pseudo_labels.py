"""Whether pseudo-labels help the SVM and the kNN of a site that has few labeled patients.

python benchmarks/pseudo_labels.py TUMOR_SLICES_FOLDER
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

from neuroserve_server.imaging.grid import HEAD_PIXELS
from neuroserve_server.models.bundle import DEFAULT_MODEL, SHIPPED, load_bundle
from neuroserve_training.classical import fit_members
from neuroserve_training.index import read_data_set
from neuroserve_training.prepare import prepare
from neuroserve_training.pseudo_labels import spread_classes

_DRAWS = 10
_PATIENTS = 3  # of each class: the fewest that `fit` trains on


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    cases = read_data_set(parser.parse_args().folder)
    cases = [case for number, case in enumerate(cases) if case.fold == 0 or number % 2]
    network = load_bundle(SHIPPED / DEFAULT_MODEL).network
    examples = (prepare(replace(case, mask=None), None, HEAD_PIXELS) for case in cases)
    rows = np.array([network.read(example.as_served()).embedding for example in examples])
    truth = np.unique([case.label for case in cases], return_inverse=True)[1]
    patients, test = np.array([c.patient for c in cases]), np.array([c.fold == 0 for c in cases])

    def accuracy(at: np.ndarray, labels: np.ndarray) -> list[float]:
        members = fit_members(rows[at], labels, rows[test], borrowed=True).values()
        return [(member.answers.argmax(1) == truth[test]).mean() for member in members]

    rng, results = np.random.default_rng(0), []
    for _ in range(_DRAWS):
        pools = (np.unique(patients[~test & (truth == label)]) for label in np.unique(truth))
        is_labeled = np.isin(patients, [rng.choice(pool, _PATIENTS, False) for pool in pools])
        labeled, rest = np.flatnonzero(is_labeled), np.flatnonzero(~is_labeled & ~test)
        given = np.array(spread_classes(rows[np.r_[labeled, rest]], truth[labeled]))
        added, labels = rest[given >= 0], given[given >= 0]
        alone = accuracy(labeled, truth[labeled])
        both = accuracy(np.r_[labeled, added], np.r_[truth[labeled], labels])
        shares = len(added) / len(rest), (labels == truth[added]).mean()
        results.append([*shares, *alone, *both, *np.subtract(both, alone)])
    names = [f"{m}, {run}" for run in ("alone", "with them", "gain") for m in ("SVM", "kNN")]
    for name, values in zip(("given a class", "right", *names), np.transpose(results), strict=True):
        print(f"{name}: {values.mean():.3f} ({values.min():.3f} to {values.max():.3f})")


if __name__ == "__main__":
    main()
