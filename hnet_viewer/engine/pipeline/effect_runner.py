"""The "before" side of a parameter's effect: both models with that parameter's earlier value."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from hnet_viewer.context.field import ContextField
from hnet_viewer.context.state import FieldState
from hnet_viewer.engine.pipeline.fine_search import FineSearch
from hnet_viewer.engine.pipeline.inference import NetworkOutput, run_network
from hnet_viewer.engine.state.view_state import ParameterEffect
from hnet_viewer.engine.workspace import Workspace
from hnet_viewer.network.model import Model
from hnet_viewer.parameters import GABOR_PARAMETERS, PARAMETER_SPECS, ParameterSpec

_MAX_CELL_UPDATES_PER_FRAME = 12_000_000


@dataclass(frozen=True, eq=False)
class EffectOutput:
    """The current workspace's results, recomputed with the earlier value of one parameter."""

    parameter: ParameterSpec
    before: float
    after: float
    network_output: NetworkOutput
    field_state: FieldState
    is_complete: bool

    def format_change(self) -> str:
        """Return the parameter and its values, such as "γ₁ 0.55 → 0.91"."""
        parameter = self.parameter
        values = dict.fromkeys(f"{v:.{parameter.decimals}f}" for v in (self.before, self.after))
        return f"{parameter.symbol or parameter.title} {' → '.join(values)}"


def get_effect(workspace: Workspace) -> ParameterEffect:
    """Return the effect to display. The default compares a parameter with its trained value."""
    name = next(iter(workspace.model.out_of_tune), "gamma1")
    return workspace.view_state.effect or ParameterEffect(name, workspace.get_trained_value(name))


def is_adjustable(model: Model, name: str) -> bool:
    """Return whether the parameter `name` can change. Custom kernels have no Gabor parameters."""
    return name not in GABOR_PARAMETERS or model.has_gabor_kernels


def get_weights_key(model: Model) -> tuple[object, ...]:
    """Return a key for everything that the outputs of `model` depend on, except `parameters`."""
    first, *learned = model.layers
    kernels = first.angles if model.has_gabor_kernels else first  # Else `parameters` define them.
    return kernels, first.stride, first.pooling, *learned, model.labels, model.trained_parameters


class EffectRunner:
    """Incremental computation of `EffectOutput`. Only the compute thread may use it.

    `on_ready` is called on any thread when background work makes a new output available.
    """

    def __init__(self, on_ready: Callable[[], None]) -> None:
        self.fine_search = FineSearch(on_ready)
        self._network_output: NetworkOutput | None = None
        self._field: ContextField | None = None
        self._field_key: object = None
        self._last_live: tuple[int, FieldState] | None = None
        """The run id and the live field state of the previous update."""
        self._is_field_behind = False

    def update_effect(
        self,
        live: NetworkOutput,
        previous_live: NetworkOutput | None,
        live_state: FieldState,
        is_required: bool,
    ) -> EffectOutput | None:
        """Return the "before" results for `live` and `live_state`, or None unless `is_required`.

        `previous_live` is the output before the latest edit, which is reused if it matches.
        """
        workspace, output, self._is_field_behind = live.workspace, None, False
        if is_required:
            effect = get_effect(workspace)
            parameter, after = PARAMETER_SPECS[effect.name], workspace.get_value(effect.name)
            before = effect.before if is_adjustable(workspace.model, effect.name) else after
            earlier = (
                workspace if before == after else workspace.with_values(**{effect.name: before})
            )
            if parameter.layer is None:
                network_output = self._update_network(workspace, live, None)
                state = self._update_field(earlier, live_state)
            else:
                network_output = self._update_network(earlier, live, previous_live)
                state, self._field = live_state, None
            is_complete = network_output.is_complete and not self._is_field_behind
            output = EffectOutput(parameter, before, after, network_output, state, is_complete)
        else:
            self.fine_search.cancel_search()
            self._network_output = self._field = None
        self._last_live = workspace.playback.run_id, live_state
        return output

    def get_seconds_until_due(self) -> float | None:
        """Return the time until the next scheduled update, or None if none is scheduled."""
        return 0 if self._is_field_behind else self.fine_search.get_seconds_until_due()

    def _update_network(
        self, earlier: Workspace, live: NetworkOutput, previous_live: NetworkOutput | None
    ) -> NetworkOutput:
        """Run the network on `earlier`, starting from an output with the same parameters."""
        if earlier is live.workspace:
            self.fine_search.cancel_search()
            self._network_output = live
            return live
        key, source = (earlier.model.parameters, get_weights_key(earlier.model)), live
        for candidate in filter(None, (self._network_output, previous_live)):
            model = candidate.workspace.model
            if (model.parameters, get_weights_key(model)) == key:
                earlier, source = replace(earlier, model=model), candidate
                break
        is_preview = source is not live and not live.result.peaks.is_complete
        self._network_output = self.fine_search.poll_search(
            run_network(earlier, source, is_preview, True, live.is_approximate)
        )
        return self._network_output

    def _update_field(self, earlier: Workspace, live: FieldState) -> FieldState:
        """Iterate a field with the settings of `earlier` up to the iteration of `live`.

        It branches from the live field if that had these settings in the previous update.
        Otherwise, as after opening a file or rewinding, it starts at iteration 0.
        """
        config, run_id, field = earlier.context, earlier.playback.run_id, self._field
        settings = config.lam, config.contrast, config.rule
        key = run_id, live.lattice, settings
        if not field or key != self._field_key or field.iteration > live.iteration:
            field = self._field = ContextField(live.v)
            self._field_key = key
            last_run_id, last = self._last_live or (run_id, live)
            last_key = last_run_id, last.lattice, (last.lam, last.contrast, last.rule)
            if last_key == key and last.iteration <= live.iteration:
                field.restore_state(last)
            else:
                field.set_cell_input(live.v, live.confidence, live.lattice)
                field.lam, field.contrast, field.rule = settings
        if field.v is not live.v or field.confidence is not live.confidence:
            field.set_cell_input(live.v, live.confidence)
        max_count = max(_MAX_CELL_UPDATES_PER_FRAME // live.v.size, 1)
        if count := min(live.iteration - field.iteration, max_count):
            field.step(count)
        self._is_field_behind = field.iteration < live.iteration
        return field.state()
