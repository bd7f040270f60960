"""Tuning curves: the response of one cell while one parameter of a stimulus varies."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import islice

from hnet_viewer.analysis.cell_recording import (
    compute_cell_geometry,
    get_stimulus_objects,
    record_responses,
    resolve_plane,
)
from hnet_viewer.analysis.tuning_curve import TuningCurve
from hnet_viewer.data.object_set import select_evenly
from hnet_viewer.data.preparation.views import PATCH_SIZE
from hnet_viewer.data.stimuli import STIMULUS_TYPES, Grating, ObjectView, Stimulus, StimulusKind
from hnet_viewer.errors import InputError
from hnet_viewer.network.forward import AblatedPlanes
from hnet_viewer.network.layers import OUTPUT_LAYER, STAGES, LayerStage
from hnet_viewer.network.model import Model
from hnet_viewer.network.plane_names import PlaneAddress

MAX_VALUE_COUNT = 1000
MAX_DISTRACTOR_COUNT = 19
_COMPLEX_PHASE_OFFSET = 15


def measure_tuning(
    model: Model,
    plane: str | PlaneAddress,
    stimulus: Stimulus,
    parameter: str,
    values: Iterable[float] | None = None,
    muted: AblatedPlanes = frozenset(),
) -> TuningCurve:
    """Measure the response of one cell while one parameter of a stimulus varies.

    The stimulus is centered on the cell's receptive field, and its `x` and `y` are offsets from
    there. Unlike a real simple cell, S¹ ignores contrast polarity, because Ŝ¹ is an absolute
    value: a dark bar and a bright bar give the same response.

    Parameters
    ----------
    model : Model
        The network, with its current parameters.
    plane : str
        The stage (Ŝ or R, S, C), the layer, and an orientation, a plane number or a label, as in
        "C1:90", "S2:7" or "R3:duck". "R3:duck#2" is the second view-tuned unit of that class.
    stimulus : Bar, Edge, Grating, Corner or ObjectView
        A stimulus of `hv.stimuli`. An `ObjectView` shows a class of `model` or a built-in object.
    parameter : str
        A numeric field of `stimulus`, "position" (perpendicular to its orientation) or, for a
        grating, "frequency".
    values : iterable of float, optional
        1 to 1,000 values. The default is 36 or 37 values over the parameter's default range.
    muted : frozenset of (int, int), optional
        Planes to ablate, as for `Model.run`.

    Returns
    -------
    TuningCurve

    Raises
    ------
    InputError
        If `plane`, `parameter` or the stimulus's label is unknown, or `values` are invalid.

    Examples
    --------
    >>> grating = hv.stimuli.Grating(period=6)
    >>> curve = hv.measure_tuning(hv.Model.default(), "C1:90", grating, "orientation")
    >>> curve.preferred_value
    90.0
    """
    address = resolve_plane(model, plane)
    curves = measure_stage_tuning(
        model, address, stimulus, parameter, values, muted, [address.stage]
    )
    return curves[address.stage]


def measure_stage_tuning(
    model: Model,
    plane: str | PlaneAddress,
    stimulus: Stimulus,
    parameter: str,
    values: Iterable[float] | None = None,
    muted: AblatedPlanes = frozenset(),
    stages: Sequence[LayerStage] = STAGES,
) -> dict[LayerStage, TuningCurve]:
    """Return `measure_tuning` for each of `stages` of `plane`, over the same `values`.

    A unit has only the stage "response". In layer 3, "response" alone is fastest, since S³ scores
    every class and C³ does so at several positions.
    """
    address = resolve_plane(model, plane)
    if not isinstance(stimulus, tuple(STIMULUS_TYPES.values())):
        names = ", ".join(stimulus_type.__name__ for stimulus_type in STIMULUS_TYPES.values())
        raise InputError(f"stimulus must be an instance of one of {names}, got {stimulus!r:.60}")
    spec = stimulus.get_parameter(parameter)
    if values is None:
        size = compute_cell_geometry(model, address).receptive_field_size
        values = spec.create_default_values(size).tolist()
    if not isinstance(values, Iterable):
        raise InputError(f"values must be an iterable of numbers, got {values!r:.60}")
    values = tuple(map(spec.validate_value, islice(values, MAX_VALUE_COUNT + 1)))
    if not 1 <= len(values) <= MAX_VALUE_COUNT:
        received = "more" if values else 0
        raise InputError(f"values must have 1 to {MAX_VALUE_COUNT:,} entries, got {received}")
    distractors = _list_distractors(model, address, stimulus)
    stimuli = *_vary_stimulus(stimulus, parameter, values), *distractors
    curves = {}
    for stage, responses in record_responses(model, address, stimuli, stages, muted).items():
        cell, count = replace(address, stage=stage), len(values)
        curves[stage] = TuningCurve(
            stimulus,
            parameter,
            values,  # type: ignore[arg-type]
            responses[:count],
            cell.format_name(model),
            compute_cell_geometry(model, cell).receptive_field_size,
            {d.label: r for d, r in zip(distractors, responses[count:].tolist(), strict=True)},
        )
    return curves


def create_default_stimulus(
    model: Model, plane: str | PlaneAddress, kind: StimulusKind
) -> Stimulus:
    """Return a stimulus of `kind` that suits a cell of `plane`.

    A pattern has the orientation of a layer-1 plane, and a grating a phase that suits the Gabor
    kernels. An object is of the class of a layer-3 plane, at its training size and on the
    background of the model's recipe.
    """
    address = resolve_plane(model, plane)
    angles = model.layers[0].angles
    orientation = angles[address.plane] if address.layer == 0 and angles else 90
    if kind == "grating":
        # In phase with a complex cell's center, the grating can have a null on its simple cells.
        offset = _COMPLEX_PHASE_OFFSET * (address.stage == "complex")
        return Grating(orientation=orientation, phase=90 - model.parameters.phase + offset)
    if kind != "object":
        return STIMULUS_TYPES[kind](orientation=orientation)
    labels = get_stimulus_objects(model).labels
    label = model.labels[address.plane if address.layer == OUTPUT_LAYER else 0]
    label = label if label in labels else labels[0]
    size = model.view_sizes.get(label, PATCH_SIZE)
    return ObjectView(label, size=size, background=model.recipe.background_gray)


@lru_cache(maxsize=8)
def _vary_stimulus(
    stimulus: Stimulus, parameter: str, values: tuple[float, ...]
) -> tuple[Stimulus, ...]:
    return tuple(stimulus.with_value(parameter, value) for value in values)


def _list_distractors(model: Model, address: PlaneAddress, stimulus: Stimulus) -> list[ObjectView]:
    """Return `stimulus` with the label of each class other than its own and the cell's."""
    if address.layer != OUTPUT_LAYER or not isinstance(stimulus, ObjectView):
        return []
    excluded = stimulus.label, model.labels[address.plane]
    labels = [label for label in get_stimulus_objects(model).labels if label not in excluded]
    indices = select_evenly(len(labels), MAX_DISTRACTOR_COUNT)
    return [replace(stimulus, label=labels[index]) for index in indices]
