"""Rendering of a context field on its grid: each pixel has the color of its cell."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import cv2
import numpy as np

from hnet_viewer.arrays import Array, HashableRef, complex_to_xy
from hnet_viewer.caches import transient_cache
from hnet_viewer.context.grids import Lattice
from hnet_viewer.context.state import FieldState
from hnet_viewer.context.topdown import TransformedField, compute_mask_gradient
from hnet_viewer.display.annotation import compose_figure
from hnet_viewer.display.colormaps import GRAY, Colormap, view_as_bgra
from hnet_viewer.display.tiles import NO_ZOOM, ColorWheel, RenderedImage, TileLayout, Viewport, Zoom
from hnet_viewer.display.vectors import GRADIENT_WHEEL, TRANSLATION_WHEEL, colorize_vectors

type FieldQuantity = Literal["v", "c", "g", "r", "referenced", "sobel"]
type SampledField = FieldState | TransformedField

CONFIDENCE_COLORMAP = Colormap("cividis")
_SUPPRESSED_COLOR = np.uint32(0xFF8E3FA8)
_ARROW_SPACING = 24  # In units of `Viewport.line_width`.
_MIN_BORDERED_CELL_SIZE = 7  # In the same units. Smaller cells have no border.
_SUBPIXEL_BITS = 4
_DARK_LIMIT, _DIMMED_DARK_LIMIT = 80, 150
_FIGURE_VIEWPORT = Viewport(256, 256)
_QUANTITY_TITLES: frozendict[FieldQuantity, str] = frozendict(
    {"v": "v", "c": "c", "g": "g", "r": "r", "referenced": "g(p + r)"}
)


def render_field(
    state: SampledField,
    quantity: FieldQuantity,
    viewport: Viewport,
    zoom: Zoom = NO_ZOOM,
    input_colormap: Colormap = GRAY,
    with_input: bool = False,
) -> RenderedImage:
    """Render one `quantity` of `state`. `input_colormap` colors v, which may be any feature plane.

    Vector quantities are overlaid with the input's edges or, if `with_input`, dimmed and
    blended with the input. Only the visible cells are computed.
    """
    cell_map = _build_cell_map(state.lattice, viewport, zoom)
    sample_visible = partial(state.sample_cells, indices=cell_map.visible_cells)
    if quantity == "v" or quantity == "c":
        legend = input_colormap if quantity == "v" else CONFIDENCE_COLORMAP
        colors = legend.to_pixels(sample_visible(quantity))
        if quantity == "v":
            is_suppressed = np.flatnonzero(sample_visible("confidence") == 0)
            colors[is_suppressed] = _halve_brightness(colors[is_suppressed]) + (
                _halve_brightness(_SUPPRESSED_COLOR) & 0xFFFFFF
            )
        return RenderedImage(
            cell_map.rasterize_cells(colors), cell_map.tiles, state.image_shape, zoom, legend, state
        )
    if quantity == "sobel":
        assert isinstance(state, FieldState)
        rendered = _render_sobel(state.lattice, HashableRef(state.v), viewport, zoom)
        return replace(rendered, source=state)
    rendered = render_vector_field(
        state.lattice,
        partial(state.sample_cells, quantity),
        partial(state.sample_cells, "has_context"),
        TRANSLATION_WHEEL if quantity == "r" else GRADIENT_WHEEL,
        viewport,
        zoom,
        input_colors=input_colormap.to_pixels(sample_visible("v")) if with_input else None,
    )
    if not with_input:
        edge_pixels = (
            _find_cached_edge_pixels(cell_map, HashableRef(state.v))
            if isinstance(state, FieldState)
            else _find_edge_pixels(cell_map, sample_visible("v"))
        )
        rendered.pixels.flat[edge_pixels] = 0xFFFFFFFF
    if isinstance(state, TransformedField):
        return replace(rendered, source=state)
    return replace(rendered, source=state, note=_format_filled_fraction(state.filled_fraction))


def render_field_figure(state: FieldState, with_sobel: bool = False) -> Array:
    """Render v, c, g, r, g(p + r) and optionally the Sobel gradient side by side, as RGB."""
    titles = dict(_QUANTITY_TITLES)
    titles["v"] += f", iteration {state.iteration}"
    if with_sobel:
        titles["sobel"] = "Sobel"
    images = [render_field(state, quantity, _FIGURE_VIEWPORT) for quantity in titles]
    legends = [rendered.legend for rendered in images]
    return compose_figure([rendered.pixels for rendered in images], list(titles.values()), legends)


def render_vector_field(
    lattice: Lattice,
    sample_vectors: Callable[[Array], Array],
    sample_mask: Callable[[Array], Array],
    color_wheel: ColorWheel,
    viewport: Viewport,
    zoom: Zoom,
    *,
    input_colors: Array | None = None,
    is_sparse: bool = False,
) -> RenderedImage:
    """Render vectors as colors and arrows, and black where the mask is False.

    For n flat cell indices, `sample_vectors` returns shape (n, 2), and `sample_mask` shape (n,).
    `input_colors`, one per visible cell, are blended with the dimmed colors. With `is_sparse`,
    the arrows are moved to the cells of the mask, which a regular grid of arrows would miss.
    """
    cell_map = _build_cell_map(lattice, viewport, zoom)
    vectors, mask = sample_vectors(cell_map.visible_cells), sample_mask(cell_map.visible_cells)
    pixels = cell_map.rasterize_cells(colorize_vectors(vectors, mask, color_wheel))
    if input_colors is not None:
        bgra, input_pixels = view_as_bgra(pixels), cell_map.rasterize_cells(input_colors)
        cv2.addWeighted(bgra, 0.5, view_as_bgra(input_pixels), 0.8, 0, bgra)
    if is_sparse:
        cells = np.flatnonzero(mask)
        centers = (
            _locate_cells(lattice, cell_map.visible_cells[cells], zoom) * cell_map.magnification
        )
        _, first = np.unique(
            np.round(centers / (1.6 * cell_map.max_arrow_length)), return_index=True
        )
        cell_map = replace(cell_map, arrow_cells=cells[first], arrow_positions=centers[first])
    dark_limit = _DARK_LIMIT if input_colors is None else _DIMMED_DARK_LIMIT
    _draw_arrows(
        pixels,
        cell_map,
        vectors[cell_map.arrow_cells],
        color_wheel,
        viewport.line_width,
        dark_limit,
    )
    return RenderedImage(pixels, cell_map.tiles, lattice.image_shape, zoom, color_wheel)


@dataclass(frozen=True, eq=False)
class _PixelCellMap:
    """Mapping from screen pixels to the visible cells, cached between frames."""

    tiles: TileLayout
    visible_cells: Array
    cell_of_pixel: Array
    """Index into `visible_cells` for each pixel."""
    border_pixels: Array
    arrow_cells: Array
    """Index into `visible_cells` for each arrow."""
    arrow_positions: Array
    """Center of each arrow in pixels, as x + iy."""
    max_arrow_length: float
    magnification: float

    def rasterize_cells(self, colors: Array) -> Array:
        """Return the pixels for `colors`, one per visible cell, with the cell borders drawn."""
        pixels = colors.take(self.cell_of_pixel, mode="clip")
        pixels.flat[self.border_pixels] = (
            _halve_brightness(pixels.flat[self.border_pixels]) + 0x181818
        )
        return pixels


def _halve_brightness(pixels: Array | np.uint32) -> Array:
    """Return opaque packed `pixels` with each color channel halved."""
    return np.asarray(pixels >> 1 & 0x7F7F7F | 0xFF000000)


@transient_cache(maxsize=8)
def _build_cell_map(lattice: Lattice, viewport: Viewport, zoom: Zoom) -> _PixelCellMap:
    """Map the displayed pixels to cells, and choose the cell borders and arrow positions."""
    height, width = lattice.image_shape
    tiles = TileLayout.fit_to_viewport(1, width / height, viewport)
    magnification = tiles.width / (zoom.span * width)
    x = (zoom.x + zoom.span * (np.arange(tiles.width) + 0.5) / tiles.width) * width
    y = (zoom.y + zoom.span * (np.arange(tiles.height) + 0.5) / tiles.height) * height
    pixel_cells = lattice.find_cells(x[None], y[:, None])
    is_visible = np.zeros(lattice.shape[0] * lattice.shape[1], bool)
    is_visible[pixel_cells] = True

    border = np.zeros(pixel_cells.shape, bool)
    if magnification >= _MIN_BORDERED_CELL_SIZE * viewport.line_width:
        border[1:] |= pixel_cells[1:] != pixel_cells[:-1]
        border[:, 1:] |= pixel_cells[:, 1:] != pixel_cells[:, :-1]

    spacing = round(_ARROW_SPACING * viewport.line_width)
    if magnification > spacing / 2:  # At high magnification, draw one arrow per cell.
        arrow_indices, max_arrow_length = np.flatnonzero(is_visible), 0.8 * magnification
    else:
        top, left = ((side - 1) % spacing // 2 for side in pixel_cells.shape)
        arrow_indices = pixel_cells[top::spacing, left::spacing].ravel()
        max_arrow_length = 0.62 * spacing
    visible_indices = np.cumsum(is_visible) - 1
    return _PixelCellMap(
        tiles,
        np.flatnonzero(is_visible),
        visible_indices.take(pixel_cells),
        np.flatnonzero(border),
        visible_indices.take(arrow_indices),
        _locate_cells(lattice, arrow_indices, zoom) * magnification,
        max_arrow_length,
        magnification,
    )


def _locate_cells(lattice: Lattice, indices: Array, zoom: Zoom) -> Array:
    """Return the cell centers at the flat `indices` as x + iy, from the corner of `zoom`."""
    height, width = lattice.image_shape
    x, y = lattice.positions[np.unravel_index(indices, lattice.shape)].T
    return np.asarray(x - zoom.x * width + 1j * (y - zoom.y * height))


@transient_cache(maxsize=1)
def _render_sobel(
    lattice: Lattice, v: HashableRef[Array], viewport: Viewport, zoom: Zoom
) -> RenderedImage:
    """Render the mask gradient of `v`, which is the same in every iteration."""
    vectors = np.ascontiguousarray(compute_mask_gradient(lattice, v.value).reshape(-1, 2))
    mask = (vectors[:, 0] != 0) | (vectors[:, 1] != 0)
    rendered = render_vector_field(
        lattice,
        partial(vectors.take, axis=0),
        mask.take,
        GRADIENT_WHEEL,
        viewport,
        zoom,
        is_sparse=True,
    )
    return replace(rendered, note=_format_filled_fraction(mask.mean()))


def _format_filled_fraction(fraction: float) -> str:
    return f"fills {fraction:.0%} of the cells"


@transient_cache(maxsize=8)
def _find_cached_edge_pixels(cell_map: _PixelCellMap, input_plane: HashableRef[Array]) -> Array:
    return _find_edge_pixels(cell_map, input_plane.value.take(cell_map.visible_cells))


def _find_edge_pixels(cell_map: _PixelCellMap, visible_input: Array) -> Array:
    """Return the flat indices of the pixels where the input's morphological gradient is high."""
    v = visible_input.astype(np.float32).take(cell_map.cell_of_pixel)
    gradient = cv2.subtract(
        cv2.dilate(v, np.ones((2, 2), np.uint8)), cv2.erode(v, np.ones((2, 2), np.uint8))
    )
    return np.flatnonzero(gradient > 0.35 * gradient.max())


def _draw_arrows(
    pixels: Array,
    cell_map: _PixelCellMap,
    vectors: Array,
    wheel: ColorWheel,
    line_width: float,
    dark_limit: int,
) -> None:
    """Draw an arrow per vector: with its clamped length if a displacement, else a fixed one.

    It is white if every color channel at its tip is below `dark_limit`, and otherwise black.
    """
    to_scale = wheel.is_displacement
    directions = vectors[:, 0] + 1j * vectors[:, 1]
    lengths = np.abs(directions)
    is_drawn = lengths > (wheel.low if to_scale else 0)
    arrow_lengths = np.clip(
        lengths[is_drawn] * cell_map.magnification,
        0.4 * cell_map.max_arrow_length,
        cell_map.max_arrow_length,
    )
    half_vectors = (
        np.exp(1j * np.angle(directions[is_drawn]))
        * (arrow_lengths if to_scale else cell_map.max_arrow_length)
        / 2
    )
    # Tail, tip, one barb, tip, the other barb.
    arrow_shape = np.array([-1, 1, 0.35 + 0.4j, 1, 0.35 - 0.4j])
    points = (
        cell_map.arrow_positions[is_drawn, None]
        + half_vectors[:, None] * arrow_shape
        - (0.5 + 0.5j)
    )
    lines = (complex_to_xy(points) * 2**_SUBPIXEL_BITS).astype(np.int32)
    bgra, thickness = view_as_bgra(pixels), max(round(line_width), 1)
    x, y = (lines[:, 1] >> _SUBPIXEL_BITS).clip(0, np.subtract(pixels.shape[::-1], 1)).T
    is_on_dark = bgra[y, x, :3].max(axis=-1) < dark_limit
    for selected, color in ((~is_on_dark, (20, 14, 12, 255)), (is_on_dark, (235, 235, 235, 255))):
        cv2.polylines(
            bgra, list(lines[selected]), False, color, thickness, cv2.LINE_AA, _SUBPIXEL_BITS
        )
    pixels |= 0xFF000000
