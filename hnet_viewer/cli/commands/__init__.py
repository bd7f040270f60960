"""One module per command, each with `DESCRIPTION`, `add_arguments` and `run_command`."""
