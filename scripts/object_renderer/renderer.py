"""Meshing of signed distance models, and their rendering on a turntable under fixed lighting."""

from dataclasses import dataclass
from functools import reduce
from operator import or_
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.ndimage import distance_transform_edt, gaussian_filter
from scipy.spatial.transform import Rotation
from skimage.measure import marching_cubes

from hnet_viewer.arrays import Array
from hnet_viewer.compute.jit import jit_kernel
from hnet_viewer.compute.parallel import parallel_map
from hnet_viewer.data.io.images import resize_image
from hnet_viewer.data.object_set import BUILTIN_LABELS, SPRITE_SIZE, get_sprite_sheet_paths
from hnet_viewer.data.preparation.views import unpremultiply_alpha
from hnet_viewer.progress import ProgressCallback, ignore_progress
from hnet_viewer.storage import PathLike, atomic_write
from scripts.object_renderer import household, toys
from scripts.object_renderer.sdf import TexturedSolid

VIEW_COUNT = 72
_GRID_SIZE, _GRID_EXTENT = 168, 1.05  # About one vertex per pixel, for per-vertex textures.
_SUPERSAMPLING = 3
_ELEVATION_DEGREES = 20
_CAMERA_DISTANCE = 7
_FILL_FRACTION = 0.97  # As in COIL-20, each view is scaled to nearly fill the image.
_KEY_LIGHT = Rotation.from_euler("yx", (32, 28), degrees=True)  # From the upper left.


@dataclass(frozen=True, eq=False)
class Mesh:
    """A triangle mesh with per-vertex attributes.

    `triangles` is (n, 3) vertex indices, and `vertices` and `normals` are (3, vertex_count).
    `ambient_visibility` is 1 minus the ambient occlusion.
    """

    triangles: Array
    vertices: Array
    normals: Array
    albedo: Array
    gloss: Array
    ambient_visibility: Array


def render_builtin_objects(
    directory: PathLike, progress: ProgressCallback = ignore_progress
) -> None:
    """Write the gray and alpha sprite sheets of every built-in object to `directory`."""
    Path(directory).mkdir(parents=True, exist_ok=True)

    def render_object(label: str) -> None:
        progress(BUILTIN_LABELS.index(label) / len(BUILTIN_LABELS), f"Rendering the {label}")
        mesh = build_mesh(build_parts(label))
        sprite_sheet = np.vstack(
            [render_view(mesh, 360 * view / VIEW_COUNT) for view in range(VIEW_COUNT)]
        )
        gray = sprite_sheet[..., 0]
        alpha = (sprite_sheet[..., 1] / 17).round().astype(np.uint8) * 17  # 16 levels.
        # Extend the contour's gray levels into the transparent region, to avoid JPEG ringing.
        _, nearest = distance_transform_edt(alpha == 0, return_indices=True)
        gray = np.where(alpha > 0, gray, gaussian_filter(gray[tuple(nearest)], 4))
        for path, channel in zip(
            get_sprite_sheet_paths(Path(directory), label), (gray, alpha), strict=True
        ):
            with atomic_write(path) as temporary_path:
                Image.fromarray(channel).save(temporary_path, quality=80, optimize=True)

    parallel_map(render_object, BUILTIN_LABELS)


def build_parts(label: str) -> list[TexturedSolid]:
    """Return the parts of the built-in object `label`, from `household` or `toys`."""
    return (household.BUILDERS | toys.BUILDERS)[label]()


def build_mesh(parts: list[TexturedSolid], grid_size: int = _GRID_SIZE) -> Mesh:
    """Mesh the union of `parts` by marching cubes on `grid_size`³ samples.

    Normals are the gradient of the signed distance. Ambient occlusion is estimated from 48
    random directions.
    """
    distance = reduce(or_, (part.solid for part in parts)).distance
    axis = np.linspace(-_GRID_EXTENT, _GRID_EXTENT, grid_size, dtype=np.float32)
    grid_vertices, triangles, _, _ = marching_cubes(distance(*np.ix_(axis, axis, axis)), 0)
    vertices = (grid_vertices * (axis[1] - axis[0]) - _GRID_EXTENT).T.copy()
    steps = 0.006 * np.eye(3, dtype=np.float32)[..., None]
    normals = np.array(
        [distance(*(vertices + step)) - distance(*(vertices - step)) for step in steps]
    )
    normals /= np.linalg.norm(normals, axis=0) + 1e-12

    part_indices = np.argmin([part.solid.distance(*vertices) for part in parts], axis=0)
    albedo, gloss = np.empty((2, len(part_indices)), np.float32)
    for index, part in enumerate(parts):
        is_in_part = part_indices == index
        albedo[is_in_part] = _sample_albedo(part, vertices[:, is_in_part])
        gloss[is_in_part] = part.gloss

    triangles = np.ascontiguousarray(triangles)
    visible_weight, total_weight = np.zeros((2, len(part_indices)), np.float32)
    for direction in Rotation.random(48, np.random.default_rng(0)):
        rotated_normals = _rotate_vectors(direction, normals)
        total_weight += rotated_normals[2].clip(0)
        visible_weight += rotated_normals[2].clip(0) * _compute_visibility(
            triangles, _rotate_vectors(direction, vertices), rotated_normals
        )
    return Mesh(triangles, vertices, normals, albedo, gloss, visible_weight / (total_weight + 1e-6))


def render_view(mesh: Mesh, degrees: float) -> Array:
    """Render `mesh` at the view angle `degrees`, as uint8 (SPRITE_SIZE, SPRITE_SIZE, 2).

    Uses per-vertex Blinn-Phong shading with shadow mapping, and a perspective projection.
    """
    pose = Rotation.from_euler("yx", (degrees, _ELEVATION_DEGREES), degrees=True)
    vertices, normals = _rotate_vectors(pose, mesh.vertices), _rotate_vectors(pose, mesh.normals)
    light_normals = _rotate_vectors(_KEY_LIGHT, normals)
    light_visibility = _compute_visibility(
        mesh.triangles, _rotate_vectors(_KEY_LIGHT, vertices), light_normals
    )
    ambient = mesh.ambient_visibility * (0.4 + 0.12 * normals[1] + 0.1 * normals[2])
    halfway = (light_normals[2] + normals[2]) / np.float32(
        np.sqrt(2 + 2 * _KEY_LIGHT.as_matrix()[2, 2])
    )
    specular = light_visibility * (0.75 * halfway.clip(0.5) ** 70 + 0.15 * halfway.clip(0.1) ** 8)
    gray = (
        mesh.albedo * (0.06 + ambient + 0.55 * light_visibility * light_normals[2].clip(0))
        + mesh.gloss * specular
    )

    side = SPRITE_SIZE * _SUPERSAMPLING
    projected = vertices[:2] / (_CAMERA_DISTANCE - vertices[2])
    low, high = projected.min(axis=1, keepdims=True), projected.max(axis=1, keepdims=True)
    x, y = (projected - (low + high) / 2) * (_FILL_FRACTION * side / (high - low).max())
    depth, intensity = _rasterize_triangles(
        mesh.triangles, side / 2 + x, side / 2 - y, vertices[2], gray.clip(0, 1), side
    )
    return unpremultiply_alpha(
        resize_image(np.dstack([intensity, np.isfinite(depth)]), SPRITE_SIZE, SPRITE_SIZE)
    )


def _sample_albedo(part: TexturedSolid, vertices: Array) -> Array | float:
    """Return the albedo of `part`, averaged around each vertex to anti-alias texture edges."""
    if not callable(part.albedo):
        return part.albedo
    offsets = np.random.default_rng(0).uniform(-0.007, 0.007, (12, 3, 1))
    return np.asarray(np.mean([part.albedo(*(vertices + offset)) for offset in offsets], axis=0))


def _rotate_vectors(rotation: Rotation, vectors: Array) -> Array:
    return np.asarray(np.einsum("ij,jn->in", rotation.as_matrix().astype(np.float32), vectors))


def _compute_visibility(triangles: Array, vertices: Array, normals: Array) -> Array:
    """Return each vertex's visibility (0..1) from the +z direction, by shadow mapping."""
    side = 256
    x, y = (vertices[:2] + 2) * (side / 4)
    depth, _ = _rasterize_triangles(triangles, x, y, vertices[2], vertices[2], side)
    biased = vertices + 0.025 * normals  # The normal bias prevents self-shadowing.
    column, row = ((biased[:2] + 2) * (side / 4)).astype(int)
    return np.asarray((1 - (depth[row, column] - biased[2]) / 0.06).clip(0, 1))


@jit_kernel()
def _rasterize_triangles(
    triangles: Array, x: Array, y: Array, z: Array, gray: Array, side: int
) -> tuple[Array, Array]:
    """Rasterize with a z-buffer. Returns the maximum `z` and the interpolated `gray` per pixel."""
    depth = np.full((side, side), -np.inf, np.float32)
    intensity = np.zeros((side, side), np.float32)
    for index in range(len(triangles)):
        a, b, c = triangles[index, 0], triangles[index, 1], triangles[index, 2]
        area = (x[b] - x[a]) * (y[c] - y[a]) - (x[c] - x[a]) * (y[b] - y[a])
        top, bottom = int(min(y[a], y[b], y[c]) + 0.5), int(max(y[a], y[b], y[c]) + 0.5)
        left, right = int(min(x[a], x[b], x[c]) + 0.5), int(max(x[a], x[b], x[c]) + 0.5)
        for row in range(max(top, 0), min(bottom, side)):
            for column in range(max(left, 0), min(right, side)):
                dx, dy = column + 0.5 - x[a], row + 0.5 - y[a]
                u = (dx * (y[c] - y[a]) - dy * (x[c] - x[a])) / area
                v = (dy * (x[b] - x[a]) - dx * (y[b] - y[a])) / area
                pixel_depth = z[a] + u * (z[b] - z[a]) + v * (z[c] - z[a])
                if (
                    u >= -1e-4
                    and v >= -1e-4
                    and u + v <= 1.0001
                    and pixel_depth > depth[row, column]
                ):
                    depth[row, column] = pixel_depth
                    intensity[row, column] = (
                        gray[a] + u * (gray[b] - gray[a]) + v * (gray[c] - gray[a])
                    )
    return depth, intensity
