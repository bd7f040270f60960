"""The terms of the equation behind one cell, and its receptive field. Indices start at 0."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple, override

import numpy as np

from hnet_viewer.arrays import Array, Box
from hnet_viewer.network import equations
from hnet_viewer.network.fast.pooling import compute_window_start
from hnet_viewer.network.layers import LayerStage, OutputLayer, crop_with_padding
from hnet_viewer.network.pyramid import PyramidLevel
from hnet_viewer.parameters import PARAMETER_SPECS, ParameterSpec

type FiringStatus = Literal["on", "muted", "silent", "outcompeted", "below threshold"]


class Cell(NamedTuple):
    """The address of one cell in the network.

    Attributes
    ----------
    layer : int
        The layer index, from 0 to 2.
    kind : {"response", "simple", "complex"}
        The stage: Ŝ, S or C.
    plane, row, column : int
        The zero-based index into that stage's array.
    """

    layer: int
    kind: LayerStage
    plane: int
    row: int
    column: int


@dataclass(frozen=True, eq=False)
class ResponseTerms:
    """The terms of Eq. 1: Ŝ = Σ window · profile + bias.

    `value` is Ŝ. It is the absolute value in layer 1, and 0 if the plane is ablated.
    """

    window: Array
    """(input planes, h, w): the input that the profile covers, including padding."""
    profile: Array
    sums: Array
    """Σ window · profile in each input plane."""
    bias: float
    unit: int | None
    """In layer 3, the class's most active unit, as an index into all units."""
    is_ablated: bool
    value: float

    @override
    def __repr__(self) -> str:
        return (
            f"<ResponseTerms: value {self.value:.3g}, window {self.window.shape}, "
            f"bias {self.bias:.3g}>"
        )


@dataclass(frozen=True, eq=False)
class CompetitionTerms:
    """The terms of Eq. 2: the cell fires if its Ŝ reaches both cutoffs. `value` is S."""

    responses: Array
    """Ŝ of every plane at this position."""
    winning_plane: int
    """The index of the plane whose Ŝ is the maximum M."""
    gamma: float
    theta: float
    """0 in layer 3, where θ₃ applies to the peaks instead."""
    gamma_cutoff: float
    """γM"""
    theta_cutoff: float
    """γM + θ(1 − γ)"""
    status: FiringStatus
    flipping_gamma: float | None
    """The nearest slider value that toggles the cell, or None if there is none."""
    flipping_theta: float | None
    value: float

    @override
    def __repr__(self) -> str:
        return (
            f"<CompetitionTerms: value {self.value:.3g}, status {self.status!r}, "
            f"cutoffs {self.gamma_cutoff:.3g} (γ) and {self.theta_cutoff:.3g} (θ)>"
        )


@dataclass(frozen=True, eq=False)
class PoolingTerms:
    """The terms of Eq. 3: `total` is Σ window · weights, and `value` is C.

    Only Gaussian pooling computes `value` from `total`.
    """

    window: Array
    weights: Array
    sigma: float
    total: float
    value: float

    @override
    def __repr__(self) -> str:
        return (
            f"<PoolingTerms: value {self.value:.3g}, window {self.window.shape}, "
            f"sigma {self.sigma:g}>"
        )


@dataclass(frozen=True)
class ReceptiveField:
    """The regions of the earlier stages on which a cell depends."""

    boxes: dict[tuple[int, LayerStage], Box]
    """The region in cells for each earlier (layer, stage), clipped to the planes."""
    pixels: Box
    """The region of the input, in its pixels."""

    @override
    def __repr__(self) -> str:
        return f"<ReceptiveField: pixels {self.pixels}, {len(self.boxes)} stages>"


def explain_cell(
    level: PyramidLevel, cell: Cell
) -> ResponseTerms | CompetitionTerms | PoolingTerms:
    """Return the terms of the equation that computes a cell.

    Parameters
    ----------
    level : PyramidLevel
        One of `Result.levels`.
    cell : Cell
        A cell of that level.

    Returns
    -------
    ResponseTerms, CompetitionTerms or PoolingTerms
        The terms of Eq. 1, 2 or 3, for a cell of Ŝ, S or C respectively.

    Examples
    --------
    >>> from hnet_viewer.network.explain import Cell, explain_cell
    >>> level = hv.Model.default().run(hv.opening_scene().image).levels[0]
    >>> explain_cell(level, Cell(0, "response", 0, 20, 30)).window.shape
    (1, 5, 5)
    """
    if cell.kind == "response":
        return explain_response(level, cell)
    if cell.kind == "simple":
        return explain_competition(level, cell)
    return explain_pooling(level, cell)


def explain_response(level: PyramidLevel, cell: Cell) -> ResponseTerms:
    """Return the terms of Eq. 1 at the plane, row and column of `cell`."""
    activations = level.layers[cell.layer]
    layer, (height, width) = activations.config.layer, activations.config.layer.window
    top, left = cell.row - height // 2, cell.column - width // 2
    window = crop_with_padding(activations.input, top, left, layer.window, layer.padding)
    profile, bias, unit = layer.profiles[cell.plane], 0.0, None
    if isinstance(layer, OutputLayer):
        class_units = slice(*layer.class_offsets[cell.plane : cell.plane + 2])
        unit_responses = (
            equations.compute_response(window, layer.profiles[class_units])
            + layer.bias[class_units]
        )
        unit = int(class_units.start + unit_responses.argmax())
        profile, bias = layer.profiles[unit], float(layer.bias[unit])
    sums = np.einsum("qij,qij->q", window, profile)
    is_ablated = cell.plane in activations.config.ablated_planes
    return ResponseTerms(
        window, profile, sums, bias, unit, is_ablated, float(activations.response[cell[2:]])
    )


def explain_competition(level: PyramidLevel, cell: Cell) -> CompetitionTerms:
    """Return the terms of Eq. 2 for `cell`, and the nearest γ and θ that toggle it."""
    activations = level.layers[cell.layer]
    gamma, theta = activations.config.gamma, activations.config.theta
    responses = activations.response[:, cell.row, cell.column].copy()
    response, max_response = float(responses[cell.plane]), float(responses.max())
    value = float(activations.simple[cell[2:]])
    status: FiringStatus
    if value:
        status = "on"
    elif cell.plane in activations.config.ablated_planes:
        status = "muted"
    elif max_response < equations.MIN_RESPONSE:
        status = "silent"
    elif response < gamma * max_response or not theta:
        status = "outcompeted"
    else:
        status = "below threshold"
    graded = activations.config.layer.graded

    def compute_cutoff(gamma: float, theta: float) -> float:
        return equations.compute_cutoff(*np.array([max_response, gamma, theta], np.float32))

    def is_toggled(gamma: float, theta: float) -> bool:
        is_firing = response >= compute_cutoff(gamma, theta) and status != "silent"
        return is_firing != bool(value)

    gamma_spec, theta_spec = (
        PARAMETER_SPECS[f"{name}{cell.layer + 1}"] for name in ("gamma", "theta")
    )
    return CompetitionTerms(
        responses,
        int(responses.argmax()),
        gamma,
        theta,
        gamma * max_response,
        compute_cutoff(gamma, theta),
        status,
        _find_toggle_value(gamma_spec, gamma, lambda other: is_toggled(other, theta)),
        None
        if graded
        else _find_toggle_value(theta_spec, theta, lambda other: is_toggled(gamma, other)),
        value,
    )


def explain_pooling(level: PyramidLevel, cell: Cell) -> PoolingTerms:
    """Return the terms of Eq. 3 for the complex `cell`."""
    activations = level.layers[cell.layer]
    stride, axis_weights = activations.config.layer.stride, activations.config.pooling_weights
    side = len(axis_weights)
    top, left = (compute_window_start(index, side, stride) for index in (cell.row, cell.column))
    plane = activations.simple[cell.plane, None]
    window = crop_with_padding(plane, top, left, (side, side), "constant")[0]
    weights = np.outer(axis_weights, axis_weights)
    total = float((window * weights).sum())
    return PoolingTerms(
        window, weights, activations.config.sigma, total, float(activations.complex[cell[2:]])
    )


def receptive_field(level: PyramidLevel, cell: Cell) -> ReceptiveField:
    """Return the receptive field of a cell on every earlier stage and on the input.

    Parameters
    ----------
    level : PyramidLevel
        One of `Result.levels`.
    cell : Cell
        A cell of that level.

    Returns
    -------
    ReceptiveField
        The bounding boxes of the classical receptive field. Contrast normalization
        (`surround` > 0) also lets pixels outside it change the cell's gain.

    Examples
    --------
    >>> from hnet_viewer.network.explain import Cell, receptive_field
    >>> level = hv.Model.default().run(hv.opening_scene().image).levels[0]
    >>> receptive_field(level, Cell(0, "response", 0, 20, 30)).pixels
    Box(x0=28.0, y0=18.0, x1=33.0, y1=23.0)
    """
    boxes: dict[tuple[int, LayerStage], Box] = {}
    start = np.array([cell.column, cell.row])
    stop = start + 1
    for layer in range(cell.layer, -1, -1):
        activations = level.layers[layer]
        stride = activations.config.layer.stride
        size = activations.response.shape[:0:-1]
        if layer < cell.layer:
            boxes[layer, "complex"] = Box(*start.tolist(), *stop.tolist())
        if layer < cell.layer or cell.kind == "complex":
            margin = -compute_window_start(0, len(activations.config.pooling_weights), stride)
            start, stop = np.clip([stride * start - margin, stride * stop + margin], 0, size)
            boxes[layer, "simple"] = Box(*start.tolist(), *stop.tolist())
        if layer < cell.layer or cell.kind != "response":
            boxes[layer, "response"] = Box(*start.tolist(), *stop.tolist())
        sides = np.array(activations.config.layer.profiles.shape[:1:-1])
        start, stop = np.clip([start - sides // 2, stop + (sides - 1) // 2], 0, size)
    boxes[0, "input"] = Box(*start.tolist(), *stop.tolist())
    return ReceptiveField(boxes, level.map_to_input(boxes[0, "input"]))


def _find_toggle_value(
    spec: ParameterSpec, current: float, is_toggled: Callable[[float], bool]
) -> float | None:
    """Return the slider value nearest to `current` for which `is_toggled` holds, or None.

    A cell toggles at most once over the range, so bisection toward each end suffices.
    """
    steps = range(round((spec.maximum - spec.minimum) * 10**spec.decimals) + 1)
    values = [spec.fraction_to_value(step / steps[-1]) for step in steps]
    current_index = bisect_left(values, current)
    for candidates in (values[current_index:], values[:current_index][::-1]):
        if candidates and is_toggled(candidates[-1]):
            return candidates[bisect_left(candidates, True, key=is_toggled)]
    return None
