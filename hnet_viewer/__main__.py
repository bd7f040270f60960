"""Entry point of `python -m hnet_viewer`, equivalent to the `hnet-viewer` command."""

from hnet_viewer.cli import main

raise SystemExit(main())
