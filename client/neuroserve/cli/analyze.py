"""`neuroserve classify` and `neuroserve segment`."""

import re
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

from neuroserve.cases import Case
from neuroserve.cli import options
from neuroserve.cli.batch import Status, find_all, run_batch
from neuroserve.cli.journal import Journal
from neuroserve.cli.records import Record, classification_record, measurements_record
from neuroserve.cli.results import save_outputs
from neuroserve.cli.tables import show_findings
from neuroserve.client import Client
from neuroserve.errors import REFUSALS, CallError
from neuroserve.wire import DEFAULT_TIMEOUT_SECONDS

RESULTS_TABLE = "results.csv"
_OUTPUTS = ("mask", "overlay", "report")
_DICOM_OUTPUTS = ("dicom_seg", "dicom_sr")

Paths = Annotated[
    list[str],
    Argument(
        metavar="PATH...",
        help="Pictures, NIfTI or DICOM files, folders or zips of one study, or folders of cases.",
    ),
]
Resume = Annotated[
    bool, Option("--resume", help="Skip each case that the same command has already answered.")
]


def classify(
    paths: Paths,
    json: options.Json = False,
    csv: Annotated[
        Path | None, Option(dir_okay=False, help="Gets a row for each case or patient record.")
    ] = None,
    resume: Resume = False,
    sequence: options.Sequence = None,
    series: options.Series = None,
    thorough: options.Thorough = False,
    model: options.Model = "",
    server: options.Server = None,
    timeout: options.Timeout = DEFAULT_TIMEOUT_SECONDS,
) -> None:
    """Say whether each case shows a tumor, and of which type. A table gets a class a row."""
    if resume and not csv:
        raise BadParameter("Name the --csv of the run to resume.", param_hint="--resume")
    choices = _choices(series)

    def work(case: Case, status: Status) -> Record:
        status("analyzing")
        answer = client.classify(
            case, sequence=sequence, series=choices, thorough=thorough, model=model
        )
        return classification_record(answer, case)

    with Client(server, timeout=timeout) as client:
        settings = ["classify", sequence, choices, thorough, model]
        journal = Journal(csv, settings, _versions(client) if resume else None) if csv else None
        run_batch(find_all(paths), work, None if json else show_findings, journal)


def segment(
    paths: Paths,
    out: Annotated[Path, Option(file_okay=False, help="Gets a folder of results for each case.")],
    json: options.Json = False,
    resume: Resume = False,
    method: Annotated[str, Option(help="One that `neuroserve models` lists.")] = "",
    seed: Annotated[
        list[str] | None,
        Option(metavar="[SLICE,]ROW,COLUMN", help="Where region-growing starts, counted from 0."),
    ] = None,
    memberships: Annotated[
        bool, Option("--memberships", help="Write those of fcm or tissue too.")
    ] = False,
    sequence: options.Sequence = None,
    series: options.Series = None,
    thorough: options.Thorough = False,
    model: options.Model = "",
    server: options.Server = None,
    timeout: options.Timeout = DEFAULT_TIMEOUT_SECONDS,
) -> None:
    """Classify, outline and measure each case, and write its mask, overlay and report."""
    choices, seeds = _choices(series), [_seed(text) for text in seed or ()]
    outputs = _OUTPUTS + (("memberships",) if memberships else ())

    def work(case: Case, status: Status) -> Record:
        status("sending")
        try:
            answer = client.segment(
                case,
                sequence=sequence,
                series=choices,
                thorough=thorough,
                model=model,
                method=method,
                seeds=seeds,
                outputs=outputs + (_DICOM_OUTPUTS if case.is_dicom else ()),
                on_stage=status,
            )
        except CallError as error:
            if not case.is_dicom or error.code.name not in REFUSALS:
                raise
            try:
                report = client.report_not_analyzed(case, str(error), model=model).report
            except CallError:  # it is no brain MR study
                raise error from None
            return {"error": case.with_file_names(str(error))} | save_outputs([report], case, out)
        found = classification_record(answer, case) | measurements_record(answer.measurements)
        return found | save_outputs(answer.outputs, case, out)

    with Client(server, timeout=timeout) as client:
        settings = ["segment", sequence, choices, thorough, model, method]
        versions = _versions(client) if resume else None
        journal = Journal(out / RESULTS_TABLE, settings, versions, keeps_earlier=True)
        run_batch(find_all(paths), work, None if json else show_findings, journal)


def _versions(client: Client) -> dict[str, str]:
    return {model.name: model.version for model in client.models()}


def _seed(text: str) -> list[int]:
    if not re.fullmatch(r"\s*[0-9]{1,9}(\s*,\s*[0-9]{1,9}){1,2}\s*", text):
        raise BadParameter("Write it as 120,85 or 70,120,85.", param_hint="--seed")
    return [int(index) for index in text.split(",")]


def _choices(series: list[str] | None) -> dict[str, str | None]:
    pairs = [choice.lower().partition("=")[::2] for choice in series or ()]
    if not all(name in (*options.SequenceName, "skip") for _, name in pairs):
        raise BadParameter("Write it as 5=t1c or 5=skip.", param_hint="--series")
    return {key: None if name == "skip" else name for key, name in pairs}
