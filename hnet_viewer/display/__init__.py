"""Rendering of arrays to pixels: colormaps, tiled mosaics and vector fields."""
