"""The training pipeline: training a new model, and refitting one after a parameter change."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise

import numpy as np

from hnet_viewer.arrays import Array
from hnet_viewer.compute.blas import limit_blas_threads
from hnet_viewer.data.backgrounds import BackgroundSource, resolve_backgrounds
from hnet_viewer.data.clutter_sources import (
    ClutterSource,
    MissingClutterError,
    UserImages,
    collect_images,
    create_clutter_sources,
    merge_sources,
)
from hnet_viewer.data.datasets.loader import DatasetSource
from hnet_viewer.data.object_set import MAX_VIEWS, ClassKind, ObjectSet, load_builtin_objects
from hnet_viewer.data.preparation.object_loading import load_objects
from hnet_viewer.errors import InputError
from hnet_viewer.network.forward import compute_batch_features, configure_layers
from hnet_viewer.network.layers import (
    MAX_UNIT_PLANES,
    FeatureLayer,
    OutputLayer,
    build_gabor_profiles,
    build_input_layer,
    compute_orientations,
    concatenate_units,
)
from hnet_viewer.network.model import Model
from hnet_viewer.network.recipe import RECIPE_PARAMETERS, Recipe, get_recipe
from hnet_viewer.network.training.augmentation import ViewStack
from hnet_viewer.network.training.background_sampling import prepare_backgrounds, split_backgrounds
from hnet_viewer.network.training.calibration import find_equal_error_threshold, limit_threshold
from hnet_viewer.network.training.class_fitting import (
    fit_class_units,
    get_feature_extractor,
    reapply_corrections,
)
from hnet_viewer.network.training.dictionary_learning import (
    MAX_ITERATIONS,
    StepCallback,
    learn_profiles,
    sample_active_patches,
)
from hnet_viewer.network.training.features import FeatureExtractor
from hnet_viewer.network.training.hard_negative_mining import TRAINING_SCHEDULE, fit_robust_units
from hnet_viewer.network.training.history import LearningStep, MiningRound, TrainingHistory
from hnet_viewer.network.training.ridge import fit_ridge_units
from hnet_viewer.network.training.stored_negatives import store_hard_negatives
from hnet_viewer.network.training.view_clustering import cluster_views
from hnet_viewer.parameters import Parameters
from hnet_viewer.progress import (
    Progress,
    ProgressCallback,
    accepts_progress,
    scale_progress,
)

_MAX_DICTIONARY_VIEWS = 400


@accepts_progress
def train(
    objects: ObjectSet | DatasetSource,
    backgrounds: BackgroundSource = None,
    recipe: str | Recipe = "robust",
    seed: int | None = None,
    views: int | None = None,
    parameters: Mapping[str, float] | None = None,
    progress: Progress = None,
    watch: StepCallback | None = None,
) -> Model:
    """Train layers 2 and 3 on a set of objects, and calibrate θ₃.

    Layer 2 is learned by matrix factorization (NMFSC by default), and layer 3 as the recipe
    specifies. On one machine, the same inputs and seed give the same model for any number
    of threads.

    Parameters
    ----------
    objects : path, ObjectSet or dataset
        A directory, a zip archive, "built-in", "coil-20", or anything else that
        `read_dataset` accepts or returns. Only the training split is used.
    backgrounds : path or sequence of ndarray, optional
        Images without the objects, as a source of negatives. The default clutter is added
        if there are fewer than 25. Model files do not contain these images.
    recipe : {"robust", "paper"} or Recipe, default "robust"
        The training hyperparameters.
    seed : int, optional
        Overrides `recipe.seed`.
    views : int, optional
        Overrides `recipe.views`, the number of evenly spaced views per object.
    parameters : mapping of str to float, optional
        Network parameters to train with, such as ``{"sigma1": 5}``. A "theta3" overrides
        the calibrated threshold.
    progress : bool or callable, optional
        True shows a progress bar. A callable is called as ``progress(fraction, activity)``,
        and may raise `Cancelled` to stop.
    watch : callable, optional
        Called with a `LearningStep` after each iteration of layer 2's factorization.

    Returns
    -------
    Model
        The trained model, which includes its training views.

    Raises
    ------
    InputError
        If the data cannot be read, a setting is out of range, there are too many classes,
        or a layer has no active cell on the objects.

    Examples
    --------
    >>> model = hv.train("built-in", recipe="paper", views=9, seed=0)  # doctest: +SKIP
    >>> model.save("objects.hmodel")  # doctest: +SKIP
    """
    assert callable(progress)
    recipe = get_recipe(recipe) if isinstance(recipe, str) else recipe
    recipe = recipe if seed is None else replace(recipe, seed=seed)
    recipe = recipe if views is None else replace(recipe, views=views)
    overrides = dict(parameters or {})
    values = recipe.build_parameters().with_values(overrides)
    if not isinstance(objects, ObjectSet):
        objects = load_objects(objects, scale_progress(progress, 0, 0.1)).objects
        progress = scale_progress(progress, 0.1, 1)
    objects = objects.subsample_views(min(recipe.views or MAX_VIEWS, MAX_VIEWS))
    kernels = build_gabor_profiles(compute_orientations(recipe.orientations), *values.gabor_values)
    layer1 = build_input_layer(kernels, pooling=recipe.pooling)
    background_images = resolve_backgrounds(backgrounds, scale_progress(progress, 0, 0.03))
    images = (*background_images, *objects.backgrounds), objects.surroundings
    sources = (
        *create_clutter_sources("backgrounds", background_images),
        *create_clutter_sources("dataset", objects.backgrounds, objects.surroundings),
    )
    # Stored negatives are features of another model's layer 2, so discard them.
    objects = objects.with_classes(
        replace(object_class, negatives=None) for object_class in objects.objects
    )
    model = _fit_model(objects, images, sources, recipe, values, layer1, None, progress, watch)
    return model.with_parameters(**overrides)


@accepts_progress
def refit(
    model: Model,
    backgrounds: BackgroundSource = None,
    progress: Progress = None,
    watch: StepCallback | None = None,
    dataset: DatasetSource | None = None,
) -> Model:
    """Retrain layers 2 and 3 at the model's current parameters, and recalibrate θ₃.

    Layer 1 is not learned. Layer 2 is warm-started, so its planes keep their indices. Stored
    corrections are reapplied. If no image and no parameter but θ₃ has changed, the layers
    are kept.

    Parameters
    ----------
    model : Model
        The model to refit. It is not modified.
    backgrounds : path or sequence of ndarray, optional
        Images without the objects. A model file lacks the user's backgrounds, so pass
        them again for a loaded model, or pass ``()`` to use the default clutter instead.
    progress : bool or callable, optional
        True shows a progress bar. A callable is called as ``progress(fraction, activity)``,
        and may raise `Cancelled` to stop.
    watch : callable, optional
        Called with a `LearningStep` after each iteration of layer 2's factorization.
    dataset : path or dataset, optional
        The dataset that a loaded model was trained on. It supplies its background images
        and the regions around its boxes.

    Returns
    -------
    Model
        The refitted model.

    Raises
    ------
    MissingClutterError
        If images that the model was trained against are neither in memory nor passed.
    InputError
        If the model has no training views, an input cannot be read, or `dataset` has
        neither boxes nor background images.

    Warns
    -----
    UserWarning
        If the images in which a class was taught are missing. Its stored hard negatives
        are used instead.

    Examples
    --------
    >>> model = hv.Model.default().with_parameters(gamma1=0.85)
    >>> model = hv.refit(model)  # doctest: +SKIP
    """
    assert callable(progress)
    objects, (layer1, layer2, _) = model.training_set, model.layers
    images = resolve_backgrounds(backgrounds, scale_progress(progress, 0, 0.01))
    supplied = create_clutter_sources("backgrounds", images)
    if dataset is not None:
        loaded = load_objects(dataset, scale_progress(progress, 0.01, 0.03)).objects
        supplied += create_clutter_sources("dataset", loaded.backgrounds, loaded.surroundings)
        if not (loaded.backgrounds or loaded.surroundings):
            raise InputError(
                f"dataset must have bounding boxes or background images, got {loaded.name}, "
                "which has neither"
            )
    sources = merge_sources(model.clutter_sources, supplied)
    parameters = get_feature_extractor(model).parameters
    is_up_to_date = (
        parameters == model.trained_parameters
        and model.has_gabor_kernels
        and not model.has_mixed_parameters
    )
    if is_up_to_date and {s.digest for s in sources} == {s.digest for s in model.clutter_sources}:
        return replace(model, parameters=parameters, clutter_sources=sources)
    missing_kinds = [source.kind for source in sources if not source.images]
    if images or backgrounds is None:
        for kind in missing_kinds:
            if kind != "scene":
                raise MissingClutterError(kind)
    if missing_kinds and backgrounds is None:
        warnings.warn(
            "the images in which classes were taught are not in the model's file: pass "
            "photographs of those scenes as backgrounds, or expect more false positives there",
            stacklevel=3,  # Skips the `accepts_progress` wrapper.
        )
    sources = tuple(source for source in sources if source.images)
    user_images = collect_images(sources)
    refitted = _fit_model(
        objects, user_images, sources, model.recipe, parameters, layer1, layer2, progress, watch
    )
    is_builtin = model.objects is None and refitted.training_set.objects == objects.objects
    return replace(refitted, objects=None) if is_builtin else refitted


def _fit_model(
    objects: ObjectSet,
    images: UserImages,
    sources: tuple[ClutterSource, ...],
    recipe: Recipe,
    parameters: Parameters,
    layer1: FeatureLayer,
    initial_layer2: FeatureLayer | None,
    progress: ProgressCallback,
    watch: StepCallback | None,
) -> Model:
    """Learn layer 2, fit the trained classes jointly, and fit each taught class separately.

    `images` are those of `sources` that apply to all classes. `initial_layer2` is a warm
    start. Stored corrections are reapplied at the end.
    """
    objects, rng = ObjectSet(objects.name, objects.objects), np.random.default_rng(recipe.seed)
    view_count = sum(len(object_class.views) for object_class in objects.objects)
    unit_count = min(view_count, recipe.units * len(objects.objects))
    if unit_count * recipe.planes > MAX_UNIT_PLANES:
        raise InputError(
            f"{objects.name}: has too many classes: total units × planes must be at most "
            f"{MAX_UNIT_PLANES:,}, got {unit_count:,} × {recipe.planes}. Use fewer units or planes"
        )
    labels = [
        object_class.label
        for object_class in objects.objects
        if object_class.kind is not ClassKind.TAUGHT
    ]
    taught_labels = [label for label in objects.labels if label not in labels]
    backgrounds, surroundings = images
    if recipe.name == "robust":
        parameters = replace(parameters, theta3=RECIPE_PARAMETERS["robust"].theta3)
    # The relative costs of layer 2, the joint fit, each taught class and the corrections.
    ends = np.cumsum([0, 0.4, 4 * bool(labels), *[1] * len(taught_labels), 0.05])
    layer_step, joint_step, *taught_steps, last_step = (
        scale_progress(progress, *pair)
        for pair in pairwise((0.03 + 0.97 * ends / ends[-1]).tolist())
    )
    # A few taught views would overfit layer 2, so without trained classes use the built-in objects.
    views = ViewStack.from_objects(
        objects.select_classes(labels) if labels else load_builtin_objects().select_training_views()
    )
    steps, rounds = list[LearningStep](), list[MiningRound]()
    units_by_label = dict[str, OutputLayer]()
    with limit_blas_threads():
        patches = _sample_view_patches(views, layer1, parameters, recipe.profile_size, rng)
        for step in learn_profiles(patches, recipe, rng, initial_layer2):
            layer_step(step.iteration / MAX_ITERATIONS, "Learning the layer-2 profiles")
            steps.append(step)
            if watch:
                watch(step)
        layer2 = FeatureLayer(step.profiles, pooling=recipe.pooling)
        features = FeatureExtractor(layer1, layer2, parameters)
        if labels:
            clutter = prepare_backgrounds(backgrounds)
            fit_step = scale_progress(joint_step, 0, 0.97)
            if recipe.name == "paper":
                units, theta3 = _fit_paper_units(features, views, recipe, clutter, rng, fit_step)
                features = replace(features, parameters=replace(parameters, theta3=theta3))
            else:
                sampled = replace(objects, surroundings=surroundings)
                units, rounds = fit_robust_units(
                    features, sampled, labels, recipe, clutter, TRAINING_SCHEDULE, rng, fit_step
                )
            units_by_label = {label: units.select_class(n) for n, label in enumerate(labels)}
            classes = objects.select_classes(labels).objects
            store_step = scale_progress(joint_step, 0.97, 1)
            objects = objects.with_classes(
                store_hard_negatives(features, units, classes, images, rng, store_step)
            )
    for label, fit_step in zip(taught_labels, taught_steps, strict=True):
        units_by_label[label], object_class = fit_class_units(
            features, objects, label, recipe, collect_images(sources, label), fit_step
        )
        objects = objects.with_classes([object_class])
    if taught_labels:
        units = concatenate_units([units_by_label[label] for label in objects.labels])
    if backgrounds or surroundings:
        rounds = [
            replace(r, hard_negatives=r.hard_negatives[:0], user_hard_negatives=r.hard_negatives)
            for r in rounds
        ]
    trained = features.parameters
    history = TrainingHistory.from_steps(steps, rounds)
    model = Model(
        (layer1, layer2, units), objects.labels, trained, trained,
        recipe.with_gabor_parameters(trained), objects, history, sources,
    )  # fmt: skip
    for index in range(len(objects.labels)):
        model = reapply_corrections(model, index, last_step)
    return model


def _sample_view_patches(
    views: ViewStack,
    layer1: FeatureLayer,
    parameters: Parameters,
    size: int,
    rng: np.random.Generator,
) -> Array:
    """Sample C¹ patches (n, P₁, size, size) of `views` for dictionary learning."""
    sample = views.composite_on_gray(rng.permutation(len(views.classes))[:_MAX_DICTIONARY_VIEWS])
    return sample_active_patches(
        compute_batch_features(sample, configure_layers([layer1], parameters)), size, rng
    )


def _fit_paper_units(
    features: FeatureExtractor,
    views: ViewStack,
    recipe: Recipe,
    clutter: tuple[Array, ...],
    rng: np.random.Generator,
    progress: ProgressCallback,
) -> tuple[OutputLayer, float]:
    """Fit layer 3 by the paper recipe, and return it with its calibrated θ₃."""
    windows = features.extract_views(
        views, recipe.background_gray, scale_progress(progress, 0, 0.1)
    )
    descriptors = (windows - windows.mean(axis=0)).reshape(len(windows), -1)
    class_starts = np.flatnonzero(np.diff(views.classes)) + 1
    clusters = cluster_views(
        np.split(descriptors, class_starts), recipe.units, scale_progress(progress, 0.1, 0.2)
    )
    classes = np.repeat(range(len(clusters)), [assignments.max() + 1 for assignments in clusters])
    unit_of_view = np.searchsorted(classes, views.classes) + np.concatenate(clusters)
    units = fit_ridge_units(windows, unit_of_view, classes, scale_progress(progress, 0.2, 0.7))
    held_out_images = split_backgrounds(clutter)[1]
    theta3 = find_equal_error_threshold(
        features, units, views, held_out_images, rng, scale_progress(progress, 0.7, 1)
    )
    scores = np.tensordot(windows, units.profiles, ((1, 2, 3),) * 2) + units.bias
    return units, limit_threshold(theta3, scores.max(axis=1))
