"""From cases to a bundle."""

from dataclasses import dataclass, replace
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file

from neuroserve_server.imaging.grid import HEAD_PIXELS
from neuroserve_server.imaging.head import TISSUE_LEVEL
from neuroserve_server.models.labels import NO_TUMOR, UNCERTAIN
from neuroserve_server.models.manifest import FORMAT_VERSION, DataSet, Manifest, Preprocessing
from neuroserve_training import bundle, ensemble
from neuroserve_training.cnn.network import Network
from neuroserve_training.cnn.train import Schedule, train
from neuroserve_training.errors import DataError
from neuroserve_training.example import Example
from neuroserve_training.index import Case
from neuroserve_training.prepare import MaskValues, prepare
from neuroserve_training.progress import CONSOLE, bar, track
from neuroserve_training.split import Split, split, split_unit

_REFIT_RATE = 0.6  # of the first run's learning rate


@dataclass(frozen=True)
class Recipe:
    schedule: Schedule
    refit_steps: int  # more steps on the training and validation patients together
    slices: int  # for the SVM and the kNN, and as many again for the stack
    encoder: str  # ResNet-18 weights: a Hugging Face repository, a safetensors file, or "none"
    mask_values: MaskValues | None


def fit(cases: list[Case], recipe: Recipe, out: Path, checkpoints: Path) -> None:
    bundle.check_replaceable(out)
    parts = split(cases)
    labels = _labels(cases, parts)
    used = parts.training + parts.validation
    CONSOLE.print(
        f"Split by {split_unit(parts.validation)}: {len(parts.training)} cases to train on, "
        f"{len(parts.validation)} to validate on, {len(parts.test)} kept for `evaluate`."
    )
    schedule = recipe.schedule
    network = _initial_network(len(labels), recipe.encoder, schedule.seed)
    examples = [prepare(case, recipe.mask_values) for case in track("Reading cases", used, used)]
    training, validation = examples[: len(parts.training)], examples[len(parts.training) :]
    checkpoints.mkdir(parents=True, exist_ok=True)

    def learn(name: str, seen: list[Example], schedule: Schedule) -> ensemble.Members:
        nonlocal network
        with bar(name.title(), schedule.steps) as update:
            network = train(
                network,
                seen,
                labels,
                schedule,
                checkpoints / f"{name}.pt",
                lambda step, loss: update(step, f"(loss {loss:.3f})"),
            )
        return ensemble.fit_members(network, seen, validation, labels, recipe.slices, schedule.seed)

    members = learn("training", training, schedule)
    files, thresholds = ensemble.fit_decision(members, labels)
    if recipe.refit_steps:
        rate, seed = _REFIT_RATE * schedule.learning_rate, schedule.seed + 1
        again = replace(schedule, steps=recipe.refit_steps, learning_rate=rate, seed=seed)
        members = learn("refitting", examples, again)
    files |= members.files
    files |= ensemble.fit_grade([(e, case.grade) for e, case in zip(examples, used, strict=True)])
    manifest = Manifest(
        format_version=FORMAT_VERSION,
        name=out.resolve().name,
        labels=labels,
        members=members.names,
        preprocessing=Preprocessing(head_pixels=HEAD_PIXELS, tissue_level=TISSUE_LEVEL),
        thresholds=thresholds,
        sha256=bundle.sums(files),
        outlines=any(case.mask for case in used),
        holds_embeddings=True,
        training_data=_described(used),
    )
    bundle.write_bundle(out.resolve(), files, manifest)


def _labels(cases: list[Case], parts: Split) -> list[str]:
    labels = sorted({case.label for case in cases}, key=lambda label: (label == NO_TUMOR, label))
    if len(labels) < 2:
        raise DataError(f"Every case is {labels[0]}. Training needs at least two classes.")
    if UNCERTAIN in labels:
        raise DataError(f"{UNCERTAIN} is the model's word for abstaining. Rename that class.")
    for name, part in (("train", parts.training), ("validate", parts.validation)):
        if missing := set(labels) - {case.label for case in part}:
            raise DataError(
                f"No case of {', '.join(sorted(missing))} is left to {name} on. "
                "A class needs at least five patients, or cases in fold 1 and in a later fold."
            )
    return labels


def _initial_network(classes: int, encoder: str, seed: int) -> Network:
    torch.manual_seed(seed)
    network = Network(classes)
    if encoder != "none":
        try:
            local = Path(encoder).is_file()
            file = encoder if local else hf_hub_download(encoder, "model.safetensors")
            network.encoder.load_imagenet(load_file(file))
        except (OSError, ValueError, KeyError, RuntimeError) as error:
            raise DataError(f"{encoder} gives no ResNet-18 weights: {error}") from None
    return network


def _described(cases: list[Case]) -> list[DataSet]:
    patients: dict[str, list[str | None]] = {}
    for case in cases:
        patients.setdefault(case.data_set, []).append(case.patient)
    return [
        DataSet(name=name, cases=len(ids), patients=len(set(ids)) if all(ids) else None)
        for name, ids in patients.items()
    ]
