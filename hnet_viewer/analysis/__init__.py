"""Experiments on the network as on a visual cortex: tuning, reconstruction and decoding."""
