"""Randomized test in two windows with failing writes: only discarded work may be lost.

Each created item has a unique marker, which must remain in a window or a file.
HNET_MONKEY_ACTIONS sets the run's length and HNET_MONKEY_SEED its seed.
"""

import errno
import itertools
import os
import random
import shutil
from dataclasses import replace
from functools import cache

import numpy as np

from hnet_viewer.arrays import Box
from hnet_viewer.data.scene.items import Shape
from hnet_viewer.engine.state import gestures, model_library
from hnet_viewer.engine.state.file_loading import load_file
from hnet_viewer.engine.teaching.lessons import Lesson, LessonStep
from hnet_viewer.engine.teaching.questions import Question
from hnet_viewer.errors import InputError
from hnet_viewer.gui.controllers import autosave, refitter, trainer
from hnet_viewer.network.model import Model
from tests.gui.driver import make_small_workspace

ACTION_COUNT = int(os.environ.get("HNET_MONKEY_ACTIONS", 200))
SEED = int(os.environ.get("HNET_MONKEY_SEED", 0))


def find_markers(document):
    """Return the markers in a model's first bias, or in captions, answers and drawings."""
    if isinstance(document, Model):
        return {round(float(document.output_layer.bias[0]), 4)}
    if isinstance(document, Lesson):
        texts = [
            f"{step.caption} {step.answer.text if step.answer else ''}" for step in document.steps
        ]
        markers = {float(word[1:]) for word in " ".join(texts).split() if word[0] == "#"}
        return markers | {*find_markers(step.workspace) for step in document.steps}
    items = document.context.drawing.items if document else ()
    return {getattr(item, "value", None) for item in items}


@cache
def read_markers(path, modification_time):
    return find_markers(load_file(path))


class DataLossSimulation:
    def __init__(self, launch_window, directory, monkeypatch):
        self.random = random.Random(SEED)
        self.launch_window = launch_window
        self.directory = directory
        self.expected_markers, self.answer_markers = set(), set()
        self.is_disk_full = False
        self._markers = (round(0.2 + index / 10_000, 4) for index in itertools.count(1))
        self._paths = (directory / f"file{index}" for index in itertools.count())
        self.drivers = [launch_window(make_small_workspace()) for _ in range(2)]
        self.driver = self.drivers[0]
        question = Question("open", "Why?")
        steps = [LessonStep(make_small_workspace(), question=question) for _ in range(3)]
        Lesson("Lab", tuple(steps)).save(directory / "lab.hlesson")
        sync_file = os.fsync

        def sync_unless_full(descriptor):
            if self.is_disk_full:
                raise OSError(errno.ENOSPC, "No space left on device")
            sync_file(descriptor)

        monkeypatch.setattr(autosave, "_AUTOSAVE_DELAY_MS", 2**30)  # `run_autosave` replaces it.
        monkeypatch.setattr(os, "fsync", sync_unless_full)
        for module, name in ((trainer, "train"), (trainer, "correct"), (refitter, "refit")):
            monkeypatch.setattr(module, name, lambda *_, **__: self._next_model)

    @property
    def window(self):
        return self.driver.window

    def draw_shape(self):
        workspace = self.driver.workspace
        shape = Shape("ellipse", 9, 9, 8, value=self._add_marker())
        drawing = gestures.add_item(workspace.context.drawing, shape)
        self.driver.controller.apply_edit(
            replace(workspace, context=replace(workspace.context, drawing=drawing))
        )

    def write_caption(self):
        lessons = self.window.lessons
        if not lessons.lesson:
            lessons.create_lesson()
        lessons.replace_step(
            replace(
                lessons.current_step,
                caption=f"{lessons.current_step.caption} #{self._add_marker()}",
            )
        )

    def answer_step(self):
        if step := self.window.lessons.current_step:
            self.answer_markers.add(marker := self._add_marker())
            self.window.lessons.submit_answer(
                f"{step.answer.text if step.answer else ''} #{marker}"
            )

    def train_model(self):
        self._prepare_model(self._add_marker())
        self.window.services.trainer.train_model()

    def correct_model(self):
        self._prepare_model(self._add_marker())
        label, image = self.driver.workspace.model.labels[0], np.zeros((64, 64), np.float32)
        self.window.services.trainer.correct_detection(image, Box(0, 0, 64, 64), label, False)

    def refit_model(self):
        """Refit without expecting the marker: the next refit may replace it unless renamed."""
        self._prepare_model(next(self._markers))
        self.window.services.refitter.refit_model()

    def rename_model(self):
        if not self.is_disk_full:  # Otherwise the name could not reach the other window.
            self.expected_markers |= find_markers(self.driver.workspace.model)
            self.window.services.models.rename_model(self.driver.workspace.model, "Named")

    def choose_model(self):
        self.window.services.models.refresh_listings()
        choice = self.driver.find_widget("models")
        choice.activated.emit(self.random.randrange(min(2, choice.count() - 1), choice.count()))

    def undo_steps(self):
        """Undo, and stop expecting the markers of undone edits. Answers are not undone."""
        controller, lessons = self.driver.controller, self.window.lessons
        for _ in range(self.random.choice([1, 1, 7])):
            before = controller.workspace, lessons.lesson
            controller.undo_edit()
            after = controller.workspace, lessons.lesson
            if before[0].context.drawing.document_id is after[0].context.drawing.document_id:
                self.expected_markers -= find_markers(before[0]) - find_markers(after[0])
            if before[1] and after[1] and before[1].document_id is after[1].document_id:
                self.expected_markers -= (
                    find_markers(before[1]) - find_markers(after[1]) - self.answer_markers
                )

    def save_work(self):
        self.driver.stub_file_dialog(next(self._paths))
        self.driver.stub_message_box("No")  # Never overwrite what the other window saved.
        self.window.commands["save"].trigger()

    def run_autosave(self):
        self.window.autosave.flush_drafts()

    def open_file(self):
        self.window.documents.open_path(self.random.choice(sorted(self.directory.glob("[!.]*.h*"))))

    def resume_draft(self):
        if drafts := self.driver.controller.dirty_tracker.dirty_documents:
            self.window.documents.resume_draft(self.random.choice(drafts))

    def go_to_step(self):
        if lesson := self.window.lessons.lesson:
            self.window.lessons.go_to_step(self.random.randrange(len(lesson.steps)))

    def close_lesson(self):
        self.window.lessons.close_lesson()

    def switch_window(self):
        self.driver = self.drivers[self.driver is self.drivers[0]]

    def toggle_disk_full(self):
        self.is_disk_full = not self.is_disk_full and self.random.random() < 0.5

    def close_window(self):
        """Agree to keep and to save. While the disk is full, the window may refuse to close."""
        self.driver.stub_save_dialog(self._paths)
        answers = {"Save it": "Save", "Keep it": "Yes", "Overwrite": "No"}
        self.driver.stub_message_box_with(
            lambda text: next(button for key, button in answers.items() if key in text)
        )
        if self.window.close():
            self._restart_window()

    def kill_window(self):
        if self.is_disk_full or self.window.services.models.unwritten_models:
            return
        assert not self.window.autosave.find_unwritten_drafts()
        autosaves = model_library.get_data_directory() / "unsaved"
        backup = self.directory / "backup"
        autosaves.mkdir(exist_ok=True)
        shutil.copytree(autosaves, backup, ignore=shutil.ignore_patterns("*lock*"))
        self.window.shut_down()
        shutil.copytree(backup, autosaves, dirs_exist_ok=True)
        shutil.rmtree(backup)
        self._restart_window()

    def wait_until_idle(self):
        self.driver.wait_until_idle()
        self.window.services.write_queue.wait_until_empty()
        for driver in self.drivers:
            driver.errors[:] = [
                error for error in driver.errors if not isinstance(error, InputError)
            ]

    def find_reachable_markers(self):
        paths = [
            *self.directory.glob("[!.]*.h*"),
            *model_library.get_data_directory().glob("models/[!.]*.h*"),
        ]
        reachable = {*read_markers(path, path.stat().st_mtime_ns) for path in paths}
        for driver in self.drivers:
            unwritten = driver.window.services.models.unwritten_models.values()
            documents = [
                driver.workspace,
                *driver.controller.dirty_tracker.dirty_documents,
                *unwritten,
            ]
            reachable |= {*find_markers(document) for document in documents}
        return reachable

    def _add_marker(self):
        self.expected_markers.add(marker := next(self._markers))
        return marker

    def _prepare_model(self, marker):
        """Set the model that the next learning job returns, with `marker` as its bias."""
        model = make_small_workspace().model
        units = replace(model.output_layer, bias=np.full_like(model.output_layer.bias, marker))
        self._next_model = replace(model, layers=(*model.layers[:2], units))

    def _restart_window(self):
        self.driver.errors.clear()
        index = self.drivers.index(self.driver)
        self.driver = self.drivers[index] = self.launch_window(make_small_workspace())
        if self.driver.is_visible("offer0"):
            self.driver.click_widget("offer0")


def test_no_work_becomes_unreachable(launch_window, tmp_path, monkeypatch):
    simulation = DataLossSimulation(launch_window, tmp_path, monkeypatch)
    weights = {
        "draw_shape": 4, "write_caption": 2, "answer_step": 5, "train_model": 0.5,
        "correct_model": 2, "refit_model": 2, "rename_model": 1, "choose_model": 2,
        "undo_steps": 4, "save_work": 2, "open_file": 2, "resume_draft": 3, "go_to_step": 2,
        "close_lesson": 2, "switch_window": 2, "toggle_disk_full": 2, "close_window": 0.6,
        "kill_window": 0.4, "run_autosave": 4,
    }  # fmt: skip
    actions = simulation.random.choices(list(weights), list(weights.values()), k=ACTION_COUNT)
    for index, action in enumerate(actions):
        getattr(simulation, action)()
        simulation.wait_until_idle()
        lost_markers = simulation.expected_markers - simulation.find_reachable_markers()
        assert not lost_markers, " ".join(actions[: index + 1][-20:])
    simulation.is_disk_full = False
