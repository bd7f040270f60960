"""Lookup of panel specs, which are collected from the `PANEL_SPECS` of this package's modules."""

import pkgutil
from importlib import import_module

from hnet_viewer.engine import panels
from hnet_viewer.engine.panels.ids import parse_panel_id
from hnet_viewer.engine.panels.spec import PanelSpec, WidgetType

_UNKNOWN_PANEL_SPEC = PanelSpec(
    id="unknown",
    title="Unknown panel",
    group=None,
    controls=(),
    renderer=lambda output, viewport: None,
    widget_type=WidgetType.CALCULATION,
    placeholder="This version of HNet Viewer does not have this panel.",
)


def _collect_specs() -> dict[str, PanelSpec]:
    """Import every module of `panels`, and return their `PANEL_SPECS` by unique id."""
    specs: dict[str, PanelSpec] = {}
    for module in pkgutil.iter_modules(panels.__path__, f"{panels.__name__}."):
        for spec in getattr(import_module(module.name), "PANEL_SPECS", ()):
            if specs.setdefault(spec.id, spec) is not spec:
                raise ValueError(f"panel ids must be unique, got {spec.id!r} twice")
    return specs


SPECS_BY_ID = _collect_specs()


def list_panel_specs() -> list[PanelSpec]:
    """Return all specs, each followed by its current variants."""
    return [item for spec in SPECS_BY_ID.values() for item in (spec, *spec.list_variants())]


def find_panel_spec(panel_id: str) -> PanelSpec | None:
    """Return the spec for `panel_id`, or None. An unknown argument in the id is ignored."""
    name, spec_id, _ = parse_panel_id(panel_id)
    if spec_id in SPECS_BY_ID or name not in SPECS_BY_ID:
        return SPECS_BY_ID.get(spec_id)
    spec = SPECS_BY_ID[name]
    return next((variant for variant in spec.list_variants() if variant.id == spec_id), spec)


def get_panel_spec(panel_id: str) -> PanelSpec:
    """Return the spec for `panel_id`, or a placeholder if a file has an unknown id."""
    return SPECS_BY_ID.get(panel_id) or find_panel_spec(panel_id) or _UNKNOWN_PANEL_SPEC
