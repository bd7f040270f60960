"""Position and zoom of the probe: the cell whose calculation the step pages show."""

import numpy as np

from hnet_viewer.caches import transient_cache
from hnet_viewer.data.scene.scene import GroundTruthBox
from hnet_viewer.display.tiles import Zoom
from hnet_viewer.engine.pipeline.inference import NetworkOutput
from hnet_viewer.engine.state.selection import ObjectSelection, PlaneCell, PlaneRef
from hnet_viewer.network.detection import Detection, Peaks
from hnet_viewer.network.layers import LayerStage

STEP_PAGES: frozendict[LayerStage, str] = frozendict(
    {"response": "filter", "simple": "compete", "complex": "pool"}
)
"""The page of the Feature maps tab that shows the calculation of each stage."""
_VISIBLE_CELLS_PER_SIDE = 44


def find_focused_peak(network_output: NetworkOutput) -> Detection | None:
    """Return the selected peak, else the best peak at a ground-truth object, else the best."""
    selection = network_output.workspace.view_state.selection
    targets = (
        (selection,) if isinstance(selection, ObjectSelection) else network_output.ground_truth
    )
    return _find_best_peak(network_output.result.peaks, targets)


@transient_cache(maxsize=2)
def _find_best_peak(
    all_peaks: Peaks, targets: tuple[ObjectSelection | GroundTruthBox, ...]
) -> Detection | None:
    """Return the best peak near the first of `targets` that has one, else the best overall."""
    peaks = list(all_peaks[:100])
    for target in targets:
        same_class = (p for p in peaks if p.label == target.label)
        if nearby := [p for p in same_class if abs(p.x - target.x) + abs(p.y - target.y) < p.size]:
            return nearby[0]
    return peaks[0] if peaks else None


def get_probed_layer(network_output: NetworkOutput) -> int:
    """Return the index of the probe's layer, clamped to the last layer."""
    return min(
        network_output.workspace.view_state.probe.layer, len(network_output.level.layers) - 1
    )


def compute_probe_zoom(network_output: NetworkOutput, layer: int | None = None) -> Zoom:
    """Return the user's zoom, or else one that resolves single cells around the probe."""
    view_state = network_output.workspace.view_state
    if view_state.probe_zoom:
        return view_state.probe_zoom
    layer = get_probed_layer(network_output) if layer is None else layer
    peak, planes = find_focused_peak(network_output), network_output.get_planes(layer, "response")
    height, width = network_output.level.input_shape
    x, y = view_state.probe.point or ((peak.x / width, peak.y / height) if peak else (0.5, 0.5))
    return Zoom.from_center(x, y, _VISIBLE_CELLS_PER_SIDE / min(planes.shape[1:]))


def find_probed_cell(
    network_output: NetworkOutput, stage: LayerStage, layer: int | None = None
) -> PlaneCell:
    """Return the cell of `stage` at the probe; by default at the strongest visible response."""
    layer = get_probed_layer(network_output) if layer is None else layer
    probe, model = network_output.workspace.view_state.probe, network_output.workspace.model
    response, peak = network_output.get_planes(layer, "response"), find_focused_peak(network_output)
    default_index = model.labels.index(peak.label) if peak and model.layers[layer].graded else 0
    index = min(default_index if probe.plane is None else probe.plane, len(response) - 1)
    if not (point := probe.point):
        rows, columns = get_visible_cells(compute_probe_zoom(network_output, layer), response.shape)
        visible_response = response[index, rows.start : rows.stop, columns.start : columns.stop]
        row, column = np.unravel_index(visible_response.argmax(), visible_response.shape)
        point = get_cell_center(rows[row], columns[column], response.shape)
    cell = find_cell_at(*point, network_output.get_planes(layer, stage).shape)
    return PlaneCell(PlaneRef(layer, stage, index), *cell)


def advance_probe(
    network_output: NetworkOutput, stage: LayerStage, cell_count: int
) -> tuple[float, float]:
    """Return the probe's point `cell_count` visible cells later in row-major order, wrapping."""
    cell = find_probed_cell(network_output, stage)
    shape = network_output.get_planes(cell.plane.layer, stage).shape
    rows, columns = get_visible_cells(compute_probe_zoom(network_output), shape)
    index = (cell.row - rows.start) * len(columns) + cell.column - columns.start + cell_count
    row, column = divmod(index % (len(rows) * len(columns)), len(columns))
    return get_cell_center(rows[row], columns[column], shape)


def get_visible_cells(zoom: Zoom, shape: tuple[int, ...]) -> tuple[range, range]:
    """Return the row and column ranges that `zoom` shows of planes of `shape`."""

    def get_axis_range(start: float, count: int) -> range:
        first = min(round(start * count), count - 1)
        return range(first, max(round((start + zoom.span) * count), first + 1))

    return get_axis_range(zoom.y, shape[-2]), get_axis_range(zoom.x, shape[-1])


def find_cell_at(x: float, y: float, shape: tuple[int, ...]) -> tuple[int, int]:
    """Return the (row, column) at the normalized point (`x`, `y`) in planes of `shape`."""
    height, width = shape[-2:]
    return min(int(y * height), height - 1), min(int(x * width), width - 1)


def get_cell_center(row: int, column: int, shape: tuple[int, ...]) -> tuple[float, float]:
    """Return the (x, y) center of a cell in planes of `shape`, normalized to 0..1."""
    return (column + 0.5) / shape[-1], (row + 0.5) / shape[-2]
