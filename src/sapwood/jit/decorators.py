"""The decorators that compile Python functions to machine code.

Kernels never allocate: callers pass in every array. That removes reference counting from the
generated code, which would otherwise dominate both compile time and the cost of small nodes.
"""

import inspect
from collections.abc import Callable
from functools import partial, wraps
from typing import Any, cast

from sapwood.jit.deferred import defer_registration, pipeline
from sapwood.jit.loader import EntryPoint, load_entry_point

type Record = Any  # an element of a structured array; kernels use its fields as attributes

_entry_points: dict[Callable[..., Any], list[EntryPoint]] = {}  # by kernel


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Make `function` callable from Python as machine code that releases the GIL.

    Each specialization is loaded on first use, or else compiled and cached on disk.
    """
    entry_points: list[EntryPoint] = []

    @wraps(function)
    def call_kernel(*args: object, **kwargs: object) -> object:
        if kwargs:
            args = inspect.signature(function).bind(*args, **kwargs).args
        for entry_point in entry_points:
            if (result := entry_point(args)) is not NotImplemented:
                return result
        return bind_arguments(call_kernel, *args)()

    _entry_points[call_kernel] = entry_points
    defer_registration(lambda: pipeline.register_routine(call_kernel, function, is_inline=False))
    return cast(Function, call_kernel)


def bind_arguments[Result](function: Callable[..., Result], *args: object) -> Callable[[], Result]:
    """Bind the kernel `function` to `args`, and load or compile it on the calling thread."""
    entry_points = _entry_points[function]
    for entry_point in entry_points:
        if entry_point(args, "check only") is not NotImplemented:
            return partial(entry_point, args)
    entry_point = load_entry_point(inspect.unwrap(function), args)
    entry_points.append(entry_point)
    return partial(entry_point, args)


def routine[Function: Callable[..., Any]](function: Function) -> Function:
    """Make `function` callable from kernels. Python callers still run the original."""
    defer_registration(lambda: pipeline.register_routine(function, function, is_inline=False))
    return function


def inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Make `function` a routine that is inlined into each caller, for use in inner loops."""
    defer_registration(lambda: pipeline.register_routine(function, function, is_inline=True))
    return function


def method[Function: Callable[..., Any]](function: Function) -> Function:
    """Make a method of a NamedTuple callable from kernels, which specialize on its class."""
    defer_registration(lambda: pipeline.register_method(function))
    return function


def unroll_loop(body: Callable[..., None], max_count: int, start: int = 0) -> Callable[..., None]:
    """Return a routine of `(count, *args)` that runs `body(i, *args)` for `start <= i < count`.

    It compiles to straight-line code, for bodies that cost less than the loop's own overhead.
    `count` must be from 1 to `max_count`.
    """
    if start + 1 < max_count:
        run_remaining = unroll_loop(body, max_count, start + 1)
    else:
        run_remaining = inline(lambda *args: None)

    @inline
    def run_iterations(count: int, *args: object) -> None:
        body(start, *args)
        if count > start + 1:
            run_remaining(count, *args)

    return run_iterations


def specialize_count(
    body: Callable[..., None], max_count: int, start: int = 1
) -> Callable[..., None]:
    """Return a routine that runs the inline `body(count, *args)`, with a copy for each `count`.

    Each copy has `count` as a constant, which must be from `start` to `max_count`.
    """
    if start < max_count:
        run_larger = specialize_count(body, max_count, start + 1)
    else:
        run_larger = inline(lambda *args: None)

    @inline
    def run_copy(count: int, *args: object) -> None:
        if count == start:
            body(count, *args)
        else:
            run_larger(count, *args)

    return run_copy
