"""Vector registers and bare pointers for numba kernels.

Most fronts are a few dozen nodes wide. There a BLAS call costs more than its arithmetic and
LLVM's own vectoriser stays in its scalar remainder loop. These primitives state the vectors
outright, as `LANES` doubles, which LLVM maps onto whatever registers the processor has.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from itertools import product
from typing import Any

import numba
import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import models, overload, register_model
from numpy.typing import NDArray

LANES = 8
ROWS = 4

Floats = NDArray[np.float64]
Indices = NDArray[np.int64]
Pointer = Any
Vector = Any

# numba's type stubs describe neither intrinsics nor these options.
_numba: Any = numba
njit, intrinsic, config = _numba.njit, _numba.extending.intrinsic, _numba.config

# Fused multiply-add is allowed, but nothing that assumes there are no NaNs or infinities.
_OPTIONS = {"nogil": True, "fastmath": {"contract"}, "error_model": "numpy"}
# Only ever called from a kernel, whose cache entry holds it.
step = njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)
# For a step that takes a tuple of arrays, which a call would copy field by field.
inline_step = njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, forceinline=True, **_OPTIONS)


def kernel(function: Callable[..., Any]) -> Any:
    """Compile on first use, and keep the result on disk if numba finds a folder to write to."""
    try:
        return njit(function, cache=True, **_OPTIONS)
    except RuntimeError:
        return njit(function, **_OPTIONS)


_DOUBLE, _INT, _INDEX = ir.DoubleType(), ir.IntType(32), ir.IntType(64)
_VECTOR = ir.VectorType(_DOUBLE, LANES)


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


_lanes, _pointer, _index = _LanesType(), types.CPointer(types.float64), types.int64


def has_wide_registers() -> bool:
    """Return whether kernels are compiled for AVX-512, where a register holds all the lanes."""
    if config.CPU_FEATURES is not None:
        return "+avx512f" in config.CPU_FEATURES
    try:
        return bool(binding.get_host_cpu_features().get("avx512f"))
    except RuntimeError:
        return False


def padded(count: int) -> int:
    """Round up to whole vectors."""
    return -(-count // LANES) * LANES


def aligned_zeros(*shape: int) -> Floats:
    """Return zeros that start on a cache line, with room after them for a vector's overrun."""
    return _aligned(np.zeros(math.prod(shape) + 2 * LANES), shape)


def aligned_empty(*shape: int) -> Floats:
    """Return `aligned_zeros` without the zeroing."""
    return _aligned(np.empty(math.prod(shape) + 2 * LANES), shape)


def _aligned(memory: Floats, shape: tuple[int, ...]) -> Floats:
    size = math.prod(shape)
    start = -memory.ctypes.data // 8 % LANES
    return memory[start : start + size].reshape(shape)


def _primitive(result: Any, *arguments: Any) -> Callable[[Callable[..., Any]], Any]:
    """Make a numba intrinsic from a function of an LLVM builder and one to three values."""

    def define(emit: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            value = emit(builder, *values)
            return context.get_dummy_value() if result is types.none else value

        typed = result(*arguments), generate
        by_arity = [lambda _, a: typed, lambda _, a, b: typed, lambda _, a, b, c: typed]
        typer = by_arity[len(arguments) - 1]
        typer.__name__, typer.__doc__ = emit.__name__, emit.__doc__
        return intrinsic(typer)

    return define


def _address(builder: Any, pointer: Any, index: Any) -> Any:
    return builder.bitcast(builder.gep(pointer, [index]), _VECTOR.as_pointer())


def _keep_rolled(builder: Any) -> None:
    """Stop LLVM from unrolling this loop: most are so short that only the remainder would run."""
    nothing = ir.InlineAsm(ir.FunctionType(ir.VoidType(), []), "", "", side_effect=True)
    builder.call(nothing, [], attrs=("convergent", "nounwind"))


def _prefetch(builder: Any, pointer: Any) -> None:
    address = builder.bitcast(pointer, cgutils.voidptr_t)
    shape = ir.FunctionType(ir.VoidType(), [address.type, _INT, _INT, _INT])
    function = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
    builder.call(function, [address, _INT(0), _INT(2), _INT(1)])


def _splat(builder: Any, value: Any) -> Any:
    blank = ir.Constant(ir.VectorType(value.type, LANES), ir.Undefined)
    first = builder.insert_element(blank, value, _INT(0))
    return builder.shuffle_vector(first, blank, ir.Constant(ir.VectorType(_INT, LANES), None))


def _call(builder: Any, name: str, *values: Any) -> Any:
    vector = values[0].type
    shape, name = ir.FunctionType(vector, [vector] * len(values)), f"llvm.{name}.v{vector.count}f64"
    return builder.call(cgutils.get_or_insert_function(builder.module, shape, name), values)


def _lanes_where(builder: Any, vector: Any, comparison: str, lane: Any) -> Any:
    numbers = ir.Constant(ir.VectorType(_INDEX, LANES), list(range(LANES)))
    kept = builder.icmp_signed(comparison, numbers, _splat(builder, lane))
    return builder.select(kept, vector, ir.Constant(_VECTOR, None))


@intrinsic
def start_of(typing_context: Any, array: Any) -> Any:
    """Point at a contiguous array, which the caller must keep alive."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return context.make_array(array)(context, builder, values[0]).data

    return types.CPointer(array.dtype)(array), generate


@intrinsic
def ahead(typing_context: Any, pointer: Any, count: Any) -> Any:
    """Move a pointer on by `count` items."""
    return pointer(pointer, _index), lambda _, builder, __, v: builder.gep(v[0], [v[1]])


@_primitive(_lanes, _pointer, _index)
def load(builder: Any, pointer: Any, index: Any) -> Any:
    _keep_rolled(builder)
    return builder.load(_address(builder, pointer, index), align=8)


@_primitive(types.none, _pointer, _index, _lanes)
def store(builder: Any, pointer: Any, index: Any, vector: Any) -> None:
    builder.store(vector, _address(builder, pointer, index), align=8)
    _keep_rolled(builder)


@_primitive(types.none, _pointer, _index, _lanes)
def stream(builder: Any, pointer: Any, index: Any, vector: Any) -> None:
    """Store straight to main memory, past the caches. The place must start a cache line."""
    instruction = builder.store(vector, _address(builder, pointer, index), align=8 * LANES)
    instruction.set_metadata("nontemporal", builder.module.add_metadata([_INT(1)]))


@_primitive(types.none, _pointer, _index)
def prefetch(builder: Any, pointer: Any, index: Any) -> None:
    """Ask for a cache line ahead of its use. The address need not be valid."""
    _prefetch(builder, builder.gep(pointer, [index]))
    _keep_rolled(builder)


@_primitive(_lanes, types.float64)
def splat(builder: Any, value: Any) -> Any:
    return _splat(builder, value)


@_primitive(_lanes, _lanes, _index)
def lanes_below(builder: Any, vector: Any, lane: Any) -> Any:
    return _lanes_where(builder, vector, "<", lane)


@_primitive(_lanes, _lanes, _index)
def lanes_above(builder: Any, vector: Any, lane: Any) -> Any:
    return _lanes_where(builder, vector, ">", lane)


@_primitive(types.float64, _lanes)
def total(builder: Any, vector: Any) -> Any:
    for half in (4, 2, 1):
        swap = ir.Constant(ir.VectorType(_INT, LANES), [lane ^ half for lane in range(LANES)])
        vector = builder.fadd(vector, builder.shuffle_vector(vector, vector, swap))
    return builder.extract_element(vector, _INT(0))


@_primitive(_lanes, _lanes)
def magnitude(builder: Any, vector: Any) -> Any:
    return _call(builder, "fabs", vector)


@_primitive(_lanes, _lanes, _lanes)
def lesser(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


@_primitive(_lanes, _lanes, _lanes)
def greater(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


@_primitive(_lanes, _lanes)
def root(builder: Any, vector: Any) -> Any:
    return _call(builder, "sqrt", vector)


@_primitive(_lanes, _lanes, _lanes, _lanes)
def where_positive(builder: Any, test: Any, a: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", test, ir.Constant(_VECTOR, None)), a, otherwise)


def _overload_arithmetic(operation: Any, instruction: str) -> None:
    apply = _primitive(_lanes, _lanes, _lanes)(
        lambda builder, a, b: getattr(builder, instruction)(a, b, flags=("contract",))
    )
    overload(operation)(lambda a, b: (lambda a, b: apply(a, b)) if a == b == _lanes else None)


_overload_arithmetic(operator.add, "fadd")
_overload_arithmetic(operator.sub, "fsub")
_overload_arithmetic(operator.mul, "fmul")
_overload_arithmetic(operator.truediv, "fdiv")


def block_product(vectors: int) -> Any:
    """Make the step that multiplies into a block of `ROWS` rows by `vectors` vectors.

    It computes ``out[i, j] += sum(left[i * across + k * down] * right[k, j] for k < depth)`` with
    the whole block in registers. With `fresh` it overwrites instead of adding.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        out, out_stride, left, across, down, right, right_stride, depth, fresh = values
        places = [(row, vector) for row in range(ROWS) for vector in range(vectors)]
        sums = {p: cgutils.alloca_once_value(builder, ir.Constant(_VECTOR, None)) for p in places}

        def at(pointer: Any, row: Any, stride: Any, vector: int) -> Any:
            index = builder.add(builder.mul(row, stride), _INDEX(vector * LANES))
            return _address(builder, pointer, index)

        for row, vector in places if vectors == 4 else ():
            _prefetch(builder, at(out, _INDEX(row), out_stride, vector))
        with cgutils.for_range(builder, depth) as loop:
            k = loop.index
            _keep_rolled(builder)
            terms = [builder.load(at(right, k, right_stride, v), align=8) for v in range(vectors)]
            for row in range(ROWS):
                index = builder.add(builder.mul(k, down), builder.mul(_INDEX(row), across))
                factor = _splat(builder, builder.load(builder.gep(left, [index])))
                for vector, term in enumerate(terms):
                    slot = sums[row, vector]
                    builder.store(_call(builder, "fmuladd", factor, term, builder.load(slot)), slot)
        with builder.if_then(builder.not_(fresh)):
            for (row, vector), slot in sums.items():
                old = builder.load(at(out, _INDEX(row), out_stride, vector), align=8)
                builder.store(builder.fadd(old, builder.load(slot)), slot)
        for (row, vector), slot in sums.items():
            builder.store(builder.load(slot), at(out, _INDEX(row), out_stride, vector), align=8)
        return context.get_dummy_value()

    signature = types.none(
        _pointer, _index, _pointer, _index, _index, _pointer, _index, _index, types.boolean
    )
    return intrinsic(
        lambda _, out, out_stride, left, across, down, right, right_stride, depth, fresh: (
            signature,
            generate,
        )
    )


@intrinsic
def add_block(
    typing_context: Any, out: Any, targets: Any, left: Any, right: Any, stride: Any, depth: Any
) -> Any:
    """Add ``sum(left[k, i] * right[k, j] for k < depth)`` to ``out[targets[i, j]]``, lane by lane.

    All but `targets` hold vectors, and i and j run up to `ROWS`. Rows are packed in a triangle:
    the second is `stride` vectors after the first, and each later step is one less.
    """
    # Narrow registers hold too few sums for the whole block. It is then done in parts, each of
    # some lanes and some columns.
    half = LANES // 2
    narrow = [(0, half, range(3)), (half, half, range(3)), (0, LANES, range(3, ROWS))]
    parts = [(0, LANES, range(ROWS))] if has_wide_registers() else narrow

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        for part in parts:
            _add_part(builder, *part, *values)
        return context.get_dummy_value()

    return types.none(_pointer, targets, _pointer, _pointer, _index, _index), generate


def _add_part(builder: Any, first_lane: int, lanes: int, columns: range, *values: Any) -> None:
    out, targets, left, right, stride, depth = values
    vector = ir.VectorType(_DOUBLE, lanes)

    def entry(pointer: Any, start: Any, index: int = 0) -> Any:
        place = builder.add(builder.mul(start, _INDEX(LANES)), _INDEX(index * LANES + first_lane))
        return builder.bitcast(builder.gep(pointer, [place]), vector.as_pointer())

    zero, places = ir.Constant(vector, None), product(range(ROWS), columns)
    sums = {at: cgutils.alloca_once_value(builder, zero) for at in places}
    row_start = cgutils.alloca_once_value(builder, _INDEX(0))
    with cgutils.for_range(builder, depth) as loop:
        _keep_rolled(builder)
        start = builder.load(row_start)
        builder.store(builder.add(start, builder.sub(stride, loop.index)), row_start)
        terms = {j: builder.load(entry(right, start, j), align=8) for j in columns}
        for i in range(ROWS):
            factor = builder.load(entry(left, start, i), align=8)
            for j, term in terms.items():
                old = builder.load(sums[i, j])
                builder.store(_call(builder, "fmuladd", factor, term, old), sums[i, j])
    for (i, j), slot in sums.items():
        place = builder.load(builder.gep(targets, [_INDEX(i * ROWS + j)]))
        target = entry(out, builder.sext(place, _INDEX))
        new = builder.fadd(builder.load(target, align=8), builder.load(slot))
        builder.store(new, target, align=8)
