"""Invariance and equivariance under similarity transforms (Teichert and Malaka, Fig. 4).

Pooling makes the network's planes approximately invariant to small transforms. The context
field is equivariant: it changes with the pattern, and the inverse transform restores it.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import cv2
import numpy as np

from hnet_viewer.arrays import Array
from hnet_viewer.context.field import ContextField
from hnet_viewer.context.state import FieldState
from hnet_viewer.context.topdown import similarity, transformed
from hnet_viewer.data.object_set import BUILTIN_LABELS, load_builtin_class
from hnet_viewer.data.samples import PATTERN_SIZE, PATTERNS
from hnet_viewer.data.scene.items import ObjectInstance, Shape
from hnet_viewer.data.scene.scene import Scene
from hnet_viewer.errors import InputError
from hnet_viewer.experiments.metrics.specs import format_condition
from hnet_viewer.experiments.provenance import ModelRecord, Provenance, compute_fingerprint
from hnet_viewer.experiments.report import Chart, Curve, Report
from hnet_viewer.network.model import Model
from hnet_viewer.parameters import PARAMETER_SPECS
from hnet_viewer.progress import ProgressCallback, ignore_progress

SUBJECTS = (*(name for name, scene in PATTERNS.items() if scene().items), *BUILTIN_LABELS)
CURVE_NAMES = ("pixels", "S¹", "C¹", "C²", "C³", "r", "g(p + r)")
REFERENCE_LABELS = BUILTIN_LABELS[::4]
"""The other objects, whose mean similarity to the subject is 0 on the charts."""
_RELATIVE_METRIC_CURVES = ("pixels", "S¹", "C²")
_ORIENTATION_PLANE_INDICES = (1, 2)  # S¹ and C¹, whose planes are ordered by orientation.
_IMAGE_SIZE = 192  # Large enough for the translated and scaled patterns.
_CENTER = _IMAGE_SIZE / 2
_MARGIN = 8  # Cells up to this many pixels beyond the original's bounding box are compared.


@dataclass(frozen=True)
class _SimilarityTransform:
    """Scaling and rotation (`angle`, degrees clockwise) about the center, and an x `shift`."""

    shift: float = 0
    scale: float = 1
    angle: float = 0

    def __call__(self, points: Array) -> Array:
        """Transform `points`, given as complex numbers x + iy."""
        center, factor = complex(_CENTER, _CENTER), self.scale * np.exp(1j * np.radians(self.angle))
        return np.asarray(center + self.shift + (points - center) * factor)


class _Sweep(NamedTuple):
    """The values of one transform parameter."""

    key: str
    """The name in metric keys, which files store."""
    title: str
    x_label: str
    create_transform: Callable[[float], _SimilarityTransform]
    values: tuple[float, ...]
    reported_values: tuple[float, float]
    """The small value reported without alignment, and the large one reported with it."""


_SWEEPS = (
    _Sweep(
        "move", "Translation", "Distance (px)", lambda value: _SimilarityTransform(shift=value),
        (0, 1, 2, 3, 4, 6, 8, 12, 16, 24, 32), (2, 32),
    ),
    _Sweep(
        "scale", "Scaling", "Scale factor", lambda value: _SimilarityTransform(scale=value),
        (0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 1, 1.05, 1.1, 1.25, 1.5), (1.05, 1.5),
    ),
    _Sweep(
        "turn", "Rotation", "Angle (°)", lambda value: _SimilarityTransform(angle=value),
        (0, 2, 5, 10, 15, 20, 30, 45, 60, 75, 90), (5, 60),
    ),
)  # fmt: skip
_ALIGNMENTS = (("as they are", ("S¹", "C²")), ("undone", ("C²", "r")))
"""Without and with alignment: the name in metric keys, and the curves reported as metrics."""


@dataclass(frozen=True, eq=False)
class _Representations:
    planes: list[Array]
    """The planes for the curves from pixels to C³. S¹ shows the effect of pooling."""
    cell_geometry: list[tuple[int, float]]
    """For each of `planes`, the stride and the first cell's center, in pixels."""
    context: FieldState


def run_invariance(
    model: Model,
    subject: str = SUBJECTS[0],
    grid: str = "square",
    lam: float = PARAMETER_SPECS["lam"].default,
    progress: ProgressCallback = ignore_progress,
) -> Iterator[Report]:
    """Translate, scale and rotate `subject`, and yield a cumulative report per transform.

    `subject` is one of `SUBJECTS`. Each representation is compared with the original's by
    cosine similarity s, before and after alignment. `grid` and `lam` configure the field.

    The charts show the relative similarity (s − b) / (1 − b), where b is the original's mean
    similarity to the objects of `REFERENCE_LABELS`. Otherwise a representation that does not tell
    objects apart, such as the pixels, would appear invariant.
    """
    items = _create_centered_items(subject)
    provenance = Provenance(
        (ModelRecord.from_model(model, varied=("theta3",)),),  # No plane depends on θ₃.
        subject,
        compute_fingerprint(subject),
        model.recipe.seed,
        {"grid": grid, "lam": lam},
    )
    # Subtract the response to an empty image: layer 3's bias would make any two images similar.
    empty = _compute_planes(model, _render_items([], _SimilarityTransform()))

    strides = np.cumprod([1, 1, *(layer.stride for layer in model.layers)]).tolist()
    cell_geometry = [(stride, stride / 2) for stride in strides[:-1]] + [(strides[-1], 0)]

    def compute_representations(
        items: list[ObjectInstance | Shape], transform: _SimilarityTransform
    ) -> _Representations:
        image = _render_items(items, transform)
        field = ContextField(image, lam=lam, grid=grid)
        field.settle()
        planes = [
            full - blank for full, blank in zip(_compute_planes(model, image), empty, strict=True)
        ]
        return _Representations(planes, cell_geometry, field.state())

    identity, reference_scores = _SimilarityTransform(), []
    original = compute_representations(items, identity)
    for label in (label for label in REFERENCE_LABELS if label != subject):
        progress(0, f"Comparing: {label}")
        reference = compute_representations(_create_centered_items(label), identity)
        reference_scores.append(_compare_representations(original, reference, identity)[0])
    baselines = np.mean(reference_scores, axis=0)
    points = [(sweep, value) for sweep in _SWEEPS for value in sweep.values]
    scores: dict[tuple[_Sweep, float], Array] = {}
    for sweep, value in points:
        progress(len(scores) / len(points), f"Comparing: {sweep.title.lower()} {value:g}")
        transform = sweep.create_transform(value)
        scores[sweep, value] = _compare_representations(
            original, compute_representations(items, transform), transform
        )
        yield _build_report(scores, baselines, provenance)


def _create_centered_items(subject: str) -> list[ObjectInstance | Shape]:
    if subject not in SUBJECTS:
        raise InputError(
            f"subject must be one of {', '.join(map(repr, SUBJECTS))}, got {subject!r}"
        )
    if subject not in PATTERNS:
        return [ObjectInstance(load_builtin_class(subject), 0, _CENTER, _CENTER)]
    border = (_IMAGE_SIZE - PATTERN_SIZE) / 2
    shapes = [item for item in PATTERNS[subject]().items if isinstance(item, Shape)]
    return [replace(shape, x=shape.x + border, y=shape.y + border) for shape in shapes]


def _render_items(items: list[ObjectInstance | Shape], transform: _SimilarityTransform) -> Array:
    """Render the transformed `items` on black, with intensities rounded to 4 decimals."""
    positions = transform(np.array([complex(item.x, item.y) for item in items]))
    transformed_items = tuple(
        replace(
            item,
            x=p.real,
            y=p.imag,
            size=item.size * transform.scale,
            angle=item.angle + transform.angle,
        )
        for item, p in zip(items, positions.tolist(), strict=True)
    )
    return np.round(
        Scene(np.zeros((_IMAGE_SIZE, _IMAGE_SIZE), np.float32), transformed_items).image, 4
    )


def _compute_planes(model: Model, image: Array) -> list[Array]:
    """Return the pixels, S¹, C¹, C² and C³ of `image`."""
    layers = model.run(image).layers
    return [image[None], layers[0].simple, *(layer.complex for layer in layers)]


def _compare_representations(
    original: _Representations, changed: _Representations, transform: _SimilarityTransform
) -> Array:
    """Return the cosine similarities (2, curves), before and after inverting `transform`.

    Only cells near the original count. Far from any pattern, r is long and points at the
    center, so any two whole fields would be similar.
    """
    rows, columns = np.nonzero(original.planes[0][0])

    def is_near_original(points: Array) -> Array:
        dx = abs(points.real - points.real.clip(columns.min(), columns.max() + 1))
        dy = abs(points.imag - points.imag.clip(rows.min(), rows.max() + 1))
        return np.asarray(np.maximum(dx, dy) <= _MARGIN)

    triples = []
    for i, (stride, origin) in enumerate(original.cell_geometry):
        before, after = original.planes[i], changed.planes[i]
        centers = origin + stride * np.arange(before.shape[1])
        points = centers + 1j * centers[:, None]
        positions = transform(points)
        x, y = (
            ((coordinate - origin) / stride).astype(np.float32)
            for coordinate in (positions.real, positions.imag)
        )
        aligned = np.stack([cv2.remap(plane, x, y, cv2.INTER_LINEAR) for plane in after])
        if i in _ORIENTATION_PLANE_INDICES:
            aligned = _align_orientation_planes(aligned, transform.angle)
        triples.append([planes[:, is_near_original(points)] for planes in (before, after, aligned)])

    aligned_state = transformed(
        changed.context, 1 / transform.scale, -transform.angle, shift=(-transform.shift, 0)
    )
    keep_mask = is_near_original(aligned_state.lattice.positions @ (1, 1j))
    states = original.context, changed.context, aligned_state
    triples += [
        [state.r[keep_mask] for state in states],
        [state.referenced[keep_mask] for state in states],
    ]
    return np.array([[similarity(a, b), similarity(a, c)] for a, b, c in triples]).T


def _align_orientation_planes(planes: Array, angle: float) -> Array:
    """Undo a rotation by `angle` degrees by cyclically interpolating orientation `planes`.

    Layer 1's planes are evenly spaced counterclockwise. Learned profiles have no such order.
    """
    shift, fraction = divmod(angle * len(planes) / 180, 1)
    lower, upper = (np.roll(planes, int(shift) + extra, axis=0) for extra in (0, 1))
    return np.asarray((1 - fraction) * lower + fraction * upper)


def _build_report(
    scores: dict[tuple[_Sweep, float], Array], baselines: Array, provenance: Provenance
) -> Report:
    """Chart `scores`, which maps (sweep, value) to (alignments, curves) and may be partial.

    `baselines` holds each curve's similarity to other objects. Where it is 1, the curve is empty.
    """
    charts, metrics = [], {}
    ranges = np.where(baselines < 1 - 1e-6, 1 - baselines, np.nan)
    for row, (alignment, reported_curves) in enumerate(_ALIGNMENTS):
        for sweep in _SWEEPS:
            x = [value for value in sweep.values if (sweep, value) in scores]
            y = np.array([scores[sweep, value][row] for value in x]).reshape(-1, len(CURVE_NAMES))
            relative = dict(zip(CURVE_NAMES, ((y - baselines) / ranges).T, strict=True))
            curves = tuple(Curve(name, np.array(x), values) for name, values in relative.items())
            title = f"{sweep.title}, {format_condition(alignment)}"
            charts.append(Chart(title, sweep.x_label, "Relative similarity", curves))
            if (value := sweep.reported_values[row]) in x:
                for name in reported_curves:
                    score = y[x.index(value), CURVE_NAMES.index(name)]
                    metrics[f"{sweep.key} {value:g}, {alignment}: {name}"] = float(score)
                for name in _RELATIVE_METRIC_CURVES if (row, sweep) == (0, _SWEEPS[0]) else ():
                    if np.isfinite(score := relative[name][x.index(value)]):
                        metrics[f"{sweep.key} {value:g}, {alignment}: relative {name}"] = float(
                            score
                        )
    return Report("invariance", tuple(charts), metrics, provenance=provenance)
