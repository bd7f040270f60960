import cv2
import numpy as np
import pytest

from hnet_viewer.context.grids import GRIDS, ORDERS, get_lattice
from tests.context.reference import NEIGHBOR_COUNTS, NEIGHBOR_DISTANCES

pytestmark = pytest.mark.parametrize("grid", GRIDS)


def test_neighbors_match_table_1(grid):
    lattice = get_lattice(grid, ORDERS[grid][-1], (30, 30))
    for row in range(8, 12):
        neighbors = lattice.get_neighbors(row, 5)
        assert [a.sigma for a in neighbors] == pytest.approx(
            np.repeat(NEIGHBOR_DISTANCES[grid], NEIGHBOR_COUNTS[grid])
        )
        for a in neighbors:
            displacement = (
                lattice.positions[row + a.row_offset, 5 + a.column_offset]
                - lattice.positions[row, 5]
            )
            assert a.e == pytest.approx(displacement)
            assert np.hypot(*displacement) == pytest.approx(a.sigma)


def test_images_are_resampled_without_distortion(grid):
    lattice = get_lattice(grid, None, (41, 90))
    rows, columns = np.mgrid[:41, :90] + 0.5
    assert lattice.sample_image(columns) == pytest.approx(lattice.positions[..., 0], abs=0.5)
    assert lattice.sample_image(rows)[2:-2] == pytest.approx(
        lattice.positions[2:-2, :, 1], abs=0.02
    )
    assert lattice.positions.min((0, 1)) == pytest.approx((0.5, 0.5), abs=0.6)
    assert lattice.positions.max((0, 1)) == pytest.approx((89.5, 40.5), abs=0.6)


def test_resampling_keeps_a_uniform_image_uniform(grid):
    assert np.ptp(get_lattice(grid, None, (50, 50)).sample_image(np.full((50, 50), 0.37))) == 0


def test_a_point_lies_in_the_polygon_of_its_cell(grid):
    lattice = get_lattice(grid, None, (20, 24))
    points = np.random.default_rng(0).uniform(2, 18, (500, 2))
    for point, cell in zip(points, lattice.find_cells(*points.T), strict=True):
        polygon = lattice.compute_cell_polygon(*divmod(cell, lattice.shape[1]))
        assert len(polygon) == NEIGHBOR_COUNTS[grid][0]
        assert cv2.pointPolygonTest(polygon.astype(np.float32), point, True) > -1e-4


def test_points_outside_the_layer_are_clamped(grid):
    lattice = get_lattice(grid, None, (20, 24))
    cells = lattice.find_cells(np.array([-1e30, -9, 99, np.inf, np.nan]), np.array([[-9], [1e30]]))
    assert cells.shape == (2, 5)
    assert 0 <= cells.min() <= cells.max() < np.prod(lattice.shape)
    assert lattice.find_cells(-9, -9) == 0
