"""Synthetic inputs for context fields, and the distance from p + r to the true edges."""

import numpy as np
from scipy.spatial import KDTree


def make_rectangle(left=20, top=24, width=28, height=16, side=64):
    image = np.zeros((side, side), np.float32)
    image[top : top + height, left : left + width] = 1
    return image


def make_disc(x, y, radius, side=64):
    rows, columns = np.mgrid[:side, :side] + 0.5
    return (np.hypot(columns - x, rows - y) < radius).astype(np.float32)


def make_noise(shape, seed=0):
    return np.random.default_rng(seed).random(shape)


def compute_edge_distances(field, image):
    """Return the distance from each p + r to the nearest boundary between unequal pixels."""
    vertical_edges = np.argwhere(np.diff(image, axis=1))[:, ::-1] + (1, 0.5)
    horizontal_edges = np.argwhere(np.diff(image, axis=0))[:, ::-1] + (0.5, 1)
    return KDTree(np.vstack([vertical_edges, horizontal_edges])).query(field.positions + field.r)[0]


def run_to_convergence(field, max_iterations=20_000):
    while not field.converged:
        assert field.iteration < max_iterations, "the field did not converge"
        field.step(10)
    return field
