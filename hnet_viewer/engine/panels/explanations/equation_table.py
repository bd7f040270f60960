"""The papers' equations as printed, and our departures from them, from equations.toml."""

from dataclasses import dataclass, field
from functools import cache

from hnet_viewer.engine.teaching.toml_files import read_toml
from hnet_viewer.engine.typesetting import TypesetFormula, typeset_display
from hnet_viewer.storage import RESOURCE_DIRECTORY

LIVE_COLOR, DEPARTURE_COLOR = "blue", "orange"
"""The color names, in a typeset equation, of slider symbols and of departures from the paper."""


@dataclass(frozen=True)
class DepartureDefinition:
    """A difference from the paper, in words and optionally as a formula."""

    note: str
    latex: str = ""


@dataclass(frozen=True)
class EquationDefinition:
    """The schema of one table of equations.toml."""

    title: str
    source: str
    printed: tuple[str, ...]
    departures: dict[str, DepartureDefinition] = field(default_factory=dict)
    symbols: dict[str, str] = field(default_factory=dict)
    """The meaning of each symbol, by its LaTeX."""


@dataclass(frozen=True)
class Equation:
    """A typeset equation: its printed lines, then the notes and formulas of its departures."""

    key: str
    source: str
    lines: tuple[TypesetFormula | str, ...]


@cache
def load_equation_table() -> dict[str, EquationDefinition]:
    """Return the definitions by key, in the papers' order."""
    return read_toml(RESOURCE_DIRECTORY / "equations.toml", dict[str, EquationDefinition])


def typeset_equation(key: str, **departures: bool) -> Equation:
    """Return the equation `key` with those of its `departures` that are True."""
    definition = load_equation_table()[key]
    lines: list[TypesetFormula | str] = [_typeset_line(latex) for latex in definition.printed]
    for departure in (definition.departures[name] for name in departures if departures[name]):
        lines.append(departure.note)
        if departure.latex:
            lines.append(_typeset_line(departure.latex))
    return Equation(key, definition.source, tuple(lines))


def typeset_symbols(key: str) -> tuple[tuple[TypesetFormula, str], ...]:
    """Return the (symbol, meaning) pairs of the equation `key`."""
    symbols = load_equation_table()[key].symbols
    return tuple((_typeset_line(latex), meaning) for latex, meaning in symbols.items())


def _typeset_line(latex: str) -> TypesetFormula:
    for command, color in (("live", LIVE_COLOR), ("ours", DEPARTURE_COLOR)):
        latex = latex.replace(rf"\{command}{{", rf"{{\color{{{color}}} ")
    return typeset_display(latex)
