"""A 4D scan: the network on each time point, then one graph cut through them all."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from neuroserve_server.analysis import analyze
from neuroserve_server.assembly import UsedSeries
from neuroserve_server.errors import InputError
from neuroserve_server.findings import Findings
from neuroserve_server.imaging.grid import WorkingGrid
from neuroserve_server.imaging.head import find_head
from neuroserve_server.imaging.regions import BRAIN
from neuroserve_server.imaging.scan import Prepared, Scan
from neuroserve_server.imaging.study import Sequence, Series, Study
from neuroserve_server.imaging.volume import Volume
from neuroserve_server.limits import claim_memory, spend_on_grids
from neuroserve_server.methods import Method, with_outlines
from neuroserve_server.models.bundle import Bundle
from neuroserve_server.models.reader import SliceReader
from neuroserve_server.segment.network import sweep_volume
from neuroserve_server.segment.outline import outline
from neuroserve_server.trace import Stage

_BYTES_PER_GRID_VOXEL = 10  # of each time point: scores, outlines and masks


def follow(study: Study, bundle: Bundle, reader: SliceReader) -> Findings:
    """The label is that of the time point with the most tumor."""
    from neuroserve_server.segment.redrawing import by_graph_cut  # noqa: PLC0415  (slow to import)

    reader.trace.begin(Stage.PREPROCESS)
    prepared = _on_one_grid(study.series, reader)
    reader.trace.begin(Stage.INFER)
    # The network reads a lone sequence without its name.
    scans = [Scan(p, {Sequence.T1: p.image}) for p in prepared]
    scores = [sweep_volume(scan, reader).scores for scan in scans]
    worst = max(range(len(scans)), key=lambda time: _suspicion(scans[time], scores[time]))
    findings = analyze(replace(study, series=(study.series[worst],)), bundle, reader)
    (named,) = findings.series
    outlines = [outline(Scan(p, {named.sequence: p.image}), scores.pop(0)) for p in prepared]
    used = [UsedSeries(one.name, named.sequence, named.guess_probability) for one in study.series]
    findings = replace(findings, series=used, study=study)
    return with_outlines(findings, Method.GRAPH_CUT, by_graph_cut(outlines))


def _suspicion(scan: Scan, scores: NDArray[np.uint8]) -> tuple[int, int]:
    """Any lesion outranks any number of specks."""
    return int(np.count_nonzero(outline(scan, scores).marked)), int(scores[:BRAIN].max())


def _on_one_grid(frames: tuple[Series, ...], reader: SliceReader) -> list[Prepared]:
    first = frames[0].volume
    if not all(frame.volume.shares_grid_with(first) for frame in frames):
        raise InputError("Its time points do not cover the same slices. Send complete ones.")
    mean = np.zeros_like(first.voxels)
    for frame in frames:
        mean += frame.volume.voxels / len(frames)
    grid, _ = WorkingGrid.around_head(Volume(mean, first.geometry))
    spend_on_grids([grid.shape] * len(frames))
    claim_memory(len(frames) * int(np.prod(grid.shape)) * _BYTES_PER_GRID_VOXEL)

    def prepare(frame: Series) -> Prepared:
        return Prepared.of(frame, (grid, find_head(grid.orientation.apply(frame.volume.voxels))))

    return list(reader.map(prepare, frames))
