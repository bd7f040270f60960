"""Schema migrations, which upgrade a document's content one format version at a time.

A step edits the JSON tree in place, with its arrays loaded. It uses literal names and
values and never imports them, because the meaning of a released file must not change
with the code.
"""

import re
from collections.abc import Callable, Iterator
from typing import Any

from hnet_viewer.storage.format2_names import MOVED_PAGES, RENAMED_FIELDS, RENAMED_PANELS

type JsonObject = dict[str, Any]


def _iterate_workspaces(kind: str, content: JsonObject) -> Iterator[JsonObject]:
    """Yield every workspace in `content`, including baselines and those in lesson answers."""
    roots: list[JsonObject | None] = [content] if kind == "workspace" else []
    for step in content["steps"] if kind == "lesson" else ():
        roots += [step["workspace"], (step.get("answer") or {}).get("screen")]
    for workspace in roots:
        while workspace:
            yield workspace
            workspace = workspace.get("pin")


def _migrate_from_v1(kind: str, content: JsonObject) -> None:
    """Convert the `content` of a document of `kind` from format 1 to format 2, in place."""
    for model in (
        [content] if kind == "model" else [w["model"] for w in _iterate_workspaces(kind, content)]
    ):
        for values in (model["parameters"], model["trained"]):
            values["phase"] = 90 if model["recipe"]["phase"] == "odd" else 0
        for layer in model.get("layers", ())[:2]:  # Format 1 implied these for a single input.
            plane_count, input_count = layer["profiles"].shape[:2]
            if input_count == 1:
                angles = [180 * index / plane_count for index in range(plane_count)]
                layer.update(padding="edge", rectified=True, angles=angles)
    for workspace in _iterate_workspaces(kind, content):
        look = workspace["look"]
        mode, plane = look.pop("context_mode", ""), look.get("enlarged")
        look["page"] = mode if look["tab"] == "context" else ""
        is_shown = plane and look["tab"] == "network"
        look["enlarged"] = (
            is_shown and f"{plane['stage']}{plane['layer'] + 1}#{plane['index']}"
        ) or None
    for step in content["steps"] if kind == "lesson" else ():
        # Format 1 always showed these controls where they applied, and its text had no markup.
        always = "time context tools scene top_down compare recipe learning experiment sweep"
        step["controls"] = [*step["controls"], *always.split()]
        for text in ("caption", "task"):
            step[text] = re.sub(r"([\\*{])", r"\\\1", step[text])


def _migrate_from_v2(kind: str, content: JsonObject) -> None:
    """Convert the `content` of a document of `kind` from format 2 to format 3, in place."""
    for model in (
        [content] if kind == "model" else [w["model"] for w in _iterate_workspaces(kind, content)]
    ):
        rounds = (model.get("history") or {}).get("rounds")
        if rounds and not rounds[0]["alarms"].size:  # Omitted if they came from the user's images.
            model["clutter_sources"] = [{"kind": "unknown"}]
    for workspace in _iterate_workspaces(kind, content):
        _rename_view_values(workspace["look"])
        if sweep := workspace["look"].get("sweep"):
            _convert_sweep(sweep, workspace["model"]["recipe"]["seed"])
    for step in content["steps"] if kind == "lesson" else ():
        _escape_dollar_signs(step)
    _rename_fields(content, kind)  # Last, so that the code above reads format 2's names.


def _escape_dollar_signs(step: JsonObject) -> None:
    """Escape each $ in the markup of a lesson `step`, since it delimits a formula in format 3."""

    def escape_text(text: str) -> str:
        return re.sub(r"(\\[\\*{])|\\(?=\$)|\$", lambda match: match[1] or f"\\{match[0]}", text)

    step.update({key: escape_text(step[key]) for key in ("caption", "task") if key in step})
    if question := step.get("question"):
        choices, answer = question.get("choices", ()), step.get("answer") or {}
        if question["kind"] == "prediction" and answer.get("text") in choices:
            answer["text"] = escape_text(answer["text"])  # A typed answer is not markup.
        question.update(text=escape_text(question["text"]), choices=[*map(escape_text, choices)])


def _convert_sweep(sweep: JsonObject, seed: int) -> None:
    """Store each point's only score as one run, and the refit mode with each point."""
    metric_keys = {
        "F₁ score (1: all found, no false alarm)": "F1",
        "Best score": "highest score",
        "Number of detections": "detection count",
    }
    metric = sweep["measure"] = metric_keys.get(sweep["measure"], sweep["measure"])
    sweep["refit_modes"] = [is_refitted := sweep.pop("refitted")]
    for point in sweep.get("points", ()):
        score = point.pop("score")
        runs = [{"seed": seed, "metrics": {metric: score}}]
        point.update(refitted=is_refitted, intervals={metric: [score] * 3}, runs=runs)


def _rename_view_values(view_state: JsonObject) -> None:
    """Rename the tab, page, panel ids and selection kind in a `view_state` of format 2."""

    def rename_panel(panel_id: str) -> str:
        return re.sub(r"^[^:#]+", lambda name: RENAMED_PANELS.get(name[0], name[0]), panel_id)

    if pages := MOVED_PAGES.get(view_state.get("tab", "")):
        first_page = next(iter(pages.values()))
        view_state["tab"], view_state["page"] = pages.get(view_state.get("page", ""), first_page)
    if isinstance(panel_ids := view_state.get("panels"), list):
        view_state["panels"] = [rename_panel(panel_id) for panel_id in panel_ids]
    if panel_id := view_state.get("enlarged"):
        view_state["enlarged"] = rename_panel(panel_id)
    if (selection := view_state.get("selection")) and selection.get("kind") == "spot":
        selection["kind"] = "object"


def _rename_fields(node: object, parent_field: str) -> None:
    """Apply `RENAMED_FIELDS` to `node`, the value of `parent_field`, and to its descendants."""
    if isinstance(node, list):
        for item in node:
            _rename_fields(item, parent_field)
    elif isinstance(node, dict):
        for field, value in list(node.items()):
            _rename_fields(value, field)
            if new_field := RENAMED_FIELDS.get(parent_field, {}).get(field):
                node[new_field] = node.pop(field)


MIGRATIONS: frozendict[int, Callable[[str, JsonObject], None]] = frozendict(
    {1: _migrate_from_v1, 2: _migrate_from_v2}
)
"""Steps by source version. A version that only adds optional fields needs no step."""
FORMAT_VERSION = 3


def migrate_content(kind: str, version: int, content: JsonObject) -> JsonObject:
    """Upgrade `content` in place from `version` to `FORMAT_VERSION`, and return it."""
    for step in range(version, FORMAT_VERSION):
        if step in MIGRATIONS:
            MIGRATIONS[step](kind, content)
    return content
