"""The views of a recording, in the form in which they are autosaved."""

from dataclasses import dataclass

import cv2
import numpy as np

from hnet_viewer.arrays import Array, Box
from hnet_viewer.errors import InputError
from hnet_viewer.network.recording import Recording


@dataclass(frozen=True, eq=False, repr=False)
class RecordingDraft:
    """A recording that no model has learned yet: uint8 frames, each with the object's box."""

    source_name: str
    frames: tuple[Array, ...]
    boxes: tuple[Box, ...]

    def __post_init__(self) -> None:
        if not 0 < len(self.frames) == len(self.boxes):
            raise InputError(
                "frames and boxes must have the same nonzero length, "
                f"got {len(self.frames)} and {len(self.boxes)}"
            )
        for frame in self.frames:
            if frame.ndim != 2 or frame.dtype != np.uint8:
                raise InputError(f"frames must be 2-D uint8, got {frame.ndim}-D {frame.dtype}")

    @staticmethod
    def from_recording(recording: Recording, source_name: str) -> RecordingDraft:
        """Copy the current views of `recording`. This is lossless, since it stores uint8 too."""
        images, boxes = zip(*recording.views(), strict=True)
        frames = tuple(cv2.convertScaleAbs(image, alpha=255) for image in images)
        return RecordingDraft(source_name, frames, boxes)

    def get_views(self) -> list[tuple[Array, Box]]:
        """Return the (float32 image, box) pairs, as `Recording.views` does."""
        return [
            (frame / np.float32(255), box)
            for frame, box in zip(self.frames, self.boxes, strict=True)
        ]
