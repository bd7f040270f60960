"""Optimized (SIMD, multithreaded) context compilation, tested against `equations.py`."""
