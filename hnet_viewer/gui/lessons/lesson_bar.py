"""The bar that displays a lesson step's text, and the prompt for prediction questions."""

from collections.abc import Callable
from functools import partial
from itertools import zip_longest

from PyQt6.QtCore import Qt
from PyQt6.QtWidgets import QFrame, QLineEdit, QWidget

from hnet_viewer.engine.teaching.curriculum import list_builtin_lessons
from hnet_viewer.engine.teaching.questions import MAX_CHOICES, MAX_TEXT_LENGTH, format_feedback
from hnet_viewer.gui import theme
from hnet_viewer.gui.controllers.lessons import LessonController
from hnet_viewer.gui.lessons.solution_prompt import confirm_showing_solutions
from hnet_viewer.gui.main_window.presenter import PresenterMode
from hnet_viewer.gui.widgets.basic import (
    LimitedTextEdit,
    create_button,
    create_icon_button,
    create_label,
    name_widget,
)
from hnet_viewer.gui.widgets.layouts import create_column, create_row, make_shrinkable, wrap_layout
from hnet_viewer.gui.widgets.markup_label import MarkupLabel


class LessonBar(QFrame):
    """Caption, task and question of the current step, with navigation and the step editor."""

    def __init__(
        self,
        lessons: LessonController,
        presenter: PresenterMode,
        editor: QWidget,
        on_export_report: Callable[[], object],
    ) -> None:
        super().__init__()
        name_widget(self, "lesson", "Lesson")
        self._lessons, self._presenter, self._editor = lessons, presenter, editor
        self.setBackgroundRole(theme.ColorRole.Base)
        self.setAutoFillBackground(True)
        self._title_label = make_shrinkable(create_label(muted=True))
        self._counter_label = create_label(muted=True)
        self._caption_label = MarkupLabel("lesson_caption", "Caption")
        self._task_label = MarkupLabel("lesson_task", "Task or question")
        self._task_label.setForegroundRole(theme.ColorRole.BrightText)
        self._answer_box = LimitedTextEdit(
            "lesson_answer", "Your answer", lessons.submit_answer, 2, MAX_TEXT_LENGTH
        )
        self._back_button = create_button(
            "lesson_back", "‹ Back", partial(lessons.advance_step, -1), "Page Up"
        )
        self._next_button = create_button(
            "lesson_next", "Next ›", partial(lessons.advance_step, 1), "Page Down"
        )
        theme.highlight_button(self._next_button)
        self._report_button = create_button(
            "lesson_report",
            "Your report…",
            on_export_report,
            "Your answers and screenshots, as a PDF",
        )
        self._restart_button = create_button(
            "lesson_restart",
            "Start again",
            lessons.restart_step,
            "Show this step's initial screen. Your answers are kept.",
        )
        self._edit_button = create_icon_button(
            "lesson_edit", "Edit this lesson", "pencil-outline", self._toggle_editing
        )
        self._edit_button.setCheckable(True)
        close_button = create_icon_button(
            "lesson_close", "Close the lesson", "close", lessons.close_lesson
        )
        heading = create_row(
            (self._title_label, 1),
            self._restart_button,
            self._report_button,
            self._counter_label,
            self._back_button,
            self._next_button,
            self._edit_button,
            close_button,
        )
        self.text_area = wrap_layout(
            create_column(self._caption_label, self._task_label, self._answer_box, spacing=2)
        )
        layout = create_column(heading, self.text_area, editor, spacing=2)
        layout.setContentsMargins(12, 3, 8, 6)
        self.setLayout(layout)
        lessons.changed.connect(self._update_widgets)
        presenter.changed.connect(self._update_widgets)
        self.hide()

    def _toggle_editing(self) -> None:
        lessons = self._lessons
        lessons.set_editing(not lessons.is_editing and confirm_showing_solutions(self, lessons))

    def _update_widgets(self) -> None:
        lessons = self._lessons
        lesson, step = lessons.lesson, lessons.current_step
        self.setVisible(lesson is not None)
        if not (lesson and step):
            return
        question, is_last = step.question, lessons.step_index == len(lesson.steps) - 1
        next_chapter = lessons.find_adjacent_chapter(1) if is_last else None
        self._title_label.setText(lesson.title)
        self._counter_label.setText(f"{lessons.step_index + 1} of {len(lesson.steps)}")
        self._back_button.setEnabled(bool(lessons.step_index or lessons.find_adjacent_chapter(-1)))
        self._next_button.setEnabled(
            bool(next_chapter or lessons.is_awaiting_prediction or not is_last)
        )
        next_text = f"{list_builtin_lessons()[next_chapter].title} ›" if next_chapter else "Next ›"
        self._next_button.setText("Reveal ›" if lessons.is_awaiting_prediction else next_text)
        self._report_button.setVisible(
            any(other.answer for other in lesson.steps) and not self._presenter.is_enabled
        )
        self._restart_button.setVisible(step.is_resumable and not lessons.is_editing)
        self._edit_button.setChecked(lessons.is_editing)
        self._editor.setVisible(lessons.is_editing)
        self.text_area.setVisible(not (lessons.is_editing or lessons.is_awaiting_prediction))
        caption, lines = step.caption, [f"Try it: {step.task}"] if step.task else []
        if question and question.kind == "prediction":
            caption = f"{format_feedback(question, step.answer)} {caption}"
        elif question and question.kind == "goal":
            lines.append(f"Goal: {question.text} **{format_feedback(question, step.answer)}**")
        elif question:
            lines.append(question.text)
        for text_label, text in (
            (self._caption_label, caption),
            (self._task_label, " ".join(lines)),
        ):
            text_label.set_markup(text)
            text_label.setVisible(bool(text))
            theme.set_font_size(text_label, self._presenter.caption_font_size)
        self._answer_box.setVisible(
            bool(question and question.kind == "open") and not self._presenter.is_enabled
        )
        self._answer_box.set_text(step.answer.text if step.answer else "")


class PredictionPrompt(QWidget):
    """Question that replaces the panel area until the user has made a prediction."""

    def __init__(self, lessons: LessonController, presenter: PresenterMode) -> None:
        super().__init__()
        name_widget(self, "curtain", "Predict")
        self._lessons, self._presenter = lessons, presenter
        self._question_label = MarkupLabel("prediction", "Question")
        self._choice_buttons = [
            name_widget(
                create_button("", "", partial(self._submit_choice, n)),
                f"choice{n}",
                f"Choice {n + 1}",
            )
            for n in range(MAX_CHOICES)
        ]
        self._choice_labels = [
            MarkupLabel(f"choice{n}_text", "", is_centered=True) for n in range(MAX_CHOICES)
        ]
        for choice_button, choice_label in zip(
            self._choice_buttons, self._choice_labels, strict=True
        ):
            choice_label.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
            choice_button.setLayout(create_row(choice_label))
        self._prediction_edit = name_widget(QLineEdit(), "prediction_text", "Your prediction")
        self._prediction_edit.setPlaceholderText("Type your prediction, and press Enter")
        self._prediction_edit.setMaxLength(MAX_TEXT_LENGTH)
        self._prediction_edit.returnPressed.connect(
            lambda: lessons.submit_prediction(self._prediction_edit.text())
        )
        hint = create_label("Predict first. Page Down shows the answer.", muted=True)
        center_column = create_column(
            None,
            hint,
            self._question_label,
            *self._choice_buttons,
            self._prediction_edit,
            None,
            spacing=14,
        )
        self.setLayout(create_row(None, (center_column, 4), None))
        lessons.changed.connect(self._update_widgets)
        presenter.changed.connect(self._update_widgets)
        self.hide()

    def _submit_choice(self, index: int) -> None:
        if (step := self._lessons.current_step) and step.question:
            self._lessons.submit_prediction(step.question.choices[index])

    def _update_widgets(self) -> None:
        step, font_size = self._lessons.current_step, self._presenter.caption_font_size
        self.setVisible(self._lessons.is_awaiting_prediction)
        if not (step and step.question and self._lessons.is_awaiting_prediction):
            return
        self._question_label.set_markup(step.question.text)
        theme.set_font_size(self._question_label, round(1.5 * font_size))
        for choice_button, choice_label, text in zip_longest(
            self._choice_buttons, self._choice_labels, step.question.choices
        ):
            choice_button.setVisible(text is not None)
            choice_button.setAccessibleDescription(text or "")
            choice_button.setMinimumHeight(round(2.6 * font_size))
            choice_label.set_markup(text or "")
            theme.set_font_size(choice_label, round(1.15 * font_size))
        self._prediction_edit.setVisible(not step.question.choices)
        self._prediction_edit.clear()
        theme.set_font_size(self._prediction_edit, font_size)
