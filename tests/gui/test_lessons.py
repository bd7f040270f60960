from dataclasses import replace

import pytest
from pypdf import PdfReader

from hnet_viewer.data.scene.items import Effects
from hnet_viewer.data.scene.scene import Scene
from hnet_viewer.engine.panels.layouts import get_layout, get_page_description, iter_panel_ids
from hnet_viewer.engine.state import model_library
from hnet_viewer.engine.teaching.curriculum import list_builtin_lessons, load_builtin_lesson
from hnet_viewer.engine.teaching.lessons import Lesson, LessonStep
from hnet_viewer.engine.teaching.questions import Question
from hnet_viewer.gui.panels.base import Panel
from hnet_viewer.gui.panels.image_panel import ImagePanel
from hnet_viewer.parameters import PARAMETER_SPECS
from tests.gui.driver import make_small_workspace, read_pixels


def get_displayed_text(driver, name):
    return driver.find_widget(name).get_document().toPlainText()


def read_pdf_text(path):
    return " ".join(" ".join(page.extract_text() for page in PdfReader(path).pages).split())


@pytest.fixture
def quiz_lesson(driver):
    start = driver.workspace
    questions = (
        Question("prediction", "How many?", ("Five", "Six"), 1),
        Question("goal", "Cause a false positive.", goal="false alarm"),
        Question("open", "Why?"),
    )
    steps = (
        LessonStep(start, f"Caption {n}", question=question) for n, question in enumerate(questions)
    )
    driver.window.lessons.open_lesson(Lesson("Quiz", tuple(steps)))
    driver.wait_until_idle()


def test_page_down_visits_all_lessons_legibly_in_presenter_mode(driver):
    driver.drag_slider("gamma1", 0.5, 0.2)
    original_gamma = driver.workspace.get_value("gamma1")
    lessons, visited = driver.window.lessons, []
    driver.trigger_menu("Lessons", "Contents")
    driver.window.presenter.set_enabled(True)
    driver.wait_until_idle()
    assert driver.find_widget("lesson_caption").font().pixelSize() >= 0.03 * 1080
    while (location := (lessons.lesson.builtin_key, lessons.step_index)) not in visited:
        if lessons.is_awaiting_prediction:
            assert not (driver.is_visible("stage") or driver.is_visible("lesson_caption"))
            driver.press_keys("PgDown")
        step, panel_area = lessons.current_step, driver.window.panel_area
        panels = [item for item in panel_area.findChildren(Panel) if item.isVisible()]
        covered_area = sum(
            item.content_rect.width() * item.content_rect.height() for item in panels
        )
        assert covered_area >= 0.4 * 1920 * 1080, location
        assert len(list(iter_panel_ids(get_layout(step.workspace)))) <= 3, location
        assert all(item.image for item in panels if isinstance(item, ImagePanel)), location
        assert {name for name in PARAMETER_SPECS if driver.is_visible(name)} == set(
            step.controls
        ) & set(PARAMETER_SPECS), location
        visited.append(location)
        driver.press_keys("PgDown")
    assert list(dict(visited)) == [
        key for key, item in list_builtin_lessons().items() if item.in_sequence
    ]
    driver.click_widget("lesson_close")
    assert driver.workspace.get_value("gamma1") == original_gamma


def test_a_step_restores_its_whole_screen(driver, quiz_lesson):
    driver.window.lessons.go_to_step(2)
    driver.wait_until_idle()
    before = driver.grab_pixels("stage")
    driver.press_keys("PgUp")
    driver.click_widget("detections", (372 / 512, 88 / 512))
    driver.double_click("layer2", (4, 0.5, 0.5))
    driver.drag_slider("gamma1", 0.5, 0.1)
    driver.open_tab("context")
    driver.click_widget("tool_brush")
    driver.press_keys("PgDown")
    driver.find_widget("lesson_answer").setFocus()
    assert (driver.grab_pixels("stage") == before).all()
    assert driver.controller.field_tools.tool == "move"


def answer_all_questions(driver):
    driver.click_widget("choice0")
    assert (
        get_displayed_text(driver, "lesson_caption") == "You said: Five. The answer: Six. Caption 0"
    )
    driver.press_keys("PgDown")
    assert "Not reached" in get_displayed_text(driver, "lesson_task")
    driver.drag_slider("theta3", 0.5, 0.03)
    driver.click_widget("theta3_reset")
    assert "✓" in get_displayed_text(driver, "lesson_task")
    driver.press_keys("PgDown")
    driver.replace_text("lesson_answer", "Because 2*3*4 <img src=x>\nand θ₃")


def test_answers_appear_in_the_report_but_not_in_the_handout(driver, quiz_lesson, tmp_path):
    answer_all_questions(driver)
    assert driver.window.lessons.lesson.steps[1].answer.workspace.get_value("theta3") < 0.1
    driver.stub_form_dialog(lambda: driver.find_widget("student").setText("Zoë <b>"))
    driver.stub_file_dialog(tmp_path / "report.pdf")
    driver.click_widget("lesson_report")
    report = read_pdf_text(tmp_path / "report.pdf")
    for phrase in (
        "Zoë <b>",
        "1 of 1 goals",
        "You said: Five",
        "2*3*4 <img src=x>",
        "6 of 6 detected",
    ):
        assert phrase in report
    driver.stub_file_dialog(tmp_path / "handout.pdf")
    driver.trigger_menu("Lessons", "handout")
    handout = read_pdf_text(tmp_path / "handout.pdf")
    assert all(phrase in handout for phrase in ("How many?", "(b) Six", "Why?", "Page 1"))
    assert not any(phrase in handout for phrase in ("Zoë", "You said", "Because", "Caption 0"))


def test_answers_survive_undo_and_a_crash(driver, quiz_lesson):
    answer_all_questions(driver)
    for _ in range(3):
        driver.controller.undo_edit()
    driver.window.autosave.flush_drafts()
    driver.window.services.write_queue.wait_until_empty()
    (autosave_path,) = (model_library.get_data_directory() / "unsaved").glob("*/*.hlesson")
    first, second, third = (step.answer for step in Lesson.load(autosave_path).steps)
    assert (first.text, bool(second.workspace), third.text[:7]) == ("Five", True, "Because")


def test_answers_survive_undoing_past_an_earlier_visit_and_ctrl_s_saves_them(
    launch_window, tmp_path
):
    driver = launch_window(make_small_workspace())
    lessons = driver.window.lessons
    steps = [LessonStep(driver.workspace, question=Question("open", "Why?")) for _ in range(3)]
    lessons.open_lesson(Lesson("Lab", tuple(steps)))
    driver.replace_text("lesson_answer", "first")
    driver.click_widget("lesson_close")
    driver.trigger_menu("Unsaved work", "Lab")
    for text in ("second", "third"):
        driver.press_keys("PgDown")
        driver.replace_text("lesson_answer", text)
    for _ in range(7):
        driver.controller.undo_edit()
    assert not lessons.lesson and "Unsaved work" in driver.window.statusBar().currentMessage()
    assert not driver.window.autosave.find_unwritten_drafts()
    (autosave,) = (model_library.get_data_directory() / "unsaved").glob("*/*.hlesson")
    autosaved = Lesson.load(autosave)
    driver.controller.redo_edit()
    driver.stub_file_dialog(tmp_path / "answers")
    driver.press_keys("Ctrl+S")
    assert not driver.window.isWindowModified()
    for lesson in (autosaved, Lesson.load(tmp_path / "answers.hlesson")):
        assert [step.answer.text for step in lesson.steps] == ["first", "second", "third"]


def test_lesson_is_created_saved_and_opened(driver, tmp_path):
    caption = '<a href="x">First</a> & *best*\nS_{1}^{2}'
    driver.trigger_menu("Lessons", "Make a lesson")
    driver.replace_text("lesson_caption_text", caption)
    driver.drag_slider("sigma1", 0.5, 1)
    driver.press_keys("Ctrl+2")
    driver.click_widget("lesson_capture")
    driver.replace_text("lesson_caption_text", "Second")
    driver.trigger_menu("lesson_controls", "Changed sliders")
    driver.select_option("question_kind", "goal")
    driver.enter_text("question_text", "Lose the duck")
    driver.select_option("question_goal", "not detected")
    driver.enter_text("question_name", "duck")
    driver.stub_file_dialog(tmp_path / "mine.hlesson")
    driver.click_widget("lesson_close")
    driver.trigger_menu("Unsaved work", "My lesson")
    driver.click_widget("lesson_edit")
    driver.click_widget("lesson_save")
    driver.click_widget("lesson_close")
    assert not driver.is_visible("lesson")

    driver.open_file(tmp_path / "mine.hlesson")
    assert get_displayed_text(driver, "lesson_caption") == '<a href="x">First</a> & best\nS12'
    assert driver.workspace.get_value("sigma1") == driver.workspace.get_trained_value("sigma1")
    driver.press_keys("PgDown")
    assert driver.is_visible("response2")
    assert [name for name in PARAMETER_SPECS if driver.is_visible(name)] == ["sigma1"]
    assert driver.window.lessons.current_step.question == Question(
        "goal", "Lose the duck", goal="lost", name="duck"
    )


def test_steps_have_thumbnails_and_are_reordered_duplicated_and_deleted_undoably(
    driver, quiz_lesson
):
    def get_step_order():
        return "".join(step.caption[-1] for step in driver.window.lessons.lesson.steps)

    driver.click_widget("lesson_edit")
    icon = driver.find_widget("lesson_steps").item(2).icon
    driver.wait_until(lambda: read_pixels(icon().pixmap(64).toImage()).std() > 0)
    orders = [get_step_order()]
    for name in ("lesson_down", "lesson_duplicate", "lesson_down", "lesson_delete"):
        driver.click_widget(name)
        orders.append(get_step_order())
    assert orders == ["012", "102", "1002", "1020", "102"]
    while orders.pop() and orders:
        driver.controller.undo_edit()
        assert get_step_order() == orders[-1]


def test_a_captured_step_keeps_its_plots_its_models_name_and_its_comparison(driver, tmp_path):
    driver.press_keys("Ctrl+9")
    driver.trigger_menu("Lessons", "Make a lesson")
    rows = driver.workspace.view_state.sweep.rows
    driver.press_keys("Ctrl+P")
    driver.drag_slider("sigma1", 0.5, 1)
    driver.click_widget("lesson_capture")
    driver.stub_file_dialog(tmp_path / "mine.hlesson")
    driver.click_widget("lesson_save")
    driver.window.documents.open_path(tmp_path / "mine.hlesson")
    driver.wait_until_idle()
    assert driver.workspace.view_state.sweep.rows == rows
    assert driver.find_widget("models").currentText().startswith("Robust")
    driver.press_keys("PgDown")
    assert get_page_description(driver.workspace).count(",") == 0


@pytest.mark.parametrize("key", ["tour", "lab"])
def test_builtin_lesson_round_trips_through_a_file(key, tmp_path):
    (lesson := load_builtin_lesson(key)).save(tmp_path / "copy.hlesson")
    for step, loaded in zip(
        lesson.steps, Lesson.load(tmp_path / "copy.hlesson").steps, strict=True
    ):
        assert (step.caption, step.question, step.workspace.view_state) == (
            loaded.caption,
            loaded.question,
            loaded.workspace.view_state,
        )


def test_paging_undo_and_reopening_add_one_thumbnail_per_image(launch_window, tmp_path):
    driver = launch_window(make_small_workspace())
    first, gallery, models = driver.workspace, *map(driver.find_widget, ("inputs", "models"))
    noisy = first.with_input(replace(first.scene, effects=Effects(noise=0.1)))
    other = first.with_new_scene(Scene(first.scene.background + 0.5, name=first.scene.name))
    Lesson("Images", tuple(map(LessonStep, (first, noisy, other)))).save(tmp_path / "a.hlesson")
    first.save(tmp_path / "a.hnet")
    driver.open_file(tmp_path / "a.hnet")
    expected_counts = gallery.count() + 1, models.count()
    for _ in range(2):
        driver.open_file(tmp_path / "a.hlesson")
        for keys in ("PgDown", "PgDown", "PgUp", "Ctrl+Z"):
            driver.press_keys(keys)
        assert gallery.currentRow() == gallery.count() - 1
        driver.open_file(tmp_path / "a.hnet")
        assert (gallery.count(), models.count()) == expected_counts
