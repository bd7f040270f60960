"""Entry point for a source checkout, equivalent to the `hnet-viewer` command."""

from hnet_viewer.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
