"""The responses of one cell to a batch of stimuli, computed on its receptive field only."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from hnet_viewer.arrays import Array, HashableRef
from hnet_viewer.compute.blas import limit_blas_threads
from hnet_viewer.data.object_set import (
    BUILTIN_LABELS,
    MAX_CLASSES,
    ObjectClass,
    ObjectSet,
    hash_label,
    load_builtin_objects,
)
from hnet_viewer.data.stimuli import ObjectView, Stimulus
from hnet_viewer.errors import InputError
from hnet_viewer.network.equations import normalize_contrast
from hnet_viewer.network.fast.fused_layer import LazySimplePlanes
from hnet_viewer.network.fast.pooling import compute_window_start
from hnet_viewer.network.forward import (
    AblatedPlanes,
    LayerConfig,
    compute_total_stride,
    configure_layers,
)
from hnet_viewer.network.layers import STAGES, FeatureLayer, LayerStage, OutputLayer
from hnet_viewer.network.model import Model
from hnet_viewer.network.plane_names import PlaneAddress, parse_plane_name

MAX_BATCH_PIXELS = 1 << 24
_CACHE_SIZE = 8
_SURROUND_REACH = 3
"""The distance over which contrast normalization reads pixels, in standard deviations."""

type _Network = tuple[LayerConfig, ...]


@dataclass(frozen=True)
class CellGeometry:
    """The smallest image that contains a cell's receptive field, and the cell's position in it."""

    image_shape: tuple[int, int]
    center: tuple[float, float]
    """The (x, y) of the receptive field's center, as `render_image` takes it."""
    receptive_field_shape: tuple[int, int]
    """The height and the width in pixels. Contrast normalization also reads pixels beyond it."""
    index: tuple[int, int]
    """The cell's row and column in its plane."""

    @property
    def receptive_field_size(self) -> int:
        """The longer side of the receptive field, in pixels."""
        return max(self.receptive_field_shape)


@dataclass(frozen=True)
class _StimulusBatch:
    """All inputs of `_render_batch`."""

    stimuli: tuple[Stimulus, ...]
    shape: tuple[int, int]
    center: tuple[float, float]
    surround: float
    objects: ObjectSet | None


def resolve_plane(model: Model, plane: str | PlaneAddress) -> PlaneAddress:
    """Return `plane` as an address in `model`, or raise `InputError`."""
    if not isinstance(plane, PlaneAddress):
        return parse_plane_name(model, plane)
    if not plane.is_in_model(model):
        raise InputError(f"plane must be a plane or a unit of the model, got {plane}")
    return plane


def format_cell_title(model: Model, address: PlaneAddress) -> str:
    """Return the display name of the cell at `address`, such as "C¹ 90°" or "Ŝ³ duck, unit 2"."""
    name = model.get_plane_names(address.layer)[address.plane]
    suffix = "" if address.unit is None else f", unit {address.unit + 1}"
    prefix = "plane " if address.layer == 1 else ""
    return f"{address.format_name(model)[0]}{'¹²³'[address.layer]} {prefix}{name}{suffix}"


def compute_cell_geometry(model: Model, plane: str | PlaneAddress) -> CellGeometry:
    """Return the geometry of a cell of `plane` at the model's current parameters."""
    address = resolve_plane(model, plane)
    network = configure_layers(model.layers[: address.layer + 1], model.parameters)
    return _compute_geometry(network, address.stage == "complex")


def get_stimulus_objects(model: Model) -> ObjectSet:
    """Return the classes that an `ObjectView` can show to `model`: its own, then the built-in ones.

    A class that was trained on a built-in object has all 72 views, not only its training views.
    """
    return _merge_with_builtin_objects(model.objects) if model.objects else load_builtin_objects()


def record_responses(
    model: Model,
    plane: str | PlaneAddress,
    stimuli: Sequence[Stimulus],
    stages: Sequence[LayerStage] = STAGES,
    muted: AblatedPlanes = frozenset(),
) -> dict[LayerStage, Array]:
    """Return, for each of `stages`, the response (n,) of a cell of `plane` to each of `stimuli`.

    The stimuli are centered on the cell of each stage. A unit has only the stage "response".
    Stimuli and layer outputs are cached, so a changed parameter recomputes only later stages.
    """
    address = resolve_plane(model, plane)
    network = configure_layers(model.layers[: address.layer + 1], model.parameters, muted)
    stages = [stage for stage in stages if address.unit is None or stage == "response"]
    has_objects = any(isinstance(stimulus, ObjectView) for stimulus in stimuli)
    objects = get_stimulus_objects(model) if has_objects else None

    def record_stages(selected: Sequence[LayerStage]) -> dict[LayerStage, Array]:
        geometry = _compute_geometry(network, "complex" in selected)
        if len(stimuli) > (max_count := MAX_BATCH_PIXELS // math.prod(geometry.image_shape)):
            raise InputError(f"this cell takes at most {max_count} stimuli, got {len(stimuli)}")
        batch = _StimulusBatch(
            tuple(stimuli), geometry.image_shape, geometry.center, network[0].surround, objects
        )
        with limit_blas_threads():
            return _record_batch(batch, network, address, geometry, selected)

    unpooled_stages = [stage for stage in stages if stage != "complex"]
    if network[-1].layer.stride % 2 or len(unpooled_stages) in (0, len(stages)):
        return record_stages(stages)
    # With an even stride, a complex cell's center lies between those of the simple cells.
    return record_stages(unpooled_stages) | record_stages(["complex"])


@limit_blas_threads()
def _record_batch(
    batch: _StimulusBatch,
    network: _Network,
    address: PlaneAddress,
    geometry: CellGeometry,
    stages: Sequence[LayerStage],
) -> dict[LayerStage, Array]:
    """Return the response of the cell at `geometry.index` in each of `stages`."""
    config, plane, (row, column) = network[-1], address.plane, geometry.index
    layer, stride = config.layer, config.layer.stride
    inputs = _compute_layer_input(batch, network[:-1])
    is_pooled = "complex" in stages
    if isinstance(layer, FeatureLayer):
        response = config.apply_ablation(layer.compute_response(inputs))
    else:
        side = len(config.pooling_weights) if is_pooled else 1
        rows, columns = (
            slice(index - side // 2 - window // 2, index + side // 2 + (window + 1) // 2)
            for index, window in zip(geometry.index, layer.window, strict=True)
        )
        if tuple(stages) == ("response",):  # Without competition, other classes have no effect.
            scores = layer.score_windows(plane, inputs[..., rows, columns])
            score = scores.max(axis=1) if address.unit is None else scores[:, address.unit]
            return {"response": score.astype(np.float64) * (plane not in config.ablated_planes)}
        bounds = rows.start, rows.stop, columns.start, columns.stop
        response = config.apply_ablation(_score_classes(HashableRef(inputs), layer, bounds).copy())
        row = column = side // 2
    simple = config.apply_competition(response)
    responses: dict[LayerStage, Array] = {}
    if is_pooled:
        responses["complex"] = config.apply_pooling(simple[:, plane, None])[:, 0, row, column]
        row, column = stride * row + stride // 2, stride * column + stride // 2
    responses["response"] = response[:, plane, row, column]
    responses["simple"] = simple[:, plane, row, column]
    return {stage: responses[stage].astype(np.float64) for stage in stages}


def _compute_geometry(network: _Network, is_pooled: bool) -> CellGeometry:
    """Return the geometry of a cell of the last layer: of C if `is_pooled`, else of Ŝ and S."""
    start, stop = np.zeros(2, int), np.ones(2, int)  # The (row, column) interval of cell 0.
    for depth, config in enumerate(reversed(network)):
        if depth or is_pooled:
            stride = config.layer.stride
            margin = -compute_window_start(0, len(config.pooling_weights), stride)
            start, stop = stride * start - margin, stride * stop + margin
        sides = np.array(config.layer.window)
        start, stop = start - sides // 2, stop + (sides - 1) // 2
    spacing = compute_total_stride(network if is_pooled else network[:-1])
    index = -(start // spacing)  # The first cell that reads no padding.
    (top, left), (bottom, right) = ((ends + spacing * index).tolist() for ends in (start, stop))
    center = (left + right) / 2, (top + bottom) / 2
    return CellGeometry(
        (bottom, right), center, (bottom - top, right - left), (int(index[0]), int(index[1]))
    )


@lru_cache(maxsize=_CACHE_SIZE)
def _render_batch(batch: _StimulusBatch) -> Array:
    """Return the input (n, 1, H, W) of layer 1, after any contrast normalization."""
    margin = math.ceil(_SURROUND_REACH * batch.surround)
    (height, width), (x, y) = batch.shape, batch.center
    shape, center = (height + 2 * margin, width + 2 * margin), (x + margin, y + margin)
    images = np.empty((len(batch.stimuli), 1, height, width), np.float32)
    for index, stimulus in enumerate(batch.stimuli):
        image = stimulus.render_image(shape, center, batch.objects)
        if margin:
            image = normalize_contrast(image, batch.surround)[margin:-margin, margin:-margin]
        images[index] = image
    return images


def _compute_layer_input(batch: _StimulusBatch, earlier_layers: _Network) -> Array:
    """Return the last C of `earlier_layers`, or the images if there are none."""
    planes = _render_batch(batch)
    for config in earlier_layers:
        planes = _compute_complex_planes(HashableRef(planes), config, config.pooling_method)
    return planes


@lru_cache(maxsize=_CACHE_SIZE)
def _compute_complex_planes(
    inputs: HashableRef[Array], config: LayerConfig, _pooling_method: object
) -> Array:
    """Return C of one layer. The pooling method is in the key, as it can be registered again."""
    assert isinstance(config.layer, FeatureLayer)
    return config.apply_pooling(
        LazySimplePlanes(
            inputs.value, config.layer, config.ablated_planes, config.gamma, config.theta
        )
    )


@lru_cache(maxsize=2)
def _score_classes(
    features: HashableRef[Array], layer: OutputLayer, bounds: tuple[int, int, int, int]
) -> Array:
    """Return Ŝ³ (n, classes, h, w) of each window within `bounds` (top, bottom, left, right)."""
    region = features.value[..., slice(*bounds[:2]), slice(*bounds[2:])]
    windows = sliding_window_view(region, layer.window, axis=(2, 3))
    rows = [
        np.tensordot(windows[:, :, row], layer.profiles, ((1, 3, 4), (1, 2, 3))) + layer.bias
        for row in range(windows.shape[2])
    ]
    scores = np.maximum.reduceat(np.stack(rows, axis=1), layer.class_offsets[:-1], axis=-1)
    return np.ascontiguousarray(np.moveaxis(scores, -1, 1))


@lru_cache(maxsize=2)
def _merge_with_builtin_objects(objects: ObjectSet) -> ObjectSet:
    builtin_classes = load_builtin_objects().objects
    builtin_by_id = dict(zip(map(hash_label, BUILTIN_LABELS), builtin_classes, strict=True))

    def complete_views(entry: ObjectClass) -> ObjectClass:
        builtin = builtin_by_id.get(entry.class_id)
        if builtin and any(np.array_equal(entry.views[0], view) for view in builtin.views):
            return replace(builtin, label=entry.label)
        return entry

    labels = set(objects.labels)
    others = [entry for entry in builtin_classes if entry.label not in labels]
    return ObjectSet(objects.name, (*map(complete_views, objects.objects), *others)[:MAX_CLASSES])
