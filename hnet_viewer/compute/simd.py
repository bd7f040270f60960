"""A SIMD vector type with arithmetic operators, for use inside Numba kernels.

Numba auto-vectorizes simple loops, but neither keeps a block of accumulators in
registers nor loads through a table of neighbor offsets. These are generic LLVM vectors,
which compile for any processor: to one or several registers.
A scalar operand is broadcast to every lane. No function here checks bounds.
"""

import operator
from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba import types
from numba.core import cgutils, codegen, config
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

VECTOR_BYTES = 64
LANES = VECTOR_BYTES // 4
"""Lanes of a float32 vector."""
FMA_FLAGS = ("contract",)  # Allows fused multiply-add.
INDEX_TYPE = ir.IntType(64)
_ALIGNMENT = cgutils.int32_t(4)
_CPU_FEATURES = cast(Any, config).CPU_FEATURES or cast(Any, codegen).get_host_cpu_features()
WIDE_LANES = 32 if "+avx512f" in _CPU_FEATURES else 16
"""Lanes of a wide float32 vector: two registers, so six accumulators saturate the FMAs."""
DOUBLE_LANES = WIDE_LANES // 4
"""Lanes of a float64 vector: one register, because the context's stencil needs all of them."""
LONG_LANES = 2 * WIDE_LANES
"""Lanes of a long vector, which amortizes the loop overhead of sums with few terms."""


class SimdVector(types.Type):
    """Numba type of a vector of `lanes` elements: by default, `LANES` or `DOUBLE_LANES`."""

    def __init__(self, element_type: Any, lanes: int = 0) -> None:
        self.element_type = element_type
        self.lanes = lanes or (LANES if element_type == types.float32 else DOUBLE_LANES)
        super().__init__(f"vector of {self.lanes} {element_type}")

    @property
    def llvm_type(self) -> Any:
        """The corresponding LLVM vector type."""
        is_single = self.element_type == types.float32
        return ir.VectorType(ir.FloatType() if is_single else ir.DoubleType(), self.lanes)


register_model(SimdVector)(
    lambda manager, vector_type: models.PrimitiveModel(manager, vector_type, vector_type.llvm_type)
)


def emit_shuffle(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    """Emit a shuffle that selects `lanes` from the concatenation of `first` and `second`."""
    return builder.shuffle_vector(first, second, ir.VectorType(ir.IntType(32), len(lanes))(lanes))


def emit_multiply_by_i(builder: Any, value: Any) -> Any:
    """Emit a multiplication by i, which maps (a, b) to (−b, a).

    Every 16 lanes of `value` hold 8 complex numbers, the real parts first.
    """
    count = value.type.count
    lanes = [lane - 8 if lane & 8 else count + lane + 8 for lane in range(count)]
    return emit_shuffle(builder, value, builder.fneg(value), lanes)


def emit_vector_pointer(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    """Emit a pointer to a vector in `array`.

    `index` is a list of element indices, or a scalar offset in units of whole vectors.
    """
    view = context.make_array(array_type)(context, builder, array)
    pointer_type = SimdVector(array_type.dtype).llvm_type.as_pointer()
    if isinstance(index, list):
        first = cgutils.get_item_pointer(context, builder, array_type, view, index)
        return builder.bitcast(first, pointer_type)
    return builder.gep(builder.bitcast(view.data, pointer_type), [index], inbounds=True)


def _emit_as_vector(
    context: Any, builder: Any, vector: SimdVector, value_type: Any, value: Any
) -> Any:
    """Return `value`, broadcast to the type `vector` if it is a scalar."""
    if isinstance(value_type, SimdVector):
        return value
    return _emit_splat(
        builder, vector.llvm_type, context.cast(builder, value, value_type, vector.element_type)
    )


def _emit_splat(builder: Any, vector_type: Any, scalar: Any) -> Any:
    """Emit a vector of `vector_type` with `scalar` in every lane."""
    first = builder.insert_element(vector_type(None), scalar, INDEX_TYPE(0))
    return emit_shuffle(builder, first, first, [0] * vector_type.count)


def _lower_elementwise(emit_operation: Callable[..., Any]) -> Callable[..., Any]:
    """Return a Numba lowering that calls `emit_operation` with every argument as a vector."""

    def emit_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(signature.args, values, strict=True)
        return emit_operation(
            builder, *(_emit_as_vector(context, builder, signature.return_type, *p) for p in pairs)
        )

    return emit_code


def _register_binary_op(function: Any, emit_operation: Callable[..., Any]) -> None:
    """Overload the binary `function` for vectors. One operand may be a scalar."""

    def infer_result_type(a: Any, b: Any) -> Any:
        vectors = {operand for operand in (a, b) if not isinstance(operand, types.Number)}
        return vectors.pop() if list(map(type, vectors)) == [SimdVector] else None

    type_callable(function)(lambda _: infer_result_type)
    for pair in ((SimdVector, SimdVector), (SimdVector, types.Number), (types.Number, SimdVector)):
        lower_builtin(function, *pair)(_lower_elementwise(emit_operation))


def _make_instruction_emitter(name: str) -> Callable[..., Any]:
    """Return an emitter of the binary LLVM instruction `name`, with `FMA_FLAGS`."""
    return lambda builder, a, b: getattr(builder, name)(a, b, flags=FMA_FLAGS)


def _make_select_emitter(comparison: str) -> Callable[..., Any]:
    """Return an emitter that selects its first operand where `comparison` holds."""
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(comparison, a, b), a, b)


def _emit_intrinsic_call(builder: Any, name: str, result_type: Any, *values: Any) -> Any:
    """Emit a call of the LLVM intrinsic `name`, with `{}` replaced by the vector type."""
    vector = result_type if isinstance(result_type, ir.VectorType) else values[0].type
    name = name.format(f"v{vector.count}{vector.element.intrinsic_name}")
    function_type = ir.FunctionType(result_type, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), values)


_register_binary_op(operator.add, _make_instruction_emitter("fadd"))
_register_binary_op(operator.iadd, _make_instruction_emitter("fadd"))
_register_binary_op(operator.sub, _make_instruction_emitter("fsub"))
_register_binary_op(operator.mul, _make_instruction_emitter("fmul"))
_register_binary_op(operator.truediv, _make_instruction_emitter("fdiv"))
_register_binary_op(max, _make_select_emitter(">"))
_register_binary_op(min, _make_select_emitter("<"))
type_callable(abs)(lambda _: lambda a: a if isinstance(a, SimdVector) else None)
lower_builtin(abs, SimdVector)(
    _lower_elementwise(lambda builder, a: _emit_intrinsic_call(builder, "llvm.fabs.{}", a.type, a))
)


def _infer_index_type(array: Any, index: Any) -> Any:
    """Return the Numba type for `index`. `array` must be a C-contiguous float array."""
    if array.layout != "C" or not isinstance(array.dtype, types.Float):
        raise TypeError(f"array must be a C-contiguous array of floats, got {array}")
    return (
        types.intp if isinstance(index, types.Integer) else types.UniTuple(types.intp, array.ndim)
    )


def _emit_operand_pointer(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Emit the pointer for an intrinsic whose first arguments are an array and an index."""
    is_vector_offset = signature.args[1] == types.intp
    index = values[1] if is_vector_offset else list(cgutils.unpack_tuple(builder, values[1]))
    return emit_vector_pointer(context, builder, signature.args[0], values[0], index)


def _emit_row_mask(
    context: Any, builder: Any, signature: Any, values: Any, lanes: int
) -> tuple[Any, Any]:
    """Emit a flag for whether the vector lies within its row, and the mask of valid lanes."""
    array, vector_type = signature.args[0], ir.VectorType(cgutils.int32_t, lanes)
    shape = context.make_array(array)(context, builder, values[0]).shape
    width, start = (builder.extract_value(v, array.ndim - 1) for v in (shape, values[1]))
    widths, starts = (
        _emit_splat(builder, vector_type, builder.trunc(n, vector_type.element))
        for n in (width, start)
    )
    mask = builder.icmp_unsigned("<", builder.add(starts, vector_type([*range(lanes)])), widths)
    ends_inside = builder.icmp_signed("<=", builder.add(start, INDEX_TYPE(lanes)), width)
    return builder.and_(builder.icmp_signed(">=", start, INDEX_TYPE(0)), ends_inside), mask


def _make_load_intrinsic(lanes: int = 0, masked: bool = False) -> Any:
    """Create a vector load; `lanes` 0 selects the default width.

    If `masked`, lanes outside the row are not read and are 0.
    """

    def emit_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector_type = signature.return_type.llvm_type
        source = builder.bitcast(
            _emit_operand_pointer(context, builder, signature, values), vector_type.as_pointer()
        )
        if not masked:
            return builder.load(source, align=4)
        fits, mask = _emit_row_mask(context, builder, signature, values, vector_type.count)
        result = cgutils.alloca_once(builder, vector_type)
        # Only the last vector of a row needs the mask, which NEON emulates lane by lane.
        with builder.if_else(fits, likely=True) as (inside_row, at_border):
            with inside_row:
                builder.store(builder.load(source, align=4), result)
            with at_border:
                arguments = source, _ALIGNMENT, mask, vector_type(None)
                name = "llvm.masked.load.{}.p0"
                builder.store(_emit_intrinsic_call(builder, name, vector_type, *arguments), result)
        return builder.load(result)

    return intrinsic(
        lambda _, array, index: (
            SimdVector(array.dtype, lanes)(array, _infer_index_type(array, index)),
            emit_code,
        )
    )


def _define_store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """Return the Numba signature and code generator that store `vector` at `array[index]`.

    Unless `index` is a flat integer, lanes outside the row are masked.
    """

    def emit_code(context: Any, builder: Any, signature: Any, values: Any) -> None:
        value = values[2]
        target = _emit_operand_pointer(context, builder, signature, values)
        target = builder.bitcast(target, value.type.as_pointer())
        if signature.args[1] == types.intp:
            builder.store(value, target, align=4)
            return
        fits, mask = _emit_row_mask(context, builder, signature, values, vector.lanes)
        with builder.if_else(fits, likely=True) as (unmasked, masked):
            with unmasked:
                builder.store(value, target, align=4)
            with masked:
                name = "llvm.masked.store.{}.p0"
                _emit_intrinsic_call(builder, name, ir.VoidType(), value, target, _ALIGNMENT, mask)

    vector_type = SimdVector(array.dtype, vector.lanes)
    return types.none(array, _infer_index_type(array, index), vector_type), emit_code


def _define_store_nontemporal(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """Define an unmasked store that bypasses the cache and needs `VECTOR_BYTES` alignment."""

    def emit_code(context: Any, builder: Any, signature: Any, values: Any) -> None:
        stored = builder.store(
            values[2], _emit_operand_pointer(context, builder, signature, values), VECTOR_BYTES
        )
        stored.set_metadata("nontemporal", builder.module.add_metadata([cgutils.int32_t(1)]))

    return types.none(array, _infer_index_type(array, index), SimdVector(array.dtype)), emit_code


def _define_prefetch(_: Any, array: Any, index: Any) -> Any:
    def emit_code(context: Any, builder: Any, signature: Any, values: Any) -> None:
        target = builder.bitcast(
            _emit_operand_pointer(context, builder, signature, values), cgutils.voidptr_t
        )
        arguments = [target, *map(cgutils.int32_t, (0, 3, 1))]
        function_type = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        builder.call(function, arguments)

    return types.none(array, _infer_index_type(array, index)), emit_code


def _make_broadcast_intrinsic(lanes: int = 0) -> Any:
    """Create a scalar-to-vector broadcast; `lanes` 0 selects the default width."""

    def emit_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _emit_as_vector(
            context, builder, signature.return_type, signature.args[1], values[1]
        )

    return intrinsic(
        lambda _, array, value: (SimdVector(array.dtype, lanes)(array, value), emit_code)
    )


def _define_split_vector(_: Any, value: Any) -> Any:
    """Define the split of a wide vector into a tuple of vectors of the default width."""

    def emit_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        starts = range(0, value.lanes, narrow.lanes)
        parts = [
            emit_shuffle(builder, values[0], values[0], [*range(n, n + narrow.lanes)])
            for n in starts
        ]
        return context.make_tuple(builder, signature.return_type, parts)

    narrow = SimdVector(value.element_type)
    return types.UniTuple(narrow, value.lanes // narrow.lanes)(value), emit_code


def _define_deinterleave(_: Any, first: Any, second: Any) -> Any:
    """Define the split of the concatenated `first` and `second` into (even, odd) lanes."""

    def emit_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lane_groups = [[*range(parity, 2 * first.lanes, 2)] for parity in range(2)]
        parts = [emit_shuffle(builder, values[0], values[1], lanes) for lanes in lane_groups]
        return context.make_tuple(builder, signature.return_type, parts)

    return types.UniTuple(first, 2)(first, second), emit_code


def _define_zero_below(_: Any, value: Any, magnitude: Any, threshold: Any) -> Any:
    """Define a select that keeps `value` where `magnitude` >= `threshold`, and is 0 elsewhere."""

    def emit_select(builder: Any, value: Any, magnitude: Any, threshold: Any) -> Any:
        return builder.select(
            builder.fcmp_ordered(">=", magnitude, threshold), value, value.type(None)
        )

    return value(value, magnitude, threshold), _lower_elementwise(emit_select)


def _define_reduce_max(_: Any, value: Any) -> Any:
    def emit_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _emit_intrinsic_call(
            builder, "llvm.vector.reduce.fmax.{}", values[0].type.element, values[0]
        )

    return value.element_type(value), emit_code


def _define_reduce_sum(_: Any, value: Any) -> Any:
    def emit_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        total = values[0]
        while (half := total.type.count // 2) > 0:
            halves = (emit_shuffle(builder, total, total, [*range(n, n + half)]) for n in (0, half))
            total = builder.fadd(*halves)
        return builder.extract_element(total, INDEX_TYPE(0))

    return value.element_type(value), emit_code


def _make_unary_intrinsic(emit_operation: Callable[[Any, Any], Any]) -> Any:
    return intrinsic(lambda _, value: (value(value), _lower_elementwise(emit_operation)))


def _make_shift_intrinsic(offset: int) -> Any:
    """Return an intrinsic whose lane k is input lane k + `offset`, or 0 if out of range."""

    def emit_shift(builder: Any, value: Any) -> Any:
        count = value.type.count
        lanes = [lane + offset if 0 <= lane + offset < count else count for lane in range(count)]
        return emit_shuffle(builder, value, value.type(None), lanes)

    return _make_unary_intrinsic(emit_shift)


def _emit_approximate_reciprocal(builder: Any, value: Any) -> Any:
    # The bit pattern of a float approximates its logarithm, so integer subtraction divides.
    bits = ir.VectorType(INDEX_TYPE, DOUBLE_LANES)
    inverse = builder.sub(bits([0x7FE << 52] * DOUBLE_LANES), builder.bitcast(value, bits))
    return builder.bitcast(inverse, value.type)


load_vector = _make_load_intrinsic()
"""`load_vector(array, index)` loads a vector, which may extend past the end of the row.

`index` is a tuple of element indices, or a scalar offset in units of whole vectors.
"""
load_wide, broadcast_wide = _make_load_intrinsic(WIDE_LANES), _make_broadcast_intrinsic(WIDE_LANES)
load_long, broadcast_long = _make_load_intrinsic(LONG_LANES), _make_broadcast_intrinsic(LONG_LANES)
load_masked, load_long_masked = (
    _make_load_intrinsic(masked=True),
    _make_load_intrinsic(LONG_LANES, masked=True),
)
"""Masked loads from a tuple of indices. Lanes outside the row are 0."""
split_vector: Any = intrinsic(_define_split_vector)
"""`split_vector(wide)` returns the 64-byte vectors that make up `wide`."""
deinterleave: Any = intrinsic(_define_deinterleave)
"""`deinterleave(first, second)` returns the even and odd lanes of their concatenation."""
store_vector: Any = intrinsic(_define_store)
"""`store_vector(array, index, vector)` stores. A tuple `index` masks it to the row."""
store_nontemporal: Any = intrinsic(_define_store_nontemporal)
"""Store that bypasses the cache. It needs a whole vector and 64-byte alignment."""
prefetch: Any = intrinsic(_define_prefetch)
"""`prefetch(array, index)` requests a cache line in advance. Any index is safe."""
broadcast = _make_broadcast_intrinsic()
"""`broadcast(array, scalar)` returns `scalar` in every lane, with the dtype of `array`."""
zero_below: Any = intrinsic(_define_zero_below)
"""`zero_below(value, magnitude, threshold)` zeroes lanes where magnitude < threshold."""
reduce_max: Any = intrinsic(_define_reduce_max)
"""`reduce_max(value)` returns the maximum over the lanes."""
reduce_sum: Any = intrinsic(_define_reduce_sum)
"""`reduce_sum(value)` returns the sum over the lanes."""
approximate_reciprocal = _make_unary_intrinsic(_emit_approximate_reciprocal)
"""1 / value of a float64 vector in one cycle, to within 13%. It is finite for 0."""
multiply_by_i = _make_unary_intrinsic(emit_multiply_by_i)
shift_from_previous_lane, shift_from_next_lane = _make_shift_intrinsic(-1), _make_shift_intrinsic(1)
