"""Rebuild resources/: the built-in objects, the pretrained models and the experiment results.

Usage: python scripts/build_resources.py [objects] [models] [cnn] [results]

"cnn" requires PyTorch: pip install -e ".[resources]"
"""

import sys
from dataclasses import replace

from hnet_viewer.analysis.cnn import CNN_PATH
from hnet_viewer.data.object_set import load_builtin_objects
from hnet_viewer.engine.experiment_runner import (
    EXPERIMENTS,
    ExperimentConfig,
    get_builtin_report_path,
    run_experiment,
)
from hnet_viewer.network.model import Model
from hnet_viewer.network.recipe import RECIPES
from hnet_viewer.network.training.pipeline import train
from hnet_viewer.storage import RESOURCE_DIRECTORY, save_document
from scripts.object_renderer.renderer import render_builtin_objects
lazy from scripts.cnn_training import train_cnn


def build_objects() -> None:
    """Render the views of the built-in objects."""
    render_builtin_objects(RESOURCE_DIRECTORY / "objects")


def build_models() -> None:
    """Train one model per recipe on the training half of the built-in objects."""
    for recipe in RECIPES:
        model = train(load_builtin_objects().select_training_views(), recipe=recipe)
        # The views are already stored in resources/objects.
        replace(model, objects=None).save(RESOURCE_DIRECTORY / "models" / f"{recipe}.hmodel")


def build_cnn() -> None:
    """Train the comparison CNN on the training half of the built-in objects."""
    save_document(CNN_PATH, "cnn", train_cnn(load_builtin_objects().select_training_views()))


def build_results() -> None:
    """Run each experiment, and store the report that the app shows initially."""
    config = ExperimentConfig(Model.default())
    for name in EXPERIMENTS:
        *_, report = run_experiment(name, config, lambda fraction, activity: None)
        save_document(get_builtin_report_path(name), "report", report)


def main() -> None:
    """Build the resources named on the command line, or all of them."""
    builders = {
        "objects": build_objects,
        "models": build_models,
        "cnn": build_cnn,
        "results": build_results,
    }
    for name in sys.argv[1:] or builders:
        print(f"Building the {name}", flush=True)
        builders[name]()


if __name__ == "__main__":
    main()
