"""The LLVM instructions behind `simd`, which says what each of them does.

A Numba *intrinsic* is called while compiling, with the types of its arguments. It returns its
signature, and a function that emits its instructions. Numba's and LLVM's own objects have no type
annotations, so they are `Any` here.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic, models, overload, register_model

_, _, _CPU_FEATURES = cpu_target.target_context.codegen().magic_tuple()
LANES = 8 if "+avx512f" in _CPU_FEATURES else 4

_INT32 = ir.IntType(32)
_LLVM_VECTOR = ir.VectorType(ir.DoubleType(), LANES)

# A signature, and emit(context, builder, signature, arguments).
_Definition: TypeAlias = tuple[Any, Callable[[Any, Any, Any, Any], Any]]


class _VectorType(types.Type):  # type: ignore[misc]
    """Numba's type for LANES floats in one register."""


def _vector_model(manager: Any, vector_type: Any) -> Any:
    return models.PrimitiveModel(manager, vector_type, _LLVM_VECTOR)


_VECTOR = _VectorType("Vector")
register_model(_VectorType)(_vector_model)


def _instruction(define: Callable[..., _Definition]) -> Callable[..., Any]:
    """Numba's `intrinsic`, with a type."""
    function: Callable[..., Any] = intrinsic(define)
    return function


def _binary_instruction(build: Callable[[Any, Any, Any], Any]) -> Callable[..., Any]:
    """Return an intrinsic on two vectors, which build(builder, a, b) emits."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return build(builder, *arguments)

    def define(typing: Any, a: Any, b: Any) -> _Definition:
        return _VECTOR(_VECTOR, _VECTOR), emit

    return _instruction(define)


def _build_vector(builder: Any, values: list[Any]) -> Any:
    vector = ir.Constant(_LLVM_VECTOR, None)
    for lane, value in enumerate(values):
        vector = builder.insert_element(vector, value, _INT32(lane))
    return vector


def _build_pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Point to the vector that the first two arguments give: an array, and a flat index."""
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    element = builder.gep(array.data, [arguments[1]])
    return builder.bitcast(element, _LLVM_VECTOR.as_pointer())


@_instruction
def splat(typing: Any, value: Any) -> _Definition:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _build_vector(builder, [arguments[0]] * LANES)

    return _VECTOR(types.float64), emit


@_instruction
def load(typing: Any, array: Any, index: Any) -> _Definition:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_build_pointer(context, builder, signature, arguments), align=8)

    return _VECTOR(array, types.intp), emit


@_instruction
def store(typing: Any, array: Any, index: Any, value: Any) -> _Definition:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _build_pointer(context, builder, signature, arguments), align=8)

    return types.void(array, types.intp, _VECTOR), emit


@_instruction
def gather(typing: Any, address: Any, stride: Any, example: Any) -> _Definition:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first, step, _ = arguments
        pointer_type = context.get_data_type(example).as_pointer()
        floats = []
        for lane in range(LANES):
            place = builder.add(first, builder.mul(step, step.type(lane)))
            number = builder.load(builder.inttoptr(place, pointer_type), align=1)
            floats.append(context.cast(builder, number, example, types.float64))
        return _build_vector(builder, floats)

    return _VECTOR(types.intp, types.intp, example), emit


@_instruction
def prefetch(typing: Any, address: Any) -> _Definition:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        for_reading = _INT32(0)
        into_second_cache = _INT32(2)
        as_data = _INT32(1)
        function_type = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT32, _INT32, _INT32])
        function = builder.module.declare_intrinsic(
            "llvm.prefetch", [cgutils.voidptr_t], function_type
        )
        pointer = builder.inttoptr(arguments[0], cgutils.voidptr_t)
        builder.call(function, [pointer, for_reading, into_second_cache, as_data])

    return types.void(types.intp), emit


@_instruction
def fma(typing: Any, a: Any, b: Any, c: Any) -> _Definition:
    name = f"llvm.fma.v{LANES}f64" if a == _VECTOR else "llvm.fma.f64"

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        number = arguments[0].type
        function_type = ir.FunctionType(number, [number, number, number])
        function = cgutils.get_or_insert_function(builder.module, function_type, name)
        return builder.call(function, arguments)

    return a(a, a, a), emit


@_binary_instruction
def add_neighbours(builder: Any, a: Any, b: Any) -> Any:
    indices = ir.VectorType(_INT32, LANES)
    even = ir.Constant(indices, list(range(0, 2 * LANES, 2)))
    odd = ir.Constant(indices, list(range(1, 2 * LANES, 2)))
    return builder.fadd(builder.shuffle_vector(a, b, even), builder.shuffle_vector(a, b, odd))


@_binary_instruction
def lesser(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


@_binary_instruction
def greater(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


@_instruction
def select(typing: Any, flags: Any, a: Any, b: Any) -> _Definition:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        zeros = ir.Constant(_LLVM_VECTOR, None)
        return builder.select(builder.fcmp_ordered("!=", arguments[0], zeros), *arguments[1:])

    return _VECTOR(_VECTOR, _VECTOR, _VECTOR), emit


@_instruction
def _negate(typing: Any, a: Any) -> _Definition:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.fneg(arguments[0])

    return _VECTOR(_VECTOR), emit


def _overload_operator(symbol: Callable[[Any, Any], Any], build: Callable[..., Any]) -> None:
    """Make an operator work on two vectors. Numba asks `choose` for code, given the types."""
    instruction = _binary_instruction(build)

    def apply(a: Any, b: Any) -> Any:
        return instruction(a, b)

    def choose(a: Any, b: Any) -> Any:
        return apply if a == b == _VECTOR else None

    overload(symbol)(choose)


def _choose_negation(a: Any) -> Any:
    def apply(a: Any) -> Any:
        return _negate(a)

    return apply if a == _VECTOR else None


_overload_operator(operator.add, ir.IRBuilder.fadd)
_overload_operator(operator.sub, ir.IRBuilder.fsub)
_overload_operator(operator.mul, ir.IRBuilder.fmul)
overload(operator.neg)(_choose_negation)
