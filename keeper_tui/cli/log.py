"""Where the log goes. Its lines hold keys, steps and error codes, and never conversation text or a secret."""

import logging
import os
import traceback
from contextlib import suppress
from logging.handlers import RotatingFileHandler
from pathlib import Path
from typing import Any

from keeper_core.base.errors import KeeperError
from keeper_core.base.files import make_folder
from keeper_core.base.text import printable

LOG_FILE = "keeper.log"
_MAX_BYTES = 2**20
_OWN_LOGGERS = ("keeper_core", "keeper_tui")  # a library's may quote frames and URLs


class _Format(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record))

    def formatException(self, exc_info: Any) -> str:  # noqa: N802 - the standard library's name
        """Where it was raised, without its message, which may quote what it stumbled on."""
        return "".join([*traceback.format_tb(exc_info[2]), exc_info[0].__name__])


class _PrivateFile(RotatingFileHandler):
    def _open(self) -> Any:
        make_folder(Path(self.baseFilename).parent)
        os.close(os.open(self.baseFilename, os.O_WRONLY | os.O_CREAT, 0o600))
        return super()._open()

    def handleError(self, record: logging.LogRecord) -> None:  # noqa: N802 - as above
        """A full disk costs the log its line, and no more."""


def log_to(folder: Path | None, level: int) -> None:
    """Send the log to the file in `folder`, which is made with its first line, or else to stderr."""
    handler = _file_in(folder) if folder else logging.StreamHandler()
    handler.setFormatter(_Format("%(asctime)s %(process)d %(levelname)s %(name)s: %(message)s"))
    for logger in map(logging.getLogger, _OWN_LOGGERS):
        logger.setLevel(level)
        logger.addHandler(handler)


def stop_logging() -> None:
    for logger in map(logging.getLogger, _OWN_LOGGERS):
        logger.setLevel(logging.NOTSET)
        for handler in [handler for handler in logger.handlers if isinstance(handler.formatter, _Format)]:
            logger.removeHandler(handler)
            with suppress(OSError):
                handler.close()


def report_crash(error: Exception, folder: Path) -> KeeperError:
    stop_logging()
    log_to(folder, logging.ERROR)
    logging.getLogger(__name__).error("unexpected error", exc_info=error)
    fix = f"Please report it, with the log: {folder / LOG_FILE}"
    return KeeperError(f"An unexpected {type(error).__name__} ended the keeper.", fix, code="internal")


def _file_in(folder: Path) -> logging.Handler:
    return _PrivateFile(folder / LOG_FILE, maxBytes=_MAX_BYTES, backupCount=1, encoding="utf-8", delay=True)
