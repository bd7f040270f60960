"""The detection score as a function of one network parameter, over its slider's range."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import batched, product
from typing import NamedTuple

import numpy as np

from hnet_viewer.arrays import Array
from hnet_viewer.compute.simd import LANES
from hnet_viewer.engine.pipeline.effect_runner import get_weights_key
from hnet_viewer.engine.pipeline.inference import NetworkOutput
from hnet_viewer.engine.pipeline.tracked_objects import list_tracked_objects
from hnet_viewer.engine.state.selection import ObjectSelection
from hnet_viewer.engine.workspace import Workspace
from hnet_viewer.network.equations import normalize_contrast
from hnet_viewer.network.forward import (
    LayerActivations,
    LayerConfig,
    compute_support_radius,
    compute_total_stride,
    configure_layers,
    run_forward_pass,
)
from hnet_viewer.network.model import Model
from hnet_viewer.network.pyramid import PyramidLevel
from hnet_viewer.parameters import PARAMETER_SPECS

SEARCH_RADIUS = 2
"""An object's score is the maximum of its class's C³ within this many cells, along each axis."""
MAX_OBJECT_COUNT = 8
_SAMPLE_COUNT = 12


class ScoreTarget(NamedTuple):
    """An object's class, and its cell of C³ on a pyramid level."""

    label: str
    level_index: int
    origin: tuple[int, int]
    """The `PyramidLevel.origin` of the region that `row` and `column` refer to."""
    row: int
    column: int


class CurveKey(NamedTuple):
    """All inputs of a curve."""

    context: tuple[object, ...]
    """The weights, the input and the selection."""
    parameters: dict[str, float]


@dataclass(frozen=True, eq=False)
class ScoreCurve:
    """The lowest score among `targets` at each of `values` of one parameter."""

    key: CurveKey
    targets: tuple[ScoreTarget, ...]
    values: tuple[float, ...]
    scores: tuple[float, ...]

    def describe_objects(self) -> str:
        """Return what is plotted, such as "the lowest score of duck, mug"."""
        labels = ", ".join(target.label for target in self.targets)
        return f"the {'lowest ' * (len(self.targets) > 1)}score of {labels}"


def get_curve_keys(workspace: Workspace, names: Sequence[str]) -> dict[str, CurveKey]:
    """Return for each parameter in `names` a key that covers every input of its curve.

    A curve depends neither on the current value of its own parameter, nor on θ₃.
    """
    selection, model = workspace.view_state.selection, workspace.model
    shared = (
        get_weights_key(model),
        workspace.input_scene,
        workspace.pyramid,
        workspace.ablated_planes,
        selection if isinstance(selection, ObjectSelection) else None,
    )
    return {
        name: CurveKey(shared, vars(model.parameters) | {name: 0, "theta3": 0}) for name in names
    }


def find_score_targets(network_output: NetworkOutput) -> dict[ScoreTarget, PyramidLevel]:
    """Return the targets of the first `MAX_OBJECT_COUNT` tracked objects, with their levels."""
    if classification := network_output.classification:
        labels = network_output.workspace.model.labels
        known = (box.label for box in network_output.ground_truth if box.label in labels)
        return {
            ScoreTarget(next(known, classification.label), 0, (0, 0), 0, 0): network_output.level
        }
    targets = {}
    for item in list_tracked_objects(network_output)[:MAX_OBJECT_COUNT]:
        level = network_output.result.get_level(item.level, item.x, item.y)
        cell = level.find_nearest_cell(item.x, item.y)
        targets[ScoreTarget(item.label, item.level, level.origin, *cell)] = level
    return targets


def compute_score_curve(
    workspace: Workspace,
    targets: dict[ScoreTarget, PyramidLevel],
    name: str,
    check_cancelled: Callable[[], None] = lambda: None,
) -> ScoreCurve:
    """Sample the lowest score of `targets` over the range of the parameter `name`.

    The samples are evenly spaced, plus the trained value. `check_cancelled` is called before
    each forward pass, and stops the computation by raising.
    """
    parameter, ablated = PARAMETER_SPECS[name], workspace.ablated_planes
    grid = map(parameter.fraction_to_value, np.linspace(0, 1, _SAMPLE_COUNT).tolist())
    values = tuple(sorted({*grid, workspace.get_trained_value(name)}))
    models = [workspace.model.with_parameters(**{name: value}) for value in values]
    if workspace.is_classification:
        index, scores = workspace.model.labels.index(next(iter(targets)).label), []
        for model in models:
            check_cancelled()
            scores.append(float(model.classify(workspace.input_scene.image, ablated).scores[index]))
    else:
        scores = _compute_lowest_scores(models, workspace, targets, check_cancelled)
    return ScoreCurve(
        get_curve_keys(workspace, [name])[name], tuple(targets), values, tuple(scores)
    )


def _compute_lowest_scores(
    models: Sequence[Model],
    workspace: Workspace,
    targets: dict[ScoreTarget, PyramidLevel],
    check_cancelled: Callable[[], None],
) -> list[float]:
    """Return for each of `models` the lowest score among `targets`, computed on crops."""
    networks = [configure_layers(m.layers, m.parameters, workspace.ablated_planes) for m in models]
    margin = max(map(_count_support_cells, networks))
    features = _compute_crop_features(networks, targets, margin, check_cancelled)
    responses: dict[int, Array] = {}
    # Layer 3 takes as long for one crop as for a SIMD vector of them.
    for batch in batched({id(c2): c2 for c2 in features}.values(), LANES, strict=False):
        check_cancelled()
        batch_responses = workspace.model.output_layer.compute_responses(list(batch))
        responses.update(zip(map(id, batch), batch_responses, strict=True))
    scores = []
    for ((*_, config), (target, level)), c2 in zip(
        product(networks, targets.items()), features, strict=True
    ):
        check_cancelled()
        plane = workspace.model.labels.index(target.label)
        simple = config.apply_competition(config.apply_ablation(responses[id(c2)]))
        rows, columns = (
            slice(max(center - SEARCH_RADIUS, 0), center + SEARCH_RADIUS + 1)
            for center in (min(target.row, margin), min(target.column, margin))
        )
        peak = config.apply_pooling(simple[plane : plane + 1])[0, rows, columns].max()
        scores.append(float(peak - level.get_penalty(plane)))
    return [min(group) for group in batched(scores, len(targets), strict=True)]


def _compute_crop_features(
    networks: Sequence[Sequence[LayerConfig]],
    targets: dict[ScoreTarget, PyramidLevel],
    margin: int,
    check_cancelled: Callable[[], None],
) -> list[Array]:
    """Return C² within `margin` cells of each target, for each network in turn.

    Stages that consecutive networks share are reused, so an array can occur several times.
    """
    previous: dict[ScoreTarget, tuple[LayerActivations, ...]] = {}
    inputs: dict[PyramidLevel, Array] = {}
    surround, features = None, []
    for first, *others, _ in networks:
        if first.surround != surround:
            surround, previous, inputs = first.surround, {}, {}
        network = replace(first, surround=0), *others
        for target, level in targets.items():
            check_cancelled()
            if level not in inputs:  # Normalizing a crop would give other values.
                inputs[level] = normalize_contrast(level.image, surround)
            stride = level.get_cell_stride()
            rows, columns = (
                slice(max(center - margin, 0) * stride, (center + margin + 1) * stride)
                for center in (target.row, target.column)
            )
            crop = inputs[level][rows, columns].copy()
            (previous[target],) = run_forward_pass([crop], network, [previous.get(target, ())])
            features.append(previous[target][-1].complex)
    return features


def _count_support_cells(network: Sequence[LayerConfig]) -> int:
    """Return the distance, in cells of C³, beyond which the image cannot affect a score."""
    radius = compute_support_radius(network) / compute_total_stride(network)
    return SEARCH_RADIUS + math.ceil(radius)
