"""Numerical infrastructure: JIT compilation, SIMD intrinsics, threads and buffers."""
