"""Object tracking in video, to collect varied training views of one object.

The tracker is a discriminative correlation filter (DCF) on HOG-like features, as in
Danelljan, Häger, Khan and Felsberg's tracker. It is not used for detection.
"""

import itertools
import math
from typing import NamedTuple, override

import cv2
import numpy as np

from hnet_viewer.arrays import Array, Box, Corners
from hnet_viewer.compute.peaks import interpolate_peak
from hnet_viewer.data.io.images import convert_to_image, downscale_to_working_size
from hnet_viewer.data.object_set import validate_box

MAX_RECORDED_VIEWS = 30
KEEP_THRESHOLD, LOST_THRESHOLD, RECOVERY_THRESHOLD = 0.3, 0.17, 0.33
"""Thresholds on the filter's peak response, which is about 1 on its training patch.

A view is kept above the first. The track is lost below the second, and recovered above
the third.
"""
MAX_VIEW_SIMILARITY = 0.97
"""A view whose cosine similarity to a stored view exceeds this is a duplicate."""
_CELL_COUNT, _CELL_SIZE, _BIN_COUNT = 32, 3, 8
_PATCH_SIZE = _CELL_COUNT * _CELL_SIZE
_SEARCH_FACTOR = 2.5  # Side of the search window, relative to the box.
_LEARNING_RATE, _RIDGE = 0.03, 1e-2
_SCALE_STEP, _ANGLE_STEP = 1.04, 5.0
_CHANGE_PENALTY = 0.99  # Factor on the response at another scale or angle.
_RECOVERY_POSITION_COUNT = 6  # Searched per frame while the track is lost.
_HANN_WINDOW = np.outer(*[np.hanning(_CELL_COUNT + 2)[1:-1]] * 2).astype(np.float32)
_OFFSETS = np.fft.fftfreq(_CELL_COUNT, 1 / _CELL_COUNT)
_TARGET_SPECTRUM = np.fft.rfft2(np.exp(-(_OFFSETS[:, None] ** 2 + _OFFSETS**2) / (2 * 1.1**2)))
_BOX_CELLS = slice(
    round(_CELL_COUNT * (1 - 1 / _SEARCH_FACTOR) / 2),
    round(_CELL_COUNT * (1 + 1 / _SEARCH_FACTOR) / 2),
)


class _TrackerPose(NamedTuple):
    """Center in working-size pixels, scale relative to the first box, and angle in degrees."""

    x: float
    y: float
    zoom: float = 1
    angle: float = 0


class _RecordedView(NamedTuple):
    pixels: Array
    box: Box
    descriptor: Array


class Recording:
    """A single-object tracker that keeps up to 30 diverse views for `teach_views`.

    Parameters
    ----------
    image : ndarray
        The first frame, in any form that `Model.run` accepts.
    box : tuple of float
        The object's (x0, y0, x1, y1) in pixels of `image`, at least 8×8.

    Attributes
    ----------
    is_lost : bool
        Whether the last call of `follow` returned None.

    Raises
    ------
    InputError
        If `image` or `box` is invalid.

    Examples
    --------
    >>> image = hv.sample_photograph("cat")
    >>> recording = hv.Recording(image, (140, 80, 210, 150))
    >>> box = recording.follow(np.roll(image, 3, axis=1))
    >>> recording.is_lost
    False
    >>> model = hv.teach_views(None, recording.views(), "eye")  # doctest: +SKIP
    """

    def __init__(self, image: Array, box: Corners) -> None:
        image = convert_to_image(image)
        frame = downscale_to_working_size(image)
        scale = frame.shape[1] / image.shape[1]
        x0, y0, x1, y1 = validate_box(box, image.shape).scale_by(scale, scale)
        self._shape, self._size = frame.shape, np.array([x1 - x0, y1 - y0])
        self._pose = _TrackerPose((x0 + x1) / 2, (y0 + y1) / 2)
        self._recovery_positions = itertools.cycle(self._create_search_grid())
        self._numerator, self._denominator = self._train_filter(frame)
        self._views: list[_RecordedView] = []
        self._store_view(frame)
        self.is_lost = False

    @override
    def __repr__(self) -> str:
        height, width = self._shape
        return f"<Recording of {width}×{height}: views={len(self._views)}, is_lost={self.is_lost}>"

    def follow(self, image: Array) -> Box | None:
        """Track the object into the next frame, and keep the view if it is new and reliable.

        Parameters
        ----------
        image : ndarray
            The next frame, of the same size as the first.

        Returns
        -------
        Box or None
            The object's box in pixels of `image`. None while the object is lost, which
            includes a frame whose working size differs from the first frame's.

        Raises
        ------
        InputError
            If `image` is not a valid image.
        """
        image = convert_to_image(image)
        frame = downscale_to_working_size(image)
        if frame.shape != self._shape:
            self.is_lost = True
            return None
        response, pose = self._search_pose(frame)
        self.is_lost = response < (RECOVERY_THRESHOLD if self.is_lost else LOST_THRESHOLD)
        if self.is_lost:
            return None
        self._pose = pose
        numerator, denominator = self._train_filter(frame)
        self._numerator += _LEARNING_RATE * (numerator - self._numerator)
        self._denominator += _LEARNING_RATE * (denominator - self._denominator)
        if response > KEEP_THRESHOLD:
            self._store_view(frame)
        scale = image.shape[1] / frame.shape[1]
        return self._compute_box().scale_by(scale, scale)

    def views(self) -> list[tuple[Array, Box]]:
        """Return the views that were kept, in chronological order.

        Returns
        -------
        list of (ndarray, Box)
            Up to 30 float32 frames in 0..1 at the working size, each with the object's box
            in its pixels. The first is the initial frame.
        """
        return [(view.pixels / np.float32(255), view.box) for view in self._views]

    def _search_pose(self, frame: Array) -> tuple[float, _TrackerPose]:
        """Return the best response and pose over translation, then over scale and rotation."""
        current = self._pose
        positions = itertools.islice(
            self._recovery_positions, _RECOVERY_POSITION_COUNT if self.is_lost else 0
        )
        starts = [current, *(current._replace(x=x, y=y) for x, y in positions)]
        _, current = max(self._correlate_filter(frame, start) for start in starts)
        candidates = [current._replace(zoom=current.zoom * _SCALE_STEP**sign) for sign in (-1, 1)]
        candidates += [
            current._replace(angle=current.angle + _ANGLE_STEP * sign) for sign in (-1, 1)
        ]
        response, pose = max(
            self._correlate_filter(frame, candidate)
            for candidate in candidates
            if self._is_scale_valid(candidate)
        )
        return max(self._correlate_filter(frame, current), (_CHANGE_PENALTY * response, pose))

    def _is_scale_valid(self, pose: _TrackerPose) -> bool:
        """Return whether the zoom is unchanged, or the side exceeds 16 px and fits the frame."""
        side = pose.zoom * math.sqrt(self._size.prod())
        return pose.zoom == self._pose.zoom or 16 < side < min(self._shape)

    def _correlate_filter(self, frame: Array, pose: _TrackerPose) -> tuple[float, _TrackerPose]:
        """Return the filter's peak response around `pose`, and `pose` moved to that peak."""
        spectra = np.fft.rfft2(self._extract_features(frame, pose))
        product = (self._numerator * spectra).sum(axis=0) / (self._denominator + _RIDGE)
        responses = np.fft.irfft2(product)
        row, column = np.unravel_index(responses.argmax(), responses.shape)
        shift = _CELL_SIZE * np.array(
            [
                _locate_circular_peak(responses[row], column),
                _locate_circular_peak(responses[:, column], row),
            ]
        )
        x, y = np.clip(pose[:2] + self._compute_axes(pose) @ shift, 0, self._shape[::-1])
        return float(responses[row, column]), pose._replace(x=float(x), y=float(y))

    def _train_filter(self, frame: Array) -> tuple[Array, Array]:
        """Return the filter's Fourier-domain numerator and denominator for the current pose."""
        spectra = np.fft.rfft2(self._extract_features(frame, self._pose))
        return _TARGET_SPECTRUM * spectra.conj(), (np.abs(spectra) ** 2).sum(axis=0)

    def _compute_axes(self, pose: _TrackerPose) -> Array:
        """Return the 2×2 matrix from patch pixels to frame pixels."""
        rotation = cv2.getRotationMatrix2D(
            (0, 0), pose.angle, pose.zoom * _SEARCH_FACTOR / _PATCH_SIZE
        )
        return np.asarray(rotation[:, :2] * self._size)

    def _extract_features(self, frame: Array, pose: _TrackerPose) -> Array:
        """Return contrast-normalized gradient histograms (bins, cells, cells) around `pose`.

        They are multiplied by a Hann window.
        """
        axes = self._compute_axes(pose) / 2  # Supersample by 2 to avoid aliasing.
        warp = np.column_stack([axes, pose[:2] - axes.sum(axis=1) * (_PATCH_SIZE - 0.5) - 0.5])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        supersampled = cv2.warpAffine(
            frame, warp, (2 * _PATCH_SIZE,) * 2, None, flags, cv2.BORDER_REPLICATE
        )
        patch = cv2.resize(supersampled, (_PATCH_SIZE, _PATCH_SIZE), interpolation=cv2.INTER_AREA)
        dx, dy = (cv2.Sobel(patch, cv2.CV_32F, x, 1 - x, ksize=1) for x in (1, 0))
        magnitude, angle = cv2.cartToPolar(dx, dy)
        magnitude /= np.sqrt(cv2.blur(magnitude**2, (13, 13)) + 1e-4)
        bins = angle * np.float32(_BIN_COUNT / (2 * np.pi))
        cell = np.arange(_PATCH_SIZE) // _CELL_SIZE
        cells, lower = cell[:, None] * _CELL_COUNT + cell, bins.astype(int)
        sums = sum(
            np.bincount(
                ((lower + step) % _BIN_COUNT * _CELL_COUNT**2 + cells).ravel(),
                (magnitude * (1 - np.abs(bins - lower - step))).ravel(),
                _BIN_COUNT * _CELL_COUNT**2,
            )
            for step in (0, 1)
        )
        histograms = np.sqrt(
            np.reshape(sums, (-1, _CELL_COUNT, _CELL_COUNT)).clip(0), dtype=np.float32
        )
        return np.asarray((histograms - histograms.mean()) * _HANN_WINDOW)

    def _compute_box(self) -> Box:
        """Return the bounding box of the ellipse inscribed in the rotated box."""
        width, height = (
            np.linalg.norm(self._compute_axes(self._pose), axis=1) * _PATCH_SIZE / _SEARCH_FACTOR
        )
        return Box.from_center(self._pose.x, self._pose.y, float(width), float(height))

    def _store_view(self, frame: Array) -> None:
        """Store `frame` unless the view is a duplicate or its box leaves the frame.

        Beyond `MAX_RECORDED_VIEWS`, the view most similar to an earlier one is dropped.
        """
        box, (height, width) = self._compute_box(), self._shape
        if self._views and min(box.x0, box.y0, width - box.x1, height - box.y1) < 0:
            return
        features = self._extract_features(frame, self._pose._replace(angle=0))
        descriptor = features[:, _BOX_CELLS, _BOX_CELLS].ravel()
        descriptor /= np.linalg.norm(descriptor) + 1e-9
        if any(descriptor @ view.descriptor > MAX_VIEW_SIMILARITY for view in self._views):
            return
        self._views.append(_RecordedView(cv2.convertScaleAbs(frame, alpha=255), box, descriptor))
        if len(self._views) > MAX_RECORDED_VIEWS:
            descriptors = np.array([view.descriptor for view in self._views])
            similarities = np.tril(descriptors @ descriptors.T, -1).max(axis=1)
            del self._views[int(similarities[1:].argmax()) + 1]

    def _create_search_grid(self) -> list[tuple[float, float]]:
        """Return shuffled (x, y) positions that cover the frame."""
        steps = zip(self._shape[::-1], 0.7 * self._size, strict=True)
        positions = list(
            itertools.product(*(np.arange(step / 2, side, step) for side, step in steps))
        )
        return [positions[index] for index in np.random.default_rng(0).permutation(len(positions))]


def _locate_circular_peak(line: Array, index: np.intp) -> float:
    """Return the signed offset of the peak at `index` of the circular `line`.

    Parabolic interpolation gives sub-cell precision.
    """
    before, peak, after = line.take([index - 1, index, index + 1], mode="wrap")
    return float(_OFFSETS[index] + interpolate_peak(before, peak, after))
