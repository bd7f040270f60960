"""Export of arrays to NPZ files, of tables to CSV files, and of sweeps to video frames."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hnet_viewer import storage
from hnet_viewer.arrays import Array
from hnet_viewer.context.state import FieldState
from hnet_viewer.display.annotation import add_footer, compose_figure
from hnet_viewer.display.csv_tables import write_table
from hnet_viewer.engine.captions import Caption
from hnet_viewer.engine.pipeline.inference import NetworkOutput
from hnet_viewer.experiments.report import flatten_json
from hnet_viewer.experiments.sweep_result import SweepResult
from hnet_viewer.network.layers import STAGES
from hnet_viewer.progress import ProgressCallback, ignore_progress

CONTEXT_FPS = 20
"""The frame rate of exported videos of the context field."""


def collect_field_arrays(state: FieldState, converged: bool) -> dict[str, Array]:
    """Return the arrays of the context field `state`, by NPZ key."""
    arrays = {
        name: getattr(state, name) for name in ("v", "confidence", "c", "g", "r", "referenced")
    }
    iteration_arrays = {"iteration": np.array(state.iteration), "converged": np.array(converged)}
    return arrays | {"positions": state.lattice.positions} | iteration_arrays


def collect_plane_arrays(network_output: NetworkOutput) -> dict[str, Array]:
    """Return the displayed level's planes, image and labels, by NPZ key.

    The planes' keys are `response1`, `simple1`, `complex1` and so on.
    """
    planes = {
        f"{stage}{layer + 1}": network_output.get_planes(layer, stage)
        for layer in range(len(network_output.level.layers))
        for stage in STAGES
    }
    return planes | {
        "image": network_output.level.image,
        "labels": np.array(network_output.workspace.model.labels),
    }


def write_arrays(path: storage.PathLike, arrays: dict[str, Any]) -> None:
    """Write `arrays` atomically to the NPZ file `path`."""
    with storage.atomic_write(path) as temporary_path, temporary_path.open("wb") as file:
        np.savez(file, **arrays)


def get_provenance_path(path: Path) -> Path:
    """Return the path of the file that has the provenance of the CSV file `path`."""
    return path.with_stem(f"{path.stem}-provenance")


def write_captioned_table(
    path: Path, rows: Sequence[Sequence[object]], title: str, captions: Sequence[Caption]
) -> None:
    """Write `rows` to the CSV file `path`, and `title` and `captions` to its provenance file."""
    write_table(path, rows)
    sources = [caption.export_record() for caption in captions]
    record = {"title": title, "sources": sources, "files": [path.name]}
    write_table(get_provenance_path(path), [("key", "value"), *flatten_json(record)])


def render_sweep_frames(
    result: SweepResult, caption: str, progress: ProgressCallback = ignore_progress
) -> Iterator[Array]:
    """Yield one labeled video frame per thumbnail of `result`, with `caption` as its footer."""
    for index, point in enumerate(result.points):
        progress(index / len(result.points), f"Point {index + 1}")
        values = ", ".join(f"{name} = {value:g}" for name, value in point.values.items())
        score = f"{result.metric} {point.get_interval(result.metric).mean:.2f}"
        if point.image is not None:
            title = f"{values}{', refit' * point.refitted}: {score}"
            frame = compose_figure([point.image], [title])
            yield add_footer(frame, caption) if caption else frame
