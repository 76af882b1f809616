"""A vector of floats as a Numba type, so that a kernel says which vector instructions it wants.

LLVM's own vectoriser reduces every accumulator to a scalar after each short loop, which doubled the kernel's time.
"""

import operator
import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic, models, overload, register_model

from kaiki.kernels.cache import enable_cache

_FEATURES = cpu_target.target_context.codegen().magic_tuple()[2]
LANES = 8 if "+avx512f" in _FEATURES else 4

_I32 = ir.IntType(32)
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_lanes = type("Lanes", (types.Type,), {})("Lanes")
register_model(type(_lanes))(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))

Typed = tuple[Any, Callable[..., Any]]


Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(**options: Any) -> Callable[[Function], Function]:
    """Compile a function to run without the GIL, and cache it on disk.

    The cache follows the imports of the module that calls this. So that module must import
    whatever the function needs, including any overloads.
    """
    caller = sys._getframe(1).f_globals["__name__"]

    def decorate(function: Function) -> Function:
        kernel = numba.njit(function, nogil=True, **options)
        enable_cache(kernel, caller)
        return cast(Function, kernel)

    return decorate


def inlined(function: Function) -> Function:
    """Compile a function as a part of its callers. It may not allocate."""
    return cast(
        Function, numba.njit(function, forceinline=True, _nrt=False, no_cpython_wrapper=True)
    )


def aligned_zeros(count: int) -> Any:
    """Floats that begin where a cache line does."""
    memory = np.zeros(count + 8)
    return memory[-memory.__array_interface__["data"][0] % 64 // 8 :][:count]


def _instruction(typer: Callable[..., Typed]) -> Callable[..., Any]:
    function: Callable[..., Any] = intrinsic(typer)
    return function


def _vector_of(builder: Any, values: list[Any]) -> Any:
    vector = ir.Constant(_VECTOR, None)
    for lane, value in enumerate(values):
        vector = builder.insert_element(vector, value, _I32(lane))
    return vector


def _pointer(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.bitcast(builder.gep(data, [args[1]]), _VECTOR.as_pointer())


@_instruction
def splat(_: Any, value: Any) -> Typed:
    """The same float in every lane."""
    return _lanes(types.float64), lambda _, builder, __, args: _vector_of(
        builder, [args[0]] * LANES
    )


@_instruction
def load(_: Any, array: Any, index: Any) -> Typed:
    """The floats of a contiguous array from a flat index on."""
    return _lanes(array, types.intp), lambda *call: call[1].load(_pointer(*call), align=8)


@_instruction
def store(_: Any, array: Any, index: Any, value: Any) -> Typed:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _pointer(context, builder, signature, args), align=8)

    return types.void(array, types.intp, _lanes), emit


@_instruction
def gather(_: Any, address: Any, stride: Any, example: Any) -> Typed:
    """Numbers of `example`'s type, `stride` bytes apart, as floats."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        pointer = context.get_data_type(example).as_pointer()
        places = [
            builder.add(args[0], builder.mul(args[1], args[1].type(lane))) for lane in range(LANES)
        ]
        cells = [builder.load(builder.inttoptr(place, pointer), align=1) for place in places]
        return _vector_of(
            builder, [context.cast(builder, cell, example, types.float64) for cell in cells]
        )

    return _lanes(types.intp, types.intp, example), emit


@_instruction
def prefetch(_: Any, address: Any) -> Typed:
    """Ask for the memory at an address to be cached. Any address is safe."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _I32, _I32, _I32])
        function = builder.module.declare_intrinsic("llvm.prefetch", [cgutils.voidptr_t], kind)
        builder.call(
            function, [builder.inttoptr(args[0], cgutils.voidptr_t), _I32(0), _I32(2), _I32(1)]
        )

    return types.void(types.intp), emit


def _binary(emit: Callable[[Any, Any, Any], Any]) -> Callable[..., Any]:
    return _instruction(
        lambda _, a, b: (_lanes(_lanes, _lanes), lambda _, builder, __, args: emit(builder, *args))
    )


def _fold(builder: Any, a: Any, b: Any) -> Any:
    even, odd = (
        ir.Constant(ir.VectorType(_I32, LANES), list(range(first, 2 * LANES, 2)))
        for first in (0, 1)
    )
    return builder.fadd(builder.shuffle_vector(a, b, even), builder.shuffle_vector(a, b, odd))


# The sums of neighbouring lanes, a's and then b's.
fold = _binary(_fold)
lesser = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
greater = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))


@_instruction
def fma(_: Any, a: Any, b: Any, c: Any) -> Typed:
    """a * b + c, rounded once, for vectors or for floats."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        kind, name = (
            ir.FunctionType(args[0].type, [args[0].type] * 3),
            f"llvm.fma.{f'v{LANES}' * (a == _lanes)}f64",
        )
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)

    return a(a, a, a), emit


def _operator(symbol: Any, name: str) -> None:
    apply = _binary(lambda builder, a, b: getattr(builder, name)(a, b))
    overload(symbol)(lambda a, b: (lambda a, b: apply(a, b)) if a == b == _lanes else None)


_operator(operator.add, "fadd")
_operator(operator.sub, "fsub")
_operator(operator.mul, "fmul")
_negated = _instruction(
    lambda _, a: (_lanes(_lanes), lambda _, builder, __, args: builder.fneg(args[0]))
)
overload(operator.neg)(lambda a: (lambda a: _negated(a)) if a == _lanes else None)
