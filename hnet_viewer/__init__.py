"""HNet Viewer: interactive visualization of two vision models.

`Model` is the HMAX-like hierarchical network of Bax, Heidemann and Ritter. `ContextField`
is the iterative context compilation of Teichert and Malaka.

Public names are imported lazily, so that the program can configure its libraries before
they load. Only a call of `view` imports Qt.
"""

from hnet_viewer.preview import set_preview_renderer as _set_preview_renderer
lazy from hnet_viewer.analysis.adversarial import (
    AdversarialExample,
    find_adversarial_image,
    maximize_unit,
)
lazy from hnet_viewer.analysis.decoding import decode_layers
lazy from hnet_viewer.analysis.reconstruction import reconstruct_image
lazy from hnet_viewer.analysis.similarity import measure_similarity
lazy from hnet_viewer.analysis.top_patches import TopPatches, find_top_patches
lazy from hnet_viewer.analysis.tuning import measure_tuning
lazy from hnet_viewer.analysis.tuning_curve import TuningCurve
lazy from hnet_viewer.analysis.varied_stimuli import create_varied_stimuli
lazy from hnet_viewer.arrays import Box
lazy from hnet_viewer.cli.commands.window import view
lazy from hnet_viewer.context.field import ContextField
lazy from hnet_viewer.context.matching.matcher import Matcher
lazy from hnet_viewer.context.matching.matches import Match
lazy from hnet_viewer.data import stimuli
lazy from hnet_viewer.data.backgrounds import sample_photograph
lazy from hnet_viewer.data.datasets.loader import read_dataset
lazy from hnet_viewer.data.illusions import ILLUSIONS
lazy from hnet_viewer.data.io.images import read_image
lazy from hnet_viewer.data.samples import PATTERNS, SAMPLES, opening_scene
lazy from hnet_viewer.data.scene.manipulations import manipulate_image
lazy from hnet_viewer.display.notebook import render_preview_png as _render_preview_png
lazy from hnet_viewer.errors import InputError
lazy from hnet_viewer.experiments.ablation import measure_ablation
lazy from hnet_viewer.experiments.evaluation import evaluate
lazy from hnet_viewer.experiments.sweep import sweep_parameters
lazy from hnet_viewer.network.classification import Classification
lazy from hnet_viewer.network.custom_pooling import register_pooling
lazy from hnet_viewer.network.detection import Detection
lazy from hnet_viewer.network.model import Model
lazy from hnet_viewer.network.recipe import RECIPES, Recipe
lazy from hnet_viewer.network.recording import Recording
lazy from hnet_viewer.network.result import Result
lazy from hnet_viewer.network.teaching import correct, teach, teach_views
lazy from hnet_viewer.network.training.factorization import register_learning_rule
lazy from hnet_viewer.network.training.factorization.nmfsc import nmfsc
lazy from hnet_viewer.network.training.pipeline import refit, train
lazy from hnet_viewer.progress import Cancelled

__all__ = [
    "ILLUSIONS", "PATTERNS", "RECIPES", "SAMPLES", "AdversarialExample", "Box", "Cancelled",
    "Classification", "ContextField", "Detection", "InputError", "Match", "Matcher", "Model",
    "Recipe", "Recording", "Result", "TopPatches", "TuningCurve", "correct",
    "create_varied_stimuli", "decode_layers", "evaluate", "find_adversarial_image",
    "find_top_patches", "manipulate_image", "maximize_unit", "measure_ablation",
    "measure_similarity", "measure_tuning", "nmfsc", "opening_scene", "read_dataset", "read_image",
    "reconstruct_image", "refit", "register_learning_rule", "register_pooling", "sample_photograph",
    "stimuli", "sweep_parameters", "teach", "teach_views", "train", "view",
]  # fmt: skip

# The lambda keeps the import lazy until a notebook displays an object.
_set_preview_renderer(lambda value: _render_preview_png(value))
