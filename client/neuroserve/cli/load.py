"""`neuroserve load`."""

import math
import sys
from contextlib import ExitStack, closing
from dataclasses import asdict
from json import dumps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, BadParameter, Exit, Option

from neuroserve.cli import options
from neuroserve.cli.tables import print_table, printable
from neuroserve.connection import Connection
from neuroserve.private_server import PrivateServer

if TYPE_CHECKING:
    from neuroserve.load.experiment import Outcome
    from neuroserve.load.tally import Figures

_STAGES = ("queue", "decode", "preprocess", "infer", "postprocess")
_PERCENTILES = ("p50", "p90", "p99", "p99.9")

Paths = Annotated[
    list[str] | None, Argument(metavar="[PATH]...", help="Cases to send; else generated ones.")
]
Mix = Annotated[
    list[str] | None, Option(metavar="NAME[=WEIGHT]", help="The RPC to call; repeat it for a mix.")
]
Callers = Annotated[
    list[int] | None,
    Option(min=1, help="Closed loop: each waits for its answer. Repeatable.", show_default="4"),
]
Rates = Annotated[
    list[float] | None, Option(min=0.001, help="Open loop: calls a second. Repeatable.")
]
Duration = Annotated[float | None, Option(min=0.001, help="Seconds a run.", show_default="10")]


def load(
    paths: Paths = None,
    rpc: Mix = None,
    callers: Callers = None,
    rate: Rates = None,
    poisson: Annotated[bool, Option("--poisson", help="Space calls at random.")] = False,
    sweep: Annotated[
        bool, Option("--sweep", help="Find the top rate within --max-p99-ms.")
    ] = False,
    duration: Duration = None,
    count: Annotated[int | None, Option(min=1, help="Calls a run.")] = None,
    warm_up: Annotated[float, Option(min=0, help="Seconds of calls that do not count.")] = 2,
    retry: Annotated[bool, Option("--retry", help="Retry as the client does.")] = False,
    max_p99_ms: Annotated[float | None, Option(min=0, help="Exit with 1 above this.")] = None,
    min_per_second: Annotated[float | None, Option(min=0, help="Exit with 1 under this.")] = None,
    max_error_percent: Annotated[
        float | None, Option(min=0, help="Exit with 1 above this.")
    ] = None,
    json: Annotated[bool, Option("--json", help="Print the results as one JSON object.")] = False,
    plot: Annotated[Path | None, Option(help="Gets a plot: .png, .svg or .pdf.")] = None,
    thorough: options.Thorough = False,
    model: options.Model = "",
    server: options.Server = None,
    timeout: options.Timeout = 60,
) -> None:
    """Measure a server's throughput and latency."""
    import asyncio  # noqa: PLC0415  (these would slow every other command)

    from neuroserve.load import driver, experiment, targets, workload  # noqa: PLC0415

    if callers and (rate or sweep):
        raise BadParameter("--callers cannot be used with --rate or --sweep.")
    if sweep and max_p99_ms is None:
        raise BadParameter("--sweep needs a latency target: give --max-p99-ms.")
    if plot:
        from neuroserve.load.plot import save_plot  # noqa: PLC0415

        if plot.suffix.lower() not in (".png", ".svg", ".pdf"):
            raise BadParameter("--plot must end in .png, .svg or .pdf.")
    seconds = duration or (math.inf if count else 10)
    plans = [driver.Plan(None, each, seconds, count, poisson) for each in rate or ()] or [
        driver.Plan(each, None, seconds, count, poisson) for each in callers or [1 if sweep else 4]
    ]
    wanted = targets.Targets(max_p99_ms, min_per_second, max_error_percent)
    jobs = workload.Workload(rpc or [], paths or [], {"thorough": thorough, "model": model})

    async def conduct(connection: Connection) -> "Outcome":
        sender = driver.Driver(connection, jobs, timeout, retry)
        try:
            return await experiment.conduct(sender, plans, warm_up, wanted, sweep)
        finally:
            await sender.close()

    with ExitStack() as private:
        server = server or Connection(private.enter_context(closing(PrivateServer())).address)
        outcome = asyncio.run(conduct(server))
    if json:
        print(dumps(asdict(outcome)))
    else:
        _show(outcome)
    _remark(outcome)
    if plot:
        save_plot(outcome.runs, max_p99_ms, plot)
    if outcome.missed:
        raise Exit(1)


def _show(outcome: "Outcome") -> None:
    rows: list[tuple[str, str, Figures]] = []
    for run in sorted(outcome.runs, key=lambda run: run.rate or run.callers or 0):
        offered = f"{run.rate:.4g}/s" if run.rate else f"{run.callers} callers"
        parts = run.rpcs | ({"all": run.total} if len(run.rpcs) > 1 else {})
        rows += [(offered, name, figures) for name, figures in parts.items()]
    print_table(
        ("Load", "RPC", "Calls", "OK/s", *(f"{name} ms" for name in _PERCENTILES), "Errors"),
        (
            [
                *(offered, name, str(found.calls), f"{found.per_second:.2f}"),
                *(_ms(found.latency_ms.get(percentile)) for percentile in _PERCENTILES),
                ", ".join(f"{number} {status}" for status, number in found.errors.items()),
            ]
            for offered, name, found in rows
        ),
    )
    print("\nMean time in the server, ms")
    print_table(
        ("Load", "RPC", *_STAGES),
        ([*names, *(_ms(found.server_ms.get(s)) for s in _STAGES)] for *names, found in rows),
    )
    if retries := sum(run.retries for run in outcome.runs):
        print(f"\nRetries: {retries}")
    if outcome.highest_rate:
        print(f"\nHighest rate within the targets: {outcome.highest_rate:.4g} calls/s")


def _remark(outcome: "Outcome") -> None:
    texts = {status: text for run in outcome.runs for status, text in run.error_texts.items()}
    remarks = [f"{status}: {text}" for status, text in texts.items()]
    remarks += [
        f"The load test was itself the bottleneck at {run.rate or run.callers:.4g} "
        f"{'calls/s' if run.rate else 'callers'}: {run.bottleneck}. Give it a core of its own, "
        "or run several."
        for run in outcome.runs
        if run.bottleneck
    ]
    for remark in (*remarks, *outcome.missed):
        print(printable(remark), file=sys.stderr)


def _ms(value: float | None) -> str:
    return "" if value is None else f"{value:.1f}"
