"""Application logic without Qt: the workspace, compute pipeline, panel renderers and lessons."""
