"""Typesetting of LaTeX formulas as SVG outlines, on one background thread and with a cache."""

import re
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import lru_cache
lazy from xml.etree import ElementTree

lazy from latex2mathml.symbols_parser import convert_symbol
lazy from ziamath.config import config
lazy from ziamath.tex import tex2mml
lazy from ziamath.zmath import Math

MAX_LATEX_LENGTH = 300
_MAX_LAYOUT_COST = 6000  # About 0.5 s.
_EM_SIZE = 24
_STRUCTURE_COMMANDS = frozenset(
    {
        *("frac", "dfrac", "tfrac", "binom", "sqrt", "left", "right", "big", "Big", "limits"),
        *("hat", "widehat", "bar", "overline", "tilde", "vec", "dot", "quad", "qquad", "\\"),
        *("mathrm", "mathbf", "mathit", "mathcal", "mathbb", "boldsymbol", "displaystyle"),
        *("exp", "log", "ln", "sin", "cos", "tan", "tanh", "max", "min", "lim", "det", "arg"),
    }
)
"""The commands that users may type besides symbols. None takes a size, a URL or a definition."""
_SINGLE_PASS_TAGS = frozenset({"mfrac", "msub", "msup", "msubsup", "mover", "munder", "mtr"})
_VERBATIM_PATTERN = (
    r"\\(?:text|operatorname)\{[^<>&\\{}]*\}|\\(?:begin|end)\{(?:cases|[pb]?matrix)\}"
)
"""Commands whose argument is copied into the MathML unescaped, with the arguments accepted."""

_executor = ThreadPoolExecutor(1, "typesetting")  # ziamath has global state.


@dataclass(frozen=True, eq=False)
class TypesetFormula:
    """A formula as SVG outlines. Lengths are in em, and heights are from the baseline."""

    svg: str = field(repr=False)
    width: float
    ascent: float
    descent: float


def typeset_display(latex: str) -> TypesetFormula:
    """Return the trusted `latex` in display style. This blocks, so avoid it on the GUI thread."""
    return _request_display(latex).result()


@lru_cache(maxsize=4096)
def request_inline(latex: str) -> Future[TypesetFormula | None]:
    """Start typesetting the untrusted `latex`. The result is None if it is not accepted."""
    return _executor.submit(_typeset_untrusted, latex)


@lru_cache(maxsize=256)
def _request_display(latex: str) -> Future[TypesetFormula]:
    return _executor.submit(lambda: _typeset_mathml(tex2mml(latex)))


def _typeset_untrusted(latex: str) -> TypesetFormula | None:
    """Return `latex` in inline style, or None if it is invalid, unsupported or too complex."""
    if len(latex) > MAX_LATEX_LENGTH or latex.count("{") != latex.count("}"):
        return None
    commands = re.findall(r"\\([a-zA-Z]+|\\(?:\s*\[)?)", re.sub(_VERBATIM_PATTERN, "", latex))
    if not all(name in _STRUCTURE_COMMANDS or convert_symbol(f"\\{name}") for name in commands):
        return None
    try:
        # In LaTeX, a bare % would start a comment.
        mathml = tex2mml(re.sub(r"(?<!\\)%", r"\\%", latex), inline=True)
        if _estimate_layout_cost(ElementTree.fromstring(mathml)) > _MAX_LAYOUT_COST:
            return None
        formula = _typeset_mathml(mathml)
    except Exception:  # The two libraries raise many unrelated types for invalid input.
        return None
    return formula if formula.width > 0 and 0 < formula.ascent + formula.descent < 6 else None


def _estimate_layout_cost(element: ElementTree.Element) -> int:
    """Return about how many nodes ziamath lays out, which is exponential in the nesting depth.

    It lays out every row twice, first to measure how far to stretch its operators.
    """
    pass_count = 1 if element.tag.rpartition("}")[2] in _SINGLE_PASS_TAGS else 2
    return 1 + pass_count * sum(map(_estimate_layout_cost, element))


def _typeset_mathml(mathml: str) -> TypesetFormula:
    config.svg2 = False  # Qt does not draw SVG 2's symbols.
    config.precision = 2
    # ziamath takes a sum or product sign as stretchy, and then miscomputes enclosing parentheses.
    mathml = re.sub("<mo>(?=&#x022(0F|11);)", '<mo stretchy="false">', mathml)
    svg = Math(mathml, size=_EM_SIZE, margin=0.5).svgxml()
    _, top, width, height = (float(value) / _EM_SIZE for value in svg.attrib["viewBox"].split())
    return TypesetFormula(ElementTree.tostring(svg, "unicode"), width, -top, height + top)
