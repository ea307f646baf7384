"""The self-contained HTML report."""

from base64 import b64encode
from functools import cache
from pathlib import Path

import numpy as np
from jinja2 import Environment, StrictUndefined, Template

from neuroserve_server.findings import RESEARCH_USE, Findings
from neuroserve_server.formats.chart import chart_of
from neuroserve_server.formats.drawing import (
    draw_slice,
    encode,
    key_views,
    legend_of,
    widest_slice,
)
from neuroserve_server.imaging.regions import Region
from neuroserve_server.imaging.study import Sequence
from neuroserve_server.segment.legend import TISSUE_LEGEND, legend_for

_SLIDER_SLICES = 48
_PIXELS = 384


@cache
def _template() -> Template:
    source = Path(__file__).with_suffix(".html").read_text(encoding="utf-8")
    return Environment(autoescape=True, undefined=StrictUndefined).from_string(source)


def report_html(findings: Findings) -> bytes:
    outline = findings.main_outline

    def picture(sequence: Sequence, axis: int, index: int) -> str:
        content = encode(draw_slice(outline, sequence, axis, index, _PIXELS), "JPEG")
        return f"data:image/jpeg;base64,{b64encode(content).decode()}"

    grid = outline.scan.grid
    axis = grid.planes[0]
    widest = widest_slice(outline, axis)
    step = -(-grid.shape[axis] // _SLIDER_SLICES)
    indices = np.arange(widest % step, grid.shape[axis], step).tolist()
    page = _template().render(
        findings=findings,
        verdict=findings.verdict,
        measured=findings.measurements,
        regions=list(Region),
        legend=legend_of(outline),
        chart=chart_of(findings.histograms, legend_for(outline)),
        tissue_legend=TISSUE_LEGEND,
        reference=next(iter(outline.scan.images)),
        shown_point=findings.time_point_of(outline),
        key_slices=[picture(*view) for view in key_views(outline)],
        slider=[
            [picture(sequence, axis, index) for index in indices]
            for sequence in list(outline.scan.images)[:2]
            if len(indices) > 1
        ],
        slider_start=indices.index(widest),
        notice=RESEARCH_USE,
    )
    return page.encode()
