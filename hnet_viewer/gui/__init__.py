"""The Qt user interface: displays pipeline outputs and edits the workspace.

All model computation is in `hnet_viewer.engine` and the packages below it.
"""
