"""Controls for the input, grid and update rule of context compilation."""

from dataclasses import replace
from functools import partial
from typing import Literal

from PyQt6.QtWidgets import QMenu, QPushButton, QWidget

from hnet_viewer.context.grids import DEFAULT_ORDERS, GRIDS, ORDERS
from hnet_viewer.context.state import RULES
from hnet_viewer.data.illusions import ILLUSIONS
from hnet_viewer.data.samples import MATCHING_SCENES, build_shared_scene
from hnet_viewer.data.scene.manipulations import MANIPULATION_TITLES, Manipulation
from hnet_viewer.display.tiles import NO_ZOOM
from hnet_viewer.engine.state.selection import PlaneRef, format_stage_symbol
from hnet_viewer.engine.workspace import ContextConfig, Workspace
from hnet_viewer.gui.controllers.workspace import WorkspaceController
from hnet_viewer.gui.widgets.basic import (
    add_action,
    add_submenu,
    elide_menu_text,
    name_widget,
    populate_on_show,
)
from hnet_viewer.gui.widgets.layouts import create_row, make_shrinkable, wrap_layout
from hnet_viewer.network.layers import STAGES

_NEIGHBOR_ORDER_TITLES = frozendict(
    {1: "1st neighbors", 2: "1st and 2nd neighbors", 3: "1st to 3rd neighbors"}
)


def set_context_source(
    controller: WorkspaceController, source: Literal["drawing", "image"] | PlaneRef
) -> None:
    """Use the drawing, the network's image or a plane as the context input, as an undo step."""
    workspace = controller.workspace
    view_state = replace(workspace.view_state, context_zoom=NO_ZOOM, placement=None)
    controller.apply_edit(
        replace(workspace, context=replace(workspace.context, source=source), view_state=view_state)
    )


def create_context_controls(controller: WorkspaceController) -> QWidget:
    """Create the menu buttons that select the context input and the grid."""
    source = name_widget(
        QPushButton(), "context_source", "Context input", "The input image of context compilation"
    )
    source.setMenu(populate_on_show(QMenu(source), partial(_populate_source_menu, controller)))
    controller.observe_value(
        _describe_source, lambda text: source.setText(elide_menu_text(f"Input: {text}", 19))
    )
    grid = name_widget(
        QPushButton(),
        "grid",
        "Grid",
        "The grid, the neighborhood, and the update rule for the translation vector r",
    )
    grid.setMenu(populate_on_show(QMenu(grid), partial(_populate_grid_menu, controller)))
    controller.observe_value(
        lambda workspace: f"{workspace.context.grid.capitalize()} grid", grid.setText
    )
    return wrap_layout(
        create_row((make_shrinkable(source), 4), (make_shrinkable(grid), 3), spacing=3)
    )


def _apply_config(controller: WorkspaceController, config: ContextConfig) -> None:
    controller.apply_edit(replace(controller.workspace, context=config))


def _populate_source_menu(controller: WorkspaceController, menu: QMenu) -> None:
    def load_sample_drawing(name: str) -> None:
        controller.field_tools.select_item()
        _apply_config(
            controller,
            replace(
                controller.workspace.context, drawing=build_shared_scene(name), source="drawing"
            ),
        )

    for name in MATCHING_SCENES:
        if name not in ILLUSIONS:
            add_action(menu, name, partial(load_sample_drawing, name))
    illusions = add_submenu(menu, "Illusory contours")
    for name in ILLUSIONS:
        add_action(illusions, name, partial(load_sample_drawing, name))
    menu.addSeparator()
    add_action(menu, "The current drawing", partial(set_context_source, controller, "drawing"))
    add_action(menu, "The network's input image", partial(set_context_source, controller, "image"))
    model = controller.workspace.model
    for layer in range(len(model.layers)):
        for stage in STAGES[1:]:
            planes = add_submenu(menu, f"A plane of {format_stage_symbol(layer, stage)}")
            for index, name in enumerate(model.get_plane_names(layer)):
                add_action(
                    planes,
                    elide_menu_text(name, 40),
                    partial(set_context_source, controller, PlaneRef(layer, stage, index)),
                )
    menu.addSeparator()
    _populate_manipulation_menu(controller, add_submenu(menu, "Manipulation"))


def _populate_manipulation_menu(controller: WorkspaceController, menu: QMenu) -> None:
    def set_manipulation(manipulation: Manipulation) -> None:
        workspace = controller.workspace
        canvas = workspace.canvas.with_effects(manipulation=manipulation)
        controller.apply_edit(workspace.with_canvas(canvas))

    for manipulation, title in MANIPULATION_TITLES.items():
        action = add_action(menu, title, partial(set_manipulation, manipulation))
        action.setCheckable(True)
        action.setChecked(manipulation == controller.workspace.canvas.effects.manipulation)


def _populate_grid_menu(controller: WorkspaceController, menu: QMenu) -> None:
    current = controller.workspace.context
    orders = current.orders or DEFAULT_ORDERS[current.grid]
    groups = (
        [
            (f"{g.capitalize()}s", g == current.grid, replace(current, grid=g, orders=None))
            for g in GRIDS
        ],
        [
            (_NEIGHBOR_ORDER_TITLES[n], n == orders, replace(current, orders=n))
            for n in ORDERS[current.grid]
        ],
        [
            (
                f"{rule.capitalize()} update rule for r",
                rule == current.rule,
                replace(current, rule=rule),
            )
            for rule in RULES
        ],
    )
    for group in groups:
        for text, is_checked, config in group:
            action = add_action(menu, text, partial(_apply_config, controller, config))
            action.setCheckable(True)
            action.setChecked(is_checked)
        menu.addSeparator()


def _describe_source(workspace: Workspace) -> str:
    source = workspace.context.source
    if isinstance(source, PlaneRef):
        name = workspace.model.get_plane_names(source.layer)[source.index]
        return f"{format_stage_symbol(source.layer, source.stage)} {name}"
    return workspace.canvas.name or "Drawing"
