"""PNG previews of a model, a result and a context field, for Jupyter's `_repr_png_`."""

from hnet_viewer.arrays import Array
from hnet_viewer.context.field import ContextField
from hnet_viewer.data.io.images import downscale_to_working_size
from hnet_viewer.display.annotation import compose_figure, draw_labeled_boxes, encode_image
from hnet_viewer.display.colormaps import make_diverging_colormap
from hnet_viewer.display.field import render_field_figure
from hnet_viewer.display.mosaic import render_mosaic
from hnet_viewer.display.profiles import render_glyph_gallery
from hnet_viewer.display.tiles import Viewport
from hnet_viewer.network.model import Model
from hnet_viewer.network.result import Result


def render_preview_png(value: Model | Result | ContextField) -> bytes:
    """Return the PNG that a notebook displays for `value`."""
    if isinstance(value, Model):
        rgb = _render_model(value)
    elif isinstance(value, Result):
        rgb = _render_result(value)
    else:
        rgb = render_field_figure(value.state())
    return encode_image(rgb, ".png")


def _render_model(model: Model) -> Array:
    """Render the profiles of layers 1 and 2 as RGB."""
    (layer1, layer2, _), viewport = model.layers, Viewport(256, 256)
    kernels = render_mosaic(
        layer1.profiles, make_diverging_colormap(float(abs(layer1.profiles).max())), viewport
    )
    glyphs = render_glyph_gallery(layer2.profiles, layer1.angles, viewport)
    return compose_figure([kernels.pixels, glyphs.pixels], ["F¹", "F²"])


def _render_result(result: Result) -> Array:
    """Render the input image with the bounding box of each detection, as RGB."""
    image = downscale_to_working_size(result.image)
    scale = image.shape[1] / result.image.shape[1]
    boxes = ((f"{d.label} {d.score:.2f}", d.box.scale_by(scale, scale)) for d in result.detections)
    return draw_labeled_boxes(image, boxes)
