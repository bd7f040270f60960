"""Thumbnails of input scenes."""

from hnet_viewer.arrays import Array
from hnet_viewer.data.samples import SAMPLES, build_shared_scene
from hnet_viewer.data.scene.scene import Scene
from hnet_viewer.display.profiles import render_thumbnail
from hnet_viewer.display.tiles import Viewport
from hnet_viewer.engine.pipeline.output import PipelineOutput, RenderTask, create_render_task

THUMBNAIL_SIZE = 96


def draw_sample_thumbnails() -> dict[str, Array]:
    """Return a thumbnail of each sample scene, by name."""
    return {name: draw_scene_thumbnail(build_shared_scene(name)) for name in SAMPLES}


def render_drawing_thumbnail(output: PipelineOutput, viewport: Viewport) -> RenderTask:
    """Render a thumbnail of the context field's drawing."""
    return create_render_task(draw_scene_thumbnail, output.workspace.context.drawing)


def draw_scene_thumbnail(scene: Scene) -> Array:
    """Return a thumbnail of `scene`, in color if available."""
    return render_thumbnail(
        scene.image if scene.color_image is None else scene.color_image, THUMBNAIL_SIZE
    )
