import asyncio
import json
import signal
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from itertools import count, islice
from subprocess import PIPE, Popen

import grpc
import pytest
from PIL import Image
from typer.testing import CliRunner

from neuroserve import NeuroserveError
from neuroserve.cli.main import app
from neuroserve.load.tally import Tally, percentile
from neuroserve.load.targets import Targets, sweep
from neuroserve.load.workload import RPCS, Workload
from neuroserve.v1 import service_pb2 as pb
from neuroserve.v1 import service_pb2_grpc
from tests.dicom import scanner
from tests.support import BIN, eventually, picture_bytes


@contextmanager
def known_server(delay=0.0, one_at_a_time=False, fail_every=0):
    """Answers Classify after `delay`. Gives its address and the times at which calls came."""
    arrivals, numbers = [], count(1)
    core = threading.Lock() if one_at_a_time else nullcontext()

    class Known(service_pb2_grpc.NeuroserveServiceServicer):
        def ListModels(self, request, context):
            return pb.ListModelsResponse()

        def Classify(self, request, context):
            arrivals.append(time.perf_counter())
            if fail_every and next(numbers) % fail_every == 0:
                context.abort(grpc.StatusCode.UNAVAILABLE, "planned")
            with core:
                time.sleep(delay)
            return pb.ClassifyResponse(info={"stage_seconds": {"infer": delay}})

    server = grpc.server(ThreadPoolExecutor(32))
    service_pb2_grpc.add_NeuroserveServiceServicer_to_server(Known(), server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        yield f"127.0.0.1:{port}", arrivals
    finally:
        server.stop(0).wait()


def invoke(address, options, *paths):
    arguments = ["load", "--server", address, "--warm-up=0", *options.split(), *map(str, paths)]
    return CliRunner().invoke(app, arguments, catch_exceptions=False)


def load(address, options, *paths):
    (run,) = json.loads(invoke(address, f"--json {options}", *paths).stdout)["runs"]
    return run


def test_a_closed_loop_measures_a_known_delay():
    with known_server(0.2) as (address, arrivals):
        total = load(address, "--callers 4 --count 20 --warm-up 0.1")["total"]
    assert (total["calls"], total["succeeded"], len(arrivals)) == (20, 20, 24)
    assert 200 <= total["latency_ms"]["p50"] < 300
    assert 13 < total["per_second"] <= 20
    assert total["server_ms"] == {"infer": 200}


def test_an_open_loop_keeps_its_rate_and_so_shows_the_queue():
    with known_server(0.1, one_at_a_time=True) as (address, arrivals):
        total = load(address, "--rate 20 --duration 1")["total"]
    assert total["calls"] == 20
    assert arrivals[-1] - arrivals[0] == pytest.approx(0.95, abs=0.3)
    assert 1050 <= total["latency_ms"]["max"] < 1700  # done at 2 s, and planned for 0.95 s
    assert 7 < total["per_second"] <= 10


def test_it_says_when_it_cannot_keep_up_and_counts_from_the_planned_time():
    with known_server() as (address, arrivals):
        result = invoke(address, "--json --rate 1000000 --count 600")
    (run,) = json.loads(result.stdout)["runs"]
    assert "itself the bottleneck" in result.stderr
    assert run["total"]["latency_ms"]["max"] >= 1000 * (arrivals[-1] - arrivals[0]) - 1


@pytest.mark.parametrize(
    ("cpu", "lag", "cause"), [(0.3, 0.001, None), (0.95, 0.001, "core"), (0.3, 0.05, "late")]
)
def test_a_busy_or_late_generator_is_the_bottleneck(cpu, lag, cause):
    tally = Tally()
    tally.succeeded("Classify", 0.1, {})
    tally.woke_late(lag)
    bottleneck = tally.result(1, None, 1, cpu).bottleneck
    assert cause in bottleneck if cause else bottleneck is None


def test_percentiles_are_by_nearest_rank():
    values = range(1, 1001)
    assert [percentile(values, p) for p in (50, 99, 99.9, 100)] == [500, 990, 999, 1000]
    assert percentile([7], 50) == 7


@pytest.mark.parametrize(
    ("options", "status", "text"),
    [
        ("", 0, "3 UNAVAILABLE"),
        ("--max-error-percent 25 --max-p99-ms 9000 --min-per-second 0.1", 0, "planned"),
        ("--max-error-percent 24", 1, "25% of calls failed"),
        ("--max-p99-ms 9", 1, "p99 was"),
        ("--min-per-second 999", 1, "under 999"),
        ("--retry --max-error-percent 0", 0, "Retries: 3"),
        ("--rpc Segment", 1, "No call succeeded"),
    ],
)
def test_thresholds_set_the_exit_status(options, status, text):
    with known_server(0.01, fail_every=4) as (address, _):
        result = invoke(address, f"--count 12 --callers 1 {options}")
    assert result.exit_code == status
    assert text in result.output


def test_calls_spread_over_several_servers():
    with known_server() as (first, here), known_server() as (second, there):
        load(f"{first},{second}", "--rate 100 --count 60")
    assert len(here) + len(there) == 60
    assert min(len(here), len(there)) >= 20


@pytest.mark.parametrize(("limit", "first"), [(130, 10), (130, 900), (0, 10)])
def test_a_sweep_ends_within_5_percent_of_the_limit(limit, first):
    async def run_at(rate):
        tally = Tally()
        tally.succeeded("Classify", 0.01 if rate <= limit else 1, {})
        return tally.result(None, rate, 1, 0)

    best = asyncio.run(sweep(run_at, first, Targets(max_p99_ms=50)))
    assert limit / 1.05 <= (best.rate if best else 0) <= limit


def test_a_sweep_finds_a_known_capacity_and_plots_it(tmp_path):
    options = f"--sweep --max-p99-ms 250 --duration 0.5 --json --plot {tmp_path}/new/plot.png"
    with known_server(0.05, one_at_a_time=True) as (address, _):
        outcome = json.loads(invoke(address, options).stdout)
    assert 12 < outcome["highest_rate"] < 31  # 20 a second, and a queue of 250 ms
    assert Image.open(tmp_path / "new/plot.png").width > 500


def test_its_figures_agree_with_the_servers_histograms(server):
    def read():
        name = "neuroserve_{}_duration_seconds_{}".format
        return {
            "calls": server.metric(name("call", "count"), rpc="Segment"),
            "seconds": server.metric(name("call", "sum"), rpc="Segment"),
            "infer": server.metric(name("stage", "sum"), rpc="Segment", stage="infer"),
        }

    before = read()
    run = load(server.address, "--rpc segment --callers 1 --count 40")
    seen = {name: value - before[name] for name, value in read().items()}
    assert run["total"]["succeeded"] == seen["calls"] == 40
    assert run["total"]["server_ms"]["infer"] == pytest.approx(1000 * seen["infer"] / 40, abs=0.01)
    assert 0.5 * run["seconds"] < seen["seconds"] < run["seconds"]


def test_every_rpc_can_be_driven(server, study, tmp_path):
    scanner.save(scanner.head(study, "flair", step=5, title="FLAIR"), tmp_path)
    mix = " ".join(f"--rpc {name}" for name in RPCS)
    run = load(server.address, f"{mix} --count {len(RPCS)}", tmp_path)
    assert run["rpcs"].keys() == set(RPCS)
    assert run["error_texts"] == {}


def test_a_mix_follows_its_weights_and_gives_each_rpc_the_cases_that_suit_it(
    picture, study_folder, tmp_path
):
    (tmp_path / "slice.png").write_bytes(picture_bytes(picture))
    paths = [str(tmp_path), str(study_folder)]
    jobs = list(islice(Workload(["classify=9", "segment-volume"], paths, {}).jobs(), 1000))
    assert Counter(job.rpc for job in jobs)["Classify"] == 900
    assert all((len(job.messages) > 4) == (job.rpc == "SegmentVolume") for job in jobs)
    (tmp_path / "table.csv").write_text("a,b\n1,2\n,3\n")
    natural = Workload([], [*paths, str(tmp_path / "table.csv")], {})
    assert natural.weights == {"Classify": 1, "ClassifyVolume": 1, "Impute": 1}
    assert len({id(job) for job in islice(natural.jobs(), 30)}) == 3
    records = next(Workload(["Classify"], [str(tmp_path / "table.csv")], {}).jobs())
    assert records.messages[0].inputs[0].content.startswith(b"a,b")
    for wrong in ("Sort", "Classify=0", "Classify=-1", "Classify=x"):
        with pytest.raises(NeuroserveError, match="NAME=WEIGHT"):
            Workload([wrong], [], {})


def test_ctrl_c_ends_a_run_with_its_figures_so_far():
    with known_server() as (address, arrivals):
        command = [BIN / "neuroserve", "load", f"--server={address}", "--json", "--warm-up=0"]
        with Popen([*command, "--rate=50", "--duration=600"], stdout=PIPE) as process:
            eventually(lambda: len(arrivals) > 5)
            process.send_signal(signal.SIGINT)
            outcome = json.load(process.stdout)
    assert outcome["runs"][0]["total"]["succeeded"] == len(arrivals)
    assert process.returncode == 1
