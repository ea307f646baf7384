"""Choose a study's series, name their sequences, and bring them onto one grid."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from neuroserve_server.classify.sequences import guess_sequence
from neuroserve_server.errors import InputError
from neuroserve_server.imaging.grid import WorkingGrid
from neuroserve_server.imaging.scan import Prepared, Scan
from neuroserve_server.imaging.study import REFERENCE_ORDER, LeftOut, Sequence, Study
from neuroserve_server.limits import spend_on_grids
from neuroserve_server.models.reader import SliceReader

_LEAST_GUESS = 0.05  # for a sequence that a series takes because its likeliest is taken
_LEAST_GUESS_IN_AN_EXAM = 0.25  # where sequences are often repeated, so that one is no hint
_LIKELY_GUESS = 0.7


@dataclass(frozen=True)
class UsedSeries:
    name: str
    sequence: Sequence
    guess_probability: float | None


def assemble(
    study: Study, reader: SliceReader, warnings: list[str]
) -> tuple[Scan, list[UsedSeries], list[LeftOut]]:
    """Adds to `warnings` each series that was read and is then left out."""
    volumes = [series for series in study.series if not series.volume.is_slice]
    dropped = [
        LeftOut(series.name, "is a single slice beside a volume")
        for series in study.series
        if series.volume.is_slice
    ]
    grids = list(reader.map(lambda item: WorkingGrid.around_head(item.volume), volumes))
    spend_on_grids([grid.shape for grid, _ in grids])
    prepared = reader.map(lambda pair: Prepared.of(*pair), zip(volumes, grids, strict=True))
    chosen, guessed = _name(list(prepared), reader, dropped)
    order = [sequence for sequence in REFERENCE_ORDER if sequence in chosen]
    reference = chosen[order[0]]
    images = {order[0]: reference.image}
    aligned = reader.map(lambda sequence: _align(chosen[sequence], reference), order[1:])
    for sequence, image in zip(order[1:], aligned, strict=True):
        if image is None:
            reason = f"({sequence.title_text}) could not be registered to the {order[0].title_text}"
            dropped.append(LeftOut(chosen[sequence].series.name, reason))
        else:
            images[sequence] = image
    used = [UsedSeries(chosen[name].series.name, name, guessed.get(name)) for name in images]
    warnings.extend(f"{item.name} {item.reason}, and was left out." for item in dropped)
    return Scan(reference, images, guessed), used, [*study.left_out, *dropped]


def _name(
    prepared: list[Prepared], reader: SliceReader, dropped: list[LeftOut]
) -> tuple[dict[Sequence, Prepared], dict[Sequence, float]]:
    chosen: dict[Sequence, Prepared] = {}
    for item in prepared:
        sequence = item.series.sequence
        if sequence and chosen.setdefault(sequence, item) is not item:
            raise InputError(
                f"{chosen[sequence].series.name} and {item.series.name} are both named "
                f"{sequence.title_text}. Send one volume of each sequence."
            )
    unnamed = {n: item for n, item in enumerate(prepared) if item.series.sequence is None}
    guesses = [
        (probability, number, sequence)
        for number, item in unnamed.items()
        for sequence, probability in _guess(item, reader).items()
    ]
    guesses.sort(reverse=True)
    least, guessed = _LEAST_GUESS, {}
    if prepared[0].series.uid:  # a DICOM study lists its best series first
        least = _LEAST_GUESS_IN_AN_EXAM
        guesses.sort(key=lambda guess: guess[1] if guess[0] >= _LIKELY_GUESS else len(prepared))
    for probability, number, sequence in guesses:
        if number in unnamed and sequence not in chosen and probability >= least:
            chosen[sequence], guessed[sequence] = unnamed.pop(number), probability
    dropped.extend(
        LeftOut(item.series.name, "looks like a sequence that the case already has")
        for item in unnamed.values()
    )
    return chosen, guessed


def _guess(item: Prepared, reader: SliceReader) -> dict[Sequence, float]:
    """Among the sequences that its headers leave open."""
    possible = item.series.possible_sequences
    odds = guess_sequence(item, reader)[[sequence.channel for sequence in possible]] + 1e-9
    return dict(zip(possible, (odds / odds.sum()).tolist(), strict=True))


def _align(moving: Prepared, reference: Prepared) -> NDArray[np.uint8] | None:
    from neuroserve_server.imaging.registration import register  # noqa: PLC0415  (SciPy is slow)

    fixed, volume = reference.series.volume, moving.series.volume
    if volume.shares_grid_with(fixed):
        if moving.grid.box != reference.grid.box:
            image = reference.grid.take(volume.voxels, moving.head)
            moving = replace(moving, grid=reference.grid, image=image)
    elif not (fixed.geometry.has_spacing and volume.geometry.has_spacing):
        return None
    return register(reference.image, reference.grid.geometry, moving.image, moving.grid.geometry)
