"""Code generator for a SIMD fast Fourier transform (Cooley–Tukey FFT).

The recursion runs while a kernel compiles, and emits straight-line code.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from numba import types
from numba.extending import intrinsic

from hnet_viewer.compute import simd


@dataclass(frozen=True)
class VectorExpression:
    """A compile-time vector value whose arithmetic operators emit LLVM instructions."""

    builder: Any
    value: Any

    def __add__(self, other: VectorExpression) -> VectorExpression:
        return self._emit_binary_op(self.builder.fadd, other.value)

    def __sub__(self, other: VectorExpression) -> VectorExpression:
        return self._emit_binary_op(self.builder.fsub, other.value)

    def __mul__(self, scalar: float) -> VectorExpression:
        return self._emit_binary_op(
            self.builder.fmul, self.value.type([scalar] * self.value.type.count)
        )

    def multiply_by_i(self) -> VectorExpression:
        """Emit a multiplication by the imaginary unit."""
        return VectorExpression(self.builder, simd.emit_multiply_by_i(self.builder, self.value))

    def _emit_binary_op(self, instruction: Any, other: Any) -> VectorExpression:
        return VectorExpression(self.builder, instruction(self.value, other, flags=simd.FMA_FLAGS))


def make_fft_intrinsic(length: int, stride: int) -> Any:
    """Return the intrinsic `f(source, source_index, target, target_index)`, a DFT of `length`.

    It reads vectors `stride` apart from `source_index` on, and writes them consecutively from
    `target_index` on. The indices are flat offsets in vectors. Each load and store is emitted
    next to its use, which reduces register pressure.
    """

    def emit_code(context: Any, builder: Any, signature: Any, values: Any) -> None:
        source, target = (
            simd.emit_vector_pointer(context, builder, signature.args[n], *values[n : n + 2])
            for n in (0, 2)
        )

        def load_input(n: int) -> VectorExpression:
            return VectorExpression(
                builder, builder.load(builder.gep(source, [simd.INDEX_TYPE(n * stride)]), align=4)
            )

        for n, result in enumerate(emit_fft(load_input, length)):
            builder.position_after(result.value)
            builder.store(result.value, builder.gep(target, [simd.INDEX_TYPE(n)]), align=4)
        builder.position_at_end(builder.block)

    def infer_signature(
        _: Any, source: Any, source_index: Any, target: Any, target_index: Any
    ) -> Any:
        return types.none(source, types.intp, target, types.intp), emit_code

    return intrinsic(infer_signature)


def emit_fft(read_input: Callable[[int], VectorExpression], n: int) -> list[VectorExpression]:
    """Emit the DFT of `read_input(0)` to `read_input(n - 1)`.

    `n` is 24, 32, 48, or one of their factors from 2 to 8.
    """
    if n == 2:
        a, b = read_input(0), read_input(1)
        return [a + b, a - b]
    if n == 3:
        a, b, c = read_input(0), read_input(1), read_input(2)
        real_term = a - (b + c) * 0.5
        imaginary_term = (c - b).multiply_by_i() * math.sin(2 * math.pi / 3)
        return [a + (b + c), real_term + imaginary_term, real_term - imaginary_term]
    # Transforms of size 6 and 8 approximately fill the registers.
    radix = 2 if n <= 8 else 4 if n % 3 else 6

    def emit_sub_transform(j: int) -> list[VectorExpression]:
        return emit_fft(lambda m: read_input(j + radix * m), n // radix)

    def emit_butterfly(k: int) -> list[VectorExpression]:
        return emit_fft(lambda j: _apply_twiddle(sub_transforms[j][k], j * k / n), radix)

    sub_transforms = [emit_sub_transform(j) for j in range(radix)]
    columns = [emit_butterfly(k) for k in range(n // radix)]
    return [column[j] for j in range(radix) for column in columns]


def _apply_twiddle(value: VectorExpression, cycles: float) -> VectorExpression:
    """Emit `value` · exp(−2πi · `cycles`). The compiler eliminates factors of ±1."""
    cosine, sine = math.cos(2 * math.pi * cycles), math.sin(2 * math.pi * cycles)
    if cycles % 0.5 == 0:
        return value * cosine
    if cycles % 0.25 == 0:
        return value.multiply_by_i() * -sine
    return value * cosine - value.multiply_by_i() * sine
