"""10,000 seeded mutations of valid calls. None may crash the server, hang, or get INTERNAL.

python -m benchmarks.mutations [SEED ...]
"""

import copy
import json
import sys
import time
import warnings
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from random import Random

import grpc

from benchmarks.mutations.changes import damage_bytes, damage_fields, damage_file
from benchmarks.mutations.originals import originals
from benchmarks.processes import tree_bytes
from neuroserve.v1 import impute_pb2, service_pb2
from tests.support import running_server

COUNT = 10_000
MEMORY_BYTES = 1536 * 2**20
DEADLINE_SECONDS = 120
FINE = ("OK", "INVALID_ARGUMENT", "RESOURCE_EXHAUSTED")
STREAMS = {
    "Classify": service_pb2.ClassifyVolumeRequest,
    "Segment": service_pb2.SegmentVolumeRequest,
    "Impute": impute_pb2.ImputeVolumeRequest,
}


def mutated(rpc: str, original, rng: Random) -> tuple[str, list[bytes]]:
    request, kind = copy.deepcopy(original), rng.random()
    if kind < 0.7 and request.inputs:  # one file, or all files in the same way
        seed, share = rng.random(), rng.choice((1, len(request.inputs)))
        for item in rng.sample(list(request.inputs), share):
            item.content = damage_file(item.content, Random(seed))
    elif kind < 0.92:
        for _ in range(rng.choice((1, 2))):
            damage_fields(request, rng)
    messages = [request]
    if rpc in STREAMS and request.inputs and rng.random() < 0.3:
        part, size = STREAMS[rpc], sum(len(item.content) for item in request.inputs)
        messages = [part(start={"size_bytes": size, "options": request.options})]
        messages += [part(input=item) for item in request.inputs]
        rpc += "Volume"
    packed = [message.SerializeToString() for message in messages]
    if kind >= 0.92:
        at = rng.randrange(len(packed))
        packed[at : at + 1] = rng.choice(
            ([], [packed[at]] * 2, *[[damage_bytes(packed[at], rng)]] * 4)
        )
    return rpc, packed


def main() -> None:
    warnings.simplefilter("ignore")  # pydicom objects to the values that it is given
    seeds, calls = list(map(int, sys.argv[1:])) or range(COUNT), originals()
    statuses, slowest, peak = Counter(), 0.0, 0

    def send(rpc: str, messages: list[bytes]):
        method = channel.stream_stream(f"/neuroserve.v1.NeuroserveService/{rpc}")
        answers = method(iter(messages), timeout=DEADLINE_SECONDS)
        with suppress(grpc.RpcError):
            list(answers)
        return answers

    def attempt(seed: int) -> tuple[str, float]:
        name, rpc, original = calls[seed % len(calls)]
        rpc, messages = mutated(rpc, original, Random(seed))
        started = time.perf_counter()
        ended = send(rpc, messages)
        if (status := ended.code().name) not in FINE:
            request_id = dict(ended.trailing_metadata()).get("x-request-id", "none")
            time.sleep(0.5)  # for the log to arrive
            lines = [json.loads(line) for line in server.log[-500:] if request_id in line]
            where = [line["traceback"][-700:] + line["error"] for line in lines if "error" in line]
            print(f"Seed {seed}, {name} to {rpc}: {status}", *where, sep="\n", flush=True)
        return status, time.perf_counter() - started

    with (
        running_server(f"--memory={MEMORY_BYTES}", "--threads=2") as server,
        grpc.insecure_channel(server.address) as channel,
        ThreadPoolExecutor(2) as callers,
    ):
        for name, rpc, original in calls:
            ended = send(rpc, [original.SerializeToString()])
            assert ended.code().name == "OK", f"{name} to {rpc}: {ended.details()}"
        results = [callers.submit(attempt, seed) for seed in seeds]
        for done, result in enumerate(results, 1):
            while wait([result], 0.1).not_done or done % 20 == 0:
                peak = max(peak, tree_bytes(server.process.pid))
                if result.done():
                    break
            status, seconds = result.result()
            statuses[status] += 1
            slowest = max(slowest, seconds)
            if done % 1000 == 0 or done == len(results):
                print(
                    f"{dict(statuses)}; slowest {slowest:.1f} s; {peak / 2**20:.0f} MiB", flush=True
                )
    is_clean = statuses.keys() <= set(FINE) and server.process.returncode == 0
    sys.exit(0 if is_clean and peak < MEMORY_BYTES else 1)


if __name__ == "__main__":
    main()
