"""`neuroserve-train evaluate`."""

from typing import Annotated

from typer import Option

import neuroserve
from neuroserve.cli import options as client_options
from neuroserve.cli.tables import print_scores
from neuroserve_server.models.bundle import read_manifest
from neuroserve_server.models.manifest import BaseManifest, Manifest, RecordsManifest
from neuroserve_training.bundle import write_manifest
from neuroserve_training.commands import options
from neuroserve_training.errors import DataError
from neuroserve_training.evaluation.held_out import Part, held_out, with_labels_of
from neuroserve_training.evaluation.scores import Examiner
from neuroserve_training.records.scores import score_table

Models = Annotated[str, Option(help="The bundle's folder, or the name of a shipped one.")]


def evaluate(
    data: options.Data,
    models: Models = "shipped",
    everything: Annotated[
        bool, Option("--all", help="Score every case, though the data has folds.")
    ] = False,
    validation: Annotated[bool, Option("--validation", help="Score fold 1, not fold 0.")] = False,
    record: Annotated[bool, Option("--record", help="Store the scores in the manifest.")] = False,
    thorough: client_options.Thorough = False,
    json: client_options.Json = False,
    sequence: options.ImageSequence = None,
    mask_values: options.Mapping = None,
    skip_copies: options.SkipCopies = False,
    label: Annotated[str | None, Option(help="The column of classes, in patient records.")] = None,
    server: client_options.Server = None,
) -> None:
    """Score a bundle through the RPCs, on cases that it has not seen. `uncertain` is wrong."""
    if record and (validation or thorough or server):
        raise DataError("--record stores a bundle's own test scores: use it with --models only.")
    if everything and validation:
        raise DataError("Choose either --all or --validation.")
    folder = options.bundle_folder(models)
    manifest, values = read_manifest(folder), options.mask_values_of(mask_values)
    with neuroserve.Client(server, models=folder) as client:
        _check_served(client, manifest)
        if isinstance(manifest, RecordsManifest):
            scores = [
                score for path in data for score in score_table(path, label, manifest, client)
            ]
        else:
            healthy = manifest.no_tumor_label
            cases = options.cases_in(data, sequence, healthy, needs_labels=False)
            cases = with_labels_of(manifest, cases)
            part = Part.ALL if everything else Part.VALIDATION if validation else None
            outlines = isinstance(manifest, Manifest)
            examiner = Examiner(client, values, thorough, manifest.name, outlines, healthy)
            scores = examiner.score(held_out(cases, part, folder, skip_copies))
    if record:
        write_manifest(folder, manifest.model_copy(update={"quality": scores}))
    if json:
        print(*(score.model_dump_json() for score in scores), sep="\n")
    else:
        print_scores(scores)


def _check_served(client: neuroserve.Client, manifest: BaseManifest) -> None:
    if (manifest.name, manifest.version) not in {(m.name, m.version) for m in client.models()}:
        raise DataError(
            f"The server lacks {manifest.name}, version {manifest.version}. "
            "Give --models a copy of the bundle that it serves."
        )
