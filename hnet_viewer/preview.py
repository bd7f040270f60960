"""The hook through which notebooks display an object as an image.

`display` imports the classes that it renders, so they cannot import it in turn. Instead, the
package's `__init__` injects the renderer here.
"""

from collections.abc import Callable
from typing import Any, ClassVar


class NotebookPreview:
    """Mixin that implements Jupyter's `_repr_png_` protocol."""

    _render_png: ClassVar[Callable[[Any], bytes]]

    def _repr_png_(self) -> bytes:
        return NotebookPreview._render_png(self)


def set_preview_renderer(render_png: Callable[[Any], bytes]) -> None:
    """Set the function that encodes any `NotebookPreview` as a PNG."""
    NotebookPreview._render_png = render_png
