"""Training batches: which examples, what is done to them, and what is known about the result."""

from collections import Counter
from dataclasses import dataclass
from enum import Enum, auto

import torch
from torch import Tensor

from neuroserve_server.imaging.grid import CANVAS_PIXELS
from neuroserve_server.imaging.regions import BRAIN, CORE, ENHANCING, WHOLE
from neuroserve_server.models.labels import NO_TUMOR
from neuroserve_training.cnn import anatomy, scanner
from neuroserve_training.cnn.anatomy import FLAIR, T1, T1C, T2
from neuroserve_training.cnn.atlas import Atlas, Cuts
from neuroserve_training.cnn.chance import blur, chance, uniform
from neuroserve_training.cnn.strangers import not_a_brain
from neuroserve_training.example import Example

UNKNOWN = -1
_PLAIN_TUMOR_PIXELS = 120  # a volume's slice with fewer, but not none, gets no label


class Kind(Enum):
    TUMOR_SLICE = auto()
    HEALTHY_SLICE = auto()
    DIVIDED_VOLUME = auto()  # its mask tells the tumor's parts apart
    TUMOR_VOLUME = auto()
    HEALTHY_VOLUME = auto()

    @classmethod
    def of(cls, example: Example) -> "Kind":
        if example.label == NO_TUMOR:
            return cls.HEALTHY_SLICE if example.is_slice else cls.HEALTHY_VOLUME
        if example.is_slice:
            return cls.TUMOR_SLICE
        return cls.DIVIDED_VOLUME if ENHANCING in example.masks else cls.TUMOR_VOLUME


_SHARES = {
    Kind.TUMOR_SLICE: 0.33,
    Kind.HEALTHY_SLICE: 0.055,
    Kind.DIVIDED_VOLUME: 0.255,
    Kind.TUMOR_VOLUME: 0.29,
    Kind.HEALTHY_VOLUME: 0.07,
}


@dataclass
class Batch:
    image: Tensor  # batch, sequence, row, column
    masks: Tensor  # batch, mask channel, row, column
    known: Tensor  # like masks: 1 where they are to be learned
    labels: Tensor  # batch, class: true for each class that the slice may have
    sequence: Tensor  # of a lone sequence, else UNKNOWN
    brain_mri: Tensor  # 1, 0 or UNKNOWN

    def split(self, size: int) -> list["Batch"]:
        parts = zip(*(value.split(size) for value in vars(self).values()), strict=True)
        return [Batch(*part) for part in parts]


class Sampler:
    def __init__(
        self,
        examples: list[Example],
        labels: list[str],
        device: torch.device,
        *,
        compiled: bool = False,
    ) -> None:
        kinds = [Kind.of(example) for example in examples]
        counts = Counter(kinds)

        def table(values: list[object]) -> Tensor:
            return torch.tensor(values, device=device)

        self._atlas = Atlas(examples, device, compiled=compiled)
        self._weights = table([_SHARES[kind] / counts[kind] for kind in kinds])
        self._labels = table([[label == e.label for label in labels] for e in examples])
        self._no_tumor = table([label == NO_TUMOR for label in labels])
        self._healthy = table([example.label == NO_TUMOR for example in examples])
        self._outlined = self._atlas.labelled[:, [WHOLE, CORE]].any(1) & ~self._healthy
        self._is = {kind: table([kind is other for other in kinds]) for kind in Kind}

    def plain(self, count: int) -> Batch:
        """Lone sequences as the server would frame them, otherwise unchanged."""
        ids = torch.multinomial(self._weights, count, replacement=True)
        cuts = self._atlas.cut(ids, chance(ids, 0.5), CANVAS_PIXELS, varied=False)
        batch = self._read(cuts)
        first, kept = _choose_sequences(batch, self._atlas.present[ids], 1.0)
        self._label_by_area(batch, ids, kept)
        _keep_sequences(batch, first, kept, self._atlas.named[ids])
        return batch

    def varied(self, count: int, side: int = CANVAS_PIXELS, lone_share: float = 0.4) -> Batch:
        ids = torch.multinomial(self._weights, count, replacement=True)
        atlas = self._atlas
        # Their sound slices are all that keeps a contrast picture with a skull from meaning tumor.
        contrast = self._is[Kind.TUMOR_VOLUME][ids] & atlas.present[ids, T1C] & chance(ids, 0.62)
        on_tumor = (chance(ids, 0.6) & ~contrast) | self._is[Kind.TUMOR_SLICE][ids]
        cuts = atlas.cut(ids, on_tumor, side, varied=True, as_picture=contrast)
        batch = self._read(cuts)
        present, named = atlas.present[ids], atlas.named[ids]
        self._thicken(batch, cuts)
        self._imitate_sequences(batch, ids, present, named)
        self._vary_lesions(batch, cuts, present)
        present[contrast] = torch.arange(4, device=ids.device) == T1C
        self._paste_tumors(batch, cuts, present, atlas.is_slice[ids] | contrast)
        self._add_skulls(batch, cuts)
        strip = atlas.labelled[ids, BRAIN] & self._healthy[ids] & (batch.brain_mri == 1)
        strip &= chance(ids, 0.35)  # or a brain without a skull would mean a glioma
        batch.image[strip] *= batch.masks[strip, BRAIN, None] > 0.5
        cut = chance(ids, 0.06)
        view = scanner.field_of_view(batch.image[cut])
        batch.image[cut] *= view
        batch.masks[cut] *= view
        first, kept = _choose_sequences(batch, present, lone_share)
        self._label_by_area(batch, ids, kept)
        odd = chance(ids, 0.06)
        if odd.any():
            batch.image[odd] = not_a_brain(batch.image[odd])
        batch.masks[odd], batch.labels[odd], batch.brain_mri[odd] = 0, True, 0
        batch.known[odd, :BRAIN], batch.known[odd, BRAIN] = 0, 1  # it can hold parts of a tumor
        batch.image[kept] = scanner.rescan(batch.image[kept][:, None])[:, 0]
        _keep_sequences(batch, first, kept, named & ~odd)
        return batch

    def _read(self, cuts: Cuts) -> Batch:
        ids = cuts.ids
        image, masks = self._atlas.read(ids, cuts.points)
        labelled = self._atlas.labelled[ids]
        known = labelled[..., None, None].float().expand_as(masks).clone()
        known[self._healthy[ids], :BRAIN] = 1
        only = labelled[:, WHOLE] & ~labelled[:, CORE]
        known[only, CORE:BRAIN] = (masks[only, WHOLE, None] < 0.01).float()
        only = labelled[:, CORE] & ~labelled[:, WHOLE]
        masks[only, :BRAIN], known[only, :BRAIN] = _around_core(image[only], masks[only])
        brain = masks[:, BRAIN].mean((1, 2))
        tissue = (image.amax(1) > 0.4).float().mean((1, 2))
        brain_mri = torch.where(torch.where(labelled[:, BRAIN], brain, tissue / 4) > 0.04, 1, -1)
        brain_mri[labelled[:, BRAIN] & (brain == 0)] = 0
        return Batch(
            image, masks, known, self._labels[ids], torch.full_like(ids, UNKNOWN), brain_mri
        )

    def _donors(self, like: Tensor, eligible: Tensor) -> Tensor:
        candidates = eligible.nonzero()[:, 0]
        return candidates[torch.randint_like(like, max(1, len(candidates)))]

    def _thicken(self, batch: Batch, cuts: Cuts) -> None:
        at = cuts.normal.any(1) & chance(cuts.ids, 0.25)
        if at.any():
            ids = cuts.ids[at]
            step = (cuts.normal[at] * uniform(ids, 1, 2.6, 1))[:, None, None]
            sides = [self._atlas.read(ids, cuts.points[at] + side * step)[0] for side in (-1, 1)]
            batch.image[at] = (batch.image[at] + sides[0] + sides[1]) / 3

    def _imitate_sequences(self, batch: Batch, ids: Tensor, present: Tensor, named: Tensor) -> None:
        """Without this, having a T2 or a FLAIR would mean having a glioma."""
        lone = named & (present.sum(1) == 1)
        healthy = lone & present[:, T1] & self._is[Kind.HEALTHY_VOLUME][ids] & chance(ids, 0.55)
        t1 = batch.image[healthy, T1, None]
        batch.image[healthy] = anatomy.imitate_sequences(t1, batch.masks[healthy, BRAIN, None])
        mass = lone & present[:, T1C] & self._atlas.labelled[ids, CORE] & chance(ids, 0.2)
        t1c = batch.image[mass, T1C, None]
        inner = ((blur((t1c > 0.15).float(), 12.0) - 0.8) * 6).clamp(0, 1)
        image = anatomy.imitate_sequences(t1c, inner)
        batch.image[mass] = anatomy.imitate_tumor(image, t1c, batch.masks[mass, CORE, None])
        batch.image[mass, T1C] = t1c[:, 0]
        present[healthy | mass], named[healthy] = True, False

    def _vary_lesions(self, batch: Batch, cuts: Cuts, present: Tensor) -> None:
        at = self._outlined[cuts.ids] & chance(cuts.ids, 0.3)
        batch.image[at] = anatomy.change_tumor_contrast(
            batch.image[at], batch.masks[at, WHOLE, None]
        )
        at = present[:, FLAIR] & ~self._atlas.is_slice[cuts.ids] & chance(cuts.ids, 0.25)
        batch.image[at] = anatomy.add_white_matter_lesions(
            batch.image[at], self._atlas.depth(cuts)[at], batch.masks[at, WHOLE, None]
        )

    def _paste_tumors(self, batch: Batch, cuts: Cuts, present: Tensor, pictures: Tensor) -> None:
        """Put tumors, often shrunk, into other heads, so that no data set stands for a label."""
        atlas, ids = self._atlas, cuts.ids
        share = torch.where(self._healthy[ids], 0.3, (0.12 + 0.08 * pictures) * self._outlined[ids])
        wanted = (uniform(ids, 0, 1) < share) & ~self._is[Kind.TUMOR_SLICE][ids]
        pools = {
            True: self._is[Kind.TUMOR_SLICE] & self._outlined,
            False: self._is[Kind.DIVIDED_VOLUME] & atlas.present.all(1),
        }
        for into_slice, pool in pools.items():
            at = wanted & (pictures == into_slice) & (batch.brain_mri == 1)
            if not (pool.any() and at.any()):
                continue
            donors = self._donors(ids[at], pool)
            side = batch.image.shape[-1]
            donor = self._read(atlas.cut(donors, donors >= 0, side, varied=True, centered=True))
            shift = torch.randint(-side // 5, side // 5, (2,)).tolist()
            image, masks, known = (
                part.roll(shift, (2, 3)) for part in (donor.image, donor.masks, donor.known)
            )
            host = batch.image[at]
            inside = torch.where(
                atlas.labelled[ids[at], BRAIN, None, None, None],
                batch.masks[at, BRAIN, None],
                ((0.7 if into_slice else 0.85) - atlas.depth(cuts)[at]).mul(12).clamp(0, 1),
            ) * (blur(host.amax(1, True), 3.0) * 4 - 1).clamp(0, 1)
            opacity = (1.7 * blur(masks[:, WHOLE, None], 1.5)).clamp(max=1) * inside
            covered = opacity > 0.5
            batch.image[at] = torch.lerp(host, image, opacity)
            for whole, part in ((batch.masks, masks), (batch.known, known)):
                whole[at, :BRAIN] = torch.where(covered, part[:, :BRAIN], whole[at, :BRAIN])
            # A slice's type depends on where its tumor lies, which pasting does not keep.
            batch.labels[at] = ~self._no_tumor if into_slice else donor.labels
            if into_slice:
                present[at] = atlas.present[donors]

    def _add_skulls(self, batch: Batch, cuts: Cuts) -> None:
        atlas = self._atlas
        at = atlas.stripped[cuts.ids] & chance(cuts.ids, 0.5)
        pool = self._is[Kind.HEALTHY_VOLUME] & atlas.labelled[:, BRAIN] & atlas.present[:, T1]
        if not (pool.any() and at.any()):
            return
        donors = self._donors(cuts.ids[at], pool)
        center, half = atlas.brain_box[cuts.ids[at]][:, :, None, None].unbind(1)
        their_center, their_half = atlas.brain_box[donors][:, :, None, None].unbind(1)
        points = (cuts.points[at] - center) / half * their_half * 0.98 + their_center
        head, masks = atlas.read(donors, points)
        batch.image[at] = anatomy.put_in_skull(
            batch.image[at], batch.masks[at, BRAIN, None], head[:, T1, None], masks[:, BRAIN, None]
        )

    def _label_by_area(self, batch: Batch, ids: Tensor, kept: Tensor) -> None:
        whole, core = batch.masks[:, [WHOLE, CORE]].sum((2, 3)).T
        # Edema barely shows without T2 or FLAIR.
        area = torch.where(kept[:, [T2, FLAIR]].any(1), whole, core.maximum(whole / 6))
        tumor_slice = self._is[Kind.TUMOR_SLICE][ids]
        outlined = self._outlined[ids] | self._healthy[ids]
        doubtful = outlined & (area < torch.where(tumor_slice, 10, _PLAIN_TUMOR_PIXELS))
        batch.labels[doubtful] = True
        if self._no_tumor.any():
            batch.labels[doubtful & (whole == 0) & ~tumor_slice] = self._no_tumor


def _choose_sequences(batch: Batch, present: Tensor, lone_share: float) -> tuple[Tensor, Tensor]:
    """The one channel that each item is sure to keep, and all that it keeps."""
    liking = present * present.new_tensor([0.6, 1.2, 0.9, 1.4], dtype=torch.float32)
    core_only = (batch.known[:, WHOLE].amin((1, 2)) == 0) & present[:, T1C]
    first = torch.where(core_only, T1C, torch.multinomial(liking, 1)[:, 0])
    others = chance(present, 0.55, 4) | chance(present, 0.45, 1)
    kept = present & others & ~chance(present, lone_share, 1)
    kept[torch.arange(len(kept), device=kept.device), first] = True
    return first, kept


def _keep_sequences(batch: Batch, first: Tensor, kept: Tensor, named: Tensor) -> None:
    alone = kept.sum(1) == 1
    image = batch.image * kept[..., None, None]
    is_first = (torch.arange(4, device=kept.device) == first[:, None])[..., None, None]
    at = ~alone & chance(kept, 0.2)
    if at.any():
        moved = scanner.misalign(image[at])
        short = chance(moved, 0.15, 4, 1, 1) * (1 - scanner.field_of_view(moved))
        image[at] = torch.where(is_first[at], image[at], moved * (1 - short))
    image[alone] = image[alone].sum(1, True)
    batch.image = image
    batch.sequence = torch.where(alone & named & (batch.brain_mri == 1), first, UNKNOWN)


def _around_core(image: Tensor, masks: Tensor) -> tuple[Tensor, Tensor]:
    """What a core's outline implies: it is tumor, its bright part enhances, far away is sound."""
    core, t1c = masks[:, CORE, None], image[:, T1C, None]
    ring = (blur(core, 8.0) > 0.02) * (1 - core) * (t1c > 0.4) * (t1c < 1.5)
    tissue = (t1c * ring).sum((2, 3), True) / (ring.sum((2, 3), True) + 1)
    bright, dark = t1c > 1.3 * tissue, t1c < tissue
    far = blur(core, 16.0) < 0.002
    known = [(core > 0.5) | far, torch.ones_like(far), bright | dark | (core < 0.01)]
    return torch.cat([core, core, core * bright], 1), torch.cat(known, 1).float()
