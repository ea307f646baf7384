"""A whole load test: warm-up, then each run or a sweep, with live progress."""

import asyncio
import signal
from dataclasses import dataclass, field, replace

from rich import progress
from rich.console import Console

from neuroserve.load.driver import Driver, Plan
from neuroserve.load.tally import Result, Tally
from neuroserve.load.targets import Targets, sweep

_LINE_SECONDS = 5  # between lines of progress, where there is no terminal to draw on


@dataclass
class Outcome:
    runs: list[Result] = field(default_factory=list)
    highest_rate: float | None = None  # of a sweep
    missed: list[str] = field(default_factory=list)


async def conduct(
    driver: Driver, plans: list[Plan], warm_up_seconds: float, targets: Targets, sweeps: bool
) -> Outcome:
    """A sweep varies the rate of the first plan. Ctrl-C ends it early, with what it has."""
    outcome, loop = Outcome(), asyncio.get_running_loop()

    def stop() -> None:
        driver.is_stopped = True
        loop.remove_signal_handler(signal.SIGINT)  # a second one does not wait for answers

    await driver.connect()
    loop.add_signal_handler(signal.SIGINT, stop)
    try:
        await _fill(outcome, driver, plans, warm_up_seconds, targets, sweeps)
    except InterruptedError:
        outcome.missed = ["It was interrupted."]
    return outcome


async def _fill(
    outcome: Outcome,
    driver: Driver,
    plans: list[Plan],
    warm_up: float,
    targets: Targets,
    sweeps: bool,
) -> None:
    async def run(plan: Plan) -> Result:
        title = f"{plan.rate:.4g} calls/s" if plan.rate else f"{plan.callers} callers"
        outcome.runs.append(await _shown(driver, plan, title))
        if driver.is_stopped:
            raise InterruptedError
        return outcome.runs[-1]

    if warm_up:
        await _shown(driver, replace(plans[0], seconds=warm_up, count=None), "warm-up")
    if not sweeps:
        outcome.missed = [miss for plan in plans for miss in targets.missed_by(await run(plan))]
        return
    first_rate = plans[0].rate
    if not first_rate:
        alone = await _shown(driver, Plan(callers=1, seconds=1), "one caller")
        first_rate = alone.total.calls / alone.seconds / 2
    best = await sweep(lambda r: run(replace(plans[0], callers=None, rate=r)), first_rate, targets)
    outcome.highest_rate = best.rate if best else None
    outcome.missed = targets.missed_by(best) if best else ["No rate was within the targets."]


async def _shown(driver: Driver, plan: Plan, title: str) -> Result:
    screen = Console(stderr=True)
    columns = (progress.BarColumn(), progress.TextColumn("{task.description}"))
    bar = progress.Progress(
        *columns,
        console=screen,
        transient=True,
        refresh_per_second=4,
        disable=not screen.is_terminal,
    )
    task, lines = bar.add_task(title, total=1), 0

    def show(seconds: float, tally: Tally) -> None:
        nonlocal lines
        good, bad = len(tally.total.latencies), tally.total.errors.total()
        text = f"{title}: {seconds:.0f} s, {good} succeeded ({good / seconds:.1f}/s), {bad} failed"
        done = (good + bad) / plan.count if plan.count else seconds / plan.seconds
        bar.update(task, completed=done, description=text)
        if bar.disable and seconds // _LINE_SECONDS > lines:
            lines += 1
            screen.out(text)

    with bar:
        return await driver.run(plan, show)
