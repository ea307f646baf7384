"""Ten times a server's capacity for a minute, with the server and the load on a core each.

python -m benchmarks.overload [--rpc NAME[=WEIGHT] ...]
"""

import argparse
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
from grpc_health.v1 import health_pb2, health_pb2_grpc

from benchmarks.processes import chart_memory_bytes, load, tree_bytes, tree_cpu_seconds
from tests.support import running_server


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rpc", action="append", default=[])
    parser.add_argument("--seconds", default="60")
    arguments = parser.parse_args()
    mix = [f"--rpc={rpc}" for rpc in arguments.rpc]
    limit = chart_memory_bytes()
    server_core, load_core, *_ = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, {server_core})
    with running_server(f"--memory={limit}") as server, ThreadPoolExecutor(1) as aside:
        os.sched_setaffinity(0, {load_core})
        load(server.address, *mix, "--duration=3")
        cpu = [tree_cpu_seconds(server.process.pid)]
        mix.append("--warm-up=0")
        usual = load(server.address, *mix, "--callers=4", "--duration=15")["total"]
        cpu.append(tree_cpu_seconds(server.process.pid))
        capacity = usual["per_second"]
        options = f"--rate={10 * capacity}", f"--duration={arguments.seconds}"
        flood = aside.submit(load, server.address, *mix, *options)
        peak, waits = 0, []
        with grpc.insecure_channel(server.address) as channel:
            while not flood.done():
                started = time.perf_counter()
                health_pb2_grpc.HealthStub(channel).Check(
                    health_pb2.HealthCheckRequest(), timeout=3
                )
                assert server.probe("readyz") == 200
                waits.append(time.perf_counter() - started)
                peak = max(peak, tree_bytes(server.process.pid))
                time.sleep(0.5)
        cpu.append(tree_cpu_seconds(server.process.pid))
    run = flood.result()
    total, share = run["total"], run["total"]["per_second"] / capacity
    print(
        f"Capacity {capacity:.1f} calls/s; offered {total['calls'] / float(arguments.seconds):.1f}"
    )
    print(f"Completed {total['per_second']:.1f} calls/s, {share:.1%} of capacity")
    cost_ms = 1000 * np.diff(cpu) / (usual["succeeded"], total["succeeded"])
    print("Server CPU for each completed call: {:.2f} ms, overloaded {:.2f} ms".format(*cost_ms))
    print(f"Latency {total['latency_ms']}; errors {total['errors']}")
    print(f"Slowest of {len(waits)} health checks {max(waits) * 1000:.0f} ms")
    print(f"Peak memory {peak / 2**20:.0f} MiB of {limit / 2**20:.0f}")
    print(f"The server's exit status {server.process.returncode}")
    print(f"The load test used {run['generator_cpu']:.0%} of its core")
    clean = server.process.returncode == 0 and total["errors"].keys() == {"UNAVAILABLE"}
    sys.exit(0 if share > 0.9 and peak < limit and clean else 1)


if __name__ == "__main__":
    main()
