"""Latency against throughput."""

from pathlib import Path

from neuroserve.errors import NeuroserveError
from neuroserve.load.tally import Result

try:
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogLocator, NullFormatter
except ImportError:
    raise NeuroserveError("--plot needs matplotlib. Run: pip install matplotlib") from None


def save_plot(results: list[Result], max_p99_ms: float | None, path: Path) -> None:
    runs = [r for r in results if r.total.succeeded]
    runs.sort(key=lambda result: result.rate or result.callers or 0)
    figure = Figure((7, 4.5), dpi=130, layout="constrained")
    axes = figure.subplots()
    throughput = [run.total.per_second for run in runs]
    for name in ("p99", "p90", "p50"):
        axes.plot(throughput, [run.total.latency_ms[name] for run in runs], "o-", label=name)
    for label, marker, marked in (
        ("calls failed", "x", [run for run in runs if run.total.errors]),
        ("load test was the limit", "+", [run for run in runs if run.bottleneck]),
    ):
        if points := [(run.total.per_second, run.total.latency_ms["p99"]) for run in marked]:
            axes.plot(*zip(*points, strict=True), f"k{marker}", markersize=12, label=label)
    if max_p99_ms:
        axes.axhline(max_p99_ms, color="gray", linestyle="--", label="p99 target")
    axes.set(xlabel="Successful calls a second", ylabel="Latency (ms)", yscale="log")
    axes.set_xlim(0, 1.05 * max(throughput, default=1))
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.yaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_minor_formatter(NullFormatter())
    axes.grid(alpha=0.3)
    axes.legend()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        figure.savefig(path)
    except OSError as error:
        raise NeuroserveError(f"{path} cannot be written: {error.strerror}.") from None
