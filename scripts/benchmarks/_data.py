"""The real datasets, which cannot be distributed. docs/results.md describes their layout."""

import json
import os
from collections.abc import Iterator
from pathlib import Path

from hnet_viewer.arrays import Box

DATA_DIRECTORY = Path(
    os.environ.get("HNET_TEST_DATA", Path(__file__).parents[3] / "shared" / "data")
)


def check_data_directory() -> bool:
    """Return whether `DATA_DIRECTORY` exists. If it does not, print how to set it."""
    if not (exists := DATA_DIRECTORY.is_dir()):
        print("Skipping the real datasets: set HNET_TEST_DATA to their directory.")
    return exists


def iterate_annotated_videos() -> Iterator[tuple[Path, dict[int, Box]]]:
    """Yield the path of each video, and its ground truth boxes by frame index."""
    for path in sorted((DATA_DIRECTORY / "real" / "videos").glob("*.json")):
        boxes = {int(index): Box(*box) for index, box in json.loads(path.read_text()).items()}
        yield path.with_suffix(".mp4"), boxes
