"""Fitting units for one class while all other units stay fixed, and reapplying corrections."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hnet_viewer.arrays import Box
from hnet_viewer.compute.blas import limit_blas_threads
from hnet_viewer.data.clutter_sources import UserImages, collect_images
from hnet_viewer.data.object_set import ClassKind, ObjectClass, ObjectSet
from hnet_viewer.data.preparation.crops import compute_equivalent_side
from hnet_viewer.network.forward import configure_layers
from hnet_viewer.network.layers import OutputLayer
from hnet_viewer.network.model import Model
from hnet_viewer.network.recipe import RECIPES, Recipe
from hnet_viewer.network.training.background_sampling import mix_with_default_clutter
from hnet_viewer.network.training.calibration import TAUGHT_FPPI_BUDGET, compute_pooling_gain
from hnet_viewer.network.training.false_positives import (
    SUPPRESSION_MARGIN,
    ImageRegion,
    compute_peak_score,
    convert_crop,
    find_boxes,
    get_added_regions,
    suppress_counterexamples,
    suppress_regions,
)
from hnet_viewer.network.training.features import FeatureExtractor
from hnet_viewer.network.training.hard_negative_mining import MiningSchedule, fit_robust_units
from hnet_viewer.network.training.stored_negatives import store_hard_negatives
from hnet_viewer.progress import ProgressCallback, scale_progress

TEACHING_SCHEDULE = MiningSchedule(
    5, views_per_unit=14, min_views=170, clutter_mosaics=16, held_out_mosaics=8
)
SCORE_GAINS = (1, 1.5, 2.25, 3.4)
"""Factors on the distance of added units' scores from θ₃.

They are tried in order until no other peak suppresses the new detections.
"""
MAX_SHARED_LOSS = 0.7
"""Two regions show the same object if suppressing one lowers the other by this fraction."""


def fit_class_units(
    features: FeatureExtractor,
    objects: ObjectSet,
    label: str,
    recipe: Recipe,
    images: UserImages,
    progress: ProgressCallback,
    budget: float = TAUGHT_FPPI_BUDGET,
) -> tuple[OutputLayer, ObjectClass]:
    """Fit class `label` of `objects` alone, calibrated to `budget` false positives per image.

    Returns its units, and the class with its hard negatives from the user's `images`.
    """
    recipe = recipe if recipe.name == "robust" else RECIPES["robust"]
    rng, clutter = np.random.default_rng(recipe.seed), mix_with_default_clutter(images[0])
    objects = replace(objects, surroundings=images[1])
    classes = objects.select_classes([label]).objects
    with limit_blas_threads():
        step = scale_progress(progress, 0, 0.95)
        units, _ = fit_robust_units(
            features, objects, [label], recipe, clutter, TEACHING_SCHEDULE, rng, step, budget
        )
        step = scale_progress(progress, 0.95, 1)
        (object_class,) = store_hard_negatives(features, units, classes, images, rng, step)
    return units, object_class


def get_feature_extractor(model: Model) -> FeatureExtractor:
    """Return layers 1 and 2 at the current parameters, with the calibrated θ₃."""
    return FeatureExtractor(
        *model.layers[:2], replace(model.parameters, theta3=model.trained_parameters.theta3)
    )


def add_units(
    model: Model, new_views: ObjectClass, regions: Sequence[ImageRegion], progress: ProgressCallback
) -> Model:
    """Give a class extra units for `new_views`, so that it detects the `regions` that show them.

    The existing units do not change.
    """
    index = model.get_class_index(new_views.label)
    object_class, threshold = model.training_set.objects[index], model.trained_parameters.theta3
    fitted = replace(new_views, is_taught=True, negatives=object_class.negatives)
    objects = model.with_object_class(fitted).training_set
    images = collect_images(model.clutter_sources, object_class.label)
    # A view adds about three units, so successive budgets fall as 1/n² and their sum is bounded. A
    # trained class has a lower false-positive rate, so its additions get a quarter.
    unit_count = int(np.count_nonzero(model.output_layer.unit_classes == index))
    fraction = 1 if object_class.kind is ClassKind.TAUGHT else 0.25
    budget = TAUGHT_FPPI_BUDGET * min(4.5 / unit_count**2, 0.5) * fraction
    units, fitted = fit_class_units(
        get_feature_extractor(model),
        objects,
        object_class.label,
        model.recipe,
        images,
        progress,
        budget,
    )
    model = model.with_object_class(replace(object_class, negatives=fitted.negatives))
    gain = float(compute_pooling_gain(configure_layers(model.layers, model.parameters)))
    if new_views.is_correction is not None:  # An explicit correction overrides the budget.
        extended = model.with_output_layer(model.output_layer.with_class(index, units))
        sized = extended.with_output_layer(
            replace(extended.output_layer, box_sizes=model.output_layer.resolved_box_sizes)
        )
        min_score = min(compute_peak_score(sized, index, region) for region in regions)
        units = replace(
            units, bias=units.bias + max(threshold + 1.5 * SUPPRESSION_MARGIN - min_score, 0) / gain
        )
    best_model, best_count = model, -1
    for score_gain in SCORE_GAINS:
        bias = score_gain * units.bias + (1 - score_gain) * threshold / gain
        scaled = replace(units, profiles=score_gain * units.profiles, bias=bias)
        candidate = model.with_output_layer(model.output_layer.with_extra_units(index, scaled))
        if (count := count_detected(candidate, index, regions)) > best_count:
            best_model, best_count = candidate, count
        if count == len(regions):
            break
    return best_model


def count_detected(
    model: Model, index: int, regions: Sequence[ImageRegion], margin: float = 0
) -> int:
    """Count the `regions` where class `index` is detected, `margin` above the calibrated θ₃."""
    box_size = model.output_layer.resolved_box_sizes[index]
    shape = box_size / compute_equivalent_side(box_size)

    def is_detected(region: ImageRegion) -> bool:
        corners = np.reshape(region.box, (2, 2))
        expected = Box.from_center(
            *corners.mean(axis=0), *shape * compute_equivalent_side(corners[1] - corners[0])
        )
        boxes = find_boxes(model, index, region.image, model.trained_parameters.theta3 + margin)
        return any(box.compute_iou(expected) >= 0.5 for box in boxes)

    return sum(map(is_detected, regions))


def reapply_counterexamples(
    model: Model, index: int, regions: Sequence[ImageRegion], progress: ProgressCallback
) -> Model:
    """Suppress the counterexamples of class `index` in units just added for `regions`.

    The later correction has priority: a counterexample that contradicts `regions` is deleted.
    """
    object_class = model.training_set.objects[index]
    threshold = model.trained_parameters.theta3
    retained = []
    if object_class.counterexamples is None:
        return model
    for crop in object_class.counterexamples:
        marked = convert_crop(model, index, crop)
        trial = suppress_regions(model, index, [marked], (), threshold, progress)
        if trial is not model:
            marked_loss, *losses = (
                compute_peak_score(model, index, region) - compute_peak_score(trial, index, region)
                for region in (marked, *regions)
            )
            if max(losses) > MAX_SHARED_LOSS * marked_loss:
                continue
        retained.append(crop)
    crops = np.stack(retained) if retained else None
    model = model.with_object_class(replace(object_class, counterexamples=crops))
    return suppress_counterexamples(model, index, regions, progress)


def reapply_corrections(model: Model, index: int, progress: ProgressCallback) -> Model:
    """Make the newly fitted class `index` satisfy every correction that is stored with it."""
    object_class, regions = model.training_set.objects[index], get_added_regions(model, index)
    is_missed = [
        not count_detected(model, index, [region], SUPPRESSION_MARGIN) for region in regions
    ]
    if object_class.is_correction is not None and any(is_missed):
        missed_views = object_class.select_views(
            np.flatnonzero(object_class.is_correction)[is_missed]
        )
        missed = [region for region, flag in zip(regions, is_missed, strict=True) if flag]
        model = add_units(model, missed_views, missed, scale_progress(progress, 0, 0.8))
    # A crop scores up to about `SUPPRESSION_MARGIN` less than its image, which is not stored.
    return suppress_counterexamples(
        model, index, (), scale_progress(progress, 0.8, 1), SUPPRESSION_MARGIN
    )
