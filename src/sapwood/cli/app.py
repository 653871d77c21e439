"""Run a command line, and convert errors to a message and an exit status."""

import gc
import inspect
import io
import os
import signal
import sys
import threading
from collections.abc import Callable, Sequence
from dataclasses import is_dataclass
from typing import Annotated, Any, NoReturn

import typer

import sapwood
from sapwood.cli.commands import COMMANDS
from sapwood.cli.output import print_notice, print_result
from sapwood.cli.status import report_status

INTERRUPTED_STATUS = 130
SHUTDOWN_TIMEOUT_SECONDS = 2.0  # for removing temporary files after Ctrl-C
GC_THRESHOLD = 200_000  # allocations between collections
_USER_ERRORS = (typer.TyperException, ValueError, OSError, MemoryError, ModuleNotFoundError)
_interrupted = threading.Event()


def main() -> NoReturn:
    """Run the process's command line and exit."""
    signal.signal(signal.SIGINT, _handle_interrupt)
    signal.signal(signal.SIGTERM, _handle_interrupt)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # Imports and compilation create many long-lived objects, which the collector would rescan.
    gc.set_threshold(GC_THRESHOLD)
    status = run(sys.argv[1:])
    gc.freeze()
    sys.exit(status)


def run(arguments: Sequence[str]) -> int:
    """Run one command line in this process, and return its exit status."""
    arguments = list(arguments) or ["--help"]
    try:
        with report_status():
            command = typer.main.get_command(_build_app(arguments[0]))
            status = command.main(arguments, "sapwood", standalone_mode=False)
    except (Exception, KeyboardInterrupt) as error:
        # Libraries convert an interrupt to errors of their own.
        if _interrupted.is_set() or isinstance(error, KeyboardInterrupt):
            return INTERRUPTED_STATUS
        if not isinstance(error, _USER_ERRORS):
            raise
        print_notice(f"Error: {_describe_error(error)}")
        return getattr(error, "exit_code", 1)
    return status if isinstance(status, int) else 0


def _build_app(first_argument: str) -> typer.Typer:
    """Build the application. Only the requested command is registered, since each takes time."""
    if first_argument in COMMANDS:
        names = [first_argument]
    elif first_argument.startswith("-"):
        names = list(COMMANDS)
    else:
        raise ValueError(
            f"No such command: {first_argument}. The commands are {', '.join(COMMANDS)}."
        )
    app = typer.Typer(
        callback=_handle_global_options,
        add_completion=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for name in names:
        app.command(name)(_expand_option_groups(COMMANDS[name]))
    return app


def _expand_option_groups(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap `function`, replacing each dataclass parameter by that class's fields, recursively."""
    parameters: list[inspect.Parameter] = []
    groups = {}
    for name, parameter in inspect.signature(function, eval_str=True).parameters.items():
        if isinstance(parameter.annotation, type) and is_dataclass(parameter.annotation):
            groups[name] = _expand_option_groups(parameter.annotation)
            parameters += inspect.signature(groups[name]).parameters.values()
        else:
            parameters.append(parameter.replace(kind=parameter.KEYWORD_ONLY))

    def wrapper(**values: Any) -> Any:
        for name, group in groups.items():
            group_values = {key: values.pop(key) for key in inspect.signature(group).parameters}
            values[name] = group(**group_values)
        return function(**values)

    wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {}
    wrapper.__doc__ = function.__doc__
    return wrapper


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print_result(f"sapwood {sapwood.__version__}")
        raise typer.Exit


def _handle_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Exact, fast decision trees that show the arithmetic behind every split."""


def _describe_error(error: Exception) -> str:
    if isinstance(error, typer.TyperException):
        message = error.format_message().rstrip(".")
        context = getattr(error, "ctx", None)
        if context is None:
            return f"{message}."
        is_unknown_option = hasattr(error, "possibilities")
        if is_unknown_option:
            flags = [
                flag
                for parameter in context.command.params
                for flag in parameter.opts
                if flag.startswith("--")
            ]
            return f"{message}. The options are {', '.join(flags) or '--help'}."
        return f"{message}. See '{context.command_path} --help'."
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"{error.filename}: {error.strerror}."
    if isinstance(error, MemoryError):
        return "There is not enough memory for this."
    return str(error)


def _handle_interrupt(*_: object) -> None:
    """Raise KeyboardInterrupt, and exit after a timeout if the compiler or a handler blocks it."""
    _interrupted.set()
    sys.unraisablehook = lambda _: None
    timer = threading.Timer(SHUTDOWN_TIMEOUT_SECONDS, os._exit, [INTERRUPTED_STATUS])
    timer.daemon = True
    timer.start()
    raise KeyboardInterrupt
