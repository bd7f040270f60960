"""Controllers: the application state and operations that the widgets share."""
