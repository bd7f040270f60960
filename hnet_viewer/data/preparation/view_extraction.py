"""Extraction of training views from images: segmented objects, or crops with context."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from hnet_viewer.arrays import Array, Box
from hnet_viewer.data.datasets.sample import Sample
from hnet_viewer.data.io.images import WORKING_SIZE, compute_luminance
from hnet_viewer.data.object_set import MIN_BOX_SIDE, ObjectClass, validate_box
from hnet_viewer.data.preparation import crops
from hnet_viewer.data.preparation.segmentation import (
    SEGMENTATION_SIZE,
    compute_bounding_box,
    segment_reliable_foreground,
)
from hnet_viewer.data.preparation.views import PATCH_SIZE, letterbox_view
from hnet_viewer.errors import InputError

type ExtractionMethod = Literal["mask", "transparency", "background", "box"]

MIN_SEGMENTED_FRACTION = 0.8
"""A class counts as segmented if at least this fraction of its images could be segmented.

Below it, the automatic segmentations of the class are considered unreliable.
"""
_METHOD_DESCRIPTIONS = frozendict(
    {
        "mask": "segmented by a mask",
        "transparency": "segmented by transparency",
        "background": "segmented from a plain background",
        "box": "cropped to a box",
        None: "used unsegmented",
    }
)


class FramedRegion(NamedTuple):
    """An image region as a window-sized `view` and as a `context_crop` of the window's area.

    `size` is the region's (width, height) in pixels before scaling.
    """

    view: Array
    context_crop: Array
    size: crops.Size


@dataclass(frozen=True, eq=False)
class ExtractedView:
    """An object framed both as the full image and by its bounding box.

    `build_object_classes` selects one of the two for each class.
    """

    full_image: FramedRegion
    cropped: FramedRegion
    method: ExtractionMethod | None
    relative_size: float = 1  # Longer side of the object / longer side of the image.
    center_offset: float = 0  # Distance from the image center, in the same unit.
    unsegmented: ExtractedView | None = None
    """The fallback if the automatic segmentation is considered unreliable."""

    @property
    def method_description(self) -> str:
        """The description of `method` in the loading summary."""
        return _METHOD_DESCRIPTIONS[self.method]


def extract_labeled_view(sample: Sample) -> ExtractedView:
    """Extract the single object of `sample` by its mask, its alpha, or automatic segmentation.

    If none applies, the full image is used. Raises `InputError` if it is fully transparent.
    """
    color, alpha = sample.load_pixels(SEGMENTATION_SIZE).normalize_channels()
    gray = compute_luminance(color)
    height, width = gray.shape
    method: ExtractionMethod
    if (mask := sample.load_mask(width, height)) is not None:
        method = "mask"
    elif alpha is not None and alpha.min() < 0.5 * alpha.max():
        method, mask, gray = "transparency", alpha, gray * (alpha > 0)
    elif alpha is not None and not alpha.any():
        raise InputError(f"{sample.name}: is fully transparent")
    else:
        method, mask = "background", segment_reliable_foreground(color)
    unmasked = _frame_region(gray, None, (0, 0, width, height))
    unsegmented = ExtractedView(unmasked, unmasked, None)
    if mask is None:
        return unsegmented
    x0, y0, x1, y1 = box = compute_bounding_box(mask > 0.1 * mask.max())
    relative_size = max(x1 - x0, y1 - y0) / max(width, height)
    center_offset = max(abs(x0 + x1 - width), abs(y0 + y1 - height)) / (2 * max(width, height))
    full_image, cropped = (
        _frame_region(gray, mask, region) for region in ((0, 0, width, height), box)
    )
    return ExtractedView(
        full_image,
        cropped,
        method,
        relative_size,
        center_offset,
        unsegmented if method == "background" else None,
    )


def extract_boxed_view(image: Array, box: Box) -> ExtractedView | None:
    """Extract `box` from `image`. Returns None if a side is shorter than `MIN_BOX_SIDE`."""
    corners = np.rint(np.reshape(box, (2, 2))).clip(0, image.shape[::-1])
    if (size := corners[1] - corners[0]).min() < MIN_BOX_SIDE:
        return None
    x0, y0, x1, y1 = map(int, validate_box(box, image.shape))
    width, height = size * min(WORKING_SIZE / max(image.shape), 1)
    region = _frame_region(image, None, (x0, y0, x1, y1))._replace(size=(width, height))
    return ExtractedView(region, region, "box")


def build_object_classes(
    views_by_label: Mapping[str, list[ExtractedView]],
) -> Iterator[tuple[ObjectClass, list[ExtractedView]]]:
    """Yield an `ObjectClass` for each label, and the extracted views that it was built from.

    If most classes are unsegmented photographs, a class with plain backgrounds is framed like
    them, so that the scores of all classes are comparable.
    """
    is_segmented = {
        label: _compute_method_fraction(class_views, "transparency", "background")
        >= MIN_SEGMENTED_FRACTION
        for label, class_views in views_by_label.items()
    }
    is_mostly_segmented = 2 * sum(is_segmented.values()) >= len(is_segmented)
    for label, class_views in views_by_label.items():
        if is_segmented[label] and (
            is_mostly_segmented or not _compute_method_fraction(class_views, "background")
        ):
            yield _build_segmented_class(label, class_views), class_views
        else:
            selected_views = (
                class_views
                if is_segmented[label]
                else [extracted.unsegmented or extracted for extracted in class_views]
            )
            yield _build_photograph_class(label, selected_views), selected_views


def _compute_method_fraction(
    extracted_views: list[ExtractedView], *methods: ExtractionMethod
) -> float:
    """Return the fraction of `extracted_views` that were extracted by any of `methods`."""
    return sum(extracted.method in methods for extracted in extracted_views) / len(extracted_views)


def _build_segmented_class(label: str, extracted_views: list[ExtractedView]) -> ObjectClass:
    """Build a class of segmented views.

    Square images that are centered on the object, as in COIL-20, keep their framing and
    common scale. Others are cropped to the object's bounding box.
    """
    keeps_framing = max(
        extracted.relative_size for extracted in extracted_views if extracted.method
    ) > 0.6 and all(
        extracted.center_offset < 0.2
        and extracted.full_image.size[0] == extracted.full_image.size[1]
        for extracted in extracted_views
    )
    return ObjectClass(
        label,
        np.stack([(c.full_image if keeps_framing else c.cropped).view for c in extracted_views]),
    )


def _build_photograph_class(label: str, extracted_views: list[ExtractedView]) -> ObjectClass:
    """Build a class whose views have context crops, scaled to a common template size."""
    is_centered = all(extracted.center_offset < 0.2 for extracted in extracted_views)
    keeps_framing = (
        is_centered and np.median([extracted.relative_size for extracted in extracted_views]) > 0.6
    )
    views, context_crops, sizes = zip(
        *(
            extracted.full_image
            if keeps_framing or extracted.method == "background"
            else extracted.cropped
            for extracted in extracted_views
        ),
        strict=True,
    )
    template_size = crops.compute_template_size(
        sizes,
        crops.choose_training_side(sizes)
        if _compute_method_fraction(extracted_views, "box") == 1
        else PATCH_SIZE,
    )
    scale = crops.compute_equivalent_side(template_size) / PATCH_SIZE
    pixels = np.stack(
        [
            crops.fit_crop_to_template(context_crop, template_size, scale)
            for context_crop in context_crops
        ]
    )
    return ObjectClass(label, np.stack(views), pixels, template_size)


def _frame_region(gray: Array, mask: Array | None, box: tuple[int, int, int, int]) -> FramedRegion:
    """Return `box` (x0, y0, x1, y1) as a letterboxed view and a context crop, with its size."""
    size = box[2] - box[0], box[3] - box[1]
    context_crop = crops.crop_with_context(
        gray, mask, Box(*box), PATCH_SIZE / crops.compute_equivalent_side(size)
    )
    return FramedRegion(letterbox_view(gray, mask, box), context_crop, size)
