"""The `Dataset` class: training, validation and test samples, and their text summary."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import override

from hnet_viewer.data.datasets.duplicates import find_duplicates
from hnet_viewer.data.datasets.naming import Split
from hnet_viewer.data.datasets.sample import Sample
from hnet_viewer.data.datasets.summary import format_count, format_names
from hnet_viewer.data.io.file_listing import get_natural_sort_key
from hnet_viewer.errors import InputError
from hnet_viewer.progress import ProgressCallback


@dataclass(frozen=True, eq=False)
class Dataset:
    """Labeled images in up to three splits, as returned by `read_dataset`.

    Images are decoded on demand. If the source defines no splits, all samples are in `training`.

    Attributes
    ----------
    name : str
        The name of the directory or archive; "arrays" for in-memory images.
    training, validation, test : tuple of Sample
        The samples of each split.
    classes : tuple of str
        The class names of all splits, in natural sort order.
    summary : str
        A description of the classes, the splits and the skipped files.
    notes : tuple of str
        One line for each group of skipped files and for each assumption.

    Examples
    --------
    >>> dataset = hv.read_dataset((np.zeros((3, 64, 64)), ["duck", "duck", "mug"]))
    >>> dataset
    <Dataset 'arrays': 2 classes, 3 training images>
    >>> dataset.classes
    ('duck', 'mug')
    >>> len(dataset.training), len(dataset.test)
    (3, 0)
    """

    name: str
    training: tuple[Sample, ...]
    validation: tuple[Sample, ...] = ()
    test: tuple[Sample, ...] = ()
    notes: tuple[str, ...] = ()
    """One line for each group of skipped files and for each assumption, with the reason."""
    unscorable_groups: tuple[str, ...] = ()
    """A description of each group of held-out images that cannot be scored."""
    duplicate_names: tuple[str, ...] = ()
    """The scored images that duplicate a training image, as found by `prepare_evaluation`."""

    @override
    def __repr__(self) -> str:
        counts = [
            format_count(len(self.classes), "class"),
            *(format_count(len(samples), f"{name} image") for name, samples in self.splits.items()),
        ]
        return f"<Dataset {self.name!r:.80}: {', '.join(counts)}>"

    @cached_property
    def classes(self) -> tuple[str, ...]:
        """The class names of all splits, in natural sort order."""
        return collect_class_names(self.training + self.validation + self.test)

    @property
    def splits(self) -> dict[str, tuple[Sample, ...]]:
        """The non-empty splits by name, in the order training, validation, test."""
        splits = zip(Split, (self.training, self.validation, self.test), strict=True)
        return {split.value: samples for split, samples in splits if samples}

    @property
    def clutter(self) -> tuple[Sample, ...]:
        """The negative training samples, which contain none of the classes."""
        return tuple(sample for sample in self.training if not sample.labels)

    @property
    def summary(self) -> str:
        """Multi-line text: the classes, the size of each split, and `notes`."""
        classes = f"{format_count(len(self.classes), 'class')}: {format_names(self.classes)}."
        splits = (
            f"{name.title()}: {describe_samples(samples)}." for name, samples in self.splits.items()
        )
        return "\n".join([classes, *splits, *self.notes])

    def prepare_evaluation(self, progress: ProgressCallback) -> Dataset:
        """Return the dataset, with a note added if scored images duplicate training images.

        The last of `splits` is scored. Raises `InputError` if that would be the training split
        although the dataset has `unscorable_groups`.
        """
        if not (held_out := self.test or self.validation):
            if self.unscorable_groups:
                raise InputError(
                    f"{self.name}: cannot score {' or '.join(self.unscorable_groups)}. To score "
                    "the training images, choose their own directory or annotation file"
                )
            return self
        images = [sample.lazy_image for sample in held_out]
        originals = [sample.lazy_image for sample in self.training]
        duplicates = [image.name for image in find_duplicates(images, originals, progress)]
        if not duplicates:
            return self
        dataset = replace(self, duplicate_names=tuple(duplicates))
        notes = [*dataset.describe_duplicates(include_file_names=True), *self.notes]
        return replace(dataset, notes=tuple(dict.fromkeys(notes)))

    def describe_duplicates(self, include_file_names: bool) -> list[str]:
        """Return one warning line on `duplicate_names`, if there are any."""
        if not (names := self.duplicate_names):
            return []
        images = format_count(len(self.test or self.validation), "scored image")
        examples = f" ({format_names(names, 3)})" * include_file_names
        return [
            f"Copies of training images inflate the metrics: {len(names):,} of {images}{examples}."
        ]

    def describe_unused_splits(self, used_split: str) -> list[str]:
        """Return one summary line on the splits other than `used_split`, if there are any."""
        descriptions = (
            format_count(len(samples), f"{name} image")
            for name, samples in self.splits.items()
            if name != used_split
        )
        prefix = "Held out" if used_split == Split.TRAINING else "Not scored"
        return [f"{prefix}: {text}."] if (text := " and ".join(descriptions)) else []


def collect_class_names(samples: Sequence[Sample]) -> tuple[str, ...]:
    """Return the distinct labels of `samples` in natural sort order."""
    labels = {label for sample in samples for label in sample.labels}
    return tuple(sorted(labels, key=get_natural_sort_key))


def describe_samples(samples: Sequence[Sample]) -> str:
    """Return the counts of images, masks, negatives and boxes in `samples` as one phrase."""
    boxes = [box for sample in samples for box in sample.annotation.boxes]
    details = {
        "with a mask": sum(bool(sample.masks) for sample in samples),
        "with no object": sum(not sample.labels for sample in samples),
    }
    image_summary = format_count(len(samples), "image")
    if text := ", ".join(
        f"{count:,} {description}" for description, count in details.items() if count
    ):
        image_summary += f" ({text})"
    if not boxes:
        return image_summary
    ignored_count = sum(box.ignore for box in boxes)
    ignored_summary = (
        f" ({ignored_count:,} ignored as a crowd or difficult)" if ignored_count else ""
    )
    return f"{image_summary}, {format_count(len(boxes), 'box')}{ignored_summary}"
