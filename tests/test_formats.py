"""Backward compatibility of the file formats. Never regenerate the released fixtures."""

import json
import zipfile

import numpy as np
import pytest

from hnet_viewer.engine.panels.registry import find_panel_spec
from hnet_viewer.engine.state.file_loading import load_file
from hnet_viewer.engine.state.model_library import compute_key
from hnet_viewer.engine.teaching.markup import list_formulas, strip_markup
from hnet_viewer.storage.format2_names import RENAMED_FIELDS, RENAMED_PANELS
from hnet_viewer.storage.migrations import FORMAT_VERSION
from tests import formats
from tests.formats import FIXTURE_DIRECTORY

RELEASED_VERSION = 2
MIGRATED_VALUES = {
    **{
        f"workspace.look.enlarged.{part}": ("workspace.look.enlarged", "response3#1")
        for part in ("layer", "stage", "index")
    },
    "workspace.look.tab": ("workspace.look.tab", "features"),
    "workspace.look.context_mode": ("workspace.look.page", "planes"),
    "pin.look.context_mode": ("pin.look.page", "top-down"),
    "caption": ("caption", "Say \\*this\\* <b>_so_</b> x^2\\\\"),
}
"""The new path and value of migrated format-1 values, by the suffix of their old path."""


def rename_path(path):
    """Return the current path of the value that a released lesson stored at `path`."""
    parent_field, fields = "lesson", []
    for field in path.split("."):
        fields.append(RENAMED_FIELDS.get(parent_field, {}).get(field, field))
        parent_field = parent_field if field.isdigit() else field
    return ".".join(fields)


def test_schema_matches_snapshot():
    assert formats.build_schema() == json.loads(formats.SNAPSHOT_PATH.read_text()), (
        "A stored field has changed. Bring older files up to it in storage/migrations.py "
        f"({'a new step' if FORMAT_VERSION == RELEASED_VERSION else 'the last step'}), "
        "then run python -m tests.formats."
    )


@pytest.mark.parametrize("version", range(1, RELEASED_VERSION + 1))
@pytest.mark.parametrize(
    ("suffix", "prefix"), [("hlesson", ""), ("hnet", "workspace."), ("hmodel", "workspace.model.")]
)
def test_every_value_of_a_released_format_is_loaded(version, suffix, prefix):
    content = load_file(FIXTURE_DIRECTORY / f"every-field-{version}.{suffix}")
    loaded = formats.flatten_values(content, prefix.rstrip("."))
    loaded = {path.removeprefix("steps.0."): value for path, value in loaded.items()}
    recorded = json.loads((FIXTURE_DIRECTORY / f"every-field-{version}.json").read_text("utf-8"))
    for path, value in recorded.items():
        for old_path, (new_path, new_value) in MIGRATED_VALUES.items() if version == 1 else ():
            if path.endswith(old_path):
                path, value = path.removesuffix(old_path) + new_path, new_value
        if path.endswith("selection.kind") and value == "spot":
            value = "object"
        if path.endswith("sweep.refitted"):
            path = path.replace("refitted", "points.0.refitted")
        if path.endswith("sweep.points.0.score"):
            path, value = path.replace("score", "runs.0.metrics"), {"detections": value}
        if path.endswith("caption"):
            value = value.replace("$", r"\$")
        if path.startswith(prefix):
            assert loaded[rename_path(path)] == value, path


@pytest.mark.parametrize(("version", "patch_left"), [(1, 18), (2, 58)])
def test_a_released_model_gives_the_recorded_scores(version, patch_left):
    workspace = load_file(FIXTURE_DIRECTORY / f"every-field-{version}.hnet")
    model, image = workspace.model, workspace.scene.image
    recorded = json.loads((FIXTURE_DIRECTORY / f"every-field-{version}-answers.json").read_text())
    for pyramid in (False, True):
        peaks = model.run(image, pyramid).peaks
        for peak, expected in zip(peaks, recorded[str(pyramid)], strict=True):
            assert [peak.label, peak.x, peak.y, peak.score, peak.size] == pytest.approx(
                expected, abs=0.01
            )
    scores = model.classify(image[14:78, patch_left : patch_left + 64]).scores
    np.testing.assert_allclose(scores, recorded["classify"], atol=0.01)


def load_edited_step(directory, version, edit_step):
    """Return the first step of the lesson of format `version`, after `edit_step` on its JSON."""
    with (
        zipfile.ZipFile(FIXTURE_DIRECTORY / f"every-field-{version}.hlesson") as source,
        zipfile.ZipFile(directory / "edited.hlesson", "w") as target,
    ):
        document = json.loads(source.read("document.json"))
        edit_step(document["content"]["steps"][0])
        for name in source.namelist():
            target.writestr(
                name, json.dumps(document) if name == "document.json" else source.read(name)
            )
    return load_file(directory / "edited.hlesson").steps[0]


@pytest.mark.parametrize(("version", "expected"), [(1, r"$x$ \$y\$ \\$z$"), (2, r"$x$ \$y\$ \$z$")])
def test_dollar_signs_in_released_captions_stay_text(tmp_path, version, expected):
    texts = {
        "caption": r"$x$ \$y\$ \\$z$",
        "task": "$a$ " * 1000,
    }  # The maximum length.
    step = load_edited_step(tmp_path, version, lambda step: step.update(texts))
    assert not list_formulas(step.caption + step.task)
    assert (strip_markup(step.caption), strip_markup(step.task)) == (expected, texts["task"])


def test_released_panel_ids_are_migrated(tmp_path):
    def set_panel_ids(step):
        for workspace in (step["workspace"], step["workspace"]["pin"], step["answer"]["screen"]):
            workspace["look"]["panels"] = ["verdicts", "now:referenced", "pool_from#1", "simple1#3"]
            workspace["look"]["enlarged"] = "cards#2"

    step = load_edited_step(tmp_path, 2, set_panel_ids)
    for workspace in (step.workspace, step.workspace.baseline, step.answer.workspace):
        expected = ("detection_table", "current:referenced", "pool_input#1", "simple1#3")
        assert workspace.view_state.panels == expected
        assert workspace.view_state.maximized_panel == "top_patches#2"


def test_only_the_new_panel_ids_have_specs():
    assert all(map(find_panel_spec, RENAMED_PANELS.values()))
    assert not any(map(find_panel_spec, RENAMED_PANELS))


def test_model_library_key_is_stable():
    """The key names the files in users' model libraries, so a change needs a migration."""
    model = load_file(FIXTURE_DIRECTORY / "every-field-2.hmodel")
    assert compute_key(model) == "0aaabb5c34fb0a3e71e0-e432f17b"
