"""Panel widgets, and the registry that creates them by panel id."""
