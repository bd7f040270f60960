"""Tuning curves of all planes of layer 1, by one protocol for this network and the CNN."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from hnet_viewer.analysis.cell_recording import record_responses
from hnet_viewer.analysis.cnn import (
    CNN_STRIDE,
    CONTEXT_PIXELS,
    Cnn,
    compute_feature_maps,
    standardize_interior,
)
from hnet_viewer.analysis.tuning_curve import TuningCurve
from hnet_viewer.arrays import Array
from hnet_viewer.caches import transient_cache
from hnet_viewer.data.stimuli import Bar, Grating, Stimulus
from hnet_viewer.network.forward import AblatedPlanes
from hnet_viewer.network.model import Model
from hnet_viewer.network.plane_names import PlaneAddress

type Recorder = Callable[[int, tuple[Stimulus, ...]], Array]
"""Maps a plane index and stimuli to the responses (n,) of one pooling cell of that plane."""

GRATING, BAR = Grating(), Bar()
ORIENTATIONS = np.arange(0, 180, 10.0)
POSITIONS = np.arange(-16, 17.0)
_PHASES = range(0, 360, 60)
_DRIFTING_GRATINGS = tuple(
    Grating(orientation=orientation, phase=phase)
    for orientation in ORIENTATIONS.tolist()
    for phase in _PHASES
)
_CNN_IMAGE_SIDE = 12
"""Enough for the 8-pixel receptive field of a pooling cell."""


class PlaneTuning(NamedTuple):
    """The tuning curves of one pooling cell."""

    orientation: TuningCurve
    position: TuningCurve


def record_model_cell(
    model: Model, muted: AblatedPlanes, plane: int, stimuli: tuple[Stimulus, ...]
) -> Array:
    """Return the responses of a complex cell of `plane` in layer 1 of `model`."""
    address = PlaneAddress(0, "complex", plane)
    return record_responses(model, address, stimuli, ["complex"], muted)["complex"]


def record_cnn_cell(cnn: Cnn, plane: int, stimuli: tuple[Stimulus, ...]) -> Array:
    """Return the responses of a pooling cell of `plane` in layer 1 of `cnn`."""
    return _record_cnn_planes(cnn, stimuli)[:, plane]


def measure_plane_tuning(record: Recorder, plane: int) -> PlaneTuning:
    """Measure the responses of `plane` above its response to uniform gray.

    The orientation curve is the mean over the phases of a grating. The position curve is for a
    bar at the preferred orientation, bright or dark, whichever evokes more.
    """
    (baseline,) = record(plane, (Bar(contrast=0),))
    responses = record(plane, _DRIFTING_GRATINGS).reshape(-1, len(_PHASES)).mean(axis=1)
    orientation = TuningCurve(GRATING, "orientation", ORIENTATIONS, (responses - baseline).clip(0))
    bars = _list_bars(orientation.preferred_value or 0)
    responses = max(record(plane, bars).reshape(2, -1), key=np.max)
    return PlaneTuning(
        orientation, TuningCurve(BAR, "position", POSITIONS, (responses - baseline).clip(0))
    )


def align_curves(curves: Sequence[TuningCurve], offsets: Array) -> Array:
    """Return each curve's response over its peak, at `offsets` from its preferred value.

    The shape is (curves, offsets). A curve without a preferred value is omitted.
    """
    rows = [
        np.interp(
            preferred_value + offsets,
            curve.values,
            curve.responses / curve.peak_response,
            period=curve.parameter_spec.period,
        )
        for curve in curves
        if (preferred_value := curve.preferred_value) is not None
    ]
    return np.reshape(rows, (-1, len(offsets)))


@lru_cache(maxsize=32)
def _list_bars(orientation: float) -> tuple[Stimulus, ...]:
    """Return a bright bar at each of `POSITIONS`, followed by a dark bar at each."""
    return tuple(
        Bar(orientation=orientation, contrast=contrast).with_value("position", position)
        for contrast in (BAR.contrast, -BAR.contrast)
        for position in POSITIONS.tolist()
    )


@transient_cache(maxsize=64)
def _record_cnn_planes(cnn: Cnn, stimuli: tuple[Stimulus, ...]) -> Array:
    """Return the responses (n, planes) of the pooling cells that `stimuli` are centered on."""
    index = _CNN_IMAGE_SIDE // 2 // CNN_STRIDE
    side, center = _CNN_IMAGE_SIDE + 2 * CONTEXT_PIXELS, CONTEXT_PIXELS + CNN_STRIDE * (index + 0.5)
    images = [stimulus.render_image((side, side), (center, center)) for stimulus in stimuli]
    inputs = standardize_interior(np.stack(images))
    return compute_feature_maps(cnn, inputs, 1)[0].pooled[..., index, index].copy()
