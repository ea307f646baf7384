"""Find the same image twice, even if it was resized, compressed, brightened or mirrored."""

import io
from collections.abc import Iterable
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from neuroserve_server.errors import NeuroserveError
from neuroserve_server.imaging.grid import WorkingGrid
from neuroserve_server.imaging.head import TISSUE_LEVEL
from neuroserve_server.imaging.study import REFERENCE_ORDER
from neuroserve_training.bundle import SEEN_FILE
from neuroserve_training.case import Case
from neuroserve_training.errors import DataError
from neuroserve_training.progress import CONSOLE, track
from neuroserve_training.reading import read_series
from neuroserve_training.split import Split, split

_SIDE = 128
_FREQUENCIES = 24
_MOST_DIFFERENT = 0.11  # of the bits
_MIRRORED = np.tile([1, -1], _FREQUENCIES**2 // 2).astype(np.float32)
_ROWS_AT_ONCE = 1000
_NAMED = 5

Prints = NDArray[np.uint8]  # case, byte


def fingerprint(case: Case) -> NDArray[np.uint8]:
    """The signs of the head's coarsest cosine waves. Of a volume, it takes the middle slice."""
    order = [*REFERENCE_ORDER, None]
    series = min(read_series(case, only_reference=True), key=lambda s: order.index(s.sequence))
    try:
        grid, head = WorkingGrid.around_head(series.volume)
    except NeuroserveError as error:
        raise DataError(f"{case.first_image}: {error}") from None
    slices = np.moveaxis(grid.crop(series.volume.voxels), grid.planes[0], 0)
    image = head.normalize(np.ascontiguousarray(slices[len(slices) // 2]))
    moments = cv2.moments((image > TISSUE_LEVEL / 3).astype(np.uint8), True)
    area = max(moments["m00"], 1)
    center = np.array([moments["m10"], moments["m01"]]) / area
    step = 4 * np.sqrt(np.array([moments["mu20"], moments["mu02"]]) / area + 1) / _SIDE
    to_image = np.column_stack([np.diag(step), center - step * (_SIDE - 1) / 2])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    waves = cv2.dct(cv2.warpAffine(image, to_image, (_SIDE, _SIDE), flags=flags))
    return np.packbits(waves[:_FREQUENCIES, :_FREQUENCIES] > 0)


def matches(ours: Prints, theirs: Prints) -> list[tuple[int, int]]:
    """Pairs of a row of each."""
    left, right = (2 * np.unpackbits(p, 1).astype(np.float32) - 1 for p in (ours, theirs))
    pairs = []
    for start in range(0, len(left), _ROWS_AT_ONCE):
        part = left[start : start + _ROWS_AT_ONCE]
        agreement = np.maximum(part @ right.T, part * _MIRRORED @ right.T) / left.shape[1]
        pairs += [
            (start + a, b) for a, b in np.argwhere(agreement >= 1 - 2 * _MOST_DIFFERENT).tolist()
        ]
    return pairs


class Fingerprints:
    """Reads each case once. With `skips`, a copy is left out where it would be refused."""

    def __init__(self, cases: list[Case], *, skips: bool = False) -> None:
        self._skips = skips
        self._known = {c.first_image: fingerprint(c) for c in track("Fingerprinting", cases, cases)}

    def of(self, cases: Iterable[Case]) -> Prints:
        rows = [self._known[case.first_image] for case in cases]
        return np.array(rows, np.uint8).reshape(-1, _FREQUENCIES**2 // 8)

    def split(self, cases: list[Case]) -> Split:
        """Copies stay on one side, unless the index's folds part them."""
        prints = self.of(cases)
        pairs = [(a, b) for a, b in matches(prints, prints) if a < b]
        if apart := {
            b for a, b in pairs if not cases[a].patient or cases[a].patient != cases[b].patient
        }:
            CONSOLE.print(f"{len(apart)} images are the same as another, or nearly so.")
        parts = split(cases, pairs)
        validation = self.unlike(parts.validation, parts.training)
        return Split(
            parts.training, validation, self.unlike(parts.test, parts.training + parts.validation)
        )

    def unlike(self, held_out: list[Case], seen: list[Case]) -> list[Case]:
        found = matches(self.of(held_out), self.of(seen))
        return self._without(held_out, {a: str(seen[b].first_image) for a, b in found})

    def unseen_by(self, held_out: list[Case], bundle: Path) -> list[Case]:
        found = matches(self.of(held_out), read_seen(bundle))
        return self._without(
            held_out, {a: f"one that {bundle.name} learned from" for a, _ in found}
        )

    def _without(self, cases: list[Case], copies: dict[int, str]) -> list[Case]:
        if copies and not self._skips:
            pairs = [f"\n  {cases[n].first_image} and {other}" for n, other in copies.items()]
            raise DataError(
                f"The same or a near-identical image is on both sides of the split, {len(pairs)} "
                "times, so a score would mislead. Remove the copies, or leave the held-out ones "
                f"out with --skip-copies.{''.join(pairs[:_NAMED])}"
            )
        patients = {cases[number].patient for number in copies} - {None}
        kept = [c for n, c in enumerate(cases) if n not in copies and c.patient not in patients]
        if copies:
            CONSOLE.print(
                f"Left out {len(cases) - len(kept)} held-out cases, of patients who have an image "
                "in training."
            )
        return kept


def read_seen(bundle: Path) -> Prints:
    """None are known of a bundle without the file."""
    if not (bundle / SEEN_FILE).exists():
        return np.zeros((0, _FREQUENCIES**2 // 8), np.uint8)
    try:
        return np.asarray(np.load(bundle / SEEN_FILE), np.uint8).reshape(-1, _FREQUENCIES**2 // 8)
    except (OSError, ValueError, EOFError):
        raise DataError(f"{bundle / SEEN_FILE} is damaged. Copy the bundle again.") from None


def seen_file(*prints: Prints) -> dict[str, bytes]:
    """Sorted, so that it says nothing of which case is which."""
    file = io.BytesIO()
    np.save(file, np.unique(np.vstack(prints), axis=0))
    return {SEEN_FILE: file.getvalue()}
