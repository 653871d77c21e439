"""Progress reports from long operations to a listener, such as the command's progress bar."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Self

type Listener = Callable[[str, float], None]  # takes the label and the fraction completed

_listener: ContextVar[Listener | None] = ContextVar("sapwood_progress", default=None)


@contextmanager
def report_progress_to(listener: Listener | None) -> Iterator[None]:
    """Send the progress of operations started in this block to `listener`, from any thread."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


class Progress:
    """The progress of one operation. Operations nested in its `with` block report nothing."""

    def __init__(self, label: str, total: float) -> None:
        self.label = label
        self.total = total
        self.completed = 0.0
        self.listener = _listener.get()

    def __enter__(self) -> Self:
        self._token = _listener.set(None)
        return self

    def __exit__(self, *exception_info: object) -> None:
        _listener.reset(self._token)

    def advance(self, increment: float = 1) -> None:
        """Add `increment` to the completed count, and notify the listener."""
        if self.listener is not None:
            self.completed += increment
            self.listener(self.label, min(1.0, self.completed / self.total))
