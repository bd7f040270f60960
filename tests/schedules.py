"""Shortened training schedules, which keep the tests fast."""

from contextlib import contextmanager

import pytest

from hnet_viewer.network.training import (
    calibration,
    class_fitting,
    dictionary_learning,
    false_positives,
    pipeline,
    stored_negatives,
)
from hnet_viewer.network.training.hard_negative_mining import MiningSchedule

MINIMAL_SCHEDULE = MiningSchedule(
    2, views_per_unit=8, min_views=36, clutter_mosaics=2, held_out_mosaics=2
)
SHORT_SCHEDULE = MiningSchedule(
    3, views_per_unit=14, min_views=140, clutter_mosaics=6, held_out_mosaics=8
)


@contextmanager
def use_schedule(schedule):
    """Train, refit and teach with the round and mosaic counts of `schedule`."""
    # Calibrating a taught class searches each mosaic at all scales, at six times the cost.
    teaching_schedule = MiningSchedule(
        **vars(schedule) | {"held_out_mosaics": max(schedule.held_out_mosaics // 4, 1)}
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pipeline, "TRAINING_SCHEDULE", schedule)
        patch.setattr(class_fitting, "TEACHING_SCHEDULE", teaching_schedule)
        patch.setattr(calibration, "EQUAL_ERROR_MOSAIC_COUNT", schedule.held_out_mosaics)
        patch.setattr(stored_negatives, "MOSAIC_COUNT", 2)
        patch.setattr(false_positives, "ANCHOR_MOSAIC_COUNT", 2)
        patch.setattr(dictionary_learning, "PATCH_COUNT", 1500)
        yield
