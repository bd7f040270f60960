"""Data classes for the explanations that the inspector and the panels draw."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from hnet_viewer.arrays import Array, Box
from hnet_viewer.display.colormaps import Colormap
from hnet_viewer.engine.panels.explanations.equation_table import Equation
from hnet_viewer.engine.typesetting import TypesetFormula
from hnet_viewer.network.layers import LayerStage
from hnet_viewer.network.plane_names import PlaneAddress

type FormulaTerm = str | tuple[str, str]
"""Markup with <i>, <sub> and <sup>, or a (numerator, denominator) pair. Escape user input."""
type Formula = tuple[FormulaTerm, ...]
"""One line of worked numbers. They change with every frame, which is too often to typeset."""
type FormulaBlock = Equation | Formula


@dataclass(frozen=True)
class BarChartData:
    """A bar chart with an optional highlighted bar and (label, value) cutoff lines."""

    title: str
    labels: tuple[str, ...]
    values: tuple[float, ...]
    highlighted_index: int | None = None
    cutoffs: tuple[tuple[str, float], ...] = ()
    axis_max: float = 1
    decimals: int = 2


@dataclass(frozen=True, eq=False)
class MatrixOperand:
    """A (plane_count, height, width) operand, drawn with its values if they fit."""

    title: str
    values: Array
    colormap: Colormap
    operator: str = ""
    """The symbol drawn before the operand, such as "×" or "="."""


@dataclass(frozen=True, eq=False)
class Explanation:
    """The text, formulas, charts and overlays that explain one value or decision."""

    title: str
    sentences: tuple[str, ...]
    formulas: tuple[FormulaBlock, ...] = ()
    """Drawn in this order, with `operands` after any leading equation."""
    bar_chart: BarChartData | None = None
    operands: tuple[MatrixOperand, ...] = ()
    counterfactuals: tuple[tuple[str, float], ...] = ()
    """Pairs of (parameter name, value), each of which would reverse the outcome."""
    input_box: Box | None = None
    """The region to outline on the input, in normalized coordinates."""
    plane_boxes: Mapping[tuple[int, LayerStage], Box] = field(default_factory=dict)
    """The region to outline for each (layer, stage), in normalized coordinates."""
    attribution_overlay: Array | None = None
    """Translucent pixels to draw over `input_box`."""
    tanh_input: float | None = None
    """The value to mark on the tanh curve."""
    profile: PlaneAddress | None = None
    """The plane or unit whose `top_patches` illustrate the explanation."""
    top_patches: Array | None = None
    """Gray images (n, h, w) that activate `profile` most. A renderer adds them once ranked."""
    symbols: tuple[tuple[TypesetFormula, str], ...] = ()
    """The (symbol, meaning) pairs of a key, which is drawn below `formulas`."""
    hint: str = ""
    """The one of `sentences` that states the `counterfactuals`, if any."""

    def without_hints(self) -> Explanation:
        """Return a copy that does not say which parameter values would reverse the outcome."""
        sentences = tuple(sentence for sentence in self.sentences if sentence != self.hint)
        return replace(self, sentences=sentences, counterfactuals=())


def format_signed_term(value: float, decimals: int) -> str:
    """Format `value` as a further term of a sum, such as "+ 0.25" or "− 0.25"."""
    return f"{'−' if value < 0 else '+'} {abs(value):.{decimals}f}"


def normalize_box(box: Sequence[float], shape: Sequence[int]) -> Box:
    """Scale `box` (x0, y0, x1, y1) to 0..1 by the (height, width) that `shape` ends in."""
    (x0, y0, x1, y1), (height, width) = box, shape[-2:]
    return Box(x0 / width, y0 / height, x1 / width, y1 / height)
