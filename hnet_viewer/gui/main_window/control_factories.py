"""Factories for the widgets of the control bar."""

from collections.abc import Callable
from functools import partial

from PyQt6.QtWidgets import QWidget

from hnet_viewer.gui.controllers.documents import DocumentController
from hnet_viewer.gui.controllers.effect_strip import EffectStripController
from hnet_viewer.gui.controllers.score_curves import ScoreCurveController
from hnet_viewer.gui.controllers.services import AppServices
from hnet_viewer.gui.controls.ablation import create_restore_button
from hnet_viewer.gui.controls.bound_sliders import create_effect_slider
from hnet_viewer.gui.controls.comparison import CompareControls
from hnet_viewer.gui.controls.context_source import create_context_controls
from hnet_viewer.gui.controls.decoding import create_decoding_controls, create_variation_controls
from hnet_viewer.gui.controls.drawing_tools import DrawingToolbar
from hnet_viewer.gui.controls.experiments import ExperimentControls
from hnet_viewer.gui.controls.factorization import FactorizationControls
from hnet_viewer.gui.controls.input_gallery import InputGallery
from hnet_viewer.gui.controls.manipulations import create_manipulation_controls
from hnet_viewer.gui.controls.matching import MatchControls, TopDownControls
from hnet_viewer.gui.controls.objective import ObjectiveControls
from hnet_viewer.gui.controls.playback import (
    FieldPlaybackControls,
    LearningPlayer,
    ProbePlayer,
    StimulusPlayer,
)
from hnet_viewer.gui.controls.recipe_form import RecipeForm
from hnet_viewer.gui.controls.robustness import RobustnessControls
from hnet_viewer.gui.controls.sweep import SweepControls
from hnet_viewer.gui.controls.tuning import CellControls, StimulusControls
from hnet_viewer.gui.export.controller import ExportController
from hnet_viewer.parameters import PARAMETER_SPECS


def create_control_factories(
    services: AppServices,
    documents: DocumentController,
    exporter: ExportController,
    teaching_controls: QWidget,
) -> dict[str, Callable[[], QWidget]]:
    """Return a function that creates the widget, for each control id."""
    controller = services.controller
    effect_strip, score_curves = EffectStripController(controller), ScoreCurveController(controller)
    return {
        name: partial(create_effect_slider, controller, effect_strip, score_curves, name)
        for name in PARAMETER_SPECS
    } | {
        "input": partial(InputGallery, controller, services.inputs, documents.prompt_open),
        "scene": lambda: teaching_controls,
        "probe": partial(ProbePlayer, controller),
        "tuning": partial(CellControls, controller),
        "tuning_playback": partial(StimulusPlayer, controller),
        "stimulus": partial(StimulusControls, controller),
        "manipulations": partial(create_manipulation_controls, controller),
        "ablation": partial(create_restore_button, controller),
        "parts": partial(FactorizationControls, controller),
        "objective": partial(ObjectiveControls, controller),
        "context": partial(create_context_controls, controller),
        "tools": partial(DrawingToolbar, controller.field_tools),
        "time": partial(FieldPlaybackControls, controller),
        "match": partial(MatchControls, controller),
        "top_down": partial(TopDownControls, controller),
        "compare": partial(CompareControls, services),
        "decoding": partial(create_decoding_controls, services),
        "variation": partial(create_variation_controls, controller),
        "recipe": partial(RecipeForm, services),
        "learning": partial(LearningPlayer, controller),
        "experiment": partial(ExperimentControls, services, exporter.save_results),
        "sweep": partial(SweepControls, services, exporter.export_figure),
        "robustness": partial(RobustnessControls, controller, exporter.save_results),
    }
