"""A study's steps. Each ends in one write of its state, so a crash only repeats the step."""

import io
import logging
import random
import shutil
import time
import traceback
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, NoReturn

from pydicom import Dataset, dcmread

from neuroserve.errors import NeuroserveError
from neuroserve.gateway import metrics
from neuroserve.gateway.analyst import Analyst, Answer, Files
from neuroserve.gateway.failures import RefusedError, SpoolFullError
from neuroserve.gateway.intake import admit
from neuroserve.gateway.layout import Phase, Report, make_folder
from neuroserve.gateway.spool import Spool, Study

_LOG = logging.getLogger(__name__)
_FIRST_PAUSE_SECONDS = 1
_LONGEST_PAUSE_SECONDS = 60
_REST_IS_GONE = (
    "The rest of this study has left the spool. Send the whole study again, "
    "or retry it by its UID to analyze what is here."
)

Store = Callable[[list[Dataset]], None]
Pull = Callable[[str], Iterator[tuple[Dataset, bytes]]]


class Worker:
    def __init__(
        self, spool: Spool, analyst: Analyst, store: Store, pull: Pull | None, attempts: int
    ) -> None:
        self._spool = spool
        self._analyst = analyst
        self._store = store
        self._pull_instances = pull
        self._attempts = attempts

    def run(self) -> NoReturn:
        while True:
            study = self._spool.take()
            step = self._pull if study.state.to_pull else self._analyze
            step = self._deliver if study.state.to_deliver else step
            try:
                step(study)
                study.failures = study.refusals = 0
            except Exception as error:
                self._postpone(study, step.__name__.strip("_"), error)
            if study.state.phase in (Phase.DONE, Phase.SET_ASIDE):
                metrics.ENDINGS.labels(study.state.phase).inc()
                reason = study.state.reason
                _LOG.info("%s is %s", study.name, f"set aside. {reason}" if reason else "done.")
            self._spool.release(study)

    def _pull(self, study: Study) -> None:
        sender, lacking = object(), {}
        try:
            if self._pull_instances is None:
                raise RefusedError("The gateway runs without --dicomweb, so it cannot pull.")
            for header, content in self._pull_instances(study.state.study_uid):
                admit(header, content, sender, self._spool)
        except RefusedError as error:
            self._bear(study, error)
            if isinstance(error, SpoolFullError) or not self._files(study):
                self._record(study, to_pull=False, to_analyze=False, reason=str(error))
                return
            lacking = study.state.used_series  # what came by C-STORE may still do
        finally:
            self._spool.part_with(sender, in_good_order=True)
        self._record(study, to_pull=False, interrupted=False, used_series=lacking)
        study.last_arrival -= self._spool.policy.quiet_seconds
        study.was_pulled = True

    def _analyze(self, study: Study) -> None:
        with self._spool.lock:
            state, changes, series = study.state, study.changes, self._files(study)
        lacks_earlier = any(len(series.get(key, ())) < n for key, n in state.used_series.items())
        if (lacks_earlier or state.interrupted) and self._pull_instances and not study.was_pulled:
            self._record(study, to_pull=True)
            return
        if lacks_earlier or not series:
            outcome: dict[str, Any] = {"reason": _REST_IS_GONE}
        else:
            outcome = self._outcome(study, series)
        study.was_pulled = False
        with self._spool.lock:
            if study.changes == changes:  # else more has come, and it is analyzed afresh
                self._record(study, to_analyze=False, **outcome)

    def _outcome(self, study: Study, series: Files) -> dict[str, Any]:
        predecessor = study.state.report
        answer = self._answer(study, series, predecessor)
        if not answer.results:
            return {"reason": answer.reason}
        # A report's series UID stands for all of its content but the predecessor.
        if predecessor and _report(answer).series_instance_uid == predecessor.series_instance_uid:
            if study.state.delivered:
                return {"reason": answer.reason}
            predecessor = study.state.predecessor  # which gives the very same instances again
            answer = self._answer(study, series, predecessor)
        make_folder(study.folder / "results")
        for number, content in enumerate(answer.results):
            self._spool.layout.write(study.folder / f"results/{number}.dcm", content)
        return {
            "reason": answer.reason,
            "to_deliver": len(answer.results),
            "delivered": False,
            "report": _report(answer),
            "predecessor": predecessor,
            "used_series": {key: len(series[key]) for key in answer.used_series}
            or study.state.used_series,
        }

    def _answer(self, study: Study, series: Files, predecessor: Report | None) -> Answer:
        try:
            return self._analyst.analyze(series, predecessor)
        except RefusedError as error:
            self._bear(study, error)
            return self._analyst.give_up(series, str(error), predecessor)

    def _deliver(self, study: Study) -> None:
        folder = study.folder / "results"
        try:
            self._store([dcmread(folder / f"{n}.dcm") for n in range(study.state.to_deliver)])
            self._record(study, to_deliver=0, delivered=True)
        except RefusedError as error:
            self._bear(study, error)
            self._record(study, to_deliver=0, reason=str(error))
        shutil.rmtree(folder)

    def _files(self, study: Study) -> Files:
        series = defaultdict(list)
        for path in self._spool.layout.instances(study.state.study_uid):
            series[path.name.partition("-")[0]].append(path)
        return dict(series)

    def _record(self, study: Study, **changes: Any) -> None:
        self._spool.update(study, last_failure=None, ended_at=time.time(), **changes)

    def _bear(self, study: Study, error: RefusedError) -> None:
        """Raises the error, until the study has used up its attempts."""
        study.refusals += 1
        if study.refusals < self._attempts:
            raise error

    def _postpone(self, study: Study, step: str, error: Exception) -> None:
        if isinstance(error, NeuroserveError):
            text = str(error)
        elif isinstance(error, OSError):
            text = f"A file cannot be used: {error.strerror}."
        else:  # its own text may quote the study
            text = "The gateway failed. Its log says where."
            _LOG.error("%s at\n%s", type(error), "".join(traceback.format_tb(error.__traceback__)))
        pause = min(_FIRST_PAUSE_SECONDS * 2 ** min(study.failures, 10), _LONGEST_PAUSE_SECONDS)
        study.failures += 1
        study.not_before = time.monotonic() + pause * random.uniform(0.8, 1)
        metrics.FAILURES.labels(step).inc()
        _LOG.warning("%s failed to %s, and waits %d s. %s", study.name, step, pause, text)
        with suppress(OSError):  # a full disk must not end this thread
            self._spool.update(study, last_failure=text)


def _report(answer: Answer) -> Report:
    report = dcmread(io.BytesIO(answer.results[-1]))
    return Report(
        series_instance_uid=report.SeriesInstanceUID, sop_instance_uid=report.SOPInstanceUID
    )
