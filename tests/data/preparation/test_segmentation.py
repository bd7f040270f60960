import numpy as np
import pytest

from hnet_viewer.data.object_set import (
    validate_box,
)
from hnet_viewer.data.preparation.segmentation import (
    segment_box,
    segment_foreground,
    segment_reliable_foreground,
)
from hnet_viewer.data.scene.items import Shape
from hnet_viewer.data.scene.scene import Scene


def test_a_box_on_clutter_is_not_segmented():
    image = np.kron(np.random.default_rng(0).random((30, 30)), np.ones((4, 4))).astype(np.float32)
    box = validate_box((74, 52, 10, 20), image.shape)  # Dragged up and to the left.
    assert box == (10, 20, 74, 52) and segment_box(image, box) is None


def test_a_box_on_a_plain_background_is_segmented():
    disk = Shape("ellipse", 100, 90, 128, value=0.2)
    image = Scene(np.full((200, 200), 0.7, np.float32), (disk,)).image
    assert segment_box(image, (36, 26, 164, 154)).sum() == pytest.approx(np.pi * 64**2, rel=0.03)


@pytest.mark.parametrize("artifact", ["table", "shadow"])
def test_a_mask_that_includes_background_is_rejected(artifact):
    background = np.full((200, 200), 0.7, np.float32)
    disk = Shape("ellipse", 100, 90, 60, value=0.1)
    assert (
        segment_reliable_foreground(Scene(background.copy(), (disk,)).image[..., None]) is not None
    )
    y, x = np.mgrid[:200, :200]
    shadow = 0.2 * np.exp(-(((x - 125) / 35) ** 2) - ((y - 130) / 25) ** 2)
    background -= 0.3 * (y > 170) if artifact == "table" else shadow
    image = Scene(background, (disk,)).image[..., None]
    assert (
        segment_foreground(image).sum() > 1.5 * np.pi * 30**2
        and segment_reliable_foreground(image) is None
    )
