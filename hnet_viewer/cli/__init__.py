"""The `hnet-viewer` command-line interface."""

from hnet_viewer.cli.main import main

__all__ = ["main"]
