"""The harness that checks the claim of each step of a built-in lesson."""

from functools import cache

import numpy as np

from hnet_viewer.display.tiles import Viewport
from hnet_viewer.engine.experiment_runner import get_displayed_report
from hnet_viewer.engine.panels.layouts import get_layout, iter_panel_ids
from hnet_viewer.engine.pipeline.inference import run_network
from hnet_viewer.engine.teaching.curriculum import (
    load_builtin_lesson,
)
from tests.engine.pipeline_helpers import (
    compute_final_output,
)

VIEWPORT = Viewport(400, 400, 1)
get_lesson = cache(load_builtin_lesson)


class Claims(dict):
    """The expected panel IDs and the check of each lesson step, by (lesson key, step number)."""

    def register_claim(self, panels, **step_numbers):
        """Register a check for the steps `step_numbers`, such as `edges=2` or `edges=(2, 3)`.

        `panels` is the space-separated list of panel IDs that those steps must display.
        """

        def register_check(check):
            for key, numbers in step_numbers.items():
                self.update({(key, int(n)): (panels.split(), check) for n in np.ravel(numbers)})
            return check

        return register_check

    def check_step(self, key, number):
        """Assert that step `number` of lesson `key` displays its panels and passes its check."""
        panels, check = self[key, number]
        workspace = get_lesson(key).steps[number - 1].workspace
        assert set(panels) <= set(iter_panel_ids(get_layout(workspace)))
        check(workspace)


def get_detected_labels(workspace):
    return [detection.label for detection in run_network(workspace).result.detections]


def get_curve(workspace, chart, name):
    return next(
        c for c in get_displayed_report(workspace.view_state).charts[chart].curves if c.name == name
    )


def interpolate_curve(workspace, chart, name, x):
    curve = get_curve(workspace, chart, name)
    return np.interp(x, curve.x, curve.y)


def assert_goal_solved_by(key, number, solved):
    """Assert that the step's goal is not met initially, and is met by the workspace `solved`."""
    step = get_lesson(key).steps[number - 1]
    assert not step.question.is_reached(compute_final_output(step.workspace, 300), step.workspace)
    assert step.question.is_reached(compute_final_output(solved, 300), step.workspace)
