"""A pyqtgraph view with two axes."""

import pyqtgraph as pg
from PyQt6.QtCore import Qt
from PyQt6.QtWidgets import QGraphicsGridLayout, QWidget


class PlotView(pg.GraphicsView):  # type: ignore[misc]
    """A `view_box` with `axes` at its left and bottom, which the mouse cannot zoom.

    `pg.PlotWidget` would also build two hidden axes, a title and a form of plot options, which
    stalls the first visit to a page with several plots.
    """

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        container = pg.GraphicsWidget()
        self.view_box = pg.ViewBox(container, enableMouse=False, enableMenu=False)
        self.axes = {
            side: pg.AxisItem(side, linkView=self.view_box, parent=container)
            for side in ("left", "bottom")
        }
        self.grid_layout = QGraphicsGridLayout(container)
        self.grid_layout.setContentsMargins(1, 1, 1, 1)
        self.grid_layout.setSpacing(0)
        self.grid_layout.addItem(self.axes["left"], 0, 0)
        self.grid_layout.addItem(self.view_box, 0, 1)
        self.grid_layout.addItem(self.axes["bottom"], 1, 1)
        self.grid_layout.setRowStretchFactor(0, 1)
        self.grid_layout.setColumnStretchFactor(1, 1)
        for axis in self.axes.values():
            axis.setZValue(0.5)
            axis.enableAutoSIPrefix(False)  # After a label is set, this would rescale the axis.
        self.setCentralItem(container)
