"""From cases to the comparison's tables, plots and bundles."""

from itertools import product
from pathlib import Path

from neuroserve.cli.tables import print_table
from neuroserve_server.models.manifest import (
    CLASSIFIER_FILE,
    CNN_MEMBER,
    LATEST_FORMAT_VERSION,
    NETWORK_FILE,
    ClassicalManifest,
    Score,
)
from neuroserve_training import bundle
from neuroserve_training.case import Case
from neuroserve_training.classes import no_tumor_label, served_labels, trained_labels
from neuroserve_training.comparison import plots, run, tables
from neuroserve_training.comparison.candidates import CLASSIFIERS, FEATURES, STACK, Candidate
from neuroserve_training.copies import Fingerprints, read_seen, seen_file
from neuroserve_training.errors import DataError, ExportError
from neuroserve_training.progress import CONSOLE
from neuroserve_training.split import class_labels, described, split_unit
from neuroserve_training.start import Start

_EVERY = "all"


def check_exports(names: list[str]) -> None:
    candidates = {c.name: c for c in (Candidate(*pair) for pair in product(FEATURES, CLASSIFIERS))}
    for name in sorted(set(names) - {_EVERY, STACK, f"embedding-{CNN_MEMBER}"}):
        if name not in candidates:
            raise DataError(
                f"There is no classifier {name}. Join one of {', '.join(FEATURES)} and one of "
                f"{', '.join(CLASSIFIERS)} with a hyphen, or say {_EVERY}."
            )
        if why := candidates[name].why_no_export:
            raise DataError(f"{name} does not export, because {why}.")


def compare(
    cases: list[Case], start: Start, exports: list[str], out: Path, skip_copies: bool
) -> None:
    """`start` is the bundle that gives the CNN, the stack and the embeddings."""
    prints, manifest = Fingerprints(cases, skips=skip_copies), start.bundle.manifest
    parts = prints.split(cases)
    labels = class_labels(parts)
    if lacking := [label for label in labels if label not in trained_labels(manifest)]:
        raise DataError(f"{manifest.name} has no class {lacking[0]}. Leave --models out.")
    held_out = prints.unseen_by(parts.test, start.folder)
    if len({case.label for case in held_out}) < 2:
        raise DataError("Fold 0 needs cases of two classes. Give each class five patients or more.")
    seen = run.read_side(parts.training + parts.validation, labels, start.bundle)
    test = run.read_side(held_out, labels, start.bundle)
    results = [*run.classical_results(seen, test), *run.network_results(test, labels, start)]
    labels = served_labels(labels, no_tumor_label(seen.cases))
    out.mkdir(parents=True, exist_ok=True)
    notes = tables.summary(results, seen, test, f"{manifest.name}, version {manifest.version}")
    print_table(tables.HEADER, tables.write_tables(out, results, test, labels, notes))
    print("", *notes, sep="\n")
    plots.write_plots(out, results, test, labels)
    CONSOLE.print(f"Wrote the tables and plots to {out}.")
    extra = seen_file(prints.of(seen.cases), read_seen(start.folder))
    for result in results:
        name = result.candidate.name
        folder = out.resolve() / "bundles" / name
        if not {name, _EVERY} & {*exports}:
            continue
        if name == STACK:
            renamed = manifest.model_copy(update={"name": name})
            bundle.write_bundle(folder, start.files(*manifest.sha256), renamed)
        elif result.onnx:
            files = {NETWORK_FILE: start.model, CLASSIFIER_FILE: result.onnx} | extra
            described_as = _manifest(result, files, labels, seen, test, start)
            bundle.write_bundle(folder, files, described_as)
        elif name in exports:
            raise ExportError(result.why_no_export)


def _manifest(
    result: run.Result,
    files: dict[str, bytes],
    labels: list[str],
    seen: run.Side,
    test: run.Side,
    start: Start,
) -> ClassicalManifest:
    value, low, high = (round(float(figure), 4) for figure in tables.accuracy(result, test))
    candidate, limits, unit = (
        result.candidate,
        start.bundle.manifest.thresholds,
        split_unit(test.cases),
    )
    return ClassicalManifest(
        format_version=LATEST_FORMAT_VERSION,
        name=candidate.name,
        labels=labels,
        no_tumor_label=no_tumor_label(seen.cases),
        sha256=bundle.sums(files),
        holds_embeddings=candidate.holds_rows,
        training_data=described(seen.cases),
        quality=[Score(name="accuracy", value=value, low=low, high=high, split_by=unit)],
        features=candidate.features,
        columns=result.columns,
        classifier=candidate.classifier,
        close_vote_margin=limits.close_vote_margin,
        brain_mri_probability=limits.brain_mri_probability,
    )
