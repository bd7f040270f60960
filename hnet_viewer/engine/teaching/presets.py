"""Named parameter presets, including some that demonstrate failure modes."""

from dataclasses import dataclass

from hnet_viewer.engine.teaching.toml_files import read_toml
from hnet_viewer.engine.workspace import Workspace
from hnet_viewer.parameters import PARAMETER_SPECS
from hnet_viewer.storage import RESOURCE_DIRECTORY


@dataclass(frozen=True)
class Preset:
    """A named set of parameter values, read from `presets.toml`."""

    name: str
    description: str
    is_recommended: bool
    values: dict[str, float]
    """Values by parameter name. All other parameters are reset to their trained values."""

    def apply_to(self, workspace: Workspace) -> Workspace:
        """Return `workspace` with the parameter values of this preset."""
        trained = {name: workspace.get_trained_value(name) for name in PARAMETER_SPECS}
        return workspace.with_values(**trained | self.values)


def load_presets() -> list[Preset]:
    """Return the built-in presets, in file order."""
    return read_toml(RESOURCE_DIRECTORY / "presets.toml", dict[str, list[Preset]])["preset"]
