"""The score curves under the sliders' tracks."""

import threading
from dataclasses import replace

from hnet_viewer.engine.state.view_state import ViewState
from hnet_viewer.engine.teaching.lessons import Lesson, LessonStep
from hnet_viewer.gui.controllers import score_curves
from tests.engine.test_effects import create_workspace


def test_curves_are_computed_once_and_marked_when_outdated(launch_window, monkeypatch):
    names, compute_curve = [], score_curves.compute_score_curve

    def record_name(workspace, targets, name, check_cancelled):
        assert threading.current_thread() is not threading.main_thread()
        curve = compute_curve(workspace, targets, name, check_cancelled)
        names.append(name)
        return curve

    monkeypatch.setattr(score_curves, "compute_score_curve", record_name)
    monkeypatch.setattr(score_curves, "IDLE_DELAY_MILLISECONDS", 0)
    view_state = ViewState("custom", panels=("simple1",))
    driver = launch_window(replace(create_workspace(), view_state=view_state))
    controller = driver.controller
    scheduler = controller.findChild(score_curves.ScoreCurveController)
    gamma, theta = driver.find_widget("gamma1"), driver.find_widget("theta1")
    driver.wait_until_stable(lambda: not scheduler.is_busy)
    assert set(names) == {"surround", "gamma1", "theta1"}
    assert "the score of duck" in gamma.toolTip()

    names.clear()
    old_values = theta.curve.values
    controller.apply_edit(controller.workspace.with_values(gamma1=0.6, theta3=0.7))
    assert (gamma.curve.is_current, theta.curve.is_current) == (True, False)
    assert gamma.curve.thresholds == (0.7, 0.7)
    driver.wait_until_stable(lambda: not scheduler.is_busy)
    assert sorted(names) == ["surround", "theta1"]
    assert theta.curve.is_current
    assert theta.curve.values != old_values

    controller.apply_edit(controller.workspace.with_new_scene(create_workspace(side=80).scene))
    assert gamma.curve is None


def test_curves_are_omitted_if_no_panel_depends_on_the_input(launch_window, monkeypatch):
    monkeypatch.setattr(score_curves, "IDLE_DELAY_MILLISECONDS", 0)
    view_state = ViewState("custom", panels=("simple1",))
    driver = launch_window(replace(create_workspace(), view_state=view_state))
    scheduler = driver.controller.findChild(score_curves.ScoreCurveController)
    driver.wait_until_stable(lambda: not scheduler.is_busy)
    assert driver.find_widget("gamma1").curve
    monkeypatch.setattr(score_curves, "compute_score_curve", lambda *_: 1 / 0)
    driver.open_tab("tuning")
    driver.wait_until_stable(lambda: not scheduler.is_busy)
    assert driver.find_widget("gamma1").curve is None


def test_curves_are_omitted_in_a_lesson_step(launch_window, monkeypatch):
    monkeypatch.setattr(score_curves, "IDLE_DELAY_MILLISECONDS", 0)
    workspace = replace(create_workspace(), view_state=ViewState("custom", panels=("simple1",)))
    driver = launch_window(workspace)
    scheduler = driver.controller.findChild(score_curves.ScoreCurveController)
    driver.wait_until_stable(lambda: not scheduler.is_busy)
    assert driver.find_widget("gamma1").curve
    step = LessonStep(workspace, "A caption", controls=("gamma1",))
    driver.window.lessons.open_lesson(Lesson("A lesson", (step,)))
    driver.wait_until_stable(lambda: not scheduler.is_busy)
    assert driver.is_visible("gamma1") and driver.find_widget("gamma1").curve is None


def test_an_edit_and_closing_cancel_the_computation(launch_window, monkeypatch):
    started_values, cancelled_values = [], []

    def run_until_cancelled(workspace, targets, name, check_cancelled):
        started_values.append(value := workspace.get_value("gamma1"))
        try:
            while True:
                check_cancelled()
                threading.Event().wait(0.001)
        finally:
            cancelled_values.append(value)

    view_state = ViewState("custom", panels=("simple1",))
    driver = launch_window(replace(create_workspace(), view_state=view_state))
    monkeypatch.setattr(score_curves, "compute_score_curve", run_until_cancelled)
    monkeypatch.setattr(score_curves, "IDLE_DELAY_MILLISECONDS", 0)
    for value in (0.3, 0.4):
        driver.controller.apply_edit(driver.workspace.with_values(gamma1=value))
        driver.wait_until(lambda value=value: value in started_values)
    assert set(cancelled_values) == {0.3}
    driver.window.shut_down()
    assert cancelled_values == started_values
