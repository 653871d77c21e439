"""Progress on standard error: a bar on a terminal, and a periodic line in a log."""

import sys
import threading
import time
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress

INITIAL_DELAY_SECONDS = 1.0  # shorter commands show no progress
REFRESH_INTERVAL_SECONDS = 0.1
LOG_INTERVAL_SECONDS = 5.0


class ProgressDisplay:
    """Shows the progress of one task at a time. Any thread may update it."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._bar: Progress | None = None
        self.restart_delay()

    def restart_delay(self) -> None:
        """Show nothing for the next `INITIAL_DELAY_SECONDS`."""
        self._next_update_time = time.monotonic() + INITIAL_DELAY_SECONDS

    def update_task(self, label: str, fraction: float | None = None) -> None:
        """Show the completed `fraction` of a task, which is None if the total is unknown."""
        with self._lock:
            if fraction is not None and fraction >= 1:
                self.clear_bar()
                return
            now = time.monotonic()
            if now < self._next_update_time:
                return
            if sys.stderr.isatty():
                self._next_update_time = now + REFRESH_INTERVAL_SECONDS
                self._draw_bar(label, fraction)
            else:
                self._next_update_time = now + LOG_INTERVAL_SECONDS
                line = label if fraction is None else f"{label} {fraction:.0%}"
                print(line, file=sys.stderr, flush=True)

    def clear_bar(self) -> None:
        """Remove the bar from the terminal, until the next update."""
        with self._lock:
            if self._bar is not None:
                self._bar.stop()
                self._bar = None

    def _draw_bar(self, label: str, fraction: float | None) -> None:
        total = None if fraction is None else 1.0
        if self._bar is None:
            self._bar = _start_bar(label, total)
        (task_id,) = self._bar.task_ids
        self._bar.update(task_id, description=label, total=total, completed=fraction, refresh=True)


def _start_bar(label: str, total: float | None) -> "Progress":
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

    bar = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        console=Console(stderr=True),
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    bar.add_task(label, total=total)
    bar.start()
    bar.console.show_cursor()  # a forced exit after Ctrl-C could not restore a hidden cursor
    return bar


progress_display = ProgressDisplay()
