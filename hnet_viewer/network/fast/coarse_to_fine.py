"""Coarse-to-fine search: compute Ŝ³ only where it can affect a detection.

A block of 2×2 cells whose estimate is within a margin of the threshold is scored exactly.
If one of its cells is high enough, the neighboring blocks are scored too. If their pooled
value exceeds the threshold, so are the classes that may compete with them.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from hnet_viewer.arrays import Array
from hnet_viewer.compute import buffer_pool
from hnet_viewer.compute.jit import jit_kernel
from hnet_viewer.compute.parallel import parallel_map
from hnet_viewer.network.fast.coarse_units import (
    ScoringInputs,
    approximate_response,
    estimate_blocks,
    score_block,
)
from hnet_viewer.network.forward import LayerConfig, get_output_layer
from hnet_viewer.network.layers import OutputLayer

ABSOLUTE_MARGIN, RELATIVE_MARGIN = 0.15, 0.35
"""Allowed underestimate: absolute, or as a fraction of the distance above the mean."""
COMPETITOR_MARGIN = 0.2
"""Allowed underestimate for a competing class, where every single cell matters."""
_MAX_SCORED_FRACTION = 0.02  # Scoring this fraction of blocks costs as much as a dense search.


def is_applicable(network: Sequence[LayerConfig]) -> bool:
    """Return whether C², C³ and the units are smooth enough to estimate at half resolution."""
    *_, feature_config, output_config = network
    is_smooth = (
        feature_config.pooling_method.is_low_pass
        and feature_config.sigma >= 2 * feature_config.layer.stride
    )
    return is_smooth and output_config.sigma >= 3 and _compute_roughness(output_config.layer) < 1.2


def compute_sparse_responses(
    images: list[Array], units: OutputLayer, config: LayerConfig, min_score: float
) -> list[Array | None]:
    """Return Ŝ³ for each C² in `images`, computed only where C³ may exceed `min_score`.

    Other cells are 0, and an entry is None if there is no such position. An image with too
    many candidates gets the dense response. `config` is that of the output layer `units`.
    """
    weights = config.pooling_weights
    # A detection needs at least one cell above this.
    min_response = float(min_score / weights.sum() ** 2)
    estimates = estimate_blocks(images, units)
    dense_indices = []

    def refine_image(index: int) -> Array | None:
        c2, estimate = images[index], estimates[index]
        gap = min_response - estimate.mean(axis=(1, 2), keepdims=True)
        candidate_blocks = np.flatnonzero(
            estimate > min_response - np.maximum(RELATIVE_MARGIN * gap, ABSOLUTE_MARGIN)
        )
        if not len(candidate_blocks):
            return None
        response = buffer_pool.allocate_empty(len(estimate), *c2.shape[1:])
        scoring = ScoringInputs.from_units(units, c2, response)
        block_budget = int(_MAX_SCORED_FRACTION * estimate.size) + 200
        is_within_budget = len(candidate_blocks) < block_budget
        candidate_count = (
            _refine_candidates(
                candidate_blocks,
                estimate,
                weights,
                min_score,
                block_budget,
                scoring,
            )
            if is_within_budget
            else -1
        )
        if candidate_count < 0:
            dense_indices.append(index)
        return response if candidate_count else None

    responses = parallel_map(refine_image, range(len(images)))
    if dense_indices:
        dense_indices.sort()
        for index, dense_response in zip(
            dense_indices,
            units.compute_responses([images[index] for index in dense_indices]),
            strict=True,
        ):
            responses[index] = dense_response
    return responses


def compile_kernels(config: LayerConfig) -> None:
    """Compile or load the kernels of this search and of previews, for the output layer `config`."""
    units = get_output_layer([config])
    c2 = np.zeros((units.profiles.shape[1], 2, 2), np.float32)
    approximate_response(c2, units)
    compute_sparse_responses([c2], units, config, min_score=float(units.bias.max()))


@lru_cache(maxsize=2)
def _compute_roughness(units: OutputLayer) -> float:
    """Return the energy of adjacent weight differences over that of the weights (noise: 2)."""
    difference_energy = max(np.square(np.diff(units.profiles, axis=axis)).sum() for axis in (2, 3))
    return float(difference_energy / (np.square(units.profiles).sum() + 1e-30))


@jit_kernel()
def _refine_candidates(
    candidate_blocks: Array,
    estimate: Array,
    weights: Array,
    min_score: float,
    block_budget: int,
    scoring: ScoringInputs,
) -> int:
    """Score the `candidate_blocks` exactly, and count those that may pool above `min_score`.

    `candidate_blocks` are flat indices into `estimate`. Return −1 if more than
    `block_budget` blocks need scoring.
    """
    class_count, rows, columns = estimate.shape
    response, radius = scoring.response, len(weights) // 2
    response[:] = 0
    scored, candidate_count = np.zeros(estimate.shape, np.bool_), 0

    def get_scored_block(class_index: int, row: int, column: int) -> Array:
        nonlocal block_budget
        if not scored[class_index, row, column]:
            scored[class_index, row, column], block_budget = True, block_budget - 1
            score_block(class_index, 2 * row, 2 * column, scoring)
        return np.asarray(response[class_index, 2 * row : 2 * row + 2, 2 * column : 2 * column + 2])

    for candidate in candidate_blocks:
        if block_budget < 0:
            return -1
        class_index, block_index = divmod(candidate, rows * columns)
        row, column = divmod(block_index, columns)
        if get_scored_block(class_index, row, column).max() * weights.sum() ** 2 <= min_score:
            continue
        neighbors = [
            (y, x)
            for y in range(max(row - radius, 0), min(row + radius + 1, rows))
            for x in range(max(column - radius, 0), min(column + radius + 1, columns))
        ]
        for y, x in neighbors:
            get_scored_block(class_index, y, x)
        if _compute_pooled_bound(response[class_index], 2 * row, 2 * column, weights) <= min_score:
            continue
        candidate_count += 1
        for y, x in neighbors:
            min_response = np.inf  # Among the positive cells, which can fire.
            for value in get_scored_block(class_index, y, x).flat:
                min_response = min(min_response, value) if value > 0 else min_response
            for competitor in range(class_count):
                if estimate[competitor, y, x] + COMPETITOR_MARGIN > min_response:
                    get_scored_block(competitor, y, x)
    return candidate_count


@jit_kernel()
def _compute_pooled_bound(plane: Array, top: int, left: int, weights: Array) -> float:
    """Return an upper bound on C³ around the block at (`top`, `left`).

    It assumes that every positive cell of `plane` fires.
    """
    maximum, radius = 0.0, len(weights) // 2
    for y in range(top - 2 * radius, top + 2):
        for x in range(left - 2 * radius, left + 2):
            total = 0.0
            for row in range(max(y, 0), min(y + len(weights), len(plane))):
                for column in range(max(x, 0), min(x + len(weights), plane.shape[1])):
                    total += weights[row - y] * weights[column - x] * max(plane[row, column], 0)
            maximum = max(maximum, total)
    return maximum
