"""The panel that lists the built-in lessons."""

from hnet_viewer.display.tiles import Viewport
from hnet_viewer.engine.panels.content import TableContent
from hnet_viewer.engine.panels.spec import PanelGroup, PanelSpec, Requirement, WidgetType
from hnet_viewer.engine.pipeline.output import PipelineOutput, RenderTask, create_render_task
from hnet_viewer.engine.teaching.curriculum import CONTENTS_KEY, list_builtin_lessons


def render_lesson_table(output: PipelineOutput, viewport: Viewport) -> RenderTask:
    """Render the table of the built-in lessons. Its items are their keys."""
    return create_render_task(_build_table)


def _build_table() -> TableContent:
    lessons = {key: info for key, info in list_builtin_lessons().items() if key != CONTENTS_KEY}
    rows = [
        (info.title, f"{info.minutes} min" + ", optional" * (not info.in_sequence), info.about)
        for info in lessons.values()
    ]
    return TableContent("", ("Lesson", "Duration", "Topics"), rows, list(lessons))


PANEL_SPECS = (
    PanelSpec(
        id="contents",
        title="Lessons",
        group=PanelGroup.NETWORK,
        controls=(),
        renderer=render_lesson_table,
        widget_type=WidgetType.TABLE,
        requires=Requirement.NONE,
        hint="click one, or press Page Down",
        on_click=lambda controller, key: controller.chapter_requested.emit(key),
    ),
)
