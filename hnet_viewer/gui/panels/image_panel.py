"""Base class for panels that display a renderer's tiled image with labels and a legend."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, override

from PyQt6.QtCore import QEvent, QPointF, QRect, QRectF, Qt
from PyQt6.QtGui import QColor, QFont, QFontMetrics, QPainter, QPaintEvent, QPixmap
from PyQt6.QtWidgets import QScrollBar

from hnet_viewer.arrays import Box
from hnet_viewer.display.colormaps import Colormap
from hnet_viewer.display.tiles import ColorWheel, RenderedImage, Viewport
from hnet_viewer.engine.panels.spec import PanelSpec, PanelText, Requirement
from hnet_viewer.engine.pipeline.inference import NetworkOutput
from hnet_viewer.engine.pipeline.output import PipelineOutput, Renderer
from hnet_viewer.gui import theme
from hnet_viewer.gui.controllers.workspace import WorkspaceController
from hnet_viewer.gui.panels import overlays
from hnet_viewer.gui.panels.base import PADDING, RESULT_FONT_SCALE, Panel, to_qimage
from hnet_viewer.gui.panels.legends import paint_color_bar, paint_color_wheel
from hnet_viewer.gui.theme import SMALL_FONT_SCALE
from hnet_viewer.gui.widgets.basic import name_widget
from hnet_viewer.gui.widgets.text_fitting import ALIGN_CENTER, MIN_TEXT_SCALE, Overflow, draw_text

_SCROLL_BAR_WIDTH = 10
_LABEL_GAP = 4
_OVERLAY_MARGIN = 2
_MAX_LABEL_EMS = 7  # A longer label is elided instead of moving the tiles further apart.
_MAX_LARGE_LABELS = 8  # More labels keep the small font in presenter mode.
_LAYOUT_EVENTS = (
    QEvent.Type.Show,
    QEvent.Type.Resize,
    QEvent.Type.FontChange,
    QEvent.Type.DevicePixelRatioChange,
)


class TilePosition(NamedTuple):
    """A tile index, and a point in the tile's unzoomed content in normalized coordinates.

    `x` and `y` are fractions of the content's width and height.
    """

    tile: int
    x: float
    y: float

    @property
    def clamped_point(self) -> tuple[float, float]:
        """The (x, y) coordinates, limited to 0..1."""
        return min(max(self.x, 0), 1), min(max(self.y, 0), 1)


class ImagePanel(Panel):
    """Panel that subscribes to a renderer while visible, and displays its tiled image.

    Subclasses add overlays.
    """

    def __init__(self, controller: WorkspaceController, spec: PanelSpec) -> None:
        super().__init__(controller, spec)
        self.has_labels = spec.get_labels is not None
        """Whether the layout leaves room for a label below each group of tiles."""
        self.output: PipelineOutput | None = None
        self.image: RenderedImage | None = None
        self.readout = ""
        self._renderer: Renderer = partial(spec.renderer)  # A unique subscription key.
        self._labels: Sequence[str] = ()
        self._label_ems = 0.0
        """The widest label so far. It never decreases, so that tiles hold still during a drag."""
        self._is_single_tile = False
        self._overlay_key: object = None
        self._image_rect = QRectF()
        self._backdrop_cache: tuple[object, QPixmap] | None = None
        self._scroll_bar = name_widget(
            QScrollBar(self), f"{spec.id}_scroll", f"Scroll {spec.title}"
        )
        self._scroll_bar.hide()
        self._scroll_bar.valueChanged.connect(self._update_subscription)
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)

    def set_renderer(self, renderer: Renderer) -> None:
        """Subscribe to `renderer` instead of the current one, and clear the image."""
        self.controller.unsubscribe_renderer(self._renderer)
        self._renderer, self.image, self.output = partial(renderer), None, None
        self._update_subscription()
        self.update()

    def show_tile(self, index: int) -> None:
        """Display only the tile at `index`, filling the panel."""
        self._is_single_tile = True
        self._scroll_bar.setMaximum(max(index, self._scroll_bar.maximum()))
        self._scroll_bar.setValue(index)
        self._update_subscription()

    @property
    @override
    def content_rect(self) -> QRect:
        """The rectangle that the image occupies."""
        return self._image_rect.toRect()

    @property
    def is_baseline(self) -> bool:
        """Whether the panel shows only the baseline (A) of a comparison, which is read-only."""
        return self.spec.requires is Requirement.BASELINE

    def get_network_output(self, output: PipelineOutput) -> NetworkOutput:
        """Return the live or the baseline's network output, whichever the panel shows."""
        return (self.is_baseline and output.baseline_output) or output.network_output

    def format_text(self, output: PipelineOutput, image: RenderedImage) -> PanelText:
        """Return the title, note and footnote for `image`."""
        if self.spec.format_text:
            return self.spec.format_text(output, image)
        return PanelText(note=image.note)

    def get_labels(self, output: PipelineOutput, image: RenderedImage) -> Sequence[str]:
        """Return a label for each group of tiles in `image`."""
        return self.spec.get_labels(output, image) if self.spec.get_labels else ()

    def get_tile_label(self, tile: int) -> str:
        """Return the label of the group that contains `tile`, or "" if it has none."""
        index = tile // self.image.tiles.group_size if self.image else 0
        return self._labels[index] if index < len(self._labels) else ""

    def handle_output(self, output: PipelineOutput) -> object:
        """Update the panel's state from `output`, and return a key for the overlay's inputs.

        The image area is repainted when the key differs from the previous one.
        """
        return None

    def paint_overlay(
        self, painter: QPainter, image: RenderedImage, output: PipelineOutput
    ) -> None:
        """Paint on top of `image`. The painter is antialiased and clipped to the image."""

    def paint_footnote(self, painter: QPainter, rect: QRectF) -> None:
        """Paint the footnote in `rect`, the part of the footer that the legend leaves free."""
        draw_text(
            painter,
            rect,
            self.footnote,
            theme.get_font(self, SMALL_FONT_SCALE),
            overflow=Overflow.OMIT,
        )

    def get_tile_rect(self, index: int) -> QRectF:
        """Return the rectangle of the tile at `index`, in widget coordinates."""
        assert self.image
        tiles, ratio = self.image.tiles, self._pixel_ratio
        left, top = tiles.get_tile_origin(index)
        rect = QRectF(left / ratio, top / ratio, tiles.width / ratio, tiles.height / ratio)
        return rect.translated(self._image_rect.topLeft())

    def map_to_widget(self, position: TilePosition) -> QPointF:
        """Convert `position` to widget coordinates."""
        assert self.image
        tiles, zoom = self.image.tiles, self.image.zoom
        left, top = tiles.get_tile_origin(position.tile)
        x = left + (position.x - zoom.x) / zoom.span * tiles.width
        y = top + (position.y - zoom.y) / zoom.span * tiles.height
        return self._image_rect.topLeft() + QPointF(x, y) / self._pixel_ratio

    def map_box_to_widget(self, tile: int, box: Box) -> QRectF:
        """Convert `box`, in normalized coordinates of `tile`, to widget coordinates."""
        corners = (TilePosition(tile, *corner) for corner in (box[:2], box[2:]))
        return QRectF(*map(self.map_to_widget, corners))

    def paint_box(
        self, painter: QPainter, tile: int, box: Box, color: QColor, width: float
    ) -> None:
        """Outline the visible part of `box`, which is in normalized coordinates of `tile`."""
        rect = self.map_box_to_widget(tile, box).adjusted(-1, -1, 1, 1) & self.get_tile_rect(tile)
        if not rect.isEmpty():
            overlays.draw_rect(painter, rect, color, width)

    def map_to_tile(self, tile: int, point: QPointF) -> TilePosition:
        """Convert the widget coordinates `point` to a position in `tile`, even if outside it."""
        assert self.image
        rect, zoom = self.get_tile_rect(tile), self.image.zoom
        x, y = (point.x() - rect.x()) / rect.width(), (point.y() - rect.y()) / rect.height()
        return TilePosition(tile, zoom.x + x * zoom.span, zoom.y + y * zoom.span)

    def map_from_widget(self, point: QPointF) -> TilePosition | None:
        """Return the position at the widget coordinates `point`, or None if no tile is there."""
        visible_tiles = self.image.tiles.visible_indices if self.image else ()
        tile = next(
            (index for index in visible_tiles if self.get_tile_rect(index).contains(point)), None
        )
        return None if tile is None else self.map_to_tile(tile, point)

    def find_drop_target[TargetPanel: ImagePanel](
        self, panel_type: type[TargetPanel], position: TilePosition
    ) -> tuple[TargetPanel, TilePosition] | None:
        """Return the visible sibling of `panel_type` under `position`, and the position in it.

        `position` is relative to this panel, in which the drag started.
        """
        global_point, panel_area = self.mapToGlobal(self.map_to_widget(position)), self.parent()
        for panel in panel_area.findChildren(panel_type) if panel_area else ():
            if panel.isVisible() and (
                target_position := panel.map_from_widget(panel.mapFromGlobal(global_point))
            ):
                return panel, target_position
        return None

    def scroll_by(self, row_count: int) -> bool:
        """Scroll down by `row_count` rows of tiles, and return whether the panel can scroll."""
        self._scroll_bar.setValue(self._scroll_bar.value() + row_count)
        return self._is_scrollable

    @override
    def event(self, event: QEvent | None) -> bool:
        if event and (event.type() in _LAYOUT_EVENTS or event.type() == QEvent.Type.Hide):
            self._update_subscription()
        return super().event(event)

    @override
    def paintEvent(self, event: QPaintEvent | None) -> None:
        with QPainter(self) as painter:
            if self.controller.pixel_ratio:
                self._paint_backdrop(painter)  # Uncached, so that exported text is not rasterized.
            else:
                painter.drawPixmap(0, 0, self._get_cached_backdrop())
            if event and event.rect().top() < self.body_rect.top() - _OVERLAY_MARGIN:
                self.paint_heading(painter)
            if self.image and self.output:
                painter.drawImage(self._image_rect, to_qimage(self.image.pixels))
                painter.setClipRect(self._overlay_rect)
                painter.setRenderHint(QPainter.RenderHint.Antialiasing)
                self.paint_overlay(painter, self.image, self.output)
                painter.setClipping(False)
                self._paint_readout(painter)

    @property
    def _pixel_ratio(self) -> float:
        """Device pixels per logical pixel: the controller's override, else the screen's."""
        return self.controller.pixel_ratio or self.devicePixelRatioF()

    @property
    def _available_rect(self) -> QRect:
        """The area for the image. It ignores the scroll bar, whose visibility would oscillate."""
        return self.body_rect.adjusted(0, 0, 0, -self.line_height)

    @property
    def _overlay_rect(self) -> QRectF:
        """The area that overlays are clipped to: the image and a margin."""
        margin = _OVERLAY_MARGIN
        return self._image_rect.adjusted(-margin, -margin, margin, margin)

    @property
    def _is_scrollable(self) -> bool:
        return bool(self.image and self.image.tiles.visible_row_count < self.image.tiles.row_count)

    @property
    def _label_font(self) -> QFont:
        is_large = theme.is_presenting() and (
            self._is_single_tile or len(self._labels) <= _MAX_LARGE_LABELS
        )
        return theme.get_font(self, RESULT_FONT_SCALE if is_large else SMALL_FONT_SCALE)

    @property
    def _label_height(self) -> int:
        return round(1.3 * self._label_font.pixelSize())

    @property
    def _min_label_pitch(self) -> float:
        """The distance between groups of tiles at which the widest label fits when condensed."""
        width = self._label_ems * self._label_font.pixelSize()
        return MIN_TEXT_SCALE * width + _LABEL_GAP + 2 if width else 0

    def _set_labels(self, labels: Sequence[str]) -> None:
        """Store `labels`, and request a new tile layout if they need more width or another font."""
        if labels == self._labels:
            return
        previous_font, self._labels = self._label_font, labels
        font = self._label_font
        width = max(map(QFontMetrics(font).horizontalAdvance, labels), default=0)
        ems = min(width / font.pixelSize(), _MAX_LABEL_EMS)
        if ems > self._label_ems or font != previous_font:
            self._label_ems = max(ems, self._label_ems)
            self._update_subscription()

    def _update_image_rect(self) -> None:
        """Center the image on whole device pixels, so that it is drawn without resampling."""
        available = self._available_rect.adjusted(0, 0, -_SCROLL_BAR_WIDTH * self._is_scrollable, 0)
        ratio = self._pixel_ratio
        height, width = self.image.pixels.shape if self.image else (0, 0)
        left = int(available.x() * ratio + max(available.width() * ratio - width, 0) / 2)
        top = int(available.y() * ratio + max(available.height() * ratio - height, 0) / 2)
        self._image_rect = QRectF(left / ratio, top / ratio, width / ratio, height / ratio)

    def _update_subscription(self) -> None:
        """Request images for the current viewport, or unsubscribe and free them if hidden."""
        available = self._available_rect
        ratio = self._pixel_ratio
        ui_scale = theme.get_ui_scale(self)
        viewport = Viewport(
            max(int(available.width() * ratio), 1),
            max(int(available.height() * ratio), 1),
            ratio * ui_scale,
            round((self._label_height - 2) * ratio) if self.has_labels else 0,
            round(self.spec.min_tile_width * ratio * ui_scale),
            self._scroll_bar.value(),
            round(_SCROLL_BAR_WIDTH * ratio),
            self._is_single_tile,
            round(self._min_label_pitch * ratio),
        )
        self._scroll_bar.setGeometry(
            self.width() - _SCROLL_BAR_WIDTH - 3,
            available.y(),
            _SCROLL_BAR_WIDTH,
            available.height(),
        )
        self._update_image_rect()
        if self.isVisible():
            self.controller.subscribe_renderer(self._renderer, viewport, self._on_output_ready)
        else:
            self.controller.unsubscribe_renderer(self._renderer)
            self.output = self.image = self._backdrop_cache = self._overlay_key = None

    def _on_output_ready(self, output: PipelineOutput) -> None:
        """Store this panel's image from `output`, and repaint only the parts that changed."""
        image, previous = output.rendered[self._renderer], (self.image, self._overlay_key)
        previous_key = self._backdrop_key
        is_first, self.output, self.image = self.output is None, output, image
        if image and self._backdrop_key != previous_key:
            self._update_image_rect()
            hidden_rows = image.tiles.row_count - image.tiles.visible_row_count
            if hidden_rows != self._scroll_bar.maximum() or is_first:
                self._scroll_bar.setMaximum(hidden_rows)
                self._scroll_bar.setPageStep(image.tiles.visible_row_count)
        if image:
            is_fixed = self.controller.pixel_ratio or (
                self._is_single_tile and theme.is_presenting()
            )
            self._scroll_bar.setVisible(self._is_scrollable and not is_fixed)
        self._set_labels(self.get_labels(output, image) if self.has_labels and image else ())
        text = self.format_text(output, image) if image else PanelText()
        self.set_heading(text.title or self.spec.title, text.note)
        self.footnote = text.footnote or self.spec.footnote or self.hint
        self._overlay_key = self.handle_output(output)
        if self._backdrop_key != previous_key:
            self.update()
        elif (image, self._overlay_key) != previous:
            self.update(self._overlay_rect.toAlignedRect())

    @property
    def _backdrop_key(self) -> object:
        """The state outside the image rectangle that a new output can change."""
        layout = self.image and (self.image.tiles, self.image.pixels.shape, self.image.legend)
        return self.output is None, self.footnote, self._labels, layout

    def _get_cached_backdrop(self) -> QPixmap:
        """Return the backdrop, repainted on a change of size, theme, focus or `_backdrop_key`."""
        geometry = self.size(), self._available_rect, self._pixel_ratio, theme.get_ui_scale(self)
        key = (
            geometry,
            self.palette().cacheKey(),
            self.hasFocus(),
            self._backdrop_key,
            self.placeholder,
        )
        if self._backdrop_cache is None or self._backdrop_cache[0] != key:
            pixmap = QPixmap(self.size() * self._pixel_ratio)
            pixmap.setDevicePixelRatio(self._pixel_ratio)
            with QPainter(pixmap) as painter:
                self._paint_backdrop(painter)
            self._backdrop_cache = key, pixmap
        return self._backdrop_cache[1]

    def _paint_backdrop(self, painter: QPainter) -> None:
        """Paint the background, legend, footnote, tile borders and tile labels."""
        self.paint_background(painter)
        if self.image is None:
            if self.output:
                self.paint_placeholder(painter)
            return
        body = QRectF(self.body_rect)
        font = theme.get_font(self, SMALL_FONT_SCALE)
        legend = self.image.legend
        painter.setPen(theme.get_color(self, theme.ColorRole.PlaceholderText))
        footer = QRectF(
            body.left() + 1,
            body.bottom() - self.line_height + 3,
            body.width() - 2,
            self.line_height,
        )
        if isinstance(legend, Colormap):
            footer.setRight(
                footer.right() - paint_color_bar(painter, footer, legend, font) - PADDING
            )
        elif isinstance(legend, ColorWheel):
            footer.setRight(
                footer.right() - paint_color_wheel(painter, footer, legend, font) - PADDING
            )
        self.paint_footnote(painter, footer)
        border_color = theme.get_color(self, theme.ColorRole.Mid)  # Separates adjacent dark tiles.
        for index in self.image.tiles.visible_indices:
            painter.fillRect(self.get_tile_rect(index).adjusted(-1, -1, 1, 1), border_color)
        tiles = self.image.tiles
        group_size = tiles.group_size
        painter.setPen(self.result_color)
        for index in self.image.tiles.visible_indices[::group_size] if self._labels else ():
            group_rect = self.get_tile_rect(index).united(
                self.get_tile_rect(index + group_size - 1)
            )
            overhang = (tiles.gap + tiles.label_margin) / self._pixel_ratio - _LABEL_GAP + 1
            rect = QRectF(
                group_rect.left() - overhang / 2,
                group_rect.bottom(),
                group_rect.width() + overhang,
                self._label_height - 1,
            )
            draw_text(painter, rect, self.get_tile_label(index), self._label_font, ALIGN_CENTER)

    def _paint_readout(self, painter: QPainter) -> None:
        """Paint the hover readout over the entire footer, including the legend."""
        if self.readout:
            rect = QRectF(
                2,
                self.body_rect.bottom() - self.line_height + 2,
                self.width() - 4,
                self.line_height + 3,
            )
            painter.fillRect(rect, theme.get_color(self, theme.ColorRole.Base))
            painter.setPen(theme.get_color(self, theme.ColorRole.Text))
            draw_text(
                painter,
                rect.adjusted(PADDING - 1, 0, -4, 0),
                self.readout,
                theme.get_font(self, SMALL_FONT_SCALE),
                overflow=Overflow.SHORTEN,
            )
