"""The `render` command."""

from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from dataclasses import replace
from pathlib import Path
from typing import cast

from hnet_viewer.cli.common import figures, flags
from hnet_viewer.cli.common.checks import check_outputs, check_qt
from hnet_viewer.data.scene.scene import Scene
from hnet_viewer.engine.figure_options import FIGURE_FORMATS
from hnet_viewer.engine.figures import create_view_figure
from hnet_viewer.engine.panels.layouts import TABS, get_displayed_page
from hnet_viewer.engine.panels.registry import find_panel_spec, list_panel_specs
from hnet_viewer.engine.paper_figures import PAPER_FIGURES
from hnet_viewer.engine.pipeline.executor import compute_converged_snapshot
from hnet_viewer.engine.state.file_loading import load_file
from hnet_viewer.engine.state.scenes import switch_model
from hnet_viewer.engine.state.view_state import Tab, ViewState
from hnet_viewer.engine.teaching.curriculum import (
    list_builtin_lessons,
    load_builtin_lesson,
    load_course,
)
from hnet_viewer.engine.teaching.handouts import HandoutKind
from hnet_viewer.engine.teaching.lessons import Lesson
from hnet_viewer.engine.workspace import Workspace
from hnet_viewer.errors import InputError
from hnet_viewer.network.model import Model
from hnet_viewer.parameters import PARAMETER_SPECS
from hnet_viewer.progress import show_progress_bar
from hnet_viewer.storage.format2_names import MOVED_PAGES
lazy from hnet_viewer.gui import launch

DESCRIPTION = "Export a workspace as a figure, or a lesson as a handout."
_VIEWS: dict[str, dict[str, tuple[str, str]]] = {
    tab: {page: (tab, page) for page in pages} for tab, pages in TABS.items()
}
"""The (tab, page) by `--view` and `--page`. The first is the default of `--view`."""
for _view, _pages in MOVED_PAGES.items():  # Released names keep their pages and their default.
    _VIEWS[_view] = _pages | _VIEWS.get(_view, {})


def add_arguments(parser: ArgumentParser) -> None:
    """Add the arguments of the `render` command to `parser`."""
    add = parser.add_argument
    add(
        "workspace",
        nargs="?",
        type=Path,
        metavar="WORKSPACE",
        help="a workspace, image, model or lesson file, a built-in lesson's name, or 'course'",
    )
    add("-o", "--output", type=Path, required=True, metavar="FIGURE", help=".png, .svg or .pdf")
    add("--view", type=str.lower, choices=_VIEWS, help="the tab; default: the workspace's")
    add("--page", help="a page of the tab; default: its first")
    add("--panels", nargs="+", metavar="PANEL", help="up to 4 panel ids, shown instead of a tab")
    add(
        "--figure",
        type=str.lower,
        choices=PAPER_FIGURES,
        help="a figure of the papers, at a size of its own, instead of a tab",
    )
    add(
        "--caption",
        action=BooleanOptionalAction,
        help="add the model, parameters, data and seed; default: only with --figure",
    )
    add(
        "--answers",
        action="store_true",
        default=None,
        help="the lecturer's handout, with every answer and figure; default: the students'",
    )
    figures.add_figure_flags(parser, has_format_flag=False)
    flags.add_model_flag(parser)
    flags.add_parameter_flags(parser, PARAMETER_SPECS)


def run_command(arguments: Namespace) -> None:
    """Render a workspace as a figure, or a lesson as a PDF handout, to `arguments.output`."""
    check_outputs([arguments.output], FIGURE_FORMATS, [arguments.workspace, arguments.model])
    options = figures.parse_figure_options(arguments, bool(arguments.caption))
    document = _load_document(arguments.workspace)
    if isinstance(document, list):
        figure_flags = (
            "view",
            "page",
            "panels",
            "figure",
            "size",
            "theme",
            "caption",
            "model",
            *PARAMETER_SPECS,
        )
        flags.warn_about_ignored_flags(arguments, figure_flags, "not used for a lesson's handout")
        kind = HandoutKind.LECTURER if arguments.answers else HandoutKind.STUDENT
        return _write_handout(document, arguments.output, kind)
    flags.warn_about_ignored_flags(arguments, ("answers",), "used only for a lesson's handout")
    workspace = flags.apply_overrides(document, arguments)
    if arguments.figure:
        return _write_paper_figure(workspace, arguments)
    workspace = replace(workspace, view_state=_build_view_state(workspace, arguments))
    playback = replace(workspace.playback, target_iteration=None)
    if playback.start is None or workspace.context != document.context:
        playback = replace(playback, start=compute_converged_snapshot(workspace))
    check_qt()
    return launch.render_figure(
        create_view_figure(replace(workspace, playback=playback)), arguments.output, options
    )


def _build_view_state(workspace: Workspace, arguments: Namespace) -> ViewState:
    """Return the view state of `workspace` with `--view`, `--page` and `--panels` applied."""
    view_state = workspace.view_state
    current = get_displayed_page(workspace)
    view = arguments.view or current[0]
    pages = _VIEWS[view]
    if arguments.page and arguments.page not in pages:
        expected = f"one of {', '.join(pages)}" if any(pages) else "omitted"
        raise InputError(f"--page must be {expected} for the {view} tab, got {arguments.page!r}")
    if arguments.page or current not in pages.values():
        tab, page = pages[arguments.page or next(iter(pages))]
        view_state = replace(view_state, tab=cast("Tab", tab), page=page, maximized_panel=None)
    if arguments.panels:
        if unknown := [name for name in arguments.panels if not find_panel_spec(name)]:
            valid_ids = ", ".join(sorted(spec.id for spec in list_panel_specs()))
            raise InputError(f"--panels must be among {valid_ids}, got {unknown[0]!r}")
        view_state = replace(
            view_state,
            tab="custom",
            panels=tuple(dict.fromkeys(arguments.panels)),
            maximized_panel=None,
        )
    if (view_state.tab, view_state.page) == ("experiments", "compare") and not workspace.baseline:
        raise InputError("--view compare requires a workspace with a baseline (A)")
    return view_state


def _write_paper_figure(workspace: Workspace, arguments: Namespace) -> None:
    flags.warn_about_ignored_flags(arguments, ("view", "page", "panels"), "not used with --figure")
    paper_figure, has_caption = PAPER_FIGURES[arguments.figure], arguments.caption is not False
    options = figures.parse_figure_options(arguments, has_caption, paper_figure.default_size)
    check_qt()
    launch.render_figure(paper_figure.create_figure(workspace), arguments.output, options)


def _write_handout(lessons: list[Lesson], path: Path, kind: HandoutKind) -> None:
    if path.suffix.lower() != ".pdf":
        raise InputError(f"{path}: a lesson's handout must end in .pdf, got {path.suffix!r}")
    check_qt()
    with show_progress_bar() as progress:
        launch.render_lessons(lessons, path, kind, progress)


def _load_document(path: Path | None) -> Workspace | list[Lesson]:
    """Load a workspace or lessons from `path`; an image or a model gets the default workspace."""
    if path and not path.exists() and str(path) in list_builtin_lessons():
        return [load_builtin_lesson(str(path))]
    if path and not path.exists() and str(path) == "course":
        return load_course()
    content = load_file(path) if path else Workspace.create_default()
    if isinstance(content, Lesson):
        return [content]
    if isinstance(content, Scene):
        workspace = Workspace.create_default().with_new_scene(content)
        return replace(workspace, context=replace(workspace.context, source="image"))
    return (
        switch_model(Workspace.create_default(), content) if isinstance(content, Model) else content
    )
