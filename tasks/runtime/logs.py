"""Structured logs on stderr, for our own code and for the libraries alike."""

import logging
import sys

import structlog
from structlog.typing import EventDict, Processor, WrappedLogger

from tasks.runtime.settings import LogSettings
from tasks.runtime.values.text import printable, redact


def _sanitize(_logger: WrappedLogger, _level: str, event: EventDict) -> EventDict:
    for key, value in event.items():
        if isinstance(value, str | BaseException):
            event[key] = printable(redact(str(value)), multiline=key == "exception")
    return event


def configure_logging(settings: LogSettings) -> None:
    as_text = settings.format == "text" or (settings.format == "auto" and sys.stderr.isatty())
    renderer: Processor = (
        structlog.dev.ConsoleRenderer(
            colors=sys.stderr.isatty(), exception_formatter=structlog.dev.plain_traceback
        )
        if as_text
        else structlog.processors.JSONRenderer()
    )
    shared: list[Processor] = [
        structlog.contextvars.merge_contextvars,
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso", utc=True),
        structlog.processors.format_exc_info,
        _sanitize,
    ]
    structlog.configure(
        processors=[*shared, renderer],
        wrapper_class=structlog.make_filtering_bound_logger(settings.level),
        logger_factory=lambda *_: structlog.WriteLogger(sys.stderr),
    )
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(processor=renderer, foreign_pre_chain=shared)
    )
    # Libraries stay at warning: below it they print task arguments and request headers.
    level = logging.ERROR if settings.level == "error" else logging.WARNING
    logging.basicConfig(handlers=[handler], level=level, force=True)
    logging.captureWarnings(True)
