"""Reusable widgets, layouts and dialogs."""
