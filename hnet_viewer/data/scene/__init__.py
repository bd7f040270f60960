"""Scenes: a background image with objects, shapes, strokes and global effects."""
