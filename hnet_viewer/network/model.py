"""`Model`: the immutable trained network, and the public entry points to its algorithms."""

import json
import reprlib
from collections.abc import Iterable
from dataclasses import astuple, dataclass, fields, replace
from functools import cache, cached_property
from hashlib import blake2b
from typing import override

import numpy as np

from hnet_viewer import storage
from hnet_viewer.arrays import Array
from hnet_viewer.data.clutter_sources import ClutterSource
from hnet_viewer.data.io.images import convert_to_image
from hnet_viewer.data.object_set import (
    ClassKind,
    ObjectClass,
    ObjectSet,
    load_builtin_objects,
)
from hnet_viewer.errors import InputError
from hnet_viewer.network import class_editing, multiscale
from hnet_viewer.network.classification import Classification, classify_image, score_features
from hnet_viewer.network.detection import Detection, Peaks, find_peaks
from hnet_viewer.network.forward import (
    AblatedPlanes,
    LayerConfig,
    compute_window_shape,
    configure_layers,
    extract_image_features,
)
from hnet_viewer.network.layers import (
    FeatureLayer,
    OutputLayer,
    build_gabor_profiles,
)
from hnet_viewer.network.pyramid import build_pyramid, check_activation_size
from hnet_viewer.network.recipe import Recipe, get_recipe
from hnet_viewer.network.result import Result
from hnet_viewer.network.training.history import TrainingHistory
from hnet_viewer.parameters import PARAMETER_SPECS, Parameters
from hnet_viewer.preview import NotebookPreview

_LABEL_FORMAT = reprlib.Repr(maxtuple=3)


@dataclass(frozen=True, eq=False)
class Model(NotebookPreview):
    """A trained three-layer hierarchical network.

    A model is immutable: its methods and the training functions return new models. Obtain
    one from `Model.default`, `Model.load` or `train`.

    Attributes
    ----------
    layers : tuple of (FeatureLayer, FeatureLayer, OutputLayer)
        The Gabor filters, the learned profiles and the view-tuned units. Each has its
        kernels in `.profiles`, as float32 (planes or units, input planes, h, w).
    labels : tuple of str
        The class names, in the order of the output planes.
    parameters : Parameters
        The current hyperparameters.
    trained_parameters : Parameters
        The hyperparameters with which layers 2 and 3 were trained.
    recipe : Recipe
        The training configuration.
    objects : ObjectSet or None
        The training views, kept for `refit`. None means the built-in training split.
    history
        The record of the training run, or None.
    clutter_sources : tuple
        References to the user's negative images, which `refit` needs again.
    has_mixed_parameters : bool
        Whether a class was taught or corrected at other than `trained_parameters`.

    Examples
    --------
    >>> model = hv.Model.default()
    >>> detections = model.detect(hv.opening_scene().image)
    >>> detections[0].label in model.labels
    True
    """

    layers: tuple[FeatureLayer, FeatureLayer, OutputLayer]
    labels: tuple[str, ...]
    parameters: Parameters
    trained_parameters: Parameters
    recipe: Recipe
    objects: ObjectSet | None = None
    history: TrainingHistory | None = None
    clutter_sources: tuple[ClutterSource, ...] = ()
    has_mixed_parameters: bool = False

    def __post_init__(self) -> None:
        if (types := tuple(map(type, self.layers))) != (FeatureLayer, FeatureLayer, OutputLayer):
            raise InputError(
                "layers must be (FeatureLayer, FeatureLayer, OutputLayer), "
                f"got ({', '.join(layer_type.__name__ for layer_type in types)})"
            )
        input_counts = [layer.profiles.shape[1] for layer in self.layers]
        if input_counts != (expected := [1, *(layer.plane_count for layer in self.layers[:2])]):
            raise InputError(f"layers must have {expected} input planes, got {input_counts}")
        if not len(set(self.labels)) == len(self.labels) == self.output_layer.plane_count:
            raise InputError(
                f"labels must be {self.output_layer.plane_count} distinct names, one per class, "
                f"got {len(self.labels)} of which {len(set(self.labels))} are distinct"
            )
        for entry in self.objects.objects if self.objects else ():
            if entry.negatives is not None and entry.negatives.shape[1] != input_counts[2]:
                raise InputError(
                    f"{entry.label}: negatives must have {input_counts[2]} planes, "
                    f"got {entry.negatives.shape[1]}"
                )

    @staticmethod
    def default(recipe: str = "robust") -> Model:
        """Return a pretrained model of the built-in objects.

        Parameters
        ----------
        recipe : {"robust", "paper"}, default "robust"
            The recipe with which it was trained.

        Returns
        -------
        Model
            A cached instance.

        Raises
        ------
        InputError
            If `recipe` is unknown.

        Examples
        --------
        >>> hv.Model.default("paper").recipe.name
        'paper'
        """
        return _load_pretrained(get_recipe(recipe).name)

    @staticmethod
    def load(path: storage.PathLike) -> Model:
        """Load a model from an `.hmodel` file, migrating an older format.

        Parameters
        ----------
        path : str or path-like
            A file written by `save`.

        Returns
        -------
        Model

        Raises
        ------
        InputError
            If the file is unreadable, corrupt, not a model or of a newer format, or requires a
            pooling function or learning rule that is not registered.

        Examples
        --------
        >>> model = hv.Model.load("own.hmodel")  # doctest: +SKIP
        """
        return storage.load_document(path, "model", Model)

    def save(self, path: storage.PathLike) -> None:
        """Write the model, including its training views, to a file atomically.

        Parameters
        ----------
        path : str or path-like
            The target, by convention with the suffix `.hmodel`. An existing file is replaced.

        Raises
        ------
        InputError
            If `path` is not writable, or the model exceeds the file size limit.

        Examples
        --------
        >>> hv.Model.default().save("copy.hmodel")  # doctest: +SKIP
        """
        storage.save_document(path, "model", self)

    def with_parameters(self, **values: float) -> Model:
        """Return a copy with other hyperparameters and the same learned weights.

        Parameters
        ----------
        **values : float
            Fields of `Parameters`, such as `gamma1`, `theta3`, `sigma2` or `wavelength`. A
            Gabor parameter rebuilds the kernels of layer 1.

        Returns
        -------
        Model

        Raises
        ------
        InputError
            If a name is unknown, a value is out of range, or a Gabor parameter changes while
            layer 1 has custom kernels.

        Examples
        --------
        >>> hv.Model.default().with_parameters(gamma1=0.5).out_of_tune
        ('gamma1',)
        """
        parameters, (first, *others) = self.parameters.with_values(values), self.layers
        if parameters.gabor_values != self.parameters.gabor_values:
            if not self.has_gabor_kernels:
                raise InputError(
                    "the Gabor parameters cannot change, because layer 1 has custom kernels"
                )
            first = replace(
                first, profiles=build_gabor_profiles(first.angles, *parameters.gabor_values)
            )
        model = replace(self, layers=(first, *others), parameters=parameters)  # type: ignore[arg-type]
        # These cached properties are invariant, and the window reads them at each slider event.
        for name in vars(self).keys() & {"fingerprint", "has_gabor_kernels", "window_shape"}:
            vars(model)[name] = vars(self)[name]
        return model

    def renamed(self, old: str, new: str) -> Model:
        """Return a copy with one class renamed.

        Parameters
        ----------
        old : str
            The current label.
        new : str
            The new label. Surrounding whitespace is removed.

        Returns
        -------
        Model

        Raises
        ------
        InputError
            If `old` is not a label, or `new` is invalid or already in use.

        Examples
        --------
        >>> "bird" in hv.Model.default().renamed("duck", "bird").labels
        True
        """
        index = self.get_class_index(old)
        if (new := new.strip()) != old and new in self.labels:
            raise InputError(f"a class named {new!r} already exists")
        objects = class_editing.rename_class(self.training_set, index, new)
        sources = tuple(
            replace(s, label=new) if s.label == old else s for s in self.clutter_sources
        )
        return replace(self, labels=objects.labels, objects=objects, clutter_sources=sources)

    def without(self, label: str) -> Model:
        """Return a copy without one class and without all data derived from that class.

        The scores of the other classes do not change. The training history is dropped.

        Parameters
        ----------
        label : str
            The class to remove.

        Returns
        -------
        Model

        Raises
        ------
        InputError
            If `label` is unknown or is the only class.

        Examples
        --------
        >>> "duck" in hv.Model.default().without("duck").labels
        False
        """
        index = self.get_class_index(label)
        if len(self.labels) == 1:
            raise InputError(f"{label!r} is the only class, and a model must have at least one")
        parameters = self.trained_parameters
        detector = configure_layers(
            (*self.layers[:2], self.output_layer.select_class(index)), parameters
        )
        objects = class_editing.remove_class(self.training_set, label, detector, parameters.theta3)
        return replace(
            self,
            layers=(*self.layers[:2], self.output_layer.with_class(index, None)),
            labels=objects.labels,
            objects=objects,
            history=None,  # It contains templates, patches and hard negatives of every class.
            clutter_sources=tuple(s for s in self.clutter_sources if s.label != label),
        )

    def with_output_layer(self, units: OutputLayer) -> Model:
        """Return a copy whose last layer is `units`, which must have the same classes."""
        return replace(self, layers=(*self.layers[:2], units))

    def with_object_class(self, entry: ObjectClass) -> Model:
        """Return a copy in which `entry` replaces the training data of the class of its label."""
        return replace(self, objects=self.training_set.with_classes([entry]))

    @property
    def training_set(self) -> ObjectSet:
        """The training views. Raises `InputError` if they do not match `labels`."""
        objects = self.objects or load_builtin_objects().select_training_views()
        if objects.labels != self.labels:
            raise InputError(
                "the model does not contain the training views of its classes. Train it again"
            )
        return objects

    @property
    def view_sizes(self) -> dict[str, int]:
        """By label, the side in pixels at which a photographed class's views fit its units."""
        entries = self.objects.objects if self.objects else ()
        is_robust = (
            self.recipe.name == "robust"
        )  # The paper recipe learns every view at `PATCH_SIZE`.
        return {
            e.label: round(e.training_side)
            for e in entries
            if e.kind is ClassKind.TAUGHT or (is_robust and e.kind is not ClassKind.SEGMENTED)
        }

    @cached_property
    def has_gabor_kernels(self) -> bool:
        """Whether layer 1 has the Gabor kernels that `parameters` define."""
        first = self.layers[0]
        expected = build_gabor_profiles(first.angles, *self.parameters.gabor_values)
        return expected.shape == first.profiles.shape and np.allclose(
            expected, first.profiles, atol=1e-6
        )

    @property
    def output_layer(self) -> OutputLayer:
        """The last layer, of view-tuned units."""
        return self.layers[-1]

    @cached_property
    def window_shape(self) -> tuple[int, int]:
        """The (height, width) of the detection window, in pixels."""
        return compute_window_shape(self._configure_layers())

    def get_plane_names(self, layer: int) -> tuple[str, ...]:
        """Return the plane names of the zero-based `layer`: orientations, numbers or labels."""
        selected = self.layers[layer]
        return selected.plane_names if isinstance(selected, FeatureLayer) else self.labels

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the layers, labels and `trained_parameters`, independent of `parameters`."""
        first, *learned = self.layers
        # The kernels depend on `parameters`, so hash only the structure.
        if self.has_gabor_kernels:
            first = replace(self.layers[0], profiles=np.zeros((len(first.profiles), 1, 1, 1)))
        digests = [layer.digest.hex() for layer in (first, *learned)]
        identity = json.dumps(
            [digests, self.labels, list(map(float, astuple(self.trained_parameters)))]
        )
        return blake2b(identity.encode(), digest_size=10).hexdigest()

    @property
    def out_of_tune(self) -> tuple[str, ...]:
        """Names of the parameters of layers 1 and 2 that differ from `trained_parameters`.

        If there are any, `refit` retrains layers 2 and 3 for the current values.
        """
        return tuple(
            field.name
            for field in fields(Parameters)
            if PARAMETER_SPECS[field.name].layer != len(self.layers) - 1
            and getattr(self.parameters, field.name) != getattr(self.trained_parameters, field.name)
        )

    def detect(self, image: Array) -> tuple[Detection, ...]:
        """Detect objects at all sizes, from 3/4 of a window to the whole image.

        Unlike `run`, this keeps no activations and searches a large image at full resolution.

        Parameters
        ----------
        image : array_like
            A grayscale (H, W) or color (H, W, 3 or 4) image. Color is converted to gray.

        Returns
        -------
        tuple of Detection
            The detections above θ₃ by descending score, in the pixels of `image`.

        Raises
        ------
        InputError
            If `image` has an unsupported shape or non-finite values.

        Examples
        --------
        >>> detections = hv.Model.default().detect(hv.opening_scene().image)
        >>> x0, y0, x1, y1 = detections[0].box
        """
        min_score = self.parameters.theta3
        return multiscale.search_all_scales(
            convert_to_image(image), self._configure_layers(), self.labels, min_score
        ).select_above(min_score)

    def search(self, image: Array, one_scale: bool = False) -> Peaks:
        """Return all candidate detections, regardless of θ₃.

        Parameters
        ----------
        image : array_like
            An image, as for `detect`.
        one_scale : bool, default False
            Search only for objects of the window's size, instead of all sizes.

        Returns
        -------
        Peaks
            A sequence of `Detection` after non-maximum suppression, by descending score.

        Raises
        ------
        InputError
            If `image` has an unsupported shape or non-finite values.

        Examples
        --------
        >>> peaks = hv.Model.default().search(hv.opening_scene().image, one_scale=True)
        >>> peaks[0].score >= peaks[1].score
        True
        """
        search_function = (
            multiscale.search_native_scale if one_scale else multiscale.search_all_scales
        )
        return search_function(convert_to_image(image), self._configure_layers(), self.labels)

    def run(
        self,
        image: Array,
        pyramid: bool = False,
        muted: AblatedPlanes = frozenset(),
        previous: Result | None = None,
    ) -> Result:
        """Run the forward pass, and return all activations and detections.

        Parameters
        ----------
        image : array_like
            An image, as for `detect`.
        pyramid : bool, default False
            Shrink the image to the working size (640 px) and search an image pyramid, for
            objects from 3/4 of a window upward. Otherwise search only the image's own scale.
        muted : frozenset of (int, int), optional
            Zero-based (layer, plane) pairs to ablate: their Ŝ is set to 0.
        previous : Result, optional
            An earlier result, whose stages are reused where their inputs are unchanged. If
            `image` is another array object, only unchanged regions of the other scales are.

        Returns
        -------
        Result
            Positions and sizes are in the pixels of `image`.

        Raises
        ------
        InputError
            If `image` is invalid or, without `pyramid`, its activations would exceed 6 GB.

        Examples
        --------
        >>> model, image = hv.Model.default(), hv.opening_scene().image
        >>> result = model.run(image)
        >>> wider = model.with_parameters(sigma2=8).run(image, previous=result)
        >>> wider.layers[0] is result.layers[0]
        True
        """
        image, network = convert_to_image(image), self._configure_layers(muted)
        if not pyramid:
            check_activation_size(image, network)
        levels = build_pyramid(
            image,
            network,
            pyramid,
            previous.levels if previous and previous.pyramid == pyramid else (),
            is_new_image=not previous or previous.image is not image,
        )
        is_unchanged = previous and previous.levels[0] is levels[0] and previous.peaks.is_complete
        if previous and is_unchanged and previous.peaks.labels == self.labels:
            peaks = previous.peaks
        else:
            peaks = find_peaks(levels, self.labels)
        threshold = self.parameters.theta3
        return Result(image, pyramid, levels, peaks, threshold, peaks.select_above(threshold))

    def features(self, images: Iterable[Array], muted: AblatedPlanes = frozenset()) -> Array:
        """Extract the C² feature maps of a batch of images.

        Parameters
        ----------
        images : iterable of array_like
            One or more images of the same shape (H, W).
        muted : frozenset of (int, int), optional
            Planes to ablate, as for `run`.

        Returns
        -------
        ndarray
            float32 (n, planes, h, w). With the default strides, h and w are H/4 and W/4,
            rounded up.

        Raises
        ------
        InputError
            If `images` is empty, or has an invalid image or different shapes.

        Examples
        --------
        >>> image = hv.sample_photograph("cat")
        >>> hv.Model.default().features([image[:64, :64]]).shape[2:]
        (16, 16)
        """
        return extract_image_features(images, self._configure_layers(muted)[:-1])

    def class_scores(self, patches: Iterable[Array], muted: AblatedPlanes = frozenset()) -> Array:
        """Return the class scores (Eq. 4) of window-sized patches, without rescaling them.

        Parameters
        ----------
        patches : iterable of array_like
            One or more images of shape `window_shape`.
        muted : frozenset of (int, int), optional
            Planes to ablate, as for `run`.

        Returns
        -------
        ndarray
            Shape (n, classes), in the order of `labels`.

        Raises
        ------
        InputError
            If `patches` is empty, or has an invalid image or different shapes.

        Examples
        --------
        >>> model = hv.Model.default()
        >>> scores = model.class_scores([hv.sample_photograph("cat")[:64, :64]])
        >>> scores.shape == (1, len(model.labels))
        True
        """
        network = self._configure_layers(muted)
        return np.array([score_features(c2, network) for c2 in self.features(patches, muted)])

    def classify(self, patch: Array, muted: AblatedPlanes = frozenset()) -> Classification:
        """Classify an image of a single object (Eq. 4 and 5).

        The image is scaled like each class's training images. If no class accepts it and it has
        a plain background, its segmented foreground is classified too.

        Parameters
        ----------
        patch : array_like
            An image of any size, as for `detect`.
        muted : frozenset of (int, int), optional
            Planes to ablate, as for `run`.

        Returns
        -------
        Classification

        Raises
        ------
        InputError
            If `patch` has an unsupported shape or non-finite values.

        Examples
        --------
        >>> model = hv.Model.default()
        >>> prediction = model.classify(hv.sample_photograph("cat"))
        >>> len(prediction.scores) == len(model.labels)
        True
        """
        return classify_image(
            convert_to_image(patch, "patch"),
            self._configure_layers(muted),
            self.labels,
            self.parameters.theta3,
            self.trained_parameters.theta3,
            self.recipe.background_gray,
        )

    @override
    def __repr__(self) -> str:
        sizes = " -> ".join(str(len(layer.profiles)) for layer in self.layers)
        labels = _LABEL_FORMAT.repr(self.labels)
        return f"<Model, {self.recipe.name}: {sizes} profiles, {len(self.labels)} classes {labels}>"

    def get_class_index(self, label: str) -> int:
        """Return the index of `label` in `labels`. Raise `InputError` if it is unknown."""
        if label not in self.labels:
            raise InputError(
                f"label must be a class of the model {_LABEL_FORMAT.repr(self.labels)}, "
                f"got {label!r}"
            )
        return self.labels.index(label)

    def _configure_layers(self, muted: AblatedPlanes = frozenset()) -> tuple[LayerConfig, ...]:
        return configure_layers(self.layers, self.parameters, muted)


@cache
def _load_pretrained(recipe: str) -> Model:
    """Load the pretrained model of `recipe` once; callers share the instance."""
    return Model.load(storage.RESOURCE_DIRECTORY / "models" / f"{recipe}.hmodel")
