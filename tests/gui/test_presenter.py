import threading

from hnet_viewer.engine.pipeline.jobs import JobKind
from hnet_viewer.parameters import PARAMETER_SPECS
from tests.gui.driver import make_small_workspace


def test_slider_tracks_stay_long_on_a_small_screen(driver, monkeypatch):
    monkeypatch.setattr(driver.window, "isFullScreen", lambda: True)  # The screen is 1920×1080.
    driver.window.resize(1366, 768)
    driver.wait_until_idle()
    widths = [driver.find_widget(n).width() for n in PARAMETER_SPECS if driver.is_visible(n)]
    assert len(widths) > 10 and min(widths) >= 100


def test_status_bar_appears_only_for_progress_and_messages(launch_window):
    driver, release = launch_window(make_small_workspace()), threading.Event()
    status_bar = driver.window.statusBar()
    driver.window.presenter.set_enabled(True)
    driver.wait_until_idle()
    assert not status_bar.isVisible()

    def run_job(job):
        job.report_progress(0.5, "Working")
        release.wait()

    driver.controller.jobs.start_job("Working", run_job, lambda _: None, JobKind.LOAD_INPUT)
    driver.wait_until(lambda: driver.is_visible("cancel"))
    release.set()
    driver.wait_until_idle()
    assert not status_bar.isVisible()
    driver.controller.message_posted.emit("Saved.")
    assert status_bar.isVisible()
    status_bar.clearMessage()
    assert not status_bar.isVisible()
    driver.window.presenter.set_enabled(False)
    driver.wait_until(status_bar.isVisible)
