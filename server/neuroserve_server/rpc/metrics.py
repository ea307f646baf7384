"""Prometheus metrics. No label holds anything that a caller wrote."""

from collections.abc import Iterable

from prometheus_client import Counter, Gauge, Histogram, disable_created_metrics

_SECONDS = (
    *(0.0005, 0.001, 0.0025, 0.005, 0.0075, 0.01, 0.015, 0.025, 0.05, 0.1),
    *(0.25, 0.5, 1, 1.5, 2.5, 5, 10, 30, 60),
)

CALL_SECONDS = Histogram(
    "neuroserve_call_duration_seconds",
    "Time from a call's start to its end.",
    ["rpc"],
    buckets=_SECONDS,
)
STAGE_SECONDS = Histogram(
    "neuroserve_stage_duration_seconds",
    "Time in each stage of a call.",
    ["rpc", "stage"],
    buckets=_SECONDS,
)
CALLS = Counter("neuroserve_calls", "Finished calls.", ["rpc", "status"])
IN_FLIGHT = Gauge("neuroserve_calls_in_flight", "Calls that have begun and not ended.", ["rpc"])
MODEL_INFO = Gauge("neuroserve_model_info", "1 for each loaded model.", ["model", "version"])
WAITING = Gauge("neuroserve_calls_waiting", "Calls that wait for a core.", ["lane"])
MEMORY_BUDGET = Gauge("neuroserve_memory_budget_bytes", "Memory that calls may hold.", ["use"])
MEMORY_RESERVED = Gauge("neuroserve_memory_reserved_bytes", "Memory that calls hold.", ["use"])


def start_at_zero(rpcs: Iterable[str]) -> None:
    """Prometheus sees no increase in a series that begins at 1."""
    disable_created_metrics()  # type: ignore[no-untyped-call]
    for rpc in rpcs:
        IN_FLIGHT.labels(rpc)
        CALL_SECONDS.labels(rpc)
        for status in ("OK", "UNAVAILABLE", "UNAUTHENTICATED", "INTERNAL"):
            CALLS.labels(rpc, status)
