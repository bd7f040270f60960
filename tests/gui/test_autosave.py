"""Autosaves, with crashes, damaged files and a full disk."""

import errno
import os
import shutil
from dataclasses import replace

import pytest

from hnet_viewer.data.scene.items import Shape
from hnet_viewer.engine.state import model_library
from hnet_viewer.engine.workspace import Workspace
from tests.formats import FIXTURE_DIRECTORY
from tests.gui.driver import make_small_workspace


@pytest.fixture
def abandoned_directory():
    """Return an autosave directory as a crash leaves it: a workspace and a newer lesson."""
    (source,) = (FIXTURE_DIRECTORY / "data-directory-2" / "unsaved").iterdir()
    return shutil.copytree(source, model_library.get_data_directory() / "unsaved" / source.name)


def add_shape(driver):
    context = driver.workspace.context
    drawing = replace(context.drawing, items=(Shape("ellipse", 9, 9, 8),))
    driver.controller.apply_edit(
        replace(driver.workspace, context=replace(context, drawing=drawing))
    )


def test_drafts_are_recoverable_after_a_kill(launch_window, tmp_path):
    driver = launch_window(make_small_workspace())
    add_shape(driver)
    autosaves = model_library.get_data_directory() / "unsaved"
    driver.wait_until(lambda: list(autosaves.glob("*/[!.]*.hnet")))
    assert not launch_window(make_small_workspace()).is_visible("message")  # Its window is running.
    shutil.copytree(next(autosaves.glob("*/")), autosaves / "killed")
    driver.stub_message_box("Discard")
    assert driver.window.close()

    driver = launch_window(make_small_workspace())
    driver.click_widget("offer0")
    assert driver.workspace.context.drawing.items[0].kind == "ellipse"
    assert driver.window.isWindowModified()
    driver.stub_file_dialog(tmp_path / "saved.hnet")
    driver.press_keys("Ctrl+S")
    assert driver.window.close()
    assert not list(autosaves.glob("*/*"))


@pytest.mark.parametrize(
    "content", ["", "garbage", f"{os.getpid()}\n\nanother-host\n"], ids=range(3)
)
def test_stale_lock_file_does_not_prevent_recovery(launch_window, abandoned_directory, content):
    abandoned_directory.with_suffix(".lock").write_text(content)
    driver = launch_window(make_small_workspace())
    driver.click_widget("offer0")
    assert len(driver.controller.dirty_tracker.dirty_documents) == 2


def test_unreadable_autosave_is_reported_and_kept_while_others_load(
    launch_window, abandoned_directory
):
    (damaged := abandoned_directory / "0.hnet").write_bytes(b"PK")
    (abandoned_directory / "Thumbs.db").write_bytes(b"unrelated file")
    driver = launch_window(make_small_workspace())
    driver.click_widget("offer0")
    message = driver.expect_error()
    assert "Restored 2 of 3" in message and damaged.name in message
    assert (
        driver.window.lessons.lesson.title == "Draft"
        and len(driver.controller.dirty_tracker.dirty_documents) == 2
    )
    driver.window.services.write_queue.wait_until_empty()
    assert list(abandoned_directory.glob("*.h*")) == [damaged]


def test_closing_prompts_if_autosave_fails(launch_window, tmp_path, monkeypatch):
    def raise_disk_full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    driver = launch_window(make_small_workspace())
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", raise_disk_full)
        add_shape(driver)
        driver.controller.open_workspace(make_small_workspace())
        questions = driver.stub_message_box("Yes", "Cancel")
        assert not driver.window.close()
    assert "Keep it" in questions[0] and "failed" in questions[1]
    assert "No space" in driver.expect_error()

    monkeypatch.setattr("hnet_viewer.gui.controllers.autosave._acquire_lock", lambda _: None)
    # The data directory stays full, but another drive has space.
    driver.window.autosave._lock = None
    driver.stub_message_box("Yes", "Save")
    driver.stub_file_dialog(tmp_path / "other-drive.hnet")
    assert driver.window.close()
    assert Workspace.load(tmp_path / "other-drive.hnet").context.drawing.items
    driver.errors.clear()
