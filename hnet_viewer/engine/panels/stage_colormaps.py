"""The colormap and value range of each network stage."""

from hnet_viewer.display.colormaps import BINARY, GRAY, Colormap
from hnet_viewer.network.layers import LayerStage
from hnet_viewer.network.model import Model


def get_stage_colormap(model: Model, layer: int, stage: LayerStage) -> Colormap:
    """Return the colormap for the planes of `stage` in `layer`.

    It is independent of the activations, so that colors stay constant during a slider drag.
    """
    model_layer = model.layers[layer]
    if stage == "input":
        return get_stage_colormap(model, layer - 1, "complex") if layer else GRAY
    # γ₃ and σ₃ mostly affect weak responses to clutter, so those are emphasized.
    if model_layer.graded:
        low_value_colormap = Colormap(
            "viridis" if stage == "complex" else "magma", 0, 1.2, gamma=0.7
        )
        return Colormap("magma", -0.4, 1.2) if stage == "response" else low_value_colormap
    # The upper limit is the response with all positively weighted inputs at 1.
    if stage == "response":
        max_response = float(model_layer.profiles.clip(0).sum((1, 2, 3)).max())
        # Normalization reduces edge contrast.
        max_response /= 2 if not layer and model.trained_parameters.surround else 1
        return Colormap("magma", 0, max(round(max_response, 1), 0.1), gamma=0.75)
    return Colormap("viridis") if stage == "complex" else BINARY
