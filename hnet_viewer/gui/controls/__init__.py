"""Widgets that edit the workspace."""
