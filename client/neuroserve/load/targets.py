"""What a run must reach, and the search for the highest rate that reaches it."""

import math
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from neuroserve.load.tally import Result

_PRECISION = 1.05
_MOST_STEPS = 20
_MOST_HALVINGS = 4


@dataclass(frozen=True)
class Targets:
    max_p99_ms: float | None = None
    min_per_second: float | None = None
    max_error_percent: float | None = None

    def missed_by(self, result: Result) -> list[str]:
        total = result.total
        if not total.succeeded:
            return ["No call succeeded."]
        p99, failed = total.latency_ms["p99"], 100 * (1 - total.succeeded / total.calls)
        missed = []
        if self.max_p99_ms is not None and p99 > self.max_p99_ms:
            missed.append(f"p99 was {p99:g} ms, above {self.max_p99_ms:g}.")
        if self.min_per_second is not None and total.per_second < self.min_per_second:
            missed.append(f"{total.per_second:g} calls/s succeeded, under {self.min_per_second:g}.")
        if self.max_error_percent is not None and round(failed, 9) > self.max_error_percent:
            missed.append(f"{failed:.3g}% of calls failed, above {self.max_error_percent:g}%.")
        return missed


async def sweep(
    run_at: Callable[[float], Awaitable[Result]], first_rate: float, targets: Targets
) -> Result | None:
    """Doubles or halves the rate until it has both outcomes, then narrows the gap to 5%."""
    bounds = Targets(targets.max_p99_ms, None, targets.max_error_percent or 0)
    best, good, bad, rate = None, 0.0, math.inf, first_rate
    for _ in range(_MOST_STEPS):
        result = await run_at(rate)
        if bounds.missed_by(result):
            bad = rate
        else:
            best, good = result, rate
        if bad <= max(good * _PRECISION, first_rate / 2**_MOST_HALVINGS):
            break
        rate = 2 * rate if math.isinf(bad) else math.sqrt(good * bad) or rate / 2
    return best
