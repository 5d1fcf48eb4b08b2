"""Short-vector operations that Numba's loop vectoriser does not find by itself."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

_intrinsic: Callable[[Any], Any] = intrinsic
_FLOAT, _INT = ir.FloatType(), ir.IntType(32)
_FUSED = ("contract",)


def _vector_at(context: Any, builder: Any, array_type: Any, array: Any, offset: Any, size: int) -> Any:
    assert (array_type.dtype, array_type.layout) == (types.float32, "C"), array_type
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [offset]), ir.VectorType(_FLOAT, size).as_pointer())


def _packed(builder: Any, scalars: list[Any]) -> Any:
    vector = ir.Constant(ir.VectorType(_FLOAT, len(scalars)), ir.Undefined)
    for lane, scalar in enumerate(scalars):
        vector = builder.insert_element(vector, scalar, _INT(lane))
    return vector


@_intrinsic
def add_lanes(typing: Any, sums: Any, offset: Any, terms: Any) -> Any:
    """`sums.flat[offset : offset + len(terms)] += terms` for a tuple of float32, as one instruction."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        place = _vector_at(context, builder, sums, arguments[0], arguments[1], len(terms))
        added = _packed(builder, [builder.extract_value(arguments[2], lane) for lane in range(len(terms))])
        builder.store(builder.fadd(builder.load(place, align=4), added), place, align=4)

    return types.void(sums, types.int64, terms), generate


@_intrinsic
def reaching_64(typing: Any, values: Any, offset: Any, floor: Any) -> Any:
    """`values[offset : offset + 64] >= floor`, as the bits of one integer."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        chunk = builder.load(_vector_at(context, builder, values, arguments[0], arguments[1], 64), align=4)
        return builder.bitcast(builder.fcmp_ordered(">=", chunk, _packed(builder, [arguments[2]] * 64)), ir.IntType(64))

    return types.uint64(values, types.int64, types.float32), generate


@_intrinsic
def raise_64(typing: Any, maxima: Any, target: Any, values: Any, offset: Any) -> Any:
    """Raise `maxima[target:][:64]` to `values[offset:][:64]`, where those are larger."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        place = _vector_at(context, builder, maxima, arguments[0], arguments[1], 64)
        old = builder.load(place, align=4)
        new = builder.load(_vector_at(context, builder, values, arguments[2], arguments[3], 64), align=4)
        builder.store(builder.select(builder.fcmp_ordered(">", new, old), new, old), place, align=4)

    return types.void(maxima, types.int64, values, types.int64), generate


@_intrinsic
def count_bits(typing: Any, bits: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return types.int64(types.uint64), generate


@_intrinsic
def or_zero(typing: Any, value: Any) -> Any:
    """0 in place of NaN, by a mask: a branch on it would be mispredicted."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        mask = builder.sext(builder.fcmp_ordered("ord", arguments[0], arguments[0]), _INT)
        return builder.bitcast(builder.and_(builder.bitcast(arguments[0], _INT), mask), _FLOAT)

    return types.float32(types.float32), generate


@_intrinsic
def lowest_bit(typing: Any, bits: Any) -> Any:
    """The place of the lowest 1, of which there must be one."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(1))

    return types.int64(types.uint64), generate


@_intrinsic
def prefetch(typing: Any, array: Any, offset: Any) -> Any:
    """Start to bring `array.flat[offset]` into the cache. An offset past the end does no harm."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        place = builder.bitcast(builder.gep(data, [arguments[1]]), ir.IntType(8).as_pointer())
        kind = ir.FunctionType(ir.VoidType(), [place.type, _INT, _INT, _INT])
        builder.call(builder.module.declare_intrinsic("llvm.prefetch.p0", (), kind), [place, _INT(0), _INT(3), _INT(1)])

    return types.void(array, types.int64), generate


def _weighted_rows(size: int) -> Any:
    @_intrinsic
    def weighted_rows(
        typing: Any, out: Any, target: Any, dense: Any, column: Any, indices: Any, values: Any, span: Any
    ) -> Any:
        """`out.flat[target:][:size] = values[span] @ dense[indices[span], column:][:, :size]`.

        The sum stays in registers, where a plain loop would load and store it for every row.
        """

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            from numba.core import cgutils

            def array(position: int) -> Any:
                return context.make_array(signature.args[position])(context, builder, arguments[position])

            width = builder.extract_value(array(2).shape, 1)
            start, stop = cgutils.unpack_tuple(builder, arguments[6])
            total = cgutils.alloca_once_value(builder, ir.Constant(ir.VectorType(_FLOAT, size), None))
            with cgutils.for_range(builder, stop, start) as loop:
                row = builder.zext(builder.load(builder.gep(array(4).data, [loop.index])), width.type)
                weight = _packed(builder, [builder.load(builder.gep(array(5).data, [loop.index]))] * size)
                offset = builder.add(builder.mul(row, width), arguments[3])
                source = builder.load(_vector_at(context, builder, dense, arguments[2], offset, size), align=4)
                term = builder.fmul(weight, source, flags=_FUSED)
                builder.store(builder.fadd(builder.load(total), term, flags=_FUSED), total)
            place = _vector_at(context, builder, out, arguments[0], arguments[1], size)
            builder.store(builder.load(total), place, align=4)

        bounds = types.UniTuple(types.int64, 2)
        return types.void(out, types.int64, dense, types.int64, indices, values, bounds), generate

    return weighted_rows


weighted_rows_256, weighted_rows_64, weighted_rows_16, weighted_rows_1 = map(_weighted_rows, (256, 64, 16, 1))
