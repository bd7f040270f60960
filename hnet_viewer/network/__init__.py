"""Inference and training for the HMAX-like network of Bax, Heidemann and Ritter."""
