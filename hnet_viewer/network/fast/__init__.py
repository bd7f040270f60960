"""Optimized kernels for the forward pass, tested against `network.equations`."""
