"""The output of a forward pass: the activations of every level, and the detections."""

from dataclasses import dataclass
from typing import override

from hnet_viewer.arrays import Array
from hnet_viewer.network.detection import Detection, Peaks
from hnet_viewer.network.forward import LayerActivations
from hnet_viewer.network.multiscale import TiledLevels
from hnet_viewer.network.pyramid import PyramidLevel
from hnet_viewer.preview import NotebookPreview


@dataclass(frozen=True, eq=False)
class Result(NotebookPreview):
    """The activations and detections that `Model.run` computed for an image.

    Its arrays are not modified afterward.

    Attributes
    ----------
    image : ndarray
        The input, float32 (H, W) in 0..1.
    pyramid : bool
        Whether several scales were searched.
    levels : tuple of PyramidLevel
        The image's own scale (with a pyramid, the working size), then the other scales in
        descending order.
    peaks : Peaks
        All candidates after non-maximum suppression, regardless of θ₃, by descending score.
    threshold : float
        θ₃.
    detections : tuple of Detection
        The peaks whose score exceeds `threshold`.
    fine_levels : TiledLevels or None
        The levels above the working size, if `peaks` includes theirs.

    Examples
    --------
    >>> result = hv.Model.default().run(np.zeros((64, 96), np.float32))
    >>> result.layers[0].response.shape
    (6, 64, 96)
    >>> result.detections
    ()
    """

    image: Array
    pyramid: bool
    levels: tuple[PyramidLevel, ...]
    peaks: Peaks
    threshold: float
    detections: tuple[Detection, ...]
    fine_levels: TiledLevels | None = None

    def get_level(self, index: int, x: float, y: float) -> PyramidLevel:
        """Return the pyramid level that contains a detection.

        Parameters
        ----------
        index : int
            The level index, as in `Detection.level`.
        x, y : float
            A position in input pixels. Of a fine level, only the region around it is returned.

        Returns
        -------
        PyramidLevel
        """
        if self.fine_levels and index in self.fine_levels.specs:
            return self.fine_levels.get_crop(index, x, y)
        return self.levels[index]

    @property
    def layers(self) -> tuple[LayerActivations, ...]:
        """The activations of each layer on `levels[0]`.

        Each has `.input`, `.response`, `.simple` and `.complex`, as float32 (planes, h, w).
        """
        return self.levels[0].layers

    @override
    def __repr__(self) -> str:
        height, width = self.image.shape
        return f"<Result: {width}×{height} image, {len(self.detections)} detections>"
