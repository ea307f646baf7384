"""One JSON object a line, with no text that could quote a caller's input."""

import json
import logging
import sys
import threading
import traceback
import warnings
from datetime import UTC, datetime

_OWN_LOGGERS = ("neuroserve_server", "opentelemetry")  # the latter sees only finished spans


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        is_own = record.name.startswith(_OWN_LOGGERS)
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "message": record.getMessage() if is_own else f"{record.name}, line {record.lineno}",
            **getattr(record, "fields", {}),
        }
        if record.exc_info and record.exc_info[0]:
            line["error"] = record.exc_info[0].__name__
            line["traceback"] = "".join(traceback.format_tb(record.exc_info[2]))
        return json.dumps(line)


def start_logging(level: str) -> None:
    """Of an exception or another library's message, only the kind and the place are kept."""
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Formatter())
    logging.basicConfig(level=logging.ERROR, handlers=[handler])
    log = logging.getLogger(__package__)
    log.setLevel(level.upper())
    warnings.simplefilter("ignore")
    threading.excepthook = lambda hook: log.error("A thread failed", exc_info=hook.exc_value)
    sys.unraisablehook = lambda hook: log.error("A clean-up failed", exc_info=hook.exc_value)
