"""Few-shot learning from bounding boxes: adding or correcting one class of a model.

The units of all other classes stay unchanged.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hnet_viewer.arrays import Array, Box, Corners
from hnet_viewer.compute.parallel import map_with_progress
from hnet_viewer.data.backgrounds import BackgroundSource, pack_small_images, resolve_backgrounds
from hnet_viewer.data.clutter_sources import (
    collect_images,
    create_clutter_sources,
    deduplicate_sources,
)
from hnet_viewer.data.io.images import WORKING_SIZE, convert_to_image, downscale_to_working_size
from hnet_viewer.data.object_set import (
    DEFAULT_SET_NAME,
    MAX_VIEWS,
    ClassKind,
    ObjectClass,
    ObjectSet,
    validate_box,
    validate_label,
)
from hnet_viewer.data.preparation import crops
from hnet_viewer.data.preparation.segmentation import segment_box
from hnet_viewer.data.preparation.views import PATCH_SIZE, letterbox_view
from hnet_viewer.errors import InputError
from hnet_viewer.network.model import Model
from hnet_viewer.network.pyramid import SCALES
from hnet_viewer.network.training.class_fitting import (
    add_units,
    count_detected,
    fit_class_units,
    get_feature_extractor,
    reapply_corrections,
    reapply_counterexamples,
)
from hnet_viewer.network.training.false_positives import (
    ImageRegion,
    convert_crop,
    remove_false_positive,
)
from hnet_viewer.progress import (
    Progress,
    ProgressCallback,
    accepts_progress,
    scale_progress,
)

_MIN_INTENSITY_RANGE = 8 / 255


def teach(
    model: Model | None,
    image: Array,
    box: Corners,
    label: str,
    backgrounds: BackgroundSource = None,
    progress: Progress = None,
) -> Model:
    """Learn the object in a box, as a new class or as another view of an existing class.

    The units are fitted and calibrated by the robust recipe, whatever the model's recipe.
    The rest of `image` supplies negatives. The model stores the view for later refits.

    Parameters
    ----------
    model : Model or None
        The model to extend. It is not modified. With None, the result has only this
        class, on layers 1 and 2 of the default model.
    image : ndarray
        The image that contains the object, in any form that `Model.run` accepts.
    box : tuple of float
        (x0, y0, x1, y1) in pixels of `image`, at least 8×8.
    label : str
        The class name. Leading and trailing whitespace is removed.
    backgrounds : path or sequence of ndarray, optional
        Images without the object, as further negatives.
    progress : bool or callable, optional
        True shows a progress bar. A callable is called as ``progress(fraction, activity)``,
        and may raise `Cancelled` to stop.

    Returns
    -------
    Model
        The extended model.

    Raises
    ------
    InputError
        If `image`, `box` or `label` is invalid, or the box has a uniform intensity.

    Examples
    --------
    >>> image = hv.sample_photograph("cat")
    >>> model = hv.teach(None, image, (140, 80, 210, 150), "eye")  # doctest: +SKIP
    >>> model.labels  # doctest: +SKIP
    ('eye',)
    """
    return teach_views(model, [(image, box)], label, backgrounds, progress)


@accepts_progress
def teach_views(
    model: Model | None,
    views: Sequence[tuple[Array, Corners]],
    label: str,
    backgrounds: BackgroundSource = None,
    progress: Progress = None,
) -> Model:
    """Learn one class from several boxes at once. See `teach` for the method.

    Parameters
    ----------
    model : Model or None
        The model to extend. It is not modified. With None, the result has only this class.
    views : sequence of (ndarray, tuple of float)
        Pairs of an image and a box (x0, y0, x1, y1) in its pixels, such as those of
        `Recording.views`.
    label : str
        The name of a new or existing class.
    backgrounds : path or sequence of ndarray, optional
        Images without the object, as further negatives.
    progress : bool or callable, optional
        True shows a progress bar. A callable is called as ``progress(fraction, activity)``,
        and may raise `Cancelled` to stop.

    Returns
    -------
    Model
        The extended model.

    Raises
    ------
    InputError
        If `views` is empty or too long, an image, a box or `label` is invalid, or a box
        has a uniform intensity.

    Examples
    --------
    >>> image = hv.sample_photograph("cat")
    >>> views = [(image, (140, 80, 210, 150)), (image, (285, 100, 350, 165))]
    >>> model = hv.teach_views(None, views, "eye")  # doctest: +SKIP
    """
    assert callable(progress)
    if not 1 <= len(views) <= MAX_VIEWS:
        raise InputError(f"views must have 1 to {MAX_VIEWS} entries, got {len(views)}")
    label = validate_label(label.strip())
    boxed_views = map_with_progress(
        lambda view: _BoxedView.from_image(*view),
        views,
        scale_progress(progress, 0, 0.02),
        "Segmenting the views",
    )
    images = resolve_backgrounds(backgrounds, scale_progress(progress, 0.02, 0.1))
    if model and label in model.labels:
        return _extend_class(
            model, label, boxed_views, images, None, scale_progress(progress, 0.1, 1)
        )
    object_class = _create_taught_class(
        label, boxed_views, _choose_template_size([view.box_size for view in boxed_views])
    )
    objects = (
        model.training_set.with_classes([object_class])
        if model
        else ObjectSet(DEFAULT_SET_NAME, (object_class,))
    )
    surroundings = pack_small_images([view.extract_background(None, label) for view in boxed_views])
    base = model or Model.default()
    units, object_class = fit_class_units(
        get_feature_extractor(base),
        objects,
        label,
        base.recipe,
        (images, surroundings),
        scale_progress(progress, 0.1, 1),
    )
    base = _add_scene(base, label, surroundings, images)
    if model:
        units = model.output_layer.with_class(len(model.labels), units)
    history = base.history and (base.history if model else replace(base.history, rounds=()))
    return replace(
        _record_parameters(base), layers=(*base.layers[:2], units), labels=objects.labels,
        objects=objects.with_classes([object_class]), history=history,
    )  # fmt: skip


@accepts_progress
def correct(
    model: Model,
    image: Array,
    box: Corners,
    label: str,
    wanted: bool,
    backgrounds: BackgroundSource = None,
    progress: Progress = None,
) -> Model:
    """Mark a box as a missed object (false negative) or as a false positive of a class.

    A missed object adds units to the class, and a false positive adjusts its existing
    units. The model stores the correction, and `refit` reapplies it. Of two contradictory
    corrections, the later one holds.

    Parameters
    ----------
    model : Model
        The model to correct. It is not modified.
    image : ndarray
        The image in which the error occurs, in any form that `Model.run` accepts.
    box : tuple of float
        (x0, y0, x1, y1) in pixels of `image`.
    label : str
        One of `model.labels`.
    wanted : bool
        True if `box` should be detected as `label`, and False if it should not.
    backgrounds : path or sequence of ndarray, optional
        Images without the object, as further negatives. Used only if `wanted` is true.
    progress : bool or callable, optional
        True shows a progress bar. A callable is called as ``progress(fraction, activity)``,
        and may raise `Cancelled` to stop.

    Returns
    -------
    Model
        The corrected model.

    Raises
    ------
    InputError
        If `label` is unknown, `image` or `box` is invalid, or a missed object is too small
        or too far outside the image to be detected.

    Examples
    --------
    >>> model, image = hv.Model.default(), hv.opening_scene().image
    >>> top = model.detect(image)[0]
    >>> model = hv.correct(model, image, top.box, top.label, False)  # doctest: +SKIP
    """
    assert callable(progress)
    index, image = model.get_class_index(label), convert_to_image(image)
    clipped = validate_box(box, image.shape)
    corners = np.sort(np.reshape(box, (2, 2)), axis=0)  # A detection may extend beyond the image.
    region = ImageRegion(image, Box(*corners.ravel().tolist()))
    if region.box.compute_iou(clipped) < 0.25:
        region = ImageRegion(image, clipped)
    if not wanted:
        return _record_parameters(remove_false_positive(model, index, region, progress))
    images = resolve_backgrounds(backgrounds, scale_progress(progress, 0, 0.1))
    model = _extend_class(
        model, label, [_BoxedView(*region)], images, region, scale_progress(progress, 0.1, 1)
    )
    if not count_detected(model, index, [region]):
        raise InputError(
            f"{label} cannot be detected in this box: it is too small, or too far outside the "
            f"image, got {tuple(map(round, box))}"
        )
    return model


class _BoxedView(NamedTuple):
    """An image at the working size, and an object's bounding box in it."""

    image: Array
    box: Box

    @staticmethod
    def from_image(image: Array, box: Corners) -> _BoxedView:
        """Rescale `image` and `box`, and enlarge a box that is too small for the pyramid."""
        image = convert_to_image(image)
        image, box = _crop_around_box(image, validate_box(box, image.shape))
        corners = np.reshape(box, (2, 2)) * min(WORKING_SIZE / max(image.shape), 1)
        size = corners[1] - corners[0]
        size *= max(crops.MIN_TRAINING_SIDE / max(SCALES) / crops.compute_equivalent_side(size), 1)
        size = size.clip(crops.MIN_TEMPLATE_SIDE / max(SCALES))
        image = downscale_to_working_size(image)
        return _BoxedView(
            image, validate_box(Box.from_center(*corners.mean(axis=0), *size), image.shape)
        )

    @property
    def box_size(self) -> crops.Size:
        """Width and height of the box in pixels."""
        return self.box.x1 - self.box.x0, self.box.y1 - self.box.y0

    @property
    def is_uniform(self) -> bool:
        """Whether the intensity is nearly constant in the box and 2 pixels around it."""
        x0, y0, x1, y1 = map(int, validate_box(self.box, self.image.shape))
        return bool(
            np.ptp(self.image[max(y0 - 2, 0) : y1 + 2, max(x0 - 2, 0) : x1 + 2])
            < _MIN_INTENSITY_RANGE
        )

    def extract_view(self, template_size: crops.Size | None) -> tuple[Array, Array]:
        """Segment the object, and return its view and its crop with context.

        `template_size` is None for a segmented class.
        """
        x0, y0, x1, y1 = map(int, validate_box(self.box, self.image.shape))
        mask = segment_box(self.image, (x0, y0, x1, y1))
        if template_size:
            box_side = crops.compute_equivalent_side(self.box_size)
            scale = crops.compute_equivalent_side(template_size) / box_side
        else:
            scale = PATCH_SIZE / max(self.box_size)
        view = letterbox_view(self.image, mask, (x0, y0, x1, y1))
        return view, crops.fit_crop_to_template(
            crops.crop_with_context(self.image, mask, self.box, scale), template_size
        )

    def extract_background(self, model: Model | None, label: str) -> Array:
        """Return the image without the box and without the detections of `label` by `model`.

        Those may be other instances of the class, so they must not become negatives.
        """
        detected_boxes = (
            [detection.box for detection in model.detect(self.image) if detection.label == label]
            if model
            else []
        )
        return downscale_to_working_size(crops.blur_boxes(self.image, [self.box, *detected_boxes]))


def _crop_around_box(image: Array, box: Box) -> tuple[Array, Box]:
    """Crop `image` so that the working size does not shrink `box` to less than a window."""
    corners, limits = np.reshape(box, (2, 2)), np.array(image.shape[::-1])
    side = int(WORKING_SIZE * max(np.ptp(corners, axis=0).max() / PATCH_SIZE, 1))
    left, top = (corners.mean(axis=0) - side / 2).clip(0, (limits - side).clip(0)).astype(int)
    crop = np.ascontiguousarray(image[top : top + side, left : left + side])
    return crop, Box(*(corners - (left, top)).ravel().tolist())


def _choose_template_size(sizes: Sequence[crops.Size]) -> crops.Size:
    """Return a template size at which the coarsest pyramid level covers all `sizes`."""
    largest = max(map(crops.compute_equivalent_side, sizes)) * min(SCALES)
    return crops.compute_template_size(sizes, max(crops.choose_training_side(sizes), largest))


def _create_taught_class(
    label: str, boxed_views: Sequence[_BoxedView], template_size: crops.Size | None
) -> ObjectClass:
    """Create class `label` from `boxed_views`. Raises `InputError` if a box is uniform."""
    if any(view.is_uniform for view in boxed_views):
        raise InputError("the box has a uniform intensity: draw it around an object")
    views, cropped = map(
        np.stack, zip(*(view.extract_view(template_size) for view in boxed_views), strict=True)
    )
    return ObjectClass(label, views, cropped, template_size, is_taught=True)


def _extend_class(
    model: Model,
    label: str,
    boxed_views: Sequence[_BoxedView],
    backgrounds: Sequence[Array],
    correction: ImageRegion | None,
    progress: ProgressCallback,
) -> Model:
    """Add `boxed_views` to class `label`. A `correction` is a region that must be detected."""
    index = model.get_class_index(label)
    object_class = model.training_set.objects[index]
    new_views = _create_taught_class(label, boxed_views, object_class.template_size)
    assert new_views.crops is not None
    regions = [convert_crop(model, index, crop) for crop in new_views.crops]
    if correction:
        new_views, regions = replace(new_views, is_correction=np.ones(1, bool)), [correction]
    surroundings = [view.extract_background(model, label) for view in boxed_views]
    model = _add_scene(model, label, pack_small_images(surroundings), backgrounds)
    if correction or object_class.kind is not ClassKind.TAUGHT:
        model = add_units(model, new_views, regions, scale_progress(progress, 0, 0.9))
        model = reapply_counterexamples(model, index, regions, scale_progress(progress, 0.9, 1))
        model = model.with_object_class(model.training_set.objects[index].append_views(new_views))
    else:  # Units that are fitted to all views at once generalize better.
        objects = model.training_set.with_classes([object_class.append_views(new_views)])
        images = collect_images(model.clutter_sources, label)
        features, step = get_feature_extractor(model), scale_progress(progress, 0, 0.8)
        units, fitted = fit_class_units(features, objects, label, model.recipe, images, step)
        output_layer = model.output_layer.with_class(index, units)
        model = model.with_object_class(fitted).with_output_layer(output_layer)
        model = reapply_counterexamples(model, index, regions, scale_progress(progress, 0.8, 0.9))
        model = reapply_corrections(model, index, scale_progress(progress, 0.9, 1))
    return _record_parameters(model)


def _add_scene(
    model: Model, label: str, surroundings: Sequence[Array], backgrounds: Sequence[Array]
) -> Model:
    """Record the images that class `label` is being fitted against, for later fits of it."""
    # Separate sources, so that backgrounds that come with every correction are stored once.
    added = (
        *create_clutter_sources("scene", backgrounds, (), label),
        *create_clutter_sources("scene", (), surroundings, label),
    )
    return replace(model, clutter_sources=deduplicate_sources((*model.clutter_sources, *added)))


def _record_parameters(model: Model) -> Model:
    """Set `has_mixed_parameters` if the current parameters differ from the trained ones."""
    is_mixed = (
        model.has_mixed_parameters
        or get_feature_extractor(model).parameters != model.trained_parameters
    )
    return replace(model, has_mixed_parameters=is_mixed)
