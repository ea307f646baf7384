"""The segmentation methods by name. Each starts from the network's findings and keeps its label."""

from dataclasses import replace
from enum import StrEnum

from neuroserve_server.errors import InputError
from neuroserve_server.findings import Findings
from neuroserve_server.imaging.study import Sequence
from neuroserve_server.models.bundle import Bundle
from neuroserve_server.segment.outline import Outline
from neuroserve_server.trace import Trace

Seed = tuple[int, ...]  # ([slice,] row, column) of the mask

_MOST_SEEDS = 16


class Method(StrEnum):
    NETWORK = "network"
    FCM = "fcm"
    KMEANS = "kmeans"
    REGION_GROWING = "region-growing"
    GRAPH_CUT = "graph-cut"
    TISSUE = "tissue"


def methods_of(bundle: Bundle) -> list[Method]:
    return [m for m in Method if bundle.regions or m not in (Method.FCM, Method.KMEANS)]


def check_request(
    name: str, seeds: tuple[Seed, ...], wants_memberships: bool, bundle: Bundle
) -> Method | None:
    """None stands for the default."""
    known = ", ".join(methods_of(bundle))
    if name not in ("", *Method):
        raise InputError(f"There is no such method. Use one of: {known}.")
    method = Method(name or Method.NETWORK)
    if method not in methods_of(bundle):
        raise InputError(
            f"{method} needs an SVM that picks the tumor's regions, and this model has none. "
            f"Train it on cases with masks, or use one of: {known}."
        )
    if seeds and method is not Method.REGION_GROWING:
        raise InputError("Seeds are for the method region-growing. Name it, or leave them out.")
    if len(seeds) > _MOST_SEEDS:
        raise InputError(f"There are {len(seeds)} seeds. Give at most {_MOST_SEEDS}.")
    if wants_memberships and method not in (Method.FCM, Method.TISSUE):
        raise InputError("Only the methods fcm and tissue have memberships. Name one of them.")
    return method if name else None


def _by_default(findings: Findings, trace: Trace) -> Findings:
    """A cut improves a volume's outline, but not a slice's. It never takes the tumor away."""
    found = findings.outlines[0]
    if found.is_empty or found.scan.reference.series.volume.is_slice:
        return findings
    cut = redrawn(findings, Method.GRAPH_CUT, (), False, trace)
    return findings if cut.outlines[0].is_empty else cut


def redrawn(
    findings: Findings,
    method: Method | None,
    seeds: tuple[Seed, ...],
    with_memberships: bool,
    trace: Trace,
) -> Findings:
    if method is None:
        return _by_default(findings, trace)
    if method is Method.NETWORK:
        return findings
    from neuroserve_server.segment import redrawing  # noqa: PLC0415  (SciPy is slow to import)

    if seeds and len(findings.outlines) > 1:
        raise InputError("A seed belongs to one picture. Send the pictures one at a time.")

    def redraw(outline: Outline) -> Outline:
        trace.check()
        if method is Method.TISSUE:
            return redrawing.with_tissues(outline, with_memberships)
        if method is Method.GRAPH_CUT:
            return redrawing.by_graph_cut([outline])[0]
        if method is Method.REGION_GROWING:
            return redrawing.by_region_growing(outline, seeds, trace)
        assert findings.bundle.regions
        if method is Method.KMEANS:
            return redrawing.by_k_means(outline, findings.bundle.regions)
        return redrawing.by_fcm(outline, findings.bundle.regions, with_memberships)

    return with_outlines(findings, method, list(map(redraw, findings.outlines)))


def with_outlines(findings: Findings, method: Method, outlines: list[Outline]) -> Findings:
    """Warns where the method contradicts the outline that the label rests on."""
    found, drawn = (any(not one.is_empty for one in some) for some in (findings.outlines, outlines))
    warnings = list(findings.warnings)
    if found and not drawn:
        warnings.append(f"The network outlines a tumor, and {method} does not.")
    if drawn and not found:
        warnings.append(f"The network outlines no tumor, so what {method} marks may be none.")
    if method is Method.TISSUE and any(Sequence.T1 not in one.scan.images for one in outlines):
        warnings.append("The tissues come from a T1c, on which vessels pass for white matter.")
    return replace(findings, outlines=outlines, warnings=warnings, method=method)
