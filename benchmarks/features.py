"""CPU seconds of each feature, at a usual size and at ten times that.

python -m benchmarks.features [WORD ...]    (only the features whose name has a WORD)
"""

import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from benchmarks.pacs import cpu_seconds, through_gateway
from benchmarks.processes import tree_cpu_seconds
from benchmarks.sized import Inputs
from neuroserve import CallError, Client
from neuroserve_training.index import read_data_set
from neuroserve_training.prepare import prepare
from tests.support import BIN, Server, running_server

Feature = tuple[str, str, Callable[[Inputs], Path], dict]  # name, command, input, options
Row = tuple[str, list[float | None], list[float | None]]
_IMPUTERS = ("auto", "linear", "knn", "cm-knn", "lagged-knn", "fourier", "flk-nn", "cm-fft")
_FILES = ("mask", "overlay", "report")  # what the command writes


def features() -> Iterator[Feature]:
    for suffix in (".jpg", ".png", ".tif"):
        yield f"Classify, {suffix}", "classify", partial(Inputs.picture, suffix=suffix), {}
    yield "Classify, 20 pictures", "classify", lambda inputs: inputs.pictures, {}
    yield "Classify, NIfTI", "classify", lambda inputs: inputs.nifti, {}
    yield "Classify, DICOM", "classify", lambda inputs: inputs.dicom, {}
    yield "Classify, records", "classify", lambda inputs: inputs.records, {}
    picture = partial(Inputs.picture, suffix=".png")
    yield "Segment, .png, report", "segment", picture, {"outputs": _FILES}
    yield "Segment, NIfTI, report", "segment", lambda inputs: inputs.nifti, {"outputs": _FILES}
    results = {"outputs": ("dicom_seg", "dicom_sr")}
    yield "Segment, DICOM, SEG and SR", "segment", lambda inputs: inputs.dicom, results
    for method in ("network", "fcm", "kmeans", "region-growing", "graph-cut"):
        yield f"Segment, NIfTI, {method}", "segment", lambda i: i.nifti, {"method": method}
    yield "Segment, T1, tissue", "segment", lambda inputs: inputs.t1, {"method": "tissue"}
    for suffix in (".csv", ".xlsx"):
        yield f"Impute, {suffix}", "impute", partial(Inputs.table, suffix=suffix), {}
    for method in _IMPUTERS:
        options = {"method": method, "time_series": True}
        yield f"Impute, series, {method}", "impute", partial(Inputs.table, suffix=".csv"), options
    yield "Impute, volume", "impute", lambda inputs: inputs.gappy_volume, {}
    yield "Impute, 4D scan", "impute", lambda inputs: inputs.gappy_frames, {}


def spent(work: Callable[[], object], server: Server, repeats: int = 1) -> float | None:
    """By the caller and the server together. None if the server refuses it as too large."""
    before = cpu_seconds() + tree_cpu_seconds(server.process.pid)
    try:
        for _ in range(repeats):
            work()
    except CallError as error:
        if error.code.name != "RESOURCE_EXHAUSTED":
            raise
        return None
    return (cpu_seconds() + tree_cpu_seconds(server.process.pid) - before) / repeats


def measure(feature: Feature, sizes: list[Inputs], server: Server, out: Path) -> Row:
    name, command, make, options = feature
    words = [f"--method={options['method']}"] if "method" in options else []
    words += ["--time-series"] if "time_series" in options else []
    called, run = [], []
    with Client(server.address) as client:
        for path in map(make, sizes):
            call = partial(getattr(client, command), path, **options)
            if name.endswith("pictures"):
                call = partial(lambda folder: list(map(client.classify, folder.iterdir())), path)
            first = spent(call, server) if not called else None  # which also imports
            called.append(spent(call, server, 20 if first is not None and first < 0.1 else 1))
            target = {"segment": out / "results", "impute": out / f"filled{path.suffix}"}
            line = [BIN / "neuroserve", command, path, f"--server={server.address}", *words]
            line += [f"--out={target[command]}"] if command in target else []
            whole = partial(subprocess.run, line, check=True, capture_output=True)
            run.append(called[-1] and spent(whole, server))
    return name, called, run


def others(sizes: list[Inputs], server: Server, is_wanted: Callable[[str], bool]) -> Iterator[Row]:
    if is_wanted("Gateway"):
        pid, studies = server.process.pid, (sorted(inputs.dicom.iterdir()) for inputs in sizes)
        yield "Gateway", [], [through_gateway(s, server.address, pid)[1] for s in studies]
    if is_wanted("Training, reading a study"):
        for inputs in sizes:
            index = "t1c,flair,label\nsimulated_t1c.nii.gz,simulated_flair.nii.gz,glioma"
            (inputs.nifti / "index.csv").write_text(index)
        cases = (read_data_set(inputs.nifti)[0] for inputs in sizes)
        yield "Training, reading a study", [spent(partial(prepare, c), server) for c in cases], []


def main() -> None:
    words = sys.argv[1:] or [""]

    def is_wanted(name: str) -> bool:
        return any(word in name for word in words)

    print("| Feature | Python | 10 times | Command | 10 times |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch, running_server() as server:
        sizes = [Inputs(Path(scratch, str(times)), times) for times in (1, 10)]
        rows = (
            measure(one, sizes, server, Path(scratch)) for one in features() if is_wanted(one[0])
        )
        for name, *sides in (
            row for part in (rows, others(sizes, server, is_wanted)) for row in part
        ):
            cells = [
                "refused" if seconds is None else seconds and f"{seconds:.3g}"
                for side in sides
                for seconds in side or ("", "")
            ]
            print("|", " | ".join([name, *map(str, cells)]), "|", flush=True)


if __name__ == "__main__":
    main()
