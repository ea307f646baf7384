"""From cases to a bundle."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from neuroserve_server.imaging.grid import HEAD_PIXELS
from neuroserve_server.imaging.head import TISSUE_LEVEL
from neuroserve_server.imaging.regions import BRAIN
from neuroserve_server.models.labels import NO_TUMOR
from neuroserve_server.models.manifest import (
    FORMAT_VERSION,
    GRADE_FILE,
    NETWORK_FILE,
    REGIONS_FILE,
    VIT_FILE,
    VIT_HEAD_FILE,
    Manifest,
    Preprocessing,
)
from neuroserve_server.models.sessions import SliceNetwork
from neuroserve_training import bundle, ensemble, second_opinion
from neuroserve_training.case import Case
from neuroserve_training.classes import served_labels, trained_labels
from neuroserve_training.cnn import team
from neuroserve_training.cnn.network import Network
from neuroserve_training.cnn.train import Schedule, train
from neuroserve_training.copies import Fingerprints, matches, read_seen, seen_file
from neuroserve_training.errors import DataError
from neuroserve_training.example import Example
from neuroserve_training.prepare import SLICE_HEAD_PIXELS, MaskValues, prepare
from neuroserve_training.progress import CONSOLE, bar, track
from neuroserve_training.pseudo_labels import pseudo_labels, with_outline
from neuroserve_training.regions import fit_regions
from neuroserve_training.split import (
    TEST_FOLD,
    VALIDATION_FOLD,
    Split,
    class_labels,
    described,
    split_unit,
)
from neuroserve_training.start import Start, from_imagenet, transformer_from

_REFIT_RATE = 0.6  # of the first run's learning rate


@dataclass(frozen=True)
class Recipe:
    schedule: Schedule  # with no steps, the start's network stays as it is
    refit_steps: int = 0  # more steps on the training and validation patients together
    slices: int = 3000  # for the SVM and the kNN, and as many again for the stack
    encoder: str = "none"  # ResNet-18 weights: a Hugging Face repository or a safetensors file
    mask_values: MaskValues | None = None
    start: Path | None = None  # a bundle, in place of the encoder
    skip_copies: bool = False
    no_tumor_label: str = NO_TUMOR
    close_ups: int = 0  # for the head that gives second opinions
    transformer: str = ""  # DINOv2-small weights, given like the encoder's


class _Learner:
    """Takes the network through the stages of a run, each with its own checkpoint."""

    def __init__(
        self, recipe: Recipe, labels: list[str], start: Start | None, checkpoints: Path, data: str
    ) -> None:
        self._recipe, self._labels, self._start = recipe, labels, start
        self._checkpoints, self._stages = checkpoints, 0
        self._origin = f"{data} {start.bundle.version if start else recipe.encoder}"
        self._network: Network | None = None
        if not start:
            self._network = from_imagenet(len(labels), recipe.encoder, recipe.schedule.seed)
        self._transformer = start.files(VIT_FILE).get(VIT_FILE, b"") if start else b""
        if recipe.close_ups and not self._transformer:
            self._transformer = transformer_from(recipe.transformer)

    def close_up_voter(self, members: ensemble.Members, seen: list[Example]) -> dict[str, bytes]:
        """Without close-ups to learn from, the start's own, if that is for these classes."""
        recipe, labels, start = self._recipe, self._labels, self._start
        if recipe.close_ups:
            data = members, seen, labels, recipe.close_ups, recipe.schedule.seed
            return team.from_leader(lambda: second_opinion.fit_voter(self._transformer, *data))
        keeps = start and labels == trained_labels(start.bundle.manifest)
        return start.files(VIT_FILE, VIT_HEAD_FILE) if start and keeps else {}

    def learn(
        self, name: str, seen: list[Example], validation: list[Example], steps: int
    ) -> ensemble.Members:
        recipe, labels, start = self._recipe, self._labels, self._start
        rate = recipe.schedule.learning_rate * (_REFIT_RATE if self._stages else 1)
        seed = recipe.schedule.seed + self._stages
        self._stages += 1
        if start and not steps:
            data = seen, validation, labels, recipe.slices, seed
            return ensemble.without_cnn(
                team.from_leader(lambda: ensemble.refit_members(start.model, *data))
            )
        first = start.network(seen, labels, seed) if start and not self._network else self._network
        assert first
        if team.leads():
            self._checkpoints.mkdir(parents=True, exist_ok=True)
        with bar(name.title(), steps) as update:
            network = self._network = train(
                first,
                seen,
                labels,
                replace(recipe.schedule, steps=steps, learning_rate=rate, seed=seed),
                self._checkpoints / f"{name}.pt",
                lambda step, loss: update(step, f"(loss {loss:.3f})"),
                self._origin,
                # A crop may miss what an unoutlined slice is labeled for.
                crops=all(e.masks.keys() - {BRAIN} or e.label == NO_TUMOR for e in seen),
            )
        return team.from_leader(
            lambda: ensemble.fit_members(
                network, seen, validation, labels, recipe.slices, seed, bool(start)
            )
        )


def fit(
    cases: list[Case], unlabeled: list[Case], recipe: Recipe, out: Path, checkpoints: Path
) -> None:
    start, steps = Start.of(recipe.start) if recipe.start else None, recipe.schedule.steps
    if not steps and (recipe.refit_steps or not start):
        raise DataError("--steps 0 keeps a network as it is: add --start, and no --refit-steps.")
    prints = Fingerprints(cases + unlabeled, skips=recipe.skip_copies)
    parts = prints.split(cases)
    labels = class_labels(parts)
    CONSOLE.print(
        f"Split by {split_unit(parts.validation)}: {len(parts.training)} cases to train on, "
        f"{len(parts.validation)} to validate on, {len(parts.test)} kept for `evaluate`."
    )
    used, unlabeled = parts.training + parts.validation, _apart(unlabeled, parts, prints)
    pixels = SLICE_HEAD_PIXELS if steps else HEAD_PIXELS
    reading = track("Reading cases", used + unlabeled, used + unlabeled)
    examples = [prepare(case, recipe.mask_values, pixels) for case in reading]
    data = _digest(used + unlabeled, recipe.mask_values) if steps else ""
    learner = _Learner(recipe, labels, start, checkpoints, data)
    examples, extra = examples[: len(used)], examples[len(used) :]
    grade = ensemble.fit_grade([(e, case.grade) for e, case in zip(examples, used, strict=True)])
    examples, unoutlined = _settle_outlines(examples, labels, start, steps > 0)
    training, validation = examples[: len(parts.training)], examples[len(parts.training) :]
    members = learner.learn("training", training, validation, steps)
    if extra:
        network = SliceNetwork(members.files[NETWORK_FILE])
        names = team.from_leader(lambda: pseudo_labels(network, training, extra, labels))
        added = [replace(e, label=name) for e, name in zip(extra, names, strict=True) if name]
        CONSOLE.print(f"{len(added)} of {len(extra)} unlabeled cases got a class.")
        training += [e if e.label in unoutlined else with_outline(e, network) for e in added]
        members = learner.learn("pseudo-labeling", training, validation, steps)
    files, thresholds = ensemble.fit_decision(members, labels)
    if start:  # a site's few validation patients understate how far brains lie apart
        farthest = max(
            thresholds.neighbor_distance, start.bundle.manifest.thresholds.neighbor_distance
        )
        thresholds = thresholds.model_copy(update={"neighbor_distance": farthest})
    keeps_regions = start and not steps and start.files(REGIONS_FILE)
    if not keeps_regions:
        files |= team.from_leader(lambda: fit_regions(validation, members.files[NETWORK_FILE]))
    files |= second_opinion.with_stack(learner.close_up_voter(members, training), members)
    if recipe.refit_steps:
        members = learner.learn("refitting", training + validation, validation, recipe.refit_steps)
        files |= learner.close_up_voter(members, training + validation) if VIT_FILE in files else {}
    if not team.leads():
        return
    files = (start.files(GRADE_FILE, REGIONS_FILE) if start else {}) | files | members.files | grade
    files |= seen_file(prints.of(used + unlabeled), *([read_seen(start.folder)] if start else []))
    manifest = Manifest(
        format_version=FORMAT_VERSION,
        name=out.resolve().name,
        labels=served_labels(labels, recipe.no_tumor_label),
        no_tumor_label=recipe.no_tumor_label,
        members=members.names,
        preprocessing=Preprocessing(head_pixels=HEAD_PIXELS, tissue_level=TISSUE_LEVEL),
        thresholds=thresholds,
        sha256=bundle.sums(files),
        outlines=bool({*labels} - {NO_TUMOR, *unoutlined}),
        unoutlined=unoutlined,
        holds_embeddings=True,
        training_data=described(used + unlabeled)
        + (start.bundle.manifest.training_data if start else []),
    )
    bundle.write_bundle(out.resolve(), files, manifest)


def remove_checkpoints(folder: Path) -> None:
    for stage in ("training", "pseudo-labeling", "refitting"):
        (folder / f"{stage}.pt").unlink(missing_ok=True)
    with suppress(OSError):  # it was never made, or holds something else too
        folder.rmdir()


def _digest(cases: list[Case], values: MaskValues | None) -> str:
    """A mended mask or label must not resume the run that learned the wrong one."""
    digest = hashlib.sha256(repr(sorted((values or {}).items())).encode())
    for case in cases:
        digest.update(repr([case.label, *map(str, case.images)]).encode())
        images = (file for path in case.images.values() for file in case.dicom.get(path, (path,)))
        for file in (*images, *filter(None, (case.mask, case.brain))):
            digest.update(file.read_bytes())
    return digest.hexdigest()


def _apart(unlabeled: list[Case], parts: Split, prints: Fingerprints) -> list[Case]:
    """Without the held-out patients and folds, and without copies of held-out images."""
    held_out = parts.validation + parts.test
    patients = {case.patient for case in held_out} - {None}
    copies = {number for number, _ in matches(prints.of(unlabeled), prints.of(held_out))}
    return [
        replace(case, label="")
        for number, case in enumerate(unlabeled)
        if number not in copies
        and case.fold not in (TEST_FOLD, VALIDATION_FOLD)
        and not {case.patient, case.label} & patients  # a first folder may name a patient
    ]


def _settle_outlines(
    examples: list[Example], labels: list[str], start: Start | None, trains: bool
) -> tuple[list[Example], list[str]]:
    """Also names the classes that nobody has outlined. An empty mask says nothing of those."""
    drawn = {e.label for e in examples if any(e.masks[c].any() for c in e.masks.keys() - {BRAIN})}
    before = start.bundle.manifest if start and start.bundle.manifest.outlines else None
    outlined = drawn | ({*filter(before.has_outline, before.labels)} if before else set())
    unoutlined = [label for label in labels if label not in (*outlined, NO_TUMOR)]
    settled = []
    for example in examples:
        one = example
        if example.label in unoutlined:
            one = replace(one, masks={c: mask for c, mask in one.masks.items() if c == BRAIN})
        may_have_tumor = example.label in outlined or not drawn
        if start and before and may_have_tumor and (trains or not example.is_slice):
            one = with_outline(one, start.bundle.network)
        settled.append(one)
    return settled, unoutlined
