"""Widgets for presenting and editing lessons."""
