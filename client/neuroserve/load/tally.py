"""What a run measured."""

import math
from array import array
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

_PERCENTILES = {"p50": 50, "p90": 90, "p95": 95, "p99": 99, "p99.9": 99.9, "max": 100}
_BUSY_CPU = 0.85  # of one core, which is about all that Python can use
_TOLERATED_LAG_SECONDS = 0.003  # timers are only good to a millisecond or two
_TOLERATED_LAG_SHARE = 0.2  # of the median latency, or of the planned run if that is shorter
NOT_SENT = "NOT_SENT"


@dataclass(frozen=True)
class Figures:
    calls: int
    succeeded: int
    per_second: float  # of those that succeeded, as are the times below
    latency_ms: dict[str, float]
    server_ms: dict[str, float]  # the mean of each stage
    errors: dict[str, int]


@dataclass(frozen=True)
class Result:
    callers: int | None
    rate: float | None
    seconds: float
    total: Figures
    rpcs: dict[str, Figures]
    retries: int
    error_texts: dict[str, str]  # the first of each status
    generator_cpu: float
    generator_lag_ms: float
    bottleneck: str | None  # why the load test itself limited this run


@dataclass
class _Calls:
    latencies: "array[float]" = field(default_factory=lambda: array("d"))
    stages: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    errors: Counter[str] = field(default_factory=Counter)

    def figures(self, seconds: float) -> Figures:
        ordered, count = sorted(self.latencies), len(self.latencies)
        return Figures(
            calls=count + self.errors.total(),
            succeeded=count,
            per_second=round(count / seconds, 3),
            latency_ms={
                name: _ms(percentile(ordered, share))
                for name, share in _PERCENTILES.items()
                if count
            },
            server_ms={stage: _ms(spent / count) for stage, spent in self.stages.items()},
            errors=dict(self.errors),
        )


class Tally:
    def __init__(self) -> None:
        self.total = _Calls()
        self.retries = 0
        self._rpcs: defaultdict[str, _Calls] = defaultdict(_Calls)
        self._texts: dict[str, str] = {}
        self._lag_seconds, self._lags = 0.0, 0

    def succeeded(self, rpc: str, seconds: float, stages: Mapping[str, float]) -> None:
        for calls in (self.total, self._rpcs[rpc]):
            calls.latencies.append(seconds)
            for stage, spent in stages.items():
                calls.stages[stage] += spent

    def failed(self, rpc: str, status: str, text: str) -> None:
        self.total.errors[status] += 1
        self._rpcs[rpc].errors[status] += 1
        self._texts.setdefault(status, text)

    def woke_late(self, seconds: float) -> None:
        self._lag_seconds += seconds
        self._lags += 1

    def result(self, callers: int | None, rate: float | None, seconds: float, cpu: float) -> Result:
        total, lag = self.total.figures(seconds), self._lag_seconds / max(self._lags, 1)
        median = total.latency_ms.get("p50", math.inf) / 1000
        planned = total.calls / rate if rate else math.inf
        bottleneck = None
        if cpu > _BUSY_CPU:
            bottleneck = f"it used {cpu:.0%} of a core"
        elif lag > max(_TOLERATED_LAG_SECONDS, _TOLERATED_LAG_SHARE * min(median, planned)):
            bottleneck = f"it ran {_ms(lag):.0f} ms late on average"
        elif NOT_SENT in total.errors:
            bottleneck = "it had too many calls in flight to send them all"
        return Result(
            callers=callers,
            rate=rate,
            seconds=round(seconds, 3),
            total=total,
            rpcs={rpc: calls.figures(seconds) for rpc, calls in sorted(self._rpcs.items())},
            retries=self.retries,
            error_texts=self._texts,
            generator_cpu=round(cpu, 3),
            generator_lag_ms=_ms(lag),
            bottleneck=bottleneck,
        )


def percentile(ordered: Sequence[float], percent: float) -> float:
    """By nearest rank, so it is a latency that some call really had."""
    return ordered[math.ceil(round(len(ordered) * percent / 100, 6)) - 1]


def _ms(seconds: float) -> float:
    return round(seconds * 1000, 3)
