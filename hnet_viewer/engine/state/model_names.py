"""Default names of the models that are derived from a model named `name`."""

import re


def append_suffix(name: str, suffix: str) -> str:
    """Return "NAME, SUFFIX". If `name` has that suffix already, it is truncated there."""
    return f"{name.partition(f', {suffix}')[0]}, {suffix}"


def rename_label(name: str, old_label: str, new_label: str) -> str:
    """Return `name` with `old_label` replaced by `new_label`, or else with `new_label` added."""
    parts = _split_at_label(name, old_label)
    return new_label.join(parts) if len(parts) > 1 else f"{name} with {new_label}"


def remove_label(name: str, label: str) -> str:
    """Return `name` without `label`, which must not remain in the default file name."""
    stem = "".join(part.removesuffix(" + ") for part in _split_at_label(name, label))
    return f"{stem.partition(', reduced')[0].strip(' +,') or 'Model'}, reduced"


def _split_at_label(name: str, label: str) -> list[str]:
    """Split `name` wherever `label` occurs in it as whole words."""
    return re.split(rf"(?<!\w){re.escape(label)}(?!\w)", name)
