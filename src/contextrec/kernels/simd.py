"""Short-vector operations that Numba's loop vectoriser does not find by itself.

Each is a Numba intrinsic, which only a kernel can call, without the first parameter. The outer function gets the
types of the arguments, and returns a signature and `generate`. That gets their values, and emits portable LLVM code.
Arrays must be C-ordered, and no bounds are checked.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

_intrinsic: Callable[[Any], Any] = intrinsic
_FLOAT = ir.FloatType()
_INT = ir.IntType(32)
_BYTE = ir.IntType(8)
_FUSED = ("contract",)  # lets LLVM fuse a multiplication with an addition
_ALIGN = 4  # a vector may start at any float


def _as_array(context: Any, builder: Any, array_type: Any, value: Any) -> Any:
    """Give access to the `data` and `shape` of an array argument."""
    return context.make_array(array_type)(context, builder, value)


def _float_data(context: Any, builder: Any, array_type: Any, value: Any) -> Any:
    """Return a pointer to the first element of a float32 array."""
    assert (array_type.dtype, array_type.layout) == (types.float32, "C"), array_type
    return _as_array(context, builder, array_type, value).data


def _vector_pointer(builder: Any, data: Any, offset: Any, size: int) -> Any:
    """Return a pointer to `data[offset : offset + size]` as one vector."""
    return builder.bitcast(builder.gep(data, [offset]), ir.VectorType(_FLOAT, size).as_pointer())


def _vector_of(builder: Any, scalars: list[Any]) -> Any:
    vector = ir.Constant(ir.VectorType(_FLOAT, len(scalars)), ir.Undefined)
    for lane, scalar in enumerate(scalars):
        vector = builder.insert_element(vector, scalar, _INT(lane))
    return vector


def _repeated(builder: Any, scalar: Any, size: int) -> Any:
    """Return a vector with the same scalar in every lane."""
    empty = ir.Constant(ir.VectorType(scalar.type, size), ir.Undefined)
    first_lane = builder.insert_element(empty, scalar, _INT(0))
    return builder.shuffle_vector(first_lane, empty, ir.Constant(ir.VectorType(_INT, size), None))


@_intrinsic
def add_lanes(typing: Any, sums_type: Any, offset_type: Any, terms_type: Any) -> Any:
    """Do `sums.flat[offset : offset + len(terms)] += terms` for a tuple of float32, as one instruction."""
    size = len(terms_type)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        sums, offset, terms = arguments
        pointer = _vector_pointer(builder, _float_data(context, builder, sums_type, sums), offset, size)
        added = _vector_of(builder, [builder.extract_value(terms, lane) for lane in range(size)])
        total = builder.fadd(builder.load(pointer, align=_ALIGN), added)
        builder.store(total, pointer, align=_ALIGN)

    return types.void(sums_type, types.int64, terms_type), generate


@_intrinsic
def move_pair(typing: Any, out_type: Any, target_type: Any, values_type: Any, offset_type: Any) -> Any:
    """Copy `values[offset : offset + 2]` to `out[target : target + 2]`, and leave zeros in their place."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        out, target, values, offset = arguments
        destination = _vector_pointer(builder, _float_data(context, builder, out_type, out), target, 2)
        source = _vector_pointer(builder, _float_data(context, builder, values_type, values), offset, 2)
        pair = builder.load(source, align=_ALIGN)
        builder.store(pair, destination, align=_ALIGN)
        builder.store(pair.type(None), source, align=_ALIGN)

    return types.void(out_type, types.int64, values_type, types.int64), generate


@_intrinsic
def reaching_64(typing: Any, values_type: Any, offset_type: Any, threshold_type: Any) -> Any:
    """Return `values[offset : offset + 64] >= threshold` as the bits of one integer. NaN reaches nothing."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values, offset, threshold = arguments
        pointer = _vector_pointer(builder, _float_data(context, builder, values_type, values), offset, 64)
        chunk = builder.load(pointer, align=_ALIGN)
        reached = builder.fcmp_ordered(">=", chunk, _repeated(builder, threshold, 64))
        return builder.bitcast(reached, ir.IntType(64))

    return types.uint64(values_type, types.int64, types.float32), generate


@_intrinsic
def raise_64(typing: Any, maxima_type: Any, target_type: Any, values_type: Any, offset_type: Any) -> Any:
    """Raise `maxima[target : target + 64]` to `values[offset : offset + 64]`, where those are larger."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        maxima, target, values, offset = arguments
        destination = _vector_pointer(builder, _float_data(context, builder, maxima_type, maxima), target, 64)
        source = _vector_pointer(builder, _float_data(context, builder, values_type, values), offset, 64)
        old = builder.load(destination, align=_ALIGN)
        new = builder.load(source, align=_ALIGN)
        larger = builder.select(builder.fcmp_ordered(">", new, old), new, old)
        builder.store(larger, destination, align=_ALIGN)

    return types.void(maxima_type, types.int64, values_type, types.int64), generate


@_intrinsic
def descend_64(
    typing: Any,
    nodes_type: Any,
    first_type: Any,
    node_type: Any,
    values_type: Any,
    offset_type: Any,
    threshold_type: Any,
) -> Any:
    """Move each of the uint8 `nodes[first : first + 64]` that is at `node` to a child of that node in a binary tree.

    It is the right child where its own of `values.flat[offset : offset + 64]` is above `threshold`.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        nodes, first, node, values, offset, threshold = arguments
        tested = _vector_pointer(builder, _float_data(context, builder, values_type, values), offset, 64)
        goes_right = builder.fcmp_ordered(">", builder.load(tested, align=_ALIGN), _repeated(builder, threshold, 64))
        here = _repeated(builder, builder.trunc(node, _BYTE), 64)
        left = builder.add(builder.add(here, here), _repeated(builder, _BYTE(1), 64))
        child = builder.add(left, builder.zext(goes_right, here.type))

        address = builder.gep(_as_array(context, builder, nodes_type, nodes).data, [first])
        pointer = builder.bitcast(address, here.type.as_pointer())
        old = builder.load(pointer, align=1)
        builder.store(builder.select(builder.icmp_unsigned("==", old, here), child, old), pointer, align=1)

    return types.void(nodes_type, types.int64, types.int64, values_type, types.int64, types.float32), generate


@_intrinsic
def count_bits(typing: Any, bits_type: Any) -> Any:
    """Count the ones in a uint64."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return types.int64(types.uint64), generate


@_intrinsic
def lowest_bit(typing: Any, bits_type: Any) -> Any:
    """Return the position of the lowest 1 in a uint64, which must not be 0."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        never_zero = ir.IntType(1)(1)
        return builder.cttz(arguments[0], never_zero)

    return types.int64(types.uint64), generate


@_intrinsic
def or_zero(typing: Any, value_type: Any) -> Any:
    """Return a float32, or 0 for NaN, by a mask: a branch on it would be mispredicted."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (value,) = arguments
        is_number = builder.fcmp_ordered("ord", value, value)
        mask = builder.sext(is_number, _INT)  # all ones, or all zeros
        bits = builder.and_(builder.bitcast(value, _INT), mask)
        return builder.bitcast(bits, _FLOAT)

    return types.float32(types.float32), generate


@_intrinsic
def prefetch(typing: Any, array_type: Any, offset_type: Any) -> Any:
    """Start to bring `array.flat[offset]` into the cache. An offset past the end does no harm."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        array, offset = arguments
        data = _as_array(context, builder, array_type, array).data
        pointer = builder.bitcast(builder.gep(data, [offset]), ir.IntType(8).as_pointer())
        function_type = ir.FunctionType(ir.VoidType(), [pointer.type, _INT, _INT, _INT])
        function = builder.module.declare_intrinsic("llvm.prefetch.p0", (), function_type)
        for_reading, highest_locality, data_cache = _INT(0), _INT(3), _INT(1)
        builder.call(function, [pointer, for_reading, highest_locality, data_cache])

    return types.void(array_type, types.int64), generate


def _weighted_rows(size: int) -> Any:
    """Make the intrinsic for strips of `size` columns, since LLVM must know a vector's length."""

    @_intrinsic
    def weighted_rows(
        typing: Any,
        out_type: Any,
        target_type: Any,
        dense_type: Any,
        column_type: Any,
        indices_type: Any,
        values_type: Any,
        span_type: Any,
    ) -> Any:
        """Set `out.flat[target : target + size] = values[span] @ dense[indices[span], column : column + size]`.

        The sum stays in registers, where a plain loop would load and store it for every row.
        """

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            from numba.core import cgutils

            out, target, dense, column, indices, values, span = arguments
            width = builder.extract_value(_as_array(context, builder, dense_type, dense).shape, 1)
            dense_data = _float_data(context, builder, dense_type, dense)
            index_data = _as_array(context, builder, indices_type, indices).data
            value_data = _as_array(context, builder, values_type, values).data
            start, stop = cgutils.unpack_tuple(builder, span)

            zeros = ir.Constant(ir.VectorType(_FLOAT, size), None)
            total = cgutils.alloca_once_value(builder, zeros)
            with cgutils.for_range(builder, stop, start) as loop:
                row = builder.zext(builder.load(builder.gep(index_data, [loop.index])), width.type)
                value = builder.load(builder.gep(value_data, [loop.index]))
                weight = _repeated(builder, value, size)
                offset = builder.add(builder.mul(row, width), column)
                strip = builder.load(_vector_pointer(builder, dense_data, offset, size), align=_ALIGN)
                term = builder.fmul(weight, strip, flags=_FUSED)
                builder.store(builder.fadd(builder.load(total), term, flags=_FUSED), total)
            destination = _vector_pointer(builder, _float_data(context, builder, out_type, out), target, size)
            builder.store(builder.load(total), destination, align=_ALIGN)

        bounds = types.UniTuple(types.int64, 2)
        return types.void(out_type, types.int64, dense_type, types.int64, indices_type, values_type, bounds), generate

    return weighted_rows


weighted_rows_256 = _weighted_rows(256)
weighted_rows_64 = _weighted_rows(64)
weighted_rows_16 = _weighted_rows(16)
weighted_rows_1 = _weighted_rows(1)
