"""Lessons and presets."""
