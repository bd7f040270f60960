"""The menu bar with its commands and keyboard shortcuts, and the panels' context menu."""

from collections.abc import Callable
from functools import partial

from PyQt6.QtGui import QAction, QKeySequence
from PyQt6.QtWidgets import QApplication, QMenu

from hnet_viewer.display.tiles import NO_ZOOM
from hnet_viewer.engine.panels.ablation import toggle_plane_ablation
from hnet_viewer.engine.paper_figures import PAPER_FIGURES
from hnet_viewer.engine.state.selection import PlaneCell
from hnet_viewer.engine.teaching.curriculum import list_builtin_lessons
from hnet_viewer.engine.teaching.handouts import HandoutKind
from hnet_viewer.engine.teaching.presets import Preset, load_presets
from hnet_viewer.engine.workspace import Workspace
from hnet_viewer.gui import theme
from hnet_viewer.gui.controllers.documents import describe_draft, get_recent_files
from hnet_viewer.gui.controllers.workspace import WorkspaceController
from hnet_viewer.gui.controls.comparison import set_baseline
from hnet_viewer.gui.controls.input_gallery import populate_camera_menu
from hnet_viewer.gui.controls.training_data import prompt_training_dataset
from hnet_viewer.gui.main_window.actions import WindowActions
from hnet_viewer.gui.main_window.help_dialogs import (
    show_about_dialog,
    show_glossary_dialog,
    show_shortcuts_dialog,
)
from hnet_viewer.gui.main_window.tabs import TAB_TITLES, populate_panels_menu, toggle_panel
from hnet_viewer.gui.settings import open_settings
from hnet_viewer.gui.widgets import dialogs
from hnet_viewer.gui.widgets.basic import add_action, elide_menu_text, populate_on_show
from hnet_viewer.parameters import PARAMETER_SPECS

type MenuCommand = tuple[str, str, str, Callable[[], object]]
"""A menu entry: (command id, text, space-separated shortcuts, callback)."""


def build_menus(actions: WindowActions) -> dict[str, QAction]:
    """Populate the menu bar, and return its actions by command id."""
    commands: dict[str, QAction] = {}
    window, services, presenter = actions.window, actions.services, actions.presenter
    documents, exporter = actions.documents, actions.exporter
    controller, inputs = services.controller, services.inputs
    trainer, lessons = services.trainer, services.lessons
    tab_commands: list[MenuCommand] = [
        (f"tab_{tab}", title, f"Ctrl+{n}", partial(controller.show_tab, tab))
        for n, (tab, title) in enumerate(TAB_TITLES.items(), 1)
        if tab != "custom"
    ]
    sweep_command: MenuCommand = (
        "tab_sweep",
        "Sweep",
        "Ctrl+9",
        partial(controller.show_tab, "experiments", "sweep"),
    )

    def show_shortcuts() -> None:
        tab_ids = {command_id for command_id, *_ in tab_commands}
        show_shortcuts_dialog(window, (commands[key] for key in commands if key not in tab_ids))

    def create_menu(title: str, *entries: MenuCommand | QMenu | None) -> QMenu:
        new_menu = QMenu(title, window)
        for entry in entries:
            if entry is None:
                new_menu.addSeparator()
            elif isinstance(entry, QMenu):
                new_menu.addMenu(entry)
            else:
                command_id, text, shortcuts, callback = entry
                action = commands[command_id] = add_action(
                    new_menu, text, callback, name=f"command_{command_id}"
                )
                action.setShortcuts([QKeySequence(key) for key in shortcuts.split()])
        return new_menu

    def create_dynamic_menu(title: str, populate: Callable[[QMenu], None]) -> QMenu:
        return populate_on_show(QMenu(title, window), populate)

    panels_menu = create_dynamic_menu("Side &by side", partial(populate_panels_menu, controller))
    presets_menu = create_dynamic_menu("&Presets", partial(_populate_presets_menu, actions))
    # fmt: off
    export_menu = create_menu(
        "&Export",
        ("export_figure", "This &view as PNG, SVG or PDF…", "Ctrl+E", exporter.export_figure),
        create_dynamic_menu("Chart or table &data as CSV", partial(_populate_data_menu, actions)),
        create_menu(
            "&Figures of the papers",
            *((f"figure_{name}", f"{figure.reference}: {figure.title}…", "",
               partial(exporter.export_paper_figure, name))
              for name, figure in PAPER_FIGURES.items()),
        ),
        ("export_planes", "The &planes as .npz…", "", exporter.export_planes),
        ("export_sheet", "Printable sheet of the built-in &objects…", "",
         exporter.export_object_sheet),
        None,
        ("record", "Start or stop &recording the panels…", "Ctrl+Shift+R",
         exporter.videos.toggle_recording),
        ("export_context", "The &context timeline as a video…", "",
         exporter.videos.export_context_video),
        ("export_learning", "The &learning process as a video…", "",
         exporter.videos.export_learning_video),
        ("export_sweep", "The &sweep as a video…", "", exporter.videos.export_sweep_video),
    )
    menus = (
        create_menu(
            "&File",
            ("open", "&Open…", "Ctrl+O", documents.prompt_open),
            create_dynamic_menu("Open &recent", partial(_populate_recent_menu, actions)),
            create_dynamic_menu("&Unsaved work", partial(_populate_drafts_menu, actions)),
            create_dynamic_menu("Use a &camera", partial(populate_camera_menu, inputs)),
            ("freeze", "&Pause or resume the video", "F", inputs.toggle_paused),
            ("new_scene", "&New random scene", "Ctrl+N", inputs.show_new_scene),
            None,
            ("save", "", "Ctrl+S", documents.save_document),
            ("save_as", "", "Ctrl+Shift+S", partial(documents.save_document, False)),
            ("save_step", "Save this step as a &workspace…", "",
             partial(documents.save_workspace, False)),
            ("save_model", "Save &model…", "", documents.save_model),
            export_menu,
            None,
            ("quit", "&Quit", "Ctrl+Q", window.close),
        ),
        create_menu(
            "&Edit",
            ("undo", "&Undo", "Ctrl+Z", controller.undo_edit),
            ("redo", "&Redo", "Ctrl+Shift+Z Ctrl+Y", controller.redo_edit),
            None,
            ("copy", "&Copy this view", "Ctrl+Shift+C", exporter.copy_figure),
            ("paste", "&Paste an image", "Ctrl+V", partial(_paste_from_clipboard, actions)),
            ("pin", "Set as &baseline (A)", "Ctrl+P", partial(set_baseline, controller)),
        ),
        create_menu(
            "&View",
            *tab_commands,
            sweep_command,
            panels_menu,
            None,
            ("next", "Next lesson step or page", "PgDown", lambda: actions.advance_page(1)),
            ("previous", "Previous lesson step or page", "PgUp", lambda: actions.advance_page(-1)),
            ("reset_zoom", "Reset the &zoom", "0",
             lambda: controller.update_view(zoom=NO_ZOOM, context_zoom=NO_ZOOM, probe_zoom=None)),
            ("back_out", "Cancel or go back", "Esc", actions.handle_escape),
            None,
            ("presenter", "&Presenter mode", "Ctrl+Shift+P F5",
             lambda: presenter.set_enabled(not presenter.is_enabled)),
            ("spotlight", "Spotli&ght on the pointer", "L", presenter.toggle_spotlight),
            ("larger", "L&arger text", "Ctrl++ Ctrl+=", lambda: presenter.adjust_font_size(1)),
            ("smaller", "S&maller text", "Ctrl+-", lambda: presenter.adjust_font_size(-1)),
            ("theme", "&Light or dark theme", "Ctrl+L", partial(_toggle_theme, actions)),
        ),
        create_menu(
            "&Model",
            presets_menu,
            ("reset_sliders", "Reset all &sliders", "Ctrl+0", partial(_reset_sliders, controller)),
            ("mute", "&Ablate or restore the selected plane", "M",
             partial(_toggle_selected_plane_ablation, controller)),
            None,
            ("refit", "&Refit", "Ctrl+R", services.refitter.refit_model),
            ("teach", "&Teach an object…", "Ctrl+T",
             actions.teaching_controls.start_box_selection),
            ("train_own", "Train on a &folder…", "",
             partial(prompt_training_dataset, window, services, False)),
            ("train_coil", "Train on &COIL-20…", "",
             partial(trainer.load_training_objects, "coil-20")),
        ),
        create_menu(
            "&Play",
            ("play", "&Play or pause", "P", actions.toggle_playback),
            ("step", "&Step forward", ".", lambda: actions.step_playback(1)),
            ("step_back", "Step &back", ",", lambda: actions.step_playback(-1)),
            ("replay", "&Replay the context", "R", controller.restart_field),
        ),
        create_menu(
            "&Lessons",
            *((f"lesson_{key}", chapter.title, "", partial(lessons.open_chapter, key))
              for key, chapter in list_builtin_lessons().items()),
            None,
            ("open_lesson", "&Open a lesson…", "",
             partial(documents.prompt_open, dialogs.LESSON_FILTER)),
            ("make_lesson", "&Make a lesson from this screen", "", lessons.create_lesson),
            ("save_lesson", "&Save the lesson and answers…", "", documents.save_lesson),
            ("handout", "Lesson &handout as PDF…", "", exporter.export_handout),
            ("handout_answers", "Lesson handout with &answers as PDF…", "",
             partial(exporter.export_handout, HandoutKind.LECTURER)),
            create_menu(
                "&Whole course as PDF",
                ("course_handout", "&Handout…", "", exporter.export_course_handout),
                ("course_answers", "Handout with &answers…", "",
                 partial(exporter.export_course_handout, HandoutKind.LECTURER)),
            ),
            ("report", "Your &report as PDF…", "", exporter.export_report),
            ("leave_lesson", "&Close the lesson", "", lessons.close_lesson),
        ),
        create_menu(
            "&Help",
            ("keys", "&Keyboard shortcuts", "Ctrl+K F1", show_shortcuts),
            ("glossary", "&Glossary", "", partial(show_glossary_dialog, window)),
            ("about", "&About", "", partial(show_about_dialog, window)),
        ),
    )
    # fmt: on
    if menu_bar := window.menuBar():
        for menu in menus:
            menu_bar.addMenu(menu)

    def update_save_commands(is_lesson: bool) -> None:
        document = "lesson and answers" if is_lesson else "workspace"
        commands["save"].setText(f"&Save {document}")
        commands["save_as"].setText(f"Save {document} &as…")
        commands["save_step"].setVisible(is_lesson)

    controller.observe_value(lambda _: bool(controller.lesson_progress), update_save_commands)
    commands["presenter"].setCheckable(True)
    presenter.changed.connect(lambda: commands["presenter"].setChecked(presenter.is_enabled))
    conditions: dict[str, Callable[[Workspace], bool]] = {
        "undo": lambda _: bool(controller.undo_stack.undo_states),
        "redo": lambda _: bool(controller.undo_stack.redo_states),
        "mute": lambda workspace: (
            isinstance(workspace.view_state.selection, PlaneCell) and not controller.hides_hints
        ),
        "handout_answers": lambda _: bool(
            controller.lesson_progress and not controller.hides_hints
        ),
        # Each of these leaves the step's screen, or can solve its exercise at once.
        **dict.fromkeys(
            (*(entry[0] for entry in (*tab_commands, sweep_command)), "pin", "refit", "new_scene"),
            lambda _: not controller.hides_hints,
        ),
        "export_sweep": lambda workspace: bool(
            (sweep := workspace.view_state.sweep) and sweep.has_images
        ),
        **dict.fromkeys(
            ("save_lesson", "handout", "report", "leave_lesson"),
            lambda _: bool(controller.lesson_progress),
        ),
    }
    for command_id, is_enabled in conditions.items():
        controller.observe_value(is_enabled, commands[command_id].setEnabled)
    for menu in (panels_menu, presets_menu):
        controller.observe_value(lambda _: controller.hides_hints, menu.setDisabled)
    return commands


def build_panel_menu(actions: WindowActions, panel_id: str) -> QMenu:
    """Create the context menu for `panel_id`, and delete any previous panel menu."""
    controller, menu = actions.services.controller, QMenu(actions.window)
    view_state = controller.workspace.view_state
    is_maximized = view_state.maximized_panel == panel_id
    add_action(
        menu,
        "Restore the layout" if is_maximized else "Maximize",
        lambda: controller.update_view(maximized_panel=None if is_maximized else panel_id),
    )
    toggle_text = (
        "Remove from Side by side" if panel_id in view_state.panels else "Add to Side by side"
    )
    add_action(menu, toggle_text, partial(toggle_panel, controller, panel_id))
    menu.addSeparator()
    add_action(menu, "Copy this panel", partial(actions.exporter.copy_figure, panel_id))
    add_action(menu, "Export this panel…", partial(actions.exporter.export_figure, panel_id))
    for panel in actions.exporter.list_data_panels():
        if panel.spec.id == panel_id:
            export_data = partial(actions.exporter.export_panel_data, panel)
            add_action(menu, "Export the data as CSV…", export_data)
    menu.setObjectName("panel_menu")
    for old_menu in actions.window.findChildren(QMenu, "panel_menu"):
        if old_menu is not menu:
            old_menu.deleteLater()
    return menu


def _populate_data_menu(actions: WindowActions, menu: QMenu) -> None:
    for panel in actions.exporter.list_data_panels():
        text = f"{elide_menu_text(panel.title, 60)}…"
        add_action(menu, text, partial(actions.exporter.export_panel_data, panel))
    if menu.isEmpty():
        _add_heading(menu, "This page has no chart or table")


def _populate_recent_menu(actions: WindowActions, menu: QMenu) -> None:
    for path in get_recent_files():
        add_action(menu, elide_menu_text(path.name, 60), partial(actions.documents.open_path, path))
    if menu.isEmpty():
        _add_heading(menu, "No recent files")


def _populate_drafts_menu(actions: WindowActions, menu: QMenu) -> None:
    for draft in reversed(actions.services.controller.dirty_tracker.dirty_documents):
        add_action(
            menu,
            elide_menu_text(describe_draft(draft), 60),
            partial(actions.documents.resume_draft, draft),
        )
    for recording in actions.services.inputs.unlearned_recordings:
        text = elide_menu_text(f"the recording from {recording.source_name}", 60)
        add_action(menu, text, partial(actions.teaching_controls.teach_recording, recording))
    if actions.autosave.has_recoverable_files:
        add_action(menu, "From an earlier session…", actions.offer_autosave_recovery)
    if menu.isEmpty():
        _add_heading(menu, "No unsaved work")


def _populate_presets_menu(actions: WindowActions, menu: QMenu) -> None:
    def apply_preset(preset: Preset) -> None:
        controller = actions.services.controller
        controller.apply_edit(preset.apply_to(controller.workspace))
        actions.message_bar.show_message(f"{preset.name}. {preset.description}")

    for is_recommended, heading in ((True, "Recommended"), (False, "Failure cases")):
        menu.addSeparator()
        _add_heading(menu, heading)
        for preset in load_presets():
            if preset.is_recommended == is_recommended:
                add_action(menu, preset.name, partial(apply_preset, preset)).setToolTip(
                    preset.description
                )


def _add_heading(menu: QMenu, text: str) -> None:
    """Add a disabled item as a heading, since native macOS menus omit section titles."""
    add_action(menu, text, lambda: None).setEnabled(False)


def _paste_from_clipboard(actions: WindowActions) -> None:
    if clipboard := QApplication.clipboard():
        actions.documents.open_mime_data(clipboard.mimeData())


def _toggle_theme(actions: WindowActions) -> None:
    """Switch between the light and dark themes, and save the choice in the settings."""
    is_dark = actions.window.palette().window().color().lightness() > 127
    theme.apply_palette(is_dark)
    open_settings().setValue("dark", is_dark)


def _reset_sliders(controller: WorkspaceController) -> None:
    """Reset every parameter, visible or not."""
    values = {name: controller.get_reset_value(name) for name in PARAMETER_SPECS}
    controller.apply_edit(controller.workspace.with_values(**values))


def _toggle_selected_plane_ablation(controller: WorkspaceController) -> None:
    if isinstance(selection := controller.workspace.view_state.selection, PlaneCell):
        toggle_plane_ablation(controller, selection.plane)
