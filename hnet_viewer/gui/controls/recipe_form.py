"""Form for the training hyperparameters, with the button that starts training."""

from dataclasses import replace

from PyQt6.QtCore import QSignalBlocker
from PyQt6.QtWidgets import QWidget

from hnet_viewer.engine.pipeline.jobs import JobKind
from hnet_viewer.gui import theme
from hnet_viewer.gui.controllers.services import AppServices
from hnet_viewer.gui.controls.training_data import TrainingDataSelector
from hnet_viewer.gui.widgets.basic import (
    DecimalSpinBox,
    ValueComboBox,
    create_button,
    create_check_box,
    create_popup_button,
    create_spin_box,
    name_widget,
)
from hnet_viewer.gui.widgets.layouts import (
    create_column,
    create_form_columns,
    create_row,
    wrap_layout,
)
from hnet_viewer.network.equations import POOLING_METHODS
from hnet_viewer.network.recipe import INTEGER_RANGES, MAX_TILT, RECIPES
from hnet_viewer.network.training.factorization import RULES

_INTEGER_FIELDS = frozendict(
    {
        "orientations": ("Orientations", "The number of Gabor kernels in layer 1"),
        "planes": ("Parts P₂", "The number of profiles (kernels) that layer 2 learns"),
        "views": ("Views", "Training views of each object, evenly spaced"),
        "units": ("Units per object", "View-tuned units for each object"),
        "seed": ("Seed", "The same seed gives the same model"),
    }
)
_SPARSENESS_FIELDS = frozendict(
    {
        "w_sparseness": (
            "Sparseness of W",
            "High: each profile uses few of its inputs. Off is unconstrained",
        ),
        "h_sparseness": (
            "Sparseness of H",
            "High: each profile is used by few patches. Off is unconstrained",
        ),
    }
)
_OPTIONAL_FIELDS = frozenset({"views", *_SPARSENESS_FIELDS})


class RecipeForm(QWidget):
    """Editor of `TrainingController.recipe`, which training and experiments use."""

    def __init__(self, services: AppServices) -> None:
        super().__init__()
        self._controller, self._trainer = services.controller, services.trainer
        self._recipe_choice = ValueComboBox(
            "recipe", "Recipe", {name: name.capitalize() for name in RECIPES}, self._load_recipe
        )
        low, high = INTEGER_RANGES["profile_size"]
        self._choices = {
            "rule": ValueComboBox(
                "rule",
                "Rule",
                {name: rule.title for name, rule in RULES.items()},
                tooltip="The learning rule of layer 2",
            ),
            "pooling": ValueComboBox(
                "pooling", "Pooling", {name: name.capitalize() for name in POOLING_METHODS}
            ),
            "profile_size": ValueComboBox(
                "profile_size", "Profile size", {n: f"{n}×{n}" for n in range(low, high + 1, 2)}
            ),
            "mirror": ValueComboBox(
                "mirror",
                "Mirror",
                {None: "Photographed classes", True: "All classes", False: "None"},
                tooltip="The classes that the robust recipe augments with mirror images",
            ),
        }
        self._integer_boxes = {
            name: create_spin_box(name, title, *INTEGER_RANGES[name], tip)
            for name, (title, tip) in _INTEGER_FIELDS.items()
        }
        self._integer_boxes["tilt"] = create_spin_box(
            "tilt",
            "In-plane rotation (°)",
            0,
            MAX_TILT,
            "The maximum rotation with which the robust recipe augments views",
        )
        self._integer_boxes["views"].setMinimum(0)
        self._integer_boxes["views"].setSpecialValueText("All")
        self._sparseness_boxes = {
            name: name_widget(DecimalSpinBox(), name, *texts)
            for name, texts in _SPARSENESS_FIELDS.items()
        }
        for box in self._sparseness_boxes.values():
            box.setRange(0, 0.95)
            box.setSingleStep(0.05)
            box.setSpecialValueText("Off")
        self._kernels_box = create_check_box(
            "own_kernels",
            "Use the current Gabor kernels",
            tooltip="As set under Learning ▸ Kernels",
        )
        self._start_button = create_button("run_training", "Train", self._start_or_cancel)
        theme.highlight_button(self._start_button)
        rule, pooling, size, mirror = self._choices.values()
        orientations, planes, *advanced_fields = self._integer_boxes.values()
        advanced_widget = wrap_layout(
            create_column(
                create_form_columns([size, *advanced_fields, mirror], max_rows=9), self._kernels_box
            )
        )
        advanced_widget.setContentsMargins(8, 8, 8, 8)
        fields = create_form_columns(
            [
                self._recipe_choice,
                orientations,
                pooling,
                rule,
                *self._sparseness_boxes.values(),
                planes,
            ],
            max_rows=3,
        )
        buttons = create_column(
            self._start_button,
            create_popup_button("recipe_more", "More", advanced_widget),
            None,
            spacing=3,
        )
        self.setLayout(
            create_row(TrainingDataSelector(services, "train"), fields, buttons, None, spacing=12)
        )
        self._load_recipe(self._recipe_choice.selected_value)
        for choice in self._choices.values():
            choice.activated.connect(self._update_recipe)
        for spin_box in (self._integer_boxes | self._sparseness_boxes).values():
            spin_box.valueChanged.connect(self._update_recipe)
        self._kernels_box.clicked.connect(self._update_recipe)
        self._controller.jobs.changed.connect(self._update_start_button)
        self._controller.observe_value(
            lambda w: w.model.parameters.gabor_values, lambda _: self._update_recipe()
        )

    def _update_recipe(self) -> None:
        """Build the recipe from the fields. In `_OPTIONAL_FIELDS`, zero means None."""
        values = {name: choice.selected_value for name, choice in self._choices.items()}
        for name, box in (self._integer_boxes | self._sparseness_boxes).items():
            values[name] = (box.value() or None) if name in _OPTIONAL_FIELDS else box.value()
        recipe = replace(RECIPES[self._recipe_choice.selected_value], **values)
        parameters = self._controller.workspace.model.parameters
        self._trainer.recipe = (
            recipe.with_gabor_parameters(parameters) if self._kernels_box.isChecked() else recipe
        )
        for box in self._sparseness_boxes.values():
            box.setEnabled(RULES[recipe.rule].takes_sparseness)

    def _load_recipe(self, name: str) -> None:
        recipe = RECIPES[name]
        for field, choice in self._choices.items():
            choice.select_value(getattr(recipe, field))
        for field, box in (self._integer_boxes | self._sparseness_boxes).items():
            with QSignalBlocker(box):  # The recipe is rebuilt once, after all fields are set.
                box.setValue(getattr(recipe, field) or 0)
        self._update_recipe()

    def _start_or_cancel(self) -> None:
        if self._controller.jobs.is_busy(JobKind.LEARN):
            return self._controller.jobs.cancel_jobs(JobKind.LEARN)
        return self._trainer.train_model()

    def _update_start_button(self) -> None:
        jobs = self._controller.jobs
        self._start_button.setText("Cancel" if jobs.is_busy(JobKind.LEARN) else "Train")
        self._start_button.setEnabled(
            jobs.is_busy(JobKind.LEARN) or not jobs.is_busy(JobKind.LOAD_TRAINING_OBJECTS)
        )
