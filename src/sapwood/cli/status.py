"""Report progress, warnings and compilation on standard error while a command runs."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from sapwood.cli.output import print_notice
from sapwood.cli.progress import progress_display
from sapwood.utils.progress import report_progress_to

COMPILE_NOTICE = (
    "Compiling for this machine. It takes some seconds, and later runs reuse the result."
)


@contextmanager
def report_status() -> Iterator[None]:
    """Show the progress of the work in this block, and print each distinct warning once."""
    printed_messages: set[str] = set()

    def print_once(message: str) -> None:
        if message not in printed_messages:
            printed_messages.add(message)
            print_notice(message)

    def on_compile(_: logging.LogRecord) -> bool:
        print_once(COMPILE_NOTICE)
        return False  # as a logging filter, this drops the record

    def on_warning(message: Warning | str, *_: object) -> None:
        print_once(f"Warning: {message}")

    logger = logging.getLogger("sapwood.compile")
    previous_level = logger.level
    logger.setLevel(logging.INFO)
    logger.addFilter(on_compile)
    progress_display.restart_delay()
    try:
        with warnings.catch_warnings(), report_progress_to(progress_display.update_task):
            warnings.showwarning = on_warning  # type: ignore[assignment]
            yield
    finally:
        progress_display.clear_bar()
        logger.removeFilter(on_compile)
        logger.setLevel(previous_level)
