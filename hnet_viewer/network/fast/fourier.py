"""FFT convolution (overlap-save) for Eq. 1 of layer 3, whose profiles are large.

C² is split into overlapping tiles. One of 48×48 yields 33×33 responses for profiles of
16×16. Correlation is a product in the frequency domain, so the work is one small matrix
product per frequency. A SIMD vector holds the same cell of 16
tiles as 8 complex numbers. The profiles are real, so the tile in the real part and the
tile in the imaginary part do not mix.
"""

import math
from itertools import accumulate, pairwise

import numpy as np

from hnet_viewer.arrays import Array
from hnet_viewer.compute import buffer_pool
from hnet_viewer.compute.blas import limit_blas_threads
from hnet_viewer.compute.jit import jit_kernel
from hnet_viewer.compute.parallel import count_available_threads, parallel_map, split_range
from hnet_viewer.compute.simd import (
    LANES,
    WIDE_LANES,
    broadcast,
    broadcast_wide,
    load_vector,
    load_wide,
    multiply_by_i,
    prefetch,
    split_vector,
    store_vector,
)
from hnet_viewer.network.fast.dft import make_fft_intrinsic

LARGE_TILE_SHAPE = 48, 48
_SMALL_TILE_SHAPES = (24, 24), (24, 32)
_MAX_SMALL_WINDOW = 11
_UNITS_PER_BLOCK = 6
_CONJUGATE_SIGNS = np.repeat([1, -1], LANES // 2).astype(np.float32)
_ROW_STRIDE = LARGE_TILE_SHAPE[1] + 1  # An odd stride avoids cache set conflicts along a column.


def choose_tile_shape(window: tuple[int, int], images: list[Array]) -> tuple[int, int]:
    """Return the (height, width) of the tiles that cover `images` with the least work.

    A vector of tiles costs the same whether or not all its lanes are used.
    """

    def count_cells(tile_shape: tuple[int, int]) -> int:
        rows, columns = tile_shape[0] - window[0] + 1, tile_shape[1] - window[1] + 1
        tile_count = sum(
            math.ceil(image.shape[1] / rows) * math.ceil(image.shape[2] / columns)
            for image in images
        )
        return math.ceil(tile_count / LANES) * math.prod(tile_shape)

    if max(window) > _MAX_SMALL_WINDOW:
        return LARGE_TILE_SHAPE
    return min(_SMALL_TILE_SHAPES, key=count_cells)


@limit_blas_threads()
def compute_unit_spectra(profiles: Array, tile_shape: tuple[int, int] = LARGE_TILE_SHAPE) -> Array:
    """Return the 2-D DFT of `profiles` (units, P₂, h, w), in blocks of 6 units.

    The shape is (blocks, width / 2 + 1, height, P₂, 12) for that `tile_shape`, with real and
    imaginary parts interleaved on the last axis. The other frequency columns are the complex
    conjugates of these.
    """
    unit_count, plane_count, height, width = profiles.shape
    block_count = math.ceil(unit_count / _UNITS_PER_BLOCK)
    padded = np.zeros((block_count, _UNITS_PER_BLOCK, plane_count, height, width), np.float32)
    padded.reshape(-1, plane_count, height, width)[:unit_count] = profiles
    y_matrix, x_matrix = (
        (np.fft.fft(np.eye(side)) / side).astype(np.complex64) for side in tile_shape
    )
    x_matrix, y_matrix = x_matrix[: len(x_matrix) // 2 + 1, :width], y_matrix[:, :height]
    spectra = np.empty(
        (block_count, len(x_matrix), len(y_matrix), plane_count * _UNITS_PER_BLOCK), np.complex64
    )
    for block, spectrum in zip(padded, spectra, strict=True):
        row_spectra = x_matrix @ block.transpose(3, 2, 1, 0).reshape(width, -1)
        np.matmul(y_matrix, row_spectra.reshape(len(row_spectra), height, -1), out=spectrum)
    return spectra.view(np.float32).reshape(*spectra.shape[:3], plane_count, -1)


def compute_class_responses(
    images: list[Array], spectra: Array, window: tuple[int, int], bias: Array, class_offsets: Array
) -> list[Array]:
    """Return Ŝ³ (classes, h, w), the maximum over each class's units, for each C² in `images`.

    `spectra` is the `compute_unit_spectra` of profiles of shape `window`. The units of class
    k start at `class_offsets[k]`. The images are concatenated in one array, so that the small
    levels of a pyramid can share a SIMD vector.
    """
    plane_count, class_count = len(images[0]), len(class_offsets) - 1
    if spectra.shape[3] != plane_count:
        raise ValueError(f"images must have {spectra.shape[3]} planes, got {plane_count}")
    tile_height, tile_width = spectra.shape[2], 2 * (spectra.shape[1] - 1)
    valid_shape = tile_height - window[0] + 1, tile_width - window[1] + 1
    margins = window[0] // 2, window[1] // 2
    shapes = [image.shape[1:] for image in images]
    offsets = [0, *accumulate(height * width for height, width in shapes)]
    tile_table = np.array(  # One row for each tile.
        [
            (offset, height, width, top, left)
            for offset, (height, width) in zip(offsets, shapes, strict=False)
            for top in range(0, height, valid_shape[0])
            for left in range(0, width, valid_shape[1])
        ]
    )
    if len(images) == 1:
        c2 = np.require(images[0], np.float32, ["C", "W"]).ravel()
    else:
        c2 = np.concatenate(
            images, axis=None, out=buffer_pool.allocate_empty(plane_count * offsets[-1])
        )
    response = buffer_pool.allocate_empty(class_count * offsets[-1])

    def process_group(group: Array, thread_count: int) -> None:
        tiles = buffer_pool.allocate_empty(*spectra.shape[1:3], plane_count, 2 * LANES)

        def transform_planes(bounds: tuple[int, int]) -> None:
            _transform_tiles(
                c2,
                group,
                margins,
                buffer_pool.allocate_empty(2, tile_width, _ROW_STRIDE, LANES),
                tiles,
                *bounds,
            )

        def correlate_classes(bounds: tuple[int, int]) -> None:
            products = buffer_pool.allocate_empty(tile_height, _ROW_STRIDE, LANES)
            scratch = buffer_pool.allocate_empty(
                _UNITS_PER_BLOCK + 2, tile_width, _ROW_STRIDE, LANES
            )
            _correlate_tiles(
                tiles,
                spectra,
                bias,
                class_offsets,
                group,
                valid_shape,
                products,
                scratch,
                response,
                *bounds,
            )

        # Partition by class, with about the same number of units per thread.
        unit_targets = np.arange(thread_count + 1) * len(bias) / thread_count
        class_bounds = sorted(
            {*np.abs(class_offsets - unit_targets[:, None]).argmin(axis=1).tolist()}
        )
        parallel_map(
            transform_planes, split_range(plane_count, math.ceil(plane_count / thread_count))
        )
        parallel_map(correlate_classes, pairwise(class_bounds))

    # One thread per group gives cache locality. Only the remainder is split among threads.
    groups = [tile_table[slice(*bounds)] for bounds in split_range(len(tile_table), LANES)]
    thread_count = count_available_threads()
    unshared_count = len(groups) // thread_count * thread_count
    parallel_map(lambda group: process_group(group, 1), groups[:unshared_count])
    for group in groups[unshared_count:]:
        process_group(group, thread_count)
    flat_responses = np.split(response, [class_count * offset for offset in offsets[1:-1]])
    return [
        piece.reshape(class_count, *shape)
        for piece, shape in zip(flat_responses, shapes, strict=True)
    ]


_fft_24, _fft_32, _fft_48 = (make_fft_intrinsic(length, _ROW_STRIDE) for length in (24, 32, 48))


@jit_kernel(refcount=False)
def _transform_columns(
    source: Array, first: int, count: int, target: Array, row: int, row_step: int, length: int
) -> None:
    """Write the DFTs of `count` columns of `length` to rows of `target`, `row_step` apart.

    The first column starts at vector `first` of `source`, and goes to row `row`. As
    the result is transposed, two passes give the 2-D DFT.
    """
    for n in range(count):
        target_index = (row + n * row_step) * _ROW_STRIDE
        if length == 24:
            _fft_24(source, first + n, target, target_index)
        elif length == 32:
            _fft_32(source, first + n, target, target_index)
        else:
            _fft_48(source, first + n, target, target_index)


@jit_kernel(inline="always")
def _locate_tile_row(
    tile_table: Array, lane: int, plane_count: int, plane: int, row_offset: int, column_offset: int
) -> tuple[int, int, int]:
    """Return a tile row's start in the flat array, and its column range inside the image.

    Callers cast the index to unsigned, which skips Numba's check for negative indices.
    """
    offset, height, width = tile_table[lane, 0], tile_table[lane, 1], tile_table[lane, 2]
    y, x = tile_table[lane, 3] + row_offset, tile_table[lane, 4] + column_offset
    start = plane_count * offset + (plane * height + y) * width + x
    return start, -x, width - x if 0 <= y < height else 0


@jit_kernel(refcount=False)
def _transform_tiles(
    c2: Array,
    tile_table: Array,
    margins: tuple[int, int],
    scratch: Array,
    tiles: Array,
    start: int,
    stop: int,
) -> None:
    """Compute the spectra of planes `start` to `stop` for up to 16 tiles.

    The spectra are mirrored, so that a second forward DFT acts as the inverse. Next to each
    frequency, `tiles` holds the conjugate of its negative, which has the same factor in a product.
    """
    cells, width, (column_count, height, plane_count, _) = scratch[0], scratch.shape[1], tiles.shape
    signs = load_vector(_CONJUGATE_SIGNS, 0)
    for plane in range(start, stop):
        for row in range(height):
            for column in range(width):
                store_vector(cells, row * _ROW_STRIDE + column, broadcast(cells, 0))
            for lane in range(len(tile_table)):
                flat_index, first, last = _locate_tile_row(
                    tile_table, lane, plane_count, plane, row - margins[0], -margins[1]
                )
                for column in range(max(first, 0), min(last, width)):
                    cells[row, np.uintp(column), lane] = c2[np.uintp(flat_index + column)]
        _transform_columns(scratch, 0, width, scratch, width, 1, height)
        _transform_columns(scratch, width * _ROW_STRIDE, height, scratch, 0, 1, width)
        for fx in range(column_count):
            for fy in range(height):
                mirrored = _negate_frequency(fy, height) * _ROW_STRIDE + _negate_frequency(
                    fx, width
                )
                index = 2 * ((fx * height + fy) * plane_count + plane)
                store_vector(tiles, index, load_vector(cells, mirrored))
                store_vector(tiles, index + 1, signs * load_vector(cells, fy * _ROW_STRIDE + fx))


@jit_kernel(inline="always")
def _negate_frequency(frequency: int, side: int) -> int:
    """Return −`frequency` modulo `side`, without a division."""
    return side - frequency if frequency else 0


@jit_kernel(refcount=False)
def _multiply_spectra(
    tiles: Array, spectra: Array, fx: int, sign_count: int, products: Array
) -> None:
    """Sum tile × profile over the planes, for one block of units and frequency column `fx`.

    If `sign_count` is 2, also compute column −`fx`.
    """
    height, plane_count = tiles.shape[1:3]
    for fy in range(height):
        for lane in range(0, sign_count * LANES, WIDE_LANES):
            a = b = c = d = e = f = broadcast_wide(tiles, 0)
            first = (fx * height + fy) * plane_count
            for q in range(first, first + plane_count):
                prefetch(spectra, (0, 0, 0, 12 * (q + 4 * plane_count)))
                values = load_wide(tiles, (0, 0, 0, 2 * LANES * q + lane))
                for component in range(2):
                    n = np.uintp(12 * q + component)
                    a += values * spectra[0, 0, 0, n]
                    b += values * spectra[0, 0, 0, n + np.uintp(2)]
                    c += values * spectra[0, 0, 0, n + np.uintp(4)]
                    d += values * spectra[0, 0, 0, n + np.uintp(6)]
                    e += values * spectra[0, 0, 0, n + np.uintp(8)]
                    f += values * spectra[0, 0, 0, n + np.uintp(10)]
                    values = multiply_by_i(values)
            signs, mirrored = load_vector(_CONJUGATE_SIGNS, 0), _negate_frequency(fy, height)
            for member, totals in enumerate((a, b, c, d, e, f)):
                for is_negative, total in enumerate(split_vector(totals), lane // LANES):
                    column = is_negative * _UNITS_PER_BLOCK + member
                    if is_negative:
                        store_vector(products, mirrored * _ROW_STRIDE + column, signs * total)
                    else:
                        store_vector(products, fy * _ROW_STRIDE + column, total)


@jit_kernel(refcount=False)
def _correlate_tiles(
    tiles: Array,
    spectra: Array,
    bias: Array,
    class_offsets: Array,
    tile_table: Array,
    valid_shape: tuple[int, int],
    products: Array,
    scratch: Array,
    response: Array,
    start: int,
    stop: int,
) -> None:
    """Compute Ŝ³ of classes `start` to `stop` on up to 16 tiles.

    At the start of each block, its six units are multiplied and inverse-transformed along y
    into `scratch`. Each unit is then inverse-transformed along x and updates the maximum of
    its class.
    """
    class_count, width = len(class_offsets) - 1, scratch.shape[1]
    column_count, height = tiles.shape[:2]
    unit_row, class_response, plane_size = scratch[-2], scratch[-1], width * _ROW_STRIDE
    for class_index in range(start, stop):
        for unit in range(class_offsets[class_index], class_offsets[class_index + 1]):
            block, member = divmod(unit, _UNITS_PER_BLOCK)
            if member == 0 or unit == class_offsets[start]:
                for fx in range(column_count):
                    sign_count = 2 if 0 < fx < column_count - 1 else 1
                    _multiply_spectra(tiles, spectra[block], fx, sign_count, products)
                    for is_negative in range(sign_count):
                        first, row = is_negative * _UNITS_PER_BLOCK, (fx, width - fx)[is_negative]
                        _transform_columns(
                            products, first, _UNITS_PER_BLOCK, scratch, row, width, height
                        )
            is_first, unit_bias = unit == class_offsets[class_index], bias[unit]
            for row in range(valid_shape[0]):
                _transform_columns(scratch, member * plane_size + row, 1, unit_row, 0, 0, width)
                for column in range(valid_shape[1]):
                    value = load_vector(unit_row, column) + unit_bias
                    cell = row * _ROW_STRIDE + column
                    if not is_first:
                        value = max(load_vector(class_response, cell), value)
                    store_vector(class_response, cell, value)
        for row in range(valid_shape[0]):
            for lane in range(len(tile_table)):
                flat_index, _, last = _locate_tile_row(
                    tile_table, lane, class_count, class_index, row, 0
                )
                for column in range(min(last, valid_shape[1])):
                    response[np.uintp(flat_index + column)] = class_response[row, column, lane]
