import shutil
import sys

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ImageFont

import hnet_viewer as hv
from hnet_viewer.display.annotation import compose_figure
from hnet_viewer.display.colormaps import GRAY, view_as_bgra
from hnet_viewer.display.field import render_field
from hnet_viewer.display.mosaic import render_mosaic
from hnet_viewer.display.relevance import render_relevance_planes, render_relevant_edges
from hnet_viewer.display.tiles import TileLayout, Viewport, Zoom
from hnet_viewer.display.vectors import (
    EMPTY_COLOR,
    GRADIENT_WHEEL,
    colorize_vectors,
    render_color_wheel,
)


def get_gray_values(rendered):
    return view_as_bgra(rendered.pixels)[..., 0]


def test_upsampling_is_nearest_neighbor_with_square_cells():
    plane = np.random.default_rng(0).integers(256, size=(3, 5))
    gray = get_gray_values(render_mosaic(plane / 255, GRAY, Viewport(50, 40)))
    np.testing.assert_array_equal(gray, np.kron(plane, np.ones((10, 10))))


def test_downsampling_takes_the_mean_or_the_maximum():
    plane = np.zeros((40, 40))
    plane[13, 22] = 1
    assert get_gray_values(render_mosaic(plane, GRAY, Viewport(10, 10)))[3, 5] == 16
    assert get_gray_values(render_mosaic(plane, GRAY, Viewport(10, 10), max_pool=True))[3, 5] == 255


def test_zooming_keeps_the_point_under_the_pointer():
    plane = np.arange(64).reshape(8, 8) / 255
    zoom = Zoom().magnify_at(4, 0.7, 0.3)
    assert get_gray_values(render_mosaic(plane, GRAY, Viewport(80, 80), zoom))[24, 56] == 2 * 8 + 5


@given(st.integers(1, 200), st.floats(0.3, 3), st.integers(60, 900), st.integers(60, 900))
def test_tiles_fit_their_viewport(count, aspect, width, height):
    tiles = TileLayout.fit_to_viewport(
        count, aspect, Viewport(width, height, label_height=10, min_tile_width=20)
    )
    assert tiles.shape[0] <= height
    assert tiles.shape[1] <= width
    assert len(tiles.visible_indices) == count or tiles.visible_row_count < tiles.row_count


@pytest.mark.parametrize("angle", np.radians([10, 80, 135, 200, 300]))
def test_vector_color_matches_the_color_wheel(angle):
    x, y = np.cos(angle), np.sin(angle)
    vector = np.array([[[x, y]]])
    color = colorize_vectors(vector.reshape(1, 2), np.array([True]), GRADIENT_WHEEL)
    legend_color = render_color_wheel(GRADIENT_WHEEL, 400)[int(200 + 198 * y), int(200 + 198 * x)]
    assert (
        np.abs(view_as_bgra(color).astype(int) - view_as_bgra(np.array([legend_color]))).max() < 8
    )


def test_cells_without_context_are_drawn_empty():
    image = np.zeros((32, 32))
    image[14:18, 14:18] = 1
    field = hv.ContextField(image)
    field.step(3)
    pixels = render_field(field.state(), "g", Viewport(32, 32)).pixels
    assert (pixels[:8] == EMPTY_COLOR).all()
    assert (pixels[13, 14:18] != EMPTY_COLOR).all()


@pytest.mark.parametrize(
    ("grid", "area"), [("square", 1), ("hexagon", 3**0.5 / 2), ("triangle", 27**0.5 / 4)]
)
def test_cells_are_drawn_in_their_true_shape(grid, area):
    state = hv.ContextField(np.random.default_rng(0).random((32, 32)), grid=grid).state()
    gray = get_gray_values(render_field(state, "v", Viewport(800, 800), Zoom(0.4, 0.4, 0.25)))
    _, regions = cv2.connectedComponents((gray == gray[403, 407]).astype(np.uint8))
    (outline,), _ = cv2.findContours((regions == regions[403, 407]).astype(np.uint8), 0, 1)
    assert cv2.contourArea(outline) / 100**2 == pytest.approx(area, rel=0.1)
    assert (
        len(cv2.approxPolyDP(outline, 5, True)) == {"square": 4, "hexagon": 6, "triangle": 3}[grid]
    )


@pytest.mark.parametrize(
    ("platform", "variable", "file_name"),
    [("win32", "WINDIR", "fonts/arial.ttf"), ("darwin", "HOME", "Library/Fonts/Arial.ttf")],
)
@pytest.mark.skipif(sys.platform != "linux", reason="installs Linux's font under another name")
def test_captions_find_each_systems_font(tmp_path, monkeypatch, platform, variable, file_name):
    def render_caption():
        return compose_figure([np.zeros((8, 8), np.uint32)], ["F¹ Käse γ"])

    expected = render_caption()
    (font_path := tmp_path / file_name).parent.mkdir(parents=True)
    shutil.copy(ImageFont.truetype("DejaVuSans.ttf").path, font_path)
    monkeypatch.setenv(variable, str(tmp_path))
    monkeypatch.setattr(sys, "platform", platform)
    np.testing.assert_array_equal(render_caption(), expected)


def test_relevance_blends_orange_over_gray_by_its_square_root():
    planes, relevance = np.random.default_rng(0).random((2, 1, 4, 6), np.float32)
    pixels = render_relevance_planes(planes, relevance, Viewport(6, 4)).pixels
    opacity = np.sqrt(relevance / relevance.max())[0, ..., None]
    expected = (1 - opacity) * 80 * planes[0, ..., None] + opacity * (30, 160, 255)
    np.testing.assert_allclose(view_as_bgra(pixels)[..., :3], expected, atol=0.51)
    assert (view_as_bgra(pixels)[..., 3] == 255).all()


def test_relevant_edges_are_premultiplied_orange_segments_along_their_orientation():
    relevance = np.zeros((2, 5, 5), np.float32)
    relevance[1, 2, 2] = 1
    bgra = view_as_bgra(render_relevant_edges(relevance, (0, 90), 8))
    rows, columns = np.nonzero(bgra[..., 3])
    assert np.ptp(rows) > 3 * np.ptp(columns)
    np.testing.assert_allclose(bgra[..., :3], bgra[..., 3:] / 255 * (30, 160, 255), atol=0.51)
