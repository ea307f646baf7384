"""What a server with the chart's limits uses, in CPU time and memory.

python -m benchmarks.resources
"""

from concurrent.futures import ThreadPoolExecutor, wait

from benchmarks.processes import chart_memory_bytes, load, tree_bytes, tree_cpu_seconds
from tests.support import running_server

LOADS = {
    "Slices, 4 callers": "--callers=4 --count=400",
    "One study": "--rpc=SegmentVolume --callers=1 --count=1",
    "16 studies at once": "--rpc=SegmentVolume --callers=16 --count=16 --retry",
}


def main() -> None:
    with (
        running_server(f"--memory={chart_memory_bytes()}", "--threads=2") as server,
        ThreadPoolExecutor(1) as aside,
    ):
        pid = server.process.pid
        print(f"Idle: {tree_bytes(pid) / 2**20:.0f} MiB")
        for name, options in LOADS.items():
            before, peak = tree_cpu_seconds(pid), 0
            run = aside.submit(
                load, server.address, *f"{options} --warm-up=0 --timeout=900".split()
            )
            while wait([run], 0.1).not_done:
                peak = max(peak, tree_bytes(pid))
            total = run.result()["total"]
            assert not total["errors"], total["errors"]
            each_ms = 1000 * (tree_cpu_seconds(pid) - before) / total["calls"]
            print(f"{name}: {peak / 2**20:.0f} MiB, {each_ms:.1f} ms of CPU a call", flush=True)


if __name__ == "__main__":
    main()
