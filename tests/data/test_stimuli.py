"""The parametric stimuli, against their closed forms."""

from dataclasses import dataclass

import numpy as np
import pytest

from hnet_viewer import InputError, stimuli, storage
from hnet_viewer.data.object_set import load_builtin_objects


def test_vertical_grating_is_a_sine_of_the_column():
    image = stimuli.Grating(orientation=90, period=8, phase=30, contrast=0.6, x=1).render_image()
    expected = 0.5 + 0.3 * np.sin(2 * np.pi * (np.arange(64) - 32.5) / 8 + np.pi / 6)
    assert image.dtype == np.float32
    np.testing.assert_allclose(image, np.tile(expected, (64, 1)), atol=1e-5)


def test_bar_is_counterclockwise_and_has_its_area():
    excess = stimuli.Bar(orientation=45, size=30, width=4, contrast=1).render_image() - 0.5
    assert (excess[24, 39], excess[39, 39]) == (0.5, 0)
    assert 2 * excess.sum() == pytest.approx(120, rel=0.02)


def test_corner_opens_toward_its_orientation_and_straightens_to_an_edge():
    image = stimuli.Corner(contrast=1, size=60).render_image()
    assert [image[10, 32], image[50, 32], image[30, 10], image[0, 0]] == [1, 0, 0, 0.5]
    straight = stimuli.Corner(angle=180, orientation=0).render_image()
    np.testing.assert_allclose(straight, stimuli.Edge().render_image(), atol=1e-5)


def test_object_view_is_the_stored_view_at_its_angle():
    objects = load_builtin_objects()
    gray, alpha = np.moveaxis(objects.objects[objects.labels.index("mug")].views[18] / 255, -1, 0)
    image = stimuli.ObjectView("mug", view_angle=-270, background=0.2).render_image()
    np.testing.assert_allclose(image, gray * alpha + 0.2 * (1 - alpha), atol=1e-5)


def test_position_is_perpendicular_to_the_orientation():
    moved = stimuli.Bar(orientation=0, x=2, y=1).with_value("position", -3)
    assert (moved.x, moved.y) == (2, -3)


@dataclass(frozen=True)
class StimulusDocument:
    entries: tuple[stimuli.Stimulus, ...]


def test_every_stimulus_survives_saving(tmp_path):
    document = StimulusDocument(tuple(create(x=2) for create in stimuli.STIMULUS_TYPES.values()))
    storage.save_document(tmp_path / "file", "test", document)
    assert storage.load_document(tmp_path / "file", "test", StimulusDocument) == document


@pytest.mark.parametrize(
    ("create", "message"),
    [
        (lambda: stimuli.Grating(period=1), "period must be from 2 to 1024, got 1"),
        (lambda: stimuli.Bar(x=float("nan")), "x must be from"),
        (lambda: stimuli.Bar().with_value("phase", 0), "of Bar must be one of orientation"),
        (lambda: stimuli.Edge().render_image((0, 5)), "shape must be two integers"),
        (lambda: stimuli.ObjectView("yak").render_image(), "label must be one of mug"),
    ],
)
def test_invalid_value_raises_input_error(create, message):
    with pytest.raises(InputError, match=message):
        create()
