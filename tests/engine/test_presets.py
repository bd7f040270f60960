"""Each preset has the effect that its description states."""

from dataclasses import replace

import numpy as np
import pytest

from hnet_viewer.data.samples import SAMPLES
from hnet_viewer.engine.pipeline.inference import run_network
from hnet_viewer.engine.state.view_state import ViewState
from hnet_viewer.engine.teaching.presets import load_presets
from hnet_viewer.engine.workspace import Workspace
from tests.engine.pipeline_helpers import compute_final_output, compute_norms, compute_object_scores

PRESETS = {preset.name: preset for preset in load_presets()}


@pytest.mark.parametrize(
    "name", [name for name, preset in PRESETS.items() if preset.is_recommended]
)
def test_recommended_preset_has_perfect_precision_and_recall(name):
    matches = run_network(
        PRESETS[name].apply_to(Workspace.create_default().with_values(gamma2=0))
    ).detection_matches
    assert matches.sensitivity == matches.ppv == 1


@pytest.mark.parametrize(
    "name", ["No competition", "No threshold", "High edge threshold", "Too much pooling"]
)
def test_failure_preset_lowers_the_scores(name):
    workspace = Workspace.create_default()
    assert (
        compute_object_scores(PRESETS[name].apply_to(workspace)).mean()
        < 0.9 * compute_object_scores(workspace).mean()
    )


def test_low_threshold_preset_causes_false_positives():
    workspace = PRESETS["Many false positives"].apply_to(Workspace.create_default())
    assert run_network(workspace).detection_matches.ppv < 0.5


def test_the_context_presets_lengthen_and_shorten_r_on_a_photograph():
    workspace = replace(Workspace.create_default(), view_state=ViewState("context"))
    workspace = replace(
        workspace, scene=SAMPLES["Cat"](), context=replace(workspace.context, source="image")
    )
    short, middle, long = (
        np.median(
            compute_norms(
                compute_final_output(PRESETS[name].apply_to(workspace), 100).field_output.state.r
            )
        )
        for name in ("Local context only", "As trained", "Context on photographs")
    )
    assert 3 * short < middle < long / 3
