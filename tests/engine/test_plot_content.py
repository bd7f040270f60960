"""The CSV rows of a plot whose coordinates differ from its values."""

from dataclasses import replace

import numpy as np

from hnet_viewer.engine.panels.content import PlotAxis, PlotContent
from hnet_viewer.experiments.report import Chart, Curve


def test_csv_rows_have_converted_values_and_category_names():
    curve = Curve("a", np.array([0.04, 1.04]), np.array([-1.0, 2.0]))
    content = PlotContent(
        Chart("Title", "Stage", "Change", (curve,)),
        x_axis=PlotAxis(ticks=((0, "S¹"), (1, "C¹"))),
        convert_curve=lambda plotted: replace(plotted, x=plotted.x.round(), y=10**plotted.y),
    )
    _, *rows = content.list_csv_rows()
    assert [(row[2], row[3], row[-1]) for row in rows] == [(0, 0.1, "S¹"), (1, 100, "C¹")]
