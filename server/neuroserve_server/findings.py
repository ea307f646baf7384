"""All that the analysis of a case yields."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from neuroserve_server.assembly import UsedSeries
from neuroserve_server.classify.grade import Grade
from neuroserve_server.classify.verdict import Verdict
from neuroserve_server.imaging.brain import midline_x_mm
from neuroserve_server.imaging.measurements import Measurements, measure
from neuroserve_server.imaging.study import LeftOut, Study
from neuroserve_server.models.bundle import Bundle
from neuroserve_server.models.labels import NO_TUMOR
from neuroserve_server.segment.outline import Outline

RESEARCH_USE = "For research use only. Not a medical device, and not for diagnosis."


@dataclass(frozen=True)
class Findings:
    bundle: Bundle
    verdict: Verdict
    grade: Grade | None
    outlines: list[Outline]  # one for a volume, or one for each picture
    series: list[UsedSeries]
    warnings: list[str]
    study: Study
    left_out: list[LeftOut]

    @cached_property
    def main_outline(self) -> Outline:
        return max(self.outlines, key=lambda outline: np.count_nonzero(outline.marked))

    @cached_property
    def measurements(self) -> Measurements:
        outline = self.main_outline
        midline = midline_x_mm(outline.brain, outline.scan.grid.geometry)
        geometry = outline.scan.reference.series.volume.geometry
        return measure(outline.mask, geometry, outline.shown, midline)

    @property
    def headline(self) -> str:
        grade = f", {self.grade.name} grade" if self.grade and self.grade.name else ""
        return self.verdict.label.replace("_", " ") + grade

    @property
    def scope(self) -> str:
        types = [label for label in self.bundle.manifest.labels if label != NO_TUMOR]
        scope = f"Only {len(types)} tumor types are considered: {', '.join(types)}."
        if self.outlines[0].scan.reference.series.volume.is_slice:
            slices = "this slice" if len(self.outlines) == 1 else "these slices"
            scope += f" The answer speaks for {slices} alone."
        return f"{scope} {RESEARCH_USE}"
