"""Networks of any shape can be run, saved, explained and rendered."""

import io
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import hnet_viewer as hv
from hnet_viewer.data.object_set import load_builtin_objects
from hnet_viewer.data.scene.scene import Scene
from hnet_viewer.display.tiles import Viewport
from hnet_viewer.engine.panels import profiles
from hnet_viewer.engine.pipeline.executor import Pipeline
from hnet_viewer.engine.pipeline.output import PipelineRequest
from hnet_viewer.engine.state.selection import PlaneCell, PlaneRef
from hnet_viewer.engine.state.view_state import ViewState
from hnet_viewer.engine.workspace import Workspace
from hnet_viewer.network import explain
from hnet_viewer.network.equations import POOLING_METHODS
from hnet_viewer.network.evidence import evidence, explain_miss
from hnet_viewer.network.layers import STAGES, FeatureLayer, OutputLayer, build_input_layer
from hnet_viewer.network.training.factorization import RULES
from hnet_viewer.parameters import Parameters
from tests.network import reference


@st.composite
def draw_model(draw):
    def draw_integer(low, high):
        return draw(st.integers(low, high))

    def draw_layer(build_layer, weights):
        return build_layer(
            weights, draw_integer(1, 3), draw(st.sampled_from(list(POOLING_METHODS)))
        )

    rng = np.random.default_rng(0)
    orientations, plane_count = draw_integer(2, 12), draw_integer(2, 9)
    values = Parameters(
        theta2=0, gabor_size=2 * draw_integer(1, 7) + 1, surround=8 * draw_integer(0, 1)
    )
    first = draw_layer(
        build_input_layer, reference.build_gabors(orientations, gabor_size=values.gabor_size)
    )
    second = draw_layer(
        FeatureLayer,
        rng.normal(0.05, 0.2, (plane_count, orientations, *[2 * draw_integer(1, 3) + 1] * 2)),
    )
    weights = rng.normal(0, 0.02, (3, plane_count, draw_integer(2, 20), draw_integer(2, 20)))
    units = OutputLayer(weights, np.full(3, 0.6), np.array([0, 0, 1]))
    return hv.Model((first, second, units), ("a", "b"), values, values, hv.RECIPES["robust"])


@given(draw_model())
def test_model_of_any_shape_runs_saves_and_renders(tmp_path_factory, model):
    model.save(path := tmp_path_factory.mktemp("shape") / "model")
    image = reference.make_texture(150, 171)
    result, reloaded_result = model.run(image), hv.Model.load(path).run(image)
    assert result.detections == reloaded_result.detections
    assert len(model.classify(image).scores) == 2

    for index, activations in enumerate(result.layers):
        terms = explain.explain_response(result.levels[0], explain.Cell(index, "response", 1, 2, 3))
        total = terms.sums.sum() + terms.bias
        assert (abs(total) if index == 0 else total) == pytest.approx(
            activations.response[1, 2, 3], abs=1e-4
        )
    for peak in result.peaks[:2]:
        x0, y0, x1, y1 = peak.box
        assert (y1 - y0, x1 - x0) == pytest.approx(model.window_shape)
        attribution = evidence(result, peak)
        assert attribution.box == pytest.approx(
            peak.box, abs=model.window_shape[0] / model.output_layer.window[0]
        )

    workspace = replace(Workspace.create_default(), model=model, scene=Scene(image))
    viewports = dict.fromkeys(
        [profiles.render_gabor_kernels, profiles.render_profile_glyphs], Viewport(200, 200)
    )
    pipeline = Pipeline()
    for plane in (PlaneRef(layer, stage, 1) for layer in range(3) for stage in STAGES):
        view_state = ViewState(selection=PlaneCell(plane, 2, 3))
        output = pipeline.compute_output(
            PipelineRequest(replace(workspace, view_state=view_state), viewports)
        )
        assert output.explanation.formulas
    assert all(rendered.pixels.any() for rendered in output.rendered.values())


@pytest.mark.parametrize("rule", RULES)
def test_every_learning_rule_trains_classifies_and_refits(rule, minimal_schedule):
    objects = load_builtin_objects().select_classes(["duck", "die", "robot"]).subsample_views(3)
    recipe = replace(hv.RECIPES["paper"], orientations=6, gabor_size=7, pooling="max", rule=rule)
    model = hv.train(objects, recipe=recipe, parameters={"theta2": 0.1})
    assert model.layers[1].profiles.shape[:2] == (10, 6)
    assert (model.layers[1].profiles.min() < 0) == (rule in ("pca", "ica"))
    modified = model.with_parameters(wavelength=7)
    assert modified.out_of_tune == ("wavelength",)
    refitted = hv.refit(modified)
    assert (refitted.out_of_tune, refitted.recipe.wavelength) == ((), 7)
    for object_class in objects.objects:
        gray, alpha = np.moveaxis(object_class.views[1] / 255, -1, 0)
        assert refitted.classify(gray * alpha).label == object_class.label


def test_model_result_and_field_have_text_and_png_reprs():
    model, image = hv.Model.default(), hv.opening_scene().image
    for value in (model, model.run(image), hv.ContextField(image[:40, :40])):
        assert len(repr(value)) < 120
        assert Image.open(io.BytesIO(value._repr_png_())).width > 200


def test_results_and_explanations_have_short_one_line_reprs():
    model, scene = hv.Model.default(), hv.opening_scene()
    result = model.run(scene.image)
    level, detection = result.levels[0], result.detections[0]
    cells = [explain.Cell(1, stage, 0, 20, 30) for stage in STAGES]
    for value in (
        *model.layers,
        *result.layers,
        *(explain.explain_cell(level, cell) for cell in cells),
        level,
        detection,
        result.peaks,
        model.classify(scene.image[:64, :64]),
        explain.receptive_field(level, cells[0]),
        evidence(result, detection),
        explain_miss(result, scene.ground_truth[0]),
    ):
        assert len(repr(value)) < 200 and "\n" not in repr(value) and " at 0x" not in repr(value)
