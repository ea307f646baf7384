"""The gateway's Prometheus metrics."""

from prometheus_client import Counter, Gauge

from neuroserve.gateway.layout import Phase
from neuroserve.gateway.spool import Spool


def _counter(name: str, text: str, label: str, *values: str) -> Counter:
    counter = Counter(f"neuroserve_gateway_{name}", text, [label])
    for value in values:  # so that the first increase shows as one
        counter.labels(value)
    return counter


INSTANCES = _counter(
    "instances", "Instances offered.", "outcome", "spooled", "own_result", "invalid", "no_room"
)
ENDINGS = _counter("studies", "Studies brought to an end.", "outcome", Phase.DONE, Phase.SET_ASIDE)
FAILURES = _counter("failures", "Steps that failed.", "step", "pull", "analyze", "deliver")
_HELD = Gauge("neuroserve_gateway_spooled_studies", "Studies in the spool.", ["state"])
_USED = Gauge("neuroserve_gateway_spool_bytes", "The size of the spooled instances.")
_CAPACITY = Gauge("neuroserve_gateway_spool_capacity_bytes", "The limit on that size.")


def observe(spool: Spool) -> None:
    phases = spool.phases()
    for phase in Phase:
        _HELD.labels(phase).set(phases[phase])
    _USED.set(spool.used_bytes)
    _CAPACITY.set(spool.policy.capacity_bytes)
