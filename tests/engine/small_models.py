"""The pretrained models reduced to two classes, which needs no training."""

from dataclasses import replace
from functools import cache, reduce

from hnet_viewer.network.model import Model


@cache
def get_small_model(recipe="robust"):
    """Return the model of `recipe` with the classes mug and duck, and two views of each."""
    model = Model.default(recipe)
    model = replace(model, objects=model.training_set.subsample_views(2))
    return reduce(
        Model.without, [label for label in model.labels if label not in ("mug", "duck")], model
    )
