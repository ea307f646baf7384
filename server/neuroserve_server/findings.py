"""All that the analysis of a case yields."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from neuroserve_server.assembly import UsedSeries
from neuroserve_server.classify.grade import Grade
from neuroserve_server.classify.verdict import Verdict
from neuroserve_server.imaging.brain import midline_x_mm
from neuroserve_server.imaging.histograms import Histogram, histograms
from neuroserve_server.imaging.measurements import Measurements, measure
from neuroserve_server.imaging.regions import Tissue
from neuroserve_server.imaging.study import LeftOut, Study
from neuroserve_server.models.bundle import Bundle
from neuroserve_server.segment.legend import label_map, legend_for
from neuroserve_server.segment.outline import Outline

RESEARCH_USE = "For research use only. Not a medical device, and not for diagnosis."


@dataclass(frozen=True)
class Findings:
    bundle: Bundle
    verdict: Verdict
    grade: Grade | None
    outlines: list[Outline]  # one for a volume, or one for each picture or time point
    series: list[UsedSeries]
    warnings: list[str]
    study: Study
    left_out: list[LeftOut]
    method: str = "network"

    @cached_property
    def main_outline(self) -> Outline:
        return max(self.outlines, key=lambda outline: np.count_nonzero(outline.marked))

    @cached_property
    def measurements(self) -> Measurements:
        return _measured(self.main_outline)

    @cached_property
    def time_points(self) -> list[Measurements]:
        return list(map(_measured, self.outlines)) if self.study.over_time else []

    def time_point_of(self, outline: Outline) -> int | None:
        """From 1, in a 4D scan."""
        is_it = [one is outline for one in self.outlines]
        return is_it.index(True) + 1 if self.study.over_time else None

    @cached_property
    def histograms(self) -> list[Histogram]:
        """Of the reference series, under each value that the label map has."""
        outline = self.main_outline
        names = {value: name for value, (name, _) in legend_for(outline).items()}
        return histograms(outline.scan.reference.series.volume.voxels, label_map(outline), names)

    @property
    def tissue_voxels(self) -> dict[Tissue, int]:
        if self.main_outline.tissues is None:
            return {}
        voxels = {histogram.mask_value: sum(histogram.counts) for histogram in self.histograms}
        return {tissue: voxels.get(tissue, 0) for tissue in Tissue}

    @property
    def tissue_volumes_ml(self) -> dict[Tissue, float]:
        volume = self.main_outline.scan.reference.series.volume
        if volume.is_slice or not volume.geometry.has_spacing:
            return {}
        return {t: n * volume.geometry.voxel_mm3 / 1000 for t, n in self.tissue_voxels.items()}

    @property
    def headline(self) -> str:
        grade = f", {self.grade.name} grade" if self.grade and self.grade.name else ""
        return self.verdict.label.replace("_", " ") + grade

    @property
    def scope(self) -> str:
        manifest = self.bundle.manifest
        types = [label for label in manifest.labels if label != manifest.no_tumor_label]
        scope = f"Only {len(types)} tumor types are considered: {', '.join(types)}."
        if self.outlines[0].scan.reference.series.volume.is_slice:
            slices = "this slice" if len(self.outlines) == 1 else "these slices"
            scope += f" The answer speaks for {slices} alone."
        if self.outlines[0].tissues is not None:
            scope += " The tissue map measures CSF, and does not detect CSF leaks."
        return f"{scope} {RESEARCH_USE}"


def _measured(outline: Outline) -> Measurements:
    midline = midline_x_mm(outline.brain, outline.scan.grid.geometry)
    geometry = outline.scan.reference.series.volume.geometry
    return measure(outline.mask, geometry, outline.shown, midline)
