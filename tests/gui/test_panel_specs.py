"""Panel specs: every page has them, and one spec is enough to add a panel."""

from dataclasses import replace

import numpy as np
import pytest

import hnet_viewer as hv
from hnet_viewer.display.colormaps import GRAY
from hnet_viewer.display.mosaic import render_mosaic
from hnet_viewer.engine.captions import list_live_captions
from hnet_viewer.engine.experiment_runner import EXPERIMENTS
from hnet_viewer.engine.panels import registry
from hnet_viewer.engine.panels.content import PlotContent, TableContent
from hnet_viewer.engine.panels.explanations.explanation import Explanation
from hnet_viewer.engine.panels.ids import parse_panel_id
from hnet_viewer.engine.panels.layouts import TABS, get_layout, iter_panel_ids
from hnet_viewer.engine.panels.spec import PanelGroup, PanelSpec, Requirement, WidgetType
from hnet_viewer.engine.pipeline.output import RenderTask
from hnet_viewer.engine.state.view_state import ViewState
from hnet_viewer.engine.teaching.curriculum import list_builtin_lessons, load_builtin_lesson
from hnet_viewer.engine.teaching.lessons import CONTROL_TITLES
from hnet_viewer.engine.workspace import Workspace
from hnet_viewer.experiments.report import Chart, Curve
from hnet_viewer.gui.panels.factory import WIDGET_CLASSES
from hnet_viewer.network.training.factorization import RULES

CONTENT_FACTORIES = {
    WidgetType.GALLERY: lambda text, viewport: replace(
        render_mosaic(np.eye(4, dtype=np.float32), GRAY, viewport), note=text
    ),
    WidgetType.TABLE: lambda text, viewport: TableContent("", ("a",), [("b",)], note=text),
    WidgetType.PLOT: lambda text, viewport: PlotContent(
        Chart(text, "x", "y", (Curve("c", np.arange(3), np.ones(3)),))
    ),
    WidgetType.CALCULATION: lambda text, viewport: Explanation(text, ()),
}


def iter_page_workspaces():
    """Yield a workspace for each page, and for each variant of the computed layouts."""
    default = Workspace.create_default()
    compared = replace(default.with_values(gamma1=0.1, lam=2), baseline=default)
    for tab, pages in TABS.items():
        for page in pages:
            yield replace(compared, view_state=ViewState(tab, page))
    yield replace(compared, view_state=ViewState("experiments", "compare", show_difference=True))
    for name in EXPERIMENTS:
        yield replace(default, view_state=ViewState("experiments", "papers", experiment=name))
    for key in list_builtin_lessons():
        yield from (step.workspace for step in load_builtin_lesson(key).steps)


def test_every_panel_of_every_page_and_lesson_has_a_spec():
    layouts = map(get_layout, iter_page_workspaces())
    spec_ids = {parse_panel_id(i).spec_id for layout in layouts for i in iter_panel_ids(layout)}
    assert spec_ids <= {spec.id for spec in registry.list_panel_specs()}


def test_every_spec_has_a_widget_class_and_known_controls():
    assert set(WIDGET_CLASSES) == set(WidgetType)
    control_ids = {name for spec in registry.list_panel_specs() for name in spec.controls}
    assert control_ids <= set(CONTROL_TITLES)


@pytest.mark.parametrize(
    ("panel_id", "expected"),
    [
        ("scene", ("scene", "scene", None)),
        ("basis:pca#3", ("basis", "basis:pca", 3)),
        ("simple1#x", ("simple1", "simple1", None)),
        pytest.param("simple1#" + "9" * 5000, ("simple1", "simple1", None), id="long index"),
    ],
)
def test_panel_id_is_parsed(panel_id, expected):
    assert parse_panel_id(panel_id) == expected


def test_a_new_spec_of_each_generic_type_works_in_the_window(driver, monkeypatch):
    clicked_tiles = []
    for widget_type, create_content in CONTENT_FACTORIES.items():

        def render_content(output, viewport, create_content=create_content):
            has_reference = output.field_output.snapshot.reference_state is not None
            text = f"{output.workspace.get_value('sigma2'):g} {has_reference}"
            return RenderTask(text, lambda: create_content(text, viewport))

        spec = PanelSpec(
            id=f"new_{widget_type.name}",
            title=f"New {widget_type.name}",
            group=PanelGroup.RESULTS,
            controls=("sigma2",),
            renderer=render_content,
            widget_type=widget_type,
            requires=Requirement.WORKSPACE | Requirement.OTHER_RULE_FIELD,
            on_click=lambda controller, tile: clicked_tiles.append(tile),
        )
        monkeypatch.setitem(registry.SPECS_BY_ID, spec.id, spec)
        driver.trigger_menu("Side by side", PanelGroup.RESULTS.value, spec.title)
    driver.enter_text("sigma2_value", "2")
    assert not driver.is_visible("sigma1")
    for widget_type in CONTENT_FACTORIES:
        panel = driver.find_widget(f"new_{widget_type.name}")
        assert "2 True" in (panel.title, panel.note), widget_type
    driver.click_widget("new_GALLERY", (0.5, 0.5))
    assert clicked_tiles == [0]
    (caption,) = list_live_captions(driver.workspace, driver.controller.results, 0)
    assert caption.subject == "View"


def test_a_rule_registered_later_has_a_basis_panel(driver, request):
    hv.register_learning_rule("unchanged", lambda v, initial_w: initial_w)
    request.addfinalizer(lambda: RULES.pop("unchanged"))
    driver.trigger_menu("Side by side", PanelGroup.FACTORIZATION.value, "W by unchanged")
    assert driver.find_widget("basis:unchanged").title == "W by unchanged, a separate run"


def test_an_unknown_panel_id_shows_a_placeholder(driver):
    driver.controller.update_view(tab="custom", panels=("from_a_later_version",))
    driver.wait_until_idle()
    assert driver.find_widget("from_a_later_version").title == "Unknown panel"
