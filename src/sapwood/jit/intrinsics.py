"""Scalar functions that compile to single instructions, and the means to define intrinsics."""

from collections.abc import Callable, Sequence
from typing import Any, SupportsInt

import numpy as np

from sapwood.jit.deferred import (
    cgutils,
    defer_registration,
    extending,
    ir,
    numba_types,
    templates,
    types,
)

type Context = Any  # numba's BaseContext
type Signature = Any  # numba's Signature
type Emitter = Callable[[Context, ir.IRBuilder, Signature, list[ir.Value]], ir.Value]


def define_intrinsic[Function: Callable[..., Any]](
    infer_return_type: Callable[..., types.Type | None],
    emitter: Emitter,
    type_patterns: Sequence[tuple[object, ...]] = (),
) -> Callable[[Function], Function]:
    """Return a decorator that gives a Python function an implementation in LLVM IR.

    `infer_return_type` maps the argument types to the return type, or to None if the implementation
    does not apply. `emitter` generates the instructions for arguments that match `type_patterns`,
    by default any. The function's own body is the reference implementation, which Python runs.
    """

    def register_function(function: Function) -> None:
        class Template(templates.AbstractTemplate):
            key = function

            def generic(self, args: Sequence[types.Type], kws: object) -> Signature | None:
                argument_types = [types.unliteral(argument) for argument in args]
                return_type = infer_return_type(*argument_types)
                return None if return_type is None else return_type(*argument_types)

        templates.infer_global(function, types.Function(Template))
        for pattern in type_patterns or [(types.VarArg(types.Any),)]:
            extending.lower_builtin(function, *pattern)(emitter)

    def decorate(function: Function) -> Function:
        defer_registration(lambda: register_function(function))
        return function

    return decorate


def call_llvm_intrinsic(
    builder: ir.IRBuilder, name: str, return_type: ir.Type, *args: ir.Value
) -> ir.Value:
    """Emit a call to the LLVM intrinsic `name`, overloaded on the type of the first argument."""
    overload_type = args[0].type
    if isinstance(overload_type, ir.VectorType):
        suffix = f"v{overload_type.count}{overload_type.element.intrinsic_name}"
    else:
        suffix = overload_type.intrinsic_name
    signature = ir.FunctionType(return_type, [argument.type for argument in args])
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.{suffix}")
    return builder.call(function, args)


@define_intrinsic(
    lambda word: types.int64,
    lambda context, builder, signature, args: builder.cttz(args[0], cgutils.false_bit),
)
def count_trailing_zeros(word: int) -> int:
    """Return the index of the lowest set bit of a 64-bit word."""
    return (word & -word).bit_length() - 1


@define_intrinsic(
    lambda word: types.int64,
    lambda context, builder, signature, args: builder.ctlz(args[0], cgutils.false_bit),
)
def count_leading_zeros(word: int) -> int:
    """Return the number of clear bits above the highest set bit of a 64-bit word."""
    return 64 - (word % 2**64).bit_length()


@define_intrinsic(
    lambda word: types.int64, lambda context, builder, signature, args: builder.ctpop(args[0])
)
def popcount(word: int) -> int:
    """Return the number of set bits in a 64-bit word."""
    return (word % 2**64).bit_count()


def _emit_mask_low_bits(
    context: Context, builder: ir.IRBuilder, signature: Signature, args: list[ir.Value]
) -> ir.Value:
    (count,) = args
    all_bits = count.type(-1)
    low_bits = builder.not_(builder.shl(all_bits, count))
    is_shift_defined = builder.icmp_signed("<", count, count.type(64))
    return builder.select(is_shift_defined, low_bits, all_bits)


@define_intrinsic(lambda count: types.int64, _emit_mask_low_bits)
def mask_low_bits(count: int) -> int:
    """Return a 64-bit word whose lowest `count` bits are set; all bits if `count` >= 64."""
    return -1 if count >= 64 else (1 << count) - 1


def _emit_skip_elements(
    context: Context, builder: ir.IRBuilder, signature: Signature, args: list[ir.Value]
) -> ir.Value:
    count = context.cast(builder, args[1], signature.args[1], types.intp)
    view = context.make_array(signature.args[0])(context, builder, args[0])
    view.data = builder.gep(view.data, [count])
    view.nitems = builder.sub(view.nitems, count)
    view.shape = cgutils.pack_array(builder, [view.nitems])
    if context.enable_nrt:  # outside kernels, numba counts references
        context.nrt.incref(builder, signature.return_type, view._getvalue())
    return view._getvalue()


@define_intrinsic(lambda array, count: array, _emit_skip_elements)
def skip_elements(array: np.ndarray, count: int) -> np.ndarray:
    """Return `array[count:]` of a contiguous vector, without a slice's clamping of `count`."""
    return array[count:]


def _emit_cast(
    context: Context, builder: ir.IRBuilder, signature: Signature, args: list[ir.Value]
) -> ir.Value:
    return context.cast(builder, args[0], signature.args[0], signature.return_type)


@define_intrinsic(lambda number: types.uint64, _emit_cast)
def to_unsigned(number: SupportsInt) -> int:
    """Cast to uint64: as an index it needs no wraparound check, and its right shift is logical."""
    return int(number) % 2**64


@define_intrinsic(lambda number: types.int64, _emit_cast)
def to_signed(number: SupportsInt) -> int:
    """Cast to int64. numba would promote a mix of signed and unsigned integers to float64."""
    return (int(number) + 2**63) % 2**64 - 2**63


@define_intrinsic(
    lambda named_tuple: numba_types.ReferenceType(named_tuple),
    lambda context, builder, signature, args: cgutils.alloca_once_value(builder, args[0]),
)
def to_reference[Fields](named_tuple: Fields) -> Fields:
    """Return `named_tuple` by reference: routines get one pointer, not seven words per array."""
    return named_tuple
