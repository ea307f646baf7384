"""`neuroserve impute`."""

import gzip
import re
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

from neuroserve.cases import Case, find_cases
from neuroserve.cli import options
from neuroserve.cli.batch import Status, run_batch
from neuroserve.cli.records import Record
from neuroserve.cli.tables import print_table, printable
from neuroserve.client import Client
from neuroserve.errors import CaseError
from neuroserve.imputing import impute_output
from neuroserve.names import is_nifti_name
from neuroserve.v1 import impute_pb2 as pb
from neuroserve.wire import DEFAULT_TIMEOUT_SECONDS

_METHODS = "auto, knn, cm-knn, lagged-knn, fourier, flk-nn, cm-fft or linear."
_MOST_ROWS_SHOWN = 60
_NOT_WRITTEN = (".xls", ".xlsm", ".ods", ".parquet", ".json", ".dcm")


def _for_tables(*flags: str, help: str, metavar: str | None = None) -> Any:
    return Option(*flags, help=help, metavar=metavar, rich_help_panel="Tables")


def _columns(help: str) -> Any:
    return _for_tables(help=f"{help} A name, or a number from 1; repeatable.", metavar="COLUMN")


def _indices(help: str) -> Any:
    return Option(help=f"{help} From 0, such as 3,10-12.", metavar="LIST", rich_help_panel="Scans")


def impute(
    path: Annotated[str, Argument(help="A CSV or xlsx table, a NIfTI file, or a DICOM series.")],
    out: Annotated[Path, Option(dir_okay=False, help="The filled file: .csv, .xlsx or .nii.gz.")],
    method: Annotated[str, Option(help=_METHODS)] = "auto",
    missing: Annotated[
        list[str] | None, Option(help="Also marks a gap, such as -200; repeatable.")
    ] = None,
    mask: Annotated[
        Path | None, Option(dir_okay=False, help="Gets 1 for each filled value. Scans always do.")
    ] = None,
    plot: Annotated[bool, Option("--plot", help="Draw the filled values, beside --out.")] = False,
    json: options.Json = False,
    time_series: Annotated[bool, _for_tables("--time-series", help="Rows are in time.")] = False,
    time: Annotated[list[str] | None, _columns("Gives the time.")] = None,
    group: Annotated[list[str] | None, _columns("Tells subjects apart.")] = None,
    exclude: Annotated[list[str] | None, _columns("Is neither filled nor used.")] = None,
    header: Annotated[
        bool | None, _for_tables("--header/--no-header", help="Whether the first row is names.")
    ] = None,
    decimal: Annotated[str, _for_tables(help="The decimal mark, if the cells do not tell.")] = "",
    sheet: Annotated[str, _for_tables(help="The workbook's sheet.")] = "",
    slices: Annotated[str, _indices("Slices to replace.")] = "",
    frames: Annotated[str, _indices("Frames to replace.")] = "",
    server: options.Server = None,
    timeout: options.Timeout = DEFAULT_TIMEOUT_SECONDS,
) -> None:
    """Fill the gaps in a table, a time series or a scan."""
    name = out.name.lower().removesuffix(".gz")
    stem = re.sub(r"\.\w+(\.gz)?$", "", out.name, flags=re.IGNORECASE)
    is_scan = is_nifti_name(out.name)
    beside = {
        "filled": out,
        "mask": mask or (out.with_name(f"{stem}_filled_mask.nii.gz") if is_scan else None),
        "plot": out.with_name(f"{stem}_plot.png") if plot else None,
    }
    targets = {kind: target for kind, target in beside.items() if target}
    replaced = _numbers(slices, "--slices"), _numbers(frames, "--frames")

    def work(case: Case, status: Status) -> Record:
        _check_targets(case, targets, is_scan)
        with Client(server, timeout=timeout) as client:
            answer = client.impute(
                case,
                method=method,
                missing=missing or (),
                plot=plot,
                time_series=time_series,
                time=time or (),
                group=group or (),
                exclude=exclude or (),
                header=header,
                decimal_mark=decimal,
                sheet=sheet,
                format="" if is_scan else "xlsx" if name.endswith(".xlsx") else "csv",
                slices=replaced[0],
                frames=replaced[1],
                on_stage=status,
            )
        if is_scan != is_nifti_name(impute_output(answer).name):
            raise CaseError("It is a table. Give --out a name that ends in .csv or .xlsx.")
        for kind, target in reversed(targets.items()):  # a scan never stands without its mask
            _write(impute_output(answer, kind), target)
        return {kind: str(target) for kind, target in targets.items()} | _record(answer)

    run_batch([_case(path)], work, None if json else _show)


def _case(path: str) -> Case | Record:
    try:
        case, *others = find_cases(path)
        if others:
            raise CaseError(f"It holds {len(others) + 1} cases. Fill one at a time.")
    except CaseError as error:
        return {"input": path, "error": str(error)}
    return case


def _numbers(text: str, option: str) -> list[int]:
    spans = [re.fullmatch(r"(\d{1,5})(?:-(\d{1,5}))?", s.strip()) for s in text.split(",") if s]
    ranges = [range(int(span[1]), int(span[2] or span[1]) + 1) for span in spans if span]
    if len(ranges) < len(spans) or not all(ranges):
        raise BadParameter("Write it as 3,10-12.", param_hint=option)
    return [number for numbers in ranges for number in numbers]


def _check_targets(case: Case, targets: dict[str, Path], is_scan: bool) -> None:
    sources = [Path(case.path), *(file for file in case.files if isinstance(file, Path))]
    for target in targets.values():
        if target.exists() and any(s.exists() and target.samefile(s) for s in sources):
            raise CaseError(f"{target} is the input, which is never overwritten. Name another.")
    if len({target.resolve() for target in targets.values()}) < len(targets):
        raise CaseError("--out, --mask and the plot must be different files.")
    if not is_scan and (case.is_dicom or is_nifti_name(case.files[0].name)):
        raise CaseError("A scan comes back as NIfTI. Give --out a name that ends in .nii.gz.")
    if targets["filled"].suffix.lower() in _NOT_WRITTEN:
        raise CaseError("Give --out a name that ends in .csv, .xlsx or .nii.gz.")
    mask = targets.get("mask")
    if mask and (
        is_scan != is_nifti_name(mask.name) or mask.suffix.lower() in (".xlsx", *_NOT_WRITTEN)
    ):
        raise CaseError("The mask of a scan is a .nii.gz file, and that of a table a .csv file.")


def _write(output: pb.ImputeOutput, target: Path) -> None:
    content = output.content
    if output.HasField("array"):
        width = output.array.shape[1]
        digits = content.translate(bytes.maketrans(b"\0\1", b"01")).decode()
        rows = (digits[start : start + width] for start in range(0, len(digits), width))
        content = "".join(",".join(row) + "\n" for row in rows).encode()
    is_packed, wants_packed = output.name.endswith(".gz"), target.suffix.lower() == ".gz"
    if is_packed != wants_packed:
        content = gzip.decompress(content) if is_packed else gzip.compress(content, 3, mtime=0)
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_bytes(content)


def _record(answer: pb.ImputeResponse) -> Record:
    parts: list[Record] = [
        {
            "name": part.name,
            "role": part.role,
            "filled": part.filled,
            "weights": dict(sorted(part.weights.items(), key=lambda item: (-item[1], item[0]))),
            "expected_error": part.expected_error if part.HasField("expected_error") else None,
        }
        for part in answer.parts
    ]
    mask = impute_output(answer, "mask")
    if mask.HasField("array"):
        for number, part in enumerate(parts):
            marks = mask.content[number :: len(parts)]
            part["rows"] = [found.start() + 1 for found in re.finditer(b"\1", marks)]
    return {
        "method": answer.info.model,
        "parts": parts,
        "warnings": list(answer.info.warnings),
        "stage_seconds": dict(answer.info.stage_seconds),
    }


def _show(records: list[Record]) -> None:
    (record,) = records
    if "error" in record:
        raise SystemExit(printable(f"neuroserve: {record['input']}: {record['error']}"))
    parts = [p for p in record["parts"] if p["filled"] or p["role"] in ("time", "group")]
    if parts:
        header = ("Name", "Taken as", "Filled", "Expected error", "By")
        print_table(header, map(_row, parts[:_MOST_ROWS_SHOWN]))
    more = len(parts) - _MOST_ROWS_SHOWN
    total = sum(part["filled"] for part in parts)
    files = ", ".join(record[kind] for kind in ("filled", "mask", "plot") if kind in record)
    lines = [f"--json lists {more:,} more."] * (more > 0) + record["warnings"]
    print("", *map(printable, [*lines, f"Filled {total:,} values. Wrote {files}."]), sep="\n")


def _row(part: Record) -> list[str]:
    error = part["expected_error"]
    unit = "{:.0%} wrong" if part["role"] == "category" else "{:.3g}"
    return [
        part["name"],
        part["role"],
        f"{part['filled']:,}" if part["filled"] else "",
        "" if error is None else unit.format(error),
        ", ".join(f"{name} {w:.0%}" for name, w in part["weights"].items() if w >= 0.005),
    ]
