"""Panel ids, which have the form `name[:argument][#tile]`, such as `chart:2` or `simple1#0`."""

from typing import NamedTuple

from hnet_viewer.network.layers import LayerStage

_MAX_TILE_DIGITS = 6


class ParsedPanelId(NamedTuple):
    """The parts of a panel id."""

    name: str
    spec_id: str
    """The id with its argument, but without the tile index."""
    tile: int | None
    """The index of the only tile to display, or None for all tiles."""


def parse_panel_id(panel_id: str) -> ParsedPanelId:
    """Split `panel_id` into its parts. An invalid tile index is ignored."""
    spec_id, _, tile = panel_id.partition("#")
    has_tile = tile.isdecimal() and len(tile) <= _MAX_TILE_DIGITS
    return ParsedPanelId(spec_id.partition(":")[0], spec_id, int(tile) if has_tile else None)


def format_tile_id(spec_id: str, tile: int) -> str:
    """Return the id of the panel that displays only `tile` of the panel `spec_id`."""
    return f"{spec_id}#{tile}"


def format_stage_id(layer: int, stage: LayerStage) -> str:
    """Return the id of the panel for the planes of `stage` in the zero-based `layer`."""
    return f"{stage}{layer + 1}"


def format_layer_id(layer: int) -> str:
    """Return the id of the panel for the profiles and planes of the zero-based `layer`."""
    return f"layer{layer + 1}"
