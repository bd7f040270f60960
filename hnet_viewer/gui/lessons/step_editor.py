"""Editor for a lesson step's caption, task, question and visible controls."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

from PyQt6.QtCore import QSignalBlocker
from PyQt6.QtWidgets import QLineEdit, QMenu, QPushButton, QWidget

from hnet_viewer.engine.displayed_panels import get_relevant_controls
from hnet_viewer.engine.panels.layouts import get_layout, iter_panel_ids
from hnet_viewer.engine.teaching.lessons import CONTROL_TITLES, LessonStep
from hnet_viewer.engine.teaching.measurements import MAX_ROWS, MEASUREMENTS
from hnet_viewer.engine.teaching.questions import GOALS, MAX_CHOICES, MAX_TEXT_LENGTH, Question
from hnet_viewer.gui import theme
from hnet_viewer.gui.controllers.lessons import LessonController
from hnet_viewer.gui.controllers.workspace import WorkspaceController
from hnet_viewer.gui.widgets.basic import (
    LimitedTextEdit,
    ValueComboBox,
    add_action,
    create_button,
    create_check_box,
    create_spin_box,
    name_widget,
    populate_on_show,
)
from hnet_viewer.gui.widgets.layouts import create_column, create_row
from hnet_viewer.parameters import PARAMETER_SPECS

_QUESTION_KIND_LABELS = frozendict(
    {
        None: "No question",
        "prediction": "Prediction",
        "goal": "Goal",
        "open": "Open question",
    }
)
_CAPTION_PLACEHOLDER = "Caption, with *emphasis*, **bold**, x_{sub}, x^{sup} and $LaTeX$"


def _create_line_edit(name: str, placeholder: str, on_edit: Callable[[str], object]) -> QLineEdit:
    line_edit = name_widget(QLineEdit(), name, placeholder)
    line_edit.setPlaceholderText(placeholder)
    line_edit.setMaxLength(MAX_TEXT_LENGTH)
    line_edit.textEdited.connect(on_edit)
    return line_edit


class StepEditor(QWidget):
    """Form that applies each edit to the current lesson step immediately."""

    def __init__(
        self,
        controller: WorkspaceController,
        lessons: LessonController,
        on_save: Callable[[], object],
    ) -> None:
        super().__init__()
        self._controller, self._lessons = controller, lessons
        self._title_edit = _create_line_edit(
            "lesson_title_text", "Lesson title", lessons.rename_lesson
        )
        self._caption_edit = LimitedTextEdit(
            "lesson_caption_text", _CAPTION_PLACEHOLDER, self._commit_form, 3, MAX_TEXT_LENGTH
        )
        self._task_edit = _create_line_edit(
            "lesson_task_text", "Task for the student", self._commit_form
        )
        self._kind_combo = ValueComboBox(
            "question_kind", "Question", _QUESTION_KIND_LABELS, self._commit_form
        )
        self._question_edit = _create_line_edit("question_text", "Question text", self._commit_form)
        self._choices_edit = LimitedTextEdit(
            "question_choices",
            "Choices, one per line (optional)",
            self._commit_form,
            3,
            MAX_TEXT_LENGTH,
        )
        self._correct_combo = ValueComboBox(
            "question_right",
            "Correct choice",
            {n: f"Choice {n + 1} is correct" for n in range(MAX_CHOICES)},
            self._commit_form,
        )
        self._goal_combo = ValueComboBox(
            "question_goal",
            "Goal condition",
            {key: goal.title for key, goal in GOALS.items()},
            self._commit_form,
        )
        self._name_edit = _create_line_edit(
            "question_name", "Class name (empty for any class)", self._commit_form
        )
        self._solution_edit = _create_line_edit(
            "question_solution", "Model answer, for the lecturer's handout", self._commit_form
        )
        self._measurement_combo = ValueComboBox(
            "lesson_measurement",
            "What students record in a table and plot",
            {"": "No measurement"} | {key: spec.title for key, spec in MEASUREMENTS.items()},
            self._select_measurement,
        )
        self._row_count_box = create_spin_box("lesson_min_rows", "Required rows", 1, MAX_ROWS)
        self._row_count_box.setPrefix("Rows ≥ ")
        self._row_count_box.valueChanged.connect(self._commit_form)
        self._hints_box = create_check_box(
            "lesson_hide_hints",
            "Hide hints",
            self._commit_form,
            "Hide suggested values and presets",
        )
        self._reveals_box = create_check_box(
            "lesson_reveals_answer",
            "Reveals an answer",
            self._commit_form,
            "Omit this step's caption and figure from the students' handout",
        )
        options_row = create_row(
            self._measurement_combo, self._row_count_box, self._hints_box, self._reveals_box, None
        )
        controls_button = name_widget(
            QPushButton("Visible controls"), "lesson_controls", "Visible controls"
        )
        controls_button.setMenu(populate_on_show(QMenu(self), self._populate_controls_menu))
        capture_button = create_button(
            "lesson_capture",
            "Capture as a new step",
            self._capture_step,
            "Insert the current screen after this step",
        )
        theme.highlight_button(capture_button)
        button_row = create_row(
            capture_button,
            create_button("lesson_recapture", "Recapture this step", lessons.recapture_step),
            controls_button,
            (self._title_edit, 1),
            create_button("lesson_save", "Save…", on_save),
        )
        question_column = create_column(
            create_row(self._kind_combo, (self._question_edit, 1)),
            create_row((self._choices_edit, 1), self._correct_combo),
            self._goal_combo,
            self._name_edit,
            self._solution_edit,
            None,
            spacing=3,
        )
        self.setLayout(
            create_column(
                create_row(
                    (create_column(self._caption_edit, self._task_edit, options_row, spacing=3), 1),
                    (question_column, 1),
                    spacing=10,
                ),
                button_row,
                spacing=4,
            )
        )
        lessons.changed.connect(self._update_widgets)

    def _capture_step(self) -> None:
        self._lessons.capture_step()
        self._caption_edit.setFocus()

    def _select_measurement(self, key: str) -> None:
        """Give the step the measurement `key`, and add its panel if that is not displayed."""
        self._commit_form(key)
        panel_ids = list(iter_panel_ids(get_layout(self._controller.workspace)))
        if key and (panel_id := MEASUREMENTS[key].panel_id) not in panel_ids:
            panels = panel_ids[0], panel_id
            self._controller.update_view(tab="custom", page="", maximized_panel=None, panels=panels)
            self._lessons.recapture_step()

    def _commit_form(self, changed: object) -> None:
        """Write the form's values to the current step. `changed` is the ignored signal argument."""
        if not (step := self._lessons.current_step):
            return
        choices = tuple(filter(None, self._choices_edit.toPlainText().split("\n")))[:MAX_CHOICES]
        kind = self._kind_combo.selected_value
        question = kind and replace(
            step.question or Question(kind, ""),
            kind=kind,
            text=self._question_edit.text(),
            choices=choices,
            correct_index=self._correct_combo.selected_value,
            goal=self._goal_combo.selected_value,
            name=self._name_edit.text(),
            solution=self._solution_edit.text(),
        )
        edited_step = replace(
            step,
            caption=self._caption_edit.toPlainText(),
            task=self._task_edit.text(),
            question=question,
            hides_hints=self._hints_box.isChecked(),
            reveals_answer=self._reveals_box.isChecked(),
            measurement=self._measurement_combo.selected_value,
            min_row_count=self._row_count_box.value(),
        )
        self._lessons.replace_step(edited_step, (step.document_id, self.focusWidget()))

    def _populate_controls_menu(self, menu: QMenu) -> None:
        def set_controls(step: LessonStep, control_ids: Iterable[str]) -> None:
            self._lessons.replace_step(
                replace(step, controls=tuple(n for n in CONTROL_TITLES if n in set(control_ids)))
            )

        if not (step := self._lessons.current_step):
            return
        workspace = self._controller.workspace
        changed_parameters = [
            name
            for name in PARAMETER_SPECS
            if workspace.get_value(name) != workspace.get_trained_value(name)
        ]
        for text, control_ids in {
            "All": CONTROL_TITLES,
            "None": (),
            "Changed sliders": changed_parameters,
        }.items():
            add_action(menu, text, partial(set_controls, step, control_ids))
        menu.addSeparator()
        for name in filter(get_relevant_controls(workspace).__contains__, CONTROL_TITLES):
            action = add_action(
                menu, CONTROL_TITLES[name], partial(set_controls, step, set(step.controls) ^ {name})
            )
            action.setCheckable(True)
            action.setChecked(name in step.controls)

    def _update_widgets(self) -> None:
        lesson, step = self._lessons.lesson, self._lessons.current_step
        if not (lesson and step and self._lessons.is_editing):
            return
        kind, question = step.question and step.question.kind, step.question or Question("open", "")
        texts = {
            self._title_edit: lesson.title,
            self._task_edit: step.task,
            self._question_edit: question.text,
            self._name_edit: question.name,
            self._solution_edit: question.solution,
        }
        for line_edit, text in texts.items():
            if line_edit.text() != text:
                line_edit.setText(text)
        self._caption_edit.set_text(step.caption)
        if not self._choices_edit.hasFocus():
            self._choices_edit.set_text("\n".join(question.choices))
        for combo, value in (
            (self._kind_combo, kind),
            (self._correct_combo, question.correct_index),
            (self._goal_combo, question.goal),
            (self._measurement_combo, step.measurement),
        ):
            combo.select_value(value)
        with QSignalBlocker(self._row_count_box):
            self._row_count_box.setValue(step.min_row_count)
        self._row_count_box.setVisible(bool(step.measurement))
        self._hints_box.setChecked(step.hides_hints)
        self._reveals_box.setChecked(step.reveals_answer)
        self._solution_edit.setVisible(kind is not None)
        self._question_edit.setVisible(kind is not None)
        self._choices_edit.setVisible(kind == "prediction")
        self._correct_combo.setVisible(kind == "prediction")
        self._goal_combo.setVisible(kind == "goal")
        self._name_edit.setVisible(kind == "goal" and GOALS[question.goal].takes_name)
