"""Shorter LLVM code for what kernels do all the time. It rests on Numba's internals, as `compiler` does.

Numba writes some thirty instructions to read one element of an array, and seventy for a loop over a range. LLVM
removes nearly all of them, but they take time to write, parse and remove. Whatever is not handled here is left to
Numba, and so is all counting of references.
"""

from operator import add, eq, ge, gt, iadd, isub, le, lt, mul, ne, sub
from typing import Any

from numba.core import cgutils, ir, types
from numba.core.lowering import Lower
from numba.np.arrayobj import load_item, store_item

PLAIN_OPERATIONS = {add, sub, mul, iadd, isub, eq, ne, lt, le, gt, ge}


class KernelLower(Lower):  # type: ignore[misc]
    """Translates the typed instructions of one function to LLVM."""

    def lower_inst(self, inst: Any) -> None:
        """Translate an instruction. A number that goes out of use needs no clearing."""
        if isinstance(inst, ir.Del) and isinstance(self.typeof(inst.value), (types.Number, types.Boolean)):
            return
        super().lower_inst(inst)

    def lower_getitem(self, result_type: Any, expr: Any, array: Any, index: Any, signature: Any) -> Any:
        """Translate `array[index]`."""
        array_type, index_type = self.typeof(array.name), signature.args[1]
        if not self._is_one_element(array_type, index_type):
            return super().lower_getitem(result_type, expr, array, index, signature)
        element = load_item(self.context, self.builder, array_type, self._address(array, index, index_type))
        return self.context.cast(self.builder, element, array_type.dtype, result_type)

    def lower_setitem(self, array: Any, index: Any, value: Any, signature: Any) -> Any:
        """Translate `array[index] = value`."""
        array_type, index_type = self.typeof(array.name), signature.args[1]
        if not self._is_one_element(array_type, index_type):
            return super().lower_setitem(array, index, value, signature)
        element = self._cast_var(value, array_type.dtype)
        return store_item(self.context, self.builder, array_type, element, self._address(array, index, index_type))

    def lower_binop(self, result_type: Any, expr: Any, operation: Any) -> Any:
        """Translate arithmetic or a comparison."""
        signature = self.fndesc.calltypes[expr]
        if operation not in PLAIN_OPERATIONS or not all(isinstance(part, types.Number) for part in signature.args):
            return super().lower_binop(result_type, expr, operation)
        # Numba would infer the types again, up to four times, in search of a special form for a constant.
        operands = [self._cast_var(expr.lhs, signature.args[0]), self._cast_var(expr.rhs, signature.args[1])]
        result = self.context.get_function(operation, signature)(self.builder, operands)
        return self.context.cast(self.builder, result, signature.return_type, result_type)

    def lower_call(self, result_type: Any, expr: Any) -> Any:
        """Translate a call."""
        function = self._called_function(expr)
        signature = self.fndesc.calltypes[expr]
        if function is range:
            result = self._range(expr, signature)
        elif function is len and isinstance(self.typeof(expr.args[0].name), types.Array):
            result = self._length(expr.args[0], axis=0)
        else:
            return super().lower_call(result_type, expr)
        return self.context.cast(self.builder, result, signature.return_type, result_type)

    def lower_expr(self, result_type: Any, expr: Any) -> Any:
        """Translate an expression."""
        if expr.op == "getiter" and self._is_range_without_step(expr.value):
            return self._range_iterator(expr.value)
        if expr.op == "iternext" and isinstance(self.typeof(expr.value.name), types.RangeIteratorType):
            return self._next_in_range(expr.value)
        if expr.op == "pair_second":  # whether the iterator had a next value
            return self.builder.extract_value(self.loadvar(expr.value.name), 1)
        if expr.op == "pair_first" and isinstance(result_type, types.Integer):
            value = self.builder.extract_value(self.loadvar(expr.value.name), 0)
            return self.context.cast(self.builder, value, self.typeof(expr.value.name).first_type, result_type)
        return super().lower_expr(result_type, expr)

    def _is_one_element(self, array_type: Any, index_type: Any) -> bool:
        """Tell whether an index picks one number from a C-ordered array, with no check of its bounds."""
        if not isinstance(array_type, types.Array) or array_type.layout != "C" or self.context.enable_boundscheck:
            return False
        parts = _per_axis(index_type)
        is_plain = isinstance(array_type.dtype, (types.Number, types.Boolean)) and array_type.ndim > 0
        return is_plain and len(parts) == array_type.ndim and all(isinstance(part, types.Integer) for part in parts)

    def _address(self, array: Any, index: Any, index_type: Any) -> Any:
        """Return a pointer to one element of a C-ordered array. A negative index counts from the end."""
        builder = self.builder
        value = self._cast_var(index, index_type)
        positions = cgutils.unpack_tuple(builder, value) if isinstance(index_type, types.BaseTuple) else [value]
        offset = None
        for axis, position_type in enumerate(_per_axis(index_type)):
            position = self.context.cast(builder, positions[axis], position_type, types.intp)
            if position_type.signed:
                is_negative = builder.icmp_signed("<", position, position.type(0))
                position = builder.select(is_negative, builder.add(position, self._length(array, axis)), position)
            if offset is not None:
                position = builder.add(builder.mul(offset, self._length(array, axis)), position)
            offset = position
        data = builder.extract_value(self.loadvar(array.name), self._field(array, "data"))
        return builder.gep(data, [offset])

    def _length(self, array: Any, axis: int) -> Any:
        return self.builder.extract_value(self.loadvar(array.name), [self._field(array, "shape"), axis])

    def _field(self, variable: Any, name: str) -> Any:
        return self.context.data_model_manager[self.typeof(variable.name)].get_field_position(name)

    def _range(self, call: Any, signature: Any) -> Any:
        """Return Numba's structure for a range: its start, stop and step."""
        integer = signature.return_type.dtype
        fields = [self._cast_var(argument, integer) for argument in call.args]
        if len(fields) == 1:
            fields.insert(0, self.context.get_constant(integer, 0))
        if len(fields) == 2:
            fields.append(self.context.get_constant(integer, 1))
        return cgutils.make_anonymous_struct(self.builder, fields)

    def _range_iterator(self, variable: Any) -> Any:
        """Return Numba's structure for an iterator: a pointer to its value, its stop, step, and count to go."""
        builder = self.builder
        start, stop, step = cgutils.unpack_tuple(builder, self.loadvar(variable.name), 3)
        length = builder.sub(stop, start)
        zero = length.type(0)
        count = builder.select(builder.icmp_signed(">", length, zero), length, zero)
        fields = [cgutils.alloca_once_value(builder, start), stop, step, cgutils.alloca_once_value(builder, count)]
        return cgutils.make_anonymous_struct(builder, fields)

    def _next_in_range(self, iterator: Any) -> Any:
        """Advance an iterator, and return a pair: its value, and whether that is still in the range."""
        builder = self.builder
        value_pointer, _, step, count_pointer = cgutils.unpack_tuple(builder, self.loadvar(iterator.name), 4)
        value = builder.load(value_pointer)
        count = builder.load(count_pointer)
        is_in_range = builder.icmp_signed(">", count, count.type(0))
        with builder.if_then(is_in_range):  # with the step ahead of the test, LLVM would keep two counters
            builder.store(builder.add(value, step), value_pointer)
            builder.store(builder.sub(count, count.type(1), flags=["nsw"]), count_pointer)
        return cgutils.make_anonymous_struct(builder, [value, is_in_range])

    def _is_range_without_step(self, variable: Any) -> bool:
        return all(
            isinstance(value, ir.Expr)
            and value.op == "call"
            and self._called_function(value) is range
            and len(value.args) < 3
            for value in self.func_ir._definitions[variable.name]
        )

    def _called_function(self, call: Any) -> Any:
        """Return the Python function of a call with plain positional arguments, or else None."""
        if call.kws or call.vararg:
            return None
        return getattr(self.typeof(call.func.name), "typing_key", None)


def _per_axis(index_type: Any) -> list[Any]:
    return list(index_type) if isinstance(index_type, types.BaseTuple) else [index_type]
