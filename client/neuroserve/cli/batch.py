"""Run a command over many cases: in order, with progress, and past failures."""

import json
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import typer

from neuroserve.cases import Case, find_cases
from neuroserve.cli.journal import Journal
from neuroserve.cli.records import Record
from neuroserve.errors import CallError, CaseError

Status = Callable[[str], None]
Work = Callable[[Case, Status], Record]

_CASES_AT_ONCE = 3
_MOST_UNANSWERED = 3  # cases in a row, after which the server is taken to be gone


def find_all(paths: list[str]) -> list[Case | Record]:
    """The cases, with a failure's record in place of each path that has none."""
    found: list[Case | Record] = []
    for path in paths:
        try:
            found += find_cases(path)
        except CaseError as error:
            found.append({"input": path, "error": str(error)})
    return found


def run_batch(
    cases: list[Case | Record],
    work: Work,
    show: Callable[[list[Record]], None] | None,
    journal: Journal | None = None,
) -> None:
    """Prints JSON lines unless `show` is given. Exits with 1 if any case failed."""
    unanswered: list[str] = []

    def recall_or_attempt(case: Case | Record) -> Record:
        if not isinstance(case, Case):
            return journal.add(case) if journal else case
        return journal.answer(case, attempt) if journal else attempt(case)

    def attempt(case: Case) -> Record:
        if len(unanswered) >= _MOST_UNANSWERED:
            return {"input": case.path, "error": unanswered[0]}
        try:
            record = {
                "input": case.path,
                **work(case, lambda stage: status(f"{case.path}: {stage}")),
            }
        except (CaseError, CallError, OSError) as error:
            if isinstance(error, CallError) and error.code.name == "UNAVAILABLE":
                unanswered.append(str(error))
            return {"input": case.path, "error": case.with_file_names(str(error))}
        unanswered.clear()
        return record

    records = []
    pool = ThreadPoolExecutor(_CASES_AT_ONCE)
    try:
        with _progress(len(cases), show is None) as (status, advance):
            for record in pool.map(recall_or_attempt, cases):
                records.append(record)
                advance()
                if show is None:
                    print(json.dumps(record), flush=True)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        if journal:
            journal.write_table([c.path if isinstance(c, Case) else c["input"] for c in cases])
    if show:
        show(records)
    if any("error" in record for record in records):
        raise typer.Exit(1)


@contextmanager
def _progress(total: int, prints_lines: bool) -> Iterator[tuple[Status, Callable[[], None]]]:
    if not sys.stderr.isatty() or (prints_lines and sys.stdout.isatty()):
        yield lambda _: None, lambda: None
        return
    from rich import console, progress  # noqa: PLC0415  (slow to import)

    columns = (
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
        progress.TextColumn("{task.description}", markup=False),
    )
    screen = console.Console(stderr=True)
    with progress.Progress(*columns, console=screen, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("", total=total)
        yield lambda text: bar.update(task, description=text), lambda: bar.advance(task)
