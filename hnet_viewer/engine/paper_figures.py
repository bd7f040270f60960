"""Figures of the two papers, reproduced with this application's models."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from hnet_viewer.arrays import Array
from hnet_viewer.data.datasets.loader import BUILT_IN
from hnet_viewer.data.samples import PATTERNS
from hnet_viewer.engine.captions import Caption, build_report_caption
from hnet_viewer.engine.figures import Figure
from hnet_viewer.engine.panels import paper_panels
from hnet_viewer.engine.panels.layouts import PanelLayout, hsplit, iter_panel_ids, vsplit
from hnet_viewer.engine.panels.paper_panels import ITERATION_COUNT
from hnet_viewer.engine.pipeline.jobs import JobResults
from hnet_viewer.engine.state.view_state import ViewState
from hnet_viewer.engine.workspace import Playback, Workspace
from hnet_viewer.engine.workspace_provenance import record_workspace
from hnet_viewer.experiments.provenance import ModelRecord, Provenance, compute_fingerprint

_PIXEL_RATIO = 3  # Output pixels per logical pixel, at a figure's default size.
_SOBEL_PATTERN = "Two shapes"

type _Content = tuple[PanelLayout, Sequence[Caption]]


class PaperFigure(NamedTuple):
    """The definition of one figure of a paper."""

    reference: str
    """The paper's authors and the figure's number."""
    title: str
    description: str
    """The start of the caption."""
    layout_size: tuple[int, int]
    """See `Figure.layout_size`."""
    build_content: Callable[[Workspace], _Content]

    @property
    def default_size(self) -> tuple[int, int]:
        """The (width, height) in pixels, with the aspect ratio that the panels fill."""
        return _PIXEL_RATIO * self.layout_size[0], _PIXEL_RATIO * self.layout_size[1]

    def create_figure(self, workspace: Workspace) -> Figure:
        """Return the figure for the model, context settings and latest report of `workspace`."""
        workspace = Workspace(
            workspace.model,
            workspace.scene,
            replace(workspace.context, drawing=PATTERNS[_SOBEL_PATTERN](), source="drawing"),
            playback=Playback(playing=False, target_iteration=ITERATION_COUNT),
            view_state=ViewState(report=workspace.view_state.report),
        )
        layout, captions = self.build_content(workspace)
        # The pipeline computes what the displayed panel requires, which is the same for all.
        view_state = replace(workspace.view_state, maximized_panel=next(iter_panel_ids(layout)))
        sentences = (c.format_text(include_parameters=len(captions) == 1) for c in captions)
        return Figure(
            replace(workspace, view_state=view_state),
            layout,
            self.layout_size,
            captions,
            " ".join([f"After {self.reference}. {self.description}", *sentences]),
        )


def _build_charts(workspace: Workspace, names: Sequence[str]) -> _Content:
    """Lay out the charts of the experiments `names` in one row."""
    panel_ids, captions = list[str](), []
    for name in names:
        report = paper_panels.get_experiment_report(workspace, name)
        assert report  # Every experiment has a stored one.
        chart_count = max(min(len(report.charts), paper_panels.CHART_COUNTS[name]), 1)
        panel_ids += [f"{name}_chart:{index}" for index in range(chart_count)]
        caption = build_report_caption(report, workspace, JobResults())
        if report is workspace.view_state.report:
            caption = caption._replace(subject=f"Latest run of the {name} experiment")
        captions.append(caption)
    return hsplit(*panel_ids), captions


def _build_profiles(workspace: Workspace) -> _Content:
    model = workspace.model
    dataset = model.objects.name if model.objects else BUILT_IN
    provenance = Provenance(
        (ModelRecord.from_model(model),), dataset, compute_fingerprint(dataset), model.recipe.seed
    )
    return "profile_planes", [Caption("Model", provenance)]


def _build_sobel_comparison(workspace: Workspace) -> _Content:
    layout = vsplit(hsplit("v", "sobel"), hsplit("r", "referenced"))
    return layout, [_build_field_caption(workspace, _SOBEL_PATTERN, [workspace.canvas.image])]


def _build_field_rows(
    workspace: Workspace, name: str, create_inputs: Callable[[], Iterable[Array]]
) -> _Content:
    """Lay out the panel `name` of each quantity, one below another."""
    layout = vsplit(*(f"{name}:{quantity}" for quantity in paper_panels.ROW_QUANTITIES))
    return layout, [_build_field_caption(workspace, "built-in patterns", create_inputs())]


def _build_field_caption(workspace: Workspace, dataset: str, images: Iterable[Array]) -> Caption:
    provenance = record_workspace(
        workspace, uses_network=False, uses_context=True, varied=["context input"]
    )
    fingerprint = compute_fingerprint(*images)
    return Caption("Context", replace(provenance, dataset=dataset, dataset_fingerprint=fingerprint))


PAPER_FIGURES = frozendict(
    {
        "bax-4": PaperFigure(
            "Bax et al., Fig. 4",
            "classification and rejection",
            "Left: accuracy by the number of training views. "
            "Right: ROC curves for rejecting clutter, as θ₃ varies.",
            (800, 400),
            partial(_build_charts, names=("classification", "rejection")),
        ),
        "bax-6": PaperFigure(
            "Bax et al., Fig. 6",
            "detection",
            "Sensitivity and positive predictive value (PPV) against θ₃, "
            "by the number of training views.",
            (840, 370),
            partial(_build_charts, names=("detection",)),
        ),
        "bax-7": PaperFigure(
            "Bax et al., Fig. 7",
            "learned profiles",
            "The learned receptive field profiles of layer 2, each scaled to its largest weight.",
            (720, 510),
            _build_profiles,
        ),
        "teichert-2": PaperFigure(
            "Teichert and Malaka, Fig. 2",
            "Sobel filter and context",
            "A Sobel filter responds only near an edge. Context compilation, "
            f"here after {ITERATION_COUNT} iterations, reaches across the layer.",
            (740, 830),
            _build_sobel_comparison,
        ),
        "teichert-4": PaperFigure(
            "Teichert and Malaka, Fig. 4",
            "technical and natural patterns",
            f"The fields of technical and natural patterns after {ITERATION_COUNT} iterations.",
            (760, 780),
            partial(
                _build_field_rows,
                name="pattern_row",
                create_inputs=lambda: paper_panels.create_pattern_inputs().values(),
            ),
        ),
        "teichert-5": PaperFigure(
            "Teichert and Malaka, Fig. 5",
            "iterations after an input change",
            f"The circle is replaced by a triangle after t = {ITERATION_COUNT}, "
            "and the field adapts without being reset.",
            (760, 780),
            partial(
                _build_field_rows,
                name="iteration_row",
                create_inputs=paper_panels.create_changing_inputs,
            ),
        ),
    }
)
"""The figures by the name that `render --figure` takes."""
