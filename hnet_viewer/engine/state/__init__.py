"""View state, selections, scene editing, the undo stack, dirty tracking and the model library."""
