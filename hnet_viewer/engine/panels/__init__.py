"""Panel specifications, their renderers, and the layout of each page.

To add a panel, write its renderer and add a `PanelSpec` to `PANEL_SPECS` in the same module.
To put it on a page, add its id to `layouts.TABS`.

Each `render_*` function runs on the compute thread. It returns a `RenderTask`, or None if
there is nothing to show.
"""
