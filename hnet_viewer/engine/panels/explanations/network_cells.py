"""Explanation of a network cell: its equation with current values, and its receptive field."""

from dataclasses import replace

import numpy as np

from hnet_viewer.analysis.top_patches import ModelPatches
from hnet_viewer.display.colormaps import GRAY, Colormap, make_diverging_colormap
from hnet_viewer.engine.panels.explanations.equation_table import typeset_equation
from hnet_viewer.engine.panels.explanations.explanation import (
    BarChartData,
    Explanation,
    Formula,
    MatrixOperand,
    format_signed_term,
    normalize_box,
)
from hnet_viewer.engine.panels.stage_colormaps import get_stage_colormap
from hnet_viewer.engine.pipeline.inference import NetworkOutput
from hnet_viewer.engine.state.selection import PlaneCell, format_stage_symbol
from hnet_viewer.network import explain
from hnet_viewer.network.equations import POOLING_METHODS
from hnet_viewer.network.model import Model
from hnet_viewer.network.plane_names import PlaneAddress
from hnet_viewer.parameters import PARAMETER_SPECS

_TOP_PATCH_COUNT = 5


def explain_network_cell(network_output: NetworkOutput, selection: PlaneCell) -> Explanation | None:
    """Explain the value of the cell `selection`, or return None if it is out of range."""
    plane, model, level = selection.plane, network_output.workspace.model, network_output.level
    cell = explain.Cell(plane.layer, plane.stage, plane.index, selection.row, selection.column)
    if plane.layer >= len(model.layers):
        return None
    shape = network_output.get_planes(plane.layer, plane.stage).shape
    if not all(0 <= index < size for index, size in zip(cell[2:], shape, strict=True)):
        return None
    if plane.stage == "input":
        return _explain_normalization(network_output, cell)
    terms = explain.explain_cell(level, cell)
    if isinstance(terms, explain.ResponseTerms):
        explanation = _explain_convolution(terms, cell, model)
    elif isinstance(terms, explain.CompetitionTerms):
        explanation = _explain_competition(terms, cell, model)
    else:
        explanation = _explain_pooling(terms, cell, model)
    symbol = format_stage_symbol(plane.layer, plane.stage)
    name = model.get_plane_names(plane.layer)[plane.index]
    receptive_field = explain.receptive_field(level, cell)
    unit = terms.unit if isinstance(terms, explain.ResponseTerms) else None
    if unit is not None:
        unit -= int(model.output_layer.class_offsets[plane.index])
    return replace(
        explanation,
        title=f"{symbol}, plane {name}, at ({cell.column}, {cell.row})",
        profile=PlaneAddress(plane.layer, plane.stage, plane.index, unit) if plane.layer else None,
        input_box=normalize_box(receptive_field.pixels, level.input_shape),
        plane_boxes={
            stage_key: normalize_box(box, network_output.get_planes(*stage_key).shape)
            for stage_key, box in receptive_field.boxes.items()
        },
    )


def add_top_patches(
    explanation: Explanation | None, patches: ModelPatches | None
) -> Explanation | None:
    """Return `explanation` with the top-activating `patches` of its profile, if there are both."""
    if not (explanation and explanation.profile and patches):
        return explanation
    images = patches.extract_profile_images(explanation.profile, _TOP_PATCH_COUNT)
    return replace(explanation, top_patches=images)


def _explain_normalization(network_output: NetworkOutput, cell: explain.Cell) -> Explanation:
    """Explain the local contrast normalization of one input pixel."""
    surround = network_output.workspace.model.parameters.surround
    raw_value = network_output.level.image[cell.row, cell.column]
    normalized_value = network_output.get_planes(0, "input")[0, cell.row, cell.column]
    sentence = "Local contrast normalization is off, so layer 1 reads the image unchanged."
    if surround:
        sentence = (
            "Local contrast normalization (not in the paper) subtracts the mean of the "
            f"surrounding {surround:g} px and amplifies low contrast. Layer 1 then detects the "
            "same edges in dim light."
        )
    formula = (f"<i>I</i> = {raw_value:.3f}", "→", f"<i>I′</i> = {normalized_value:.3f}")
    return Explanation(f"I′ at ({cell.column}, {cell.row})", (sentence,), (formula,))


def _explain_convolution(
    terms: explain.ResponseTerms, cell: explain.Cell, model: Model
) -> Explanation:
    """Explain a response Ŝ as a sum of products (Eq. 1)."""
    total, layer = float(terms.sums.sum()), model.layers[cell.layer]
    sentences = [
        "⊗ multiplies the input C by the profile (kernel) F, and sums. "
        "l: layer; p: output plane; q: input plane, of P."
    ]
    formula, value = f"<i>Ŝ</i> = sum of the products = {total:.3f}", total + terms.bias
    if layer.rectified:
        formula, value = f"<i>Ŝ</i> = abs({total:.3f}) = {abs(total):.3f}", abs(total)
    cutoffs: tuple[tuple[str, float], ...] = ()
    if terms.unit is not None:
        bias = format_signed_term(terms.bias, 2)
        formula = f"<i>Ŝ</i> = {total:.2f} {bias} = {value:.2f}"
        unit_number = terms.unit - model.output_layer.class_offsets[cell.plane] + 1
        sentences.append(f"Unit {unit_number} of this class has the strongest response here.")
        threshold = model.parameters.theta3
        cutoffs = ((PARAMETER_SPECS["theta3"].format_value(threshold), threshold),)
    if terms.is_ablated:
        sentences.append("This plane is ablated, so its response is set to 0.")
    weight_colormap = make_diverging_colormap(float(np.abs(terms.profile).max()))
    input_title = format_stage_symbol(cell.layer - 1, "complex") if cell.layer else "Pixels"
    operands = (
        MatrixOperand(input_title, terms.window, get_stage_colormap(model, cell.layer, "input")),
        MatrixOperand("Profile", terms.profile, weight_colormap, "×"),
        MatrixOperand("Products", terms.window * terms.profile, weight_colormap, "="),
    )
    max_value = get_stage_colormap(model, cell.layer, "response").high
    chart = BarChartData("", ("Ŝ",), (value,), 0, cutoffs, max_value)
    equation = typeset_equation(
        "convolution", correlation=True, absolute=layer.rectified, units=terms.unit is not None
    )
    return Explanation("", tuple(sentences), (equation, (formula,)), chart, operands)


def _explain_competition(
    terms: explain.CompetitionTerms, cell: explain.Cell, model: Model
) -> Explanation:
    """Explain a simple cell S: winner-take-most competition and thresholding (Eq. 2)."""
    names, graded = model.get_plane_names(cell.layer), model.layers[cell.layer].graded
    response, max_response = float(terms.responses[cell.plane]), float(terms.responses.max())
    gamma, theta = terms.gamma, terms.theta
    ratio = response / max_response if max_response > 0 else 0
    surplus = (response - gamma * max_response) / (1 - gamma)
    formulas: list[Formula] = [
        (
            (f"{response:.3g}", f"{max_response:.3g}"),
            f"= {ratio:.2f} {'≥' if ratio >= gamma else '&lt;'} γ = {gamma:.2f}",
        )
    ]  # fmt: skip
    cutoffs = [(f"γM = {terms.gamma_cutoff:.3f}", terms.gamma_cutoff)]
    if not graded:
        formulas.append((
            (f"{response:.3g} − {gamma:.2f} · {max_response:.3g}", f"1 − {gamma:.2f}"),
            f"= {surplus:.3g} {'≥' if surplus >= theta else '&lt;'} θ = {theta:g}",
        ))  # fmt: skip
        cutoffs.append((f"γM + (1 − γ)θ = {terms.theta_cutoff:.3f}", terms.theta_cutoff))
    formulas[-1] += (
        f"→ <i>S</i> = {'<i>Ŝ</i> = ' if graded and terms.value else ''}{terms.value:.3g}",
    )
    if terms.status == "silent":
        formulas = [("<i>M</i> = 0, so <i>S</i> = 0",)]
    reason = {
        "on": "Active: its response is close enough to the strongest plane's"
        + ("." if graded else ", and reaches the threshold."),
        "muted": "Inactive: this plane is ablated.",
        "silent": "Inactive: no plane responds here.",
        "outcompeted": f"Inactive: it is suppressed by plane {names[terms.winning_plane]}.",
        "below threshold": "Inactive: after the competition, its response is below θ.",
    }[terms.status]
    values = {"gamma": terms.flipping_gamma, "theta": terms.flipping_theta}
    counterfactuals = tuple(
        (f"{name}{cell.layer + 1}", value) for name, value in values.items() if value is not None
    )
    alternatives = " or ".join(
        PARAMETER_SPECS[name].format_value(value) for name, value in counterfactuals
    )
    opposite_state = "inactive" if terms.value else "active"
    counterfactual_text = (
        f"It would be {opposite_state} at {alternatives}."
        if counterfactuals
        else f"No value of γ or θ alone makes it {opposite_state}."
    )
    responses = tuple(terms.responses.tolist())
    chart = BarChartData(
        "Ŝ of the competing planes",
        names,
        responses,
        cell.plane,
        tuple(cutoffs),
        axis_max=get_stage_colormap(model, cell.layer, "response").high / 2,
    )
    equation = typeset_equation("competition", binary=not graded, graded=graded)
    return Explanation(
        "",
        (reason, counterfactual_text),
        (equation, *formulas),
        chart,
        counterfactuals=counterfactuals,
        hint=counterfactual_text,
    )


def _explain_pooling(terms: explain.PoolingTerms, cell: explain.Cell, model: Model) -> Explanation:
    """Explain a complex cell C as pooling over a window of simple cells (Eq. 3)."""
    layer = model.layers[cell.layer]
    pooling = POOLING_METHODS[layer.pooling]
    has_tanh = pooling.has_tanh and not layer.graded
    expression = f"tanh({terms.total:.2f})" if has_tanh else pooling.formula
    equation = typeset_equation(
        "pooling",
        simple=pooling.has_tanh,
        graded=pooling.has_tanh and layer.graded,
        max=layer.pooling == "max",
        custom=not pooling.has_tanh and layer.pooling != "max",
    )
    sentence = (
        f"Pooling takes {pooling.description} of the simple cells in a window H, "
        f"σ\xa0=\xa0{terms.sigma:g} wide, and so tolerates shifts within it."
    )
    colormap = Colormap("viridis", 0, float(terms.weights.max()))
    operands = (
        MatrixOperand(format_stage_symbol(cell.layer, "simple"), terms.window[None], GRAY),
        MatrixOperand("Weights G", terms.weights[None], colormap, "×"),
        MatrixOperand("Products", (terms.window * terms.weights)[None], colormap, "="),
    )
    formula = (f"<i>C</i> = {expression} = {terms.value:.2f}",)
    tanh_input = terms.total if has_tanh else None
    return Explanation(
        "", (sentence,), (equation, formula), operands=operands, tanh_input=tanh_input
    )
