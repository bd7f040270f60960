"""The settings of the tuning page: the recorded cell, the stimulus and its varied parameter."""

import re
from dataclasses import dataclass, replace

from hnet_viewer.data.stimuli import Grating, Stimulus
from hnet_viewer.errors import InputError

MAX_HISTORY_LENGTH = 80
DEFAULT_STIMULUS = Grating(phase=15)
"""At a phase of 0, the vertical grating has a null on some of the pooled simple cells."""


@dataclass(frozen=True)
class TuningSettings:
    """What is recorded on the tuning page."""

    cell: str = "C1:90"
    """The name of a plane or unit, as for `measure_tuning`."""
    stimulus: Stimulus = DEFAULT_STIMULUS
    parameter: str = "orientation"
    """The stimulus parameter that the tuning curve varies."""
    compare_pooling: bool = False
    """Whether C is also plotted with the other pooling method: max instead of Gaussian."""
    history: tuple[Stimulus, ...] = ()
    """The stimuli that preceded `stimulus`, oldest first, for the response trace."""
    preferred_stimulus: Stimulus | None = None
    """The stimulus that was found to drive `cell` most when it was selected."""

    def __post_init__(self) -> None:
        if not re.fullmatch("[RŜSC][123]:.+", self.cell, re.DOTALL):
            raise InputError(
                "cell must name a plane or a unit, such as C1:90, S2:7 or R3:duck#2, "
                f"got {self.cell!r:.60}"
            )
        self.stimulus.get_parameter(self.parameter)
        if len(self.history) > MAX_HISTORY_LENGTH:
            raise InputError(
                f"history must have at most {MAX_HISTORY_LENGTH} entries, got {len(self.history)}"
            )

    def with_stimulus(self, stimulus: Stimulus) -> TuningSettings:
        """Return a copy that presents `stimulus`, with the current one appended to `history`.

        If `stimulus` lacks `parameter`, its orientation is varied.
        """
        if stimulus == self.stimulus:
            return self
        has_parameter = self.parameter in stimulus.get_parameter_names()
        return replace(
            self,
            stimulus=stimulus,
            parameter=self.parameter if has_parameter else "orientation",
            history=(*self.history, self.stimulus)[-MAX_HISTORY_LENGTH:],
        )
