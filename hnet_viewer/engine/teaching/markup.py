"""Caption markup: *emphasis*, **bold**, x_{sub}, x^{sup}, $LaTeX$, newlines and backslash escapes.

All other text is HTML-escaped, so a caption cannot load or link to anything.
"""

import html
import re
from collections.abc import Callable

_TAG_PATTERNS = (
    (r"\*\*(.+?)\*\*", "b"),
    (r"\*(\S.*?)\*", "i"),
    (r"_\{(.*?)\}", "sub"),
    (r"\^\{(.*?)\}", "sup"),
)
_SPECIAL_CHARACTER = r"([\\*{$])"
# Pandoc's rule, which leaves prices as text: no space inside either $, and no digit after them.
_TOKEN_PATTERN = re.compile(
    rf"\\{_SPECIAL_CHARACTER}|\$(?!\s)((?:[^$\\\n]|\\.)+)(?<!\s)\$(?!\d)|[&<>\"']"
)


def markup_to_html(text: str, format_formula: Callable[[str], str | None] | None = None) -> str:
    """Convert the caption markup `text` to HTML.

    `format_formula` returns the HTML for a formula's LaTeX, or None to display it as typed.
    """

    def convert_token(match: re.Match[str]) -> str:
        if match[2] and format_formula and (formula_html := format_formula(match[2])):
            return formula_html
        return "".join(f"&#{ord(character)};" for character in match[1] or match[0])

    converted = _TOKEN_PATTERN.sub(convert_token, text)
    for pattern, tag in _TAG_PATTERNS:
        converted = re.sub(pattern, rf"<{tag}>\1</{tag}>", converted)
    return converted.replace("\n", "<br>")


def list_formulas(text: str) -> list[str]:
    """Return the LaTeX of each formula in the caption markup `text`."""
    return [match[2] for match in _TOKEN_PATTERN.finditer(text) if match[2]]


def escape_markup(text: str) -> str:
    """Escape `text` so that it is displayed literally in a caption."""
    return re.sub(_SPECIAL_CHARACTER, r"\\\1", text)


def unescape_markup(text: str) -> str:
    """Remove the backslash of each escape in `text`."""
    return re.sub(rf"\\{_SPECIAL_CHARACTER}", r"\1", text)


def strip_markup(text: str, formula_placeholder: str | None = None) -> str:
    """Convert the caption markup `text` to one line of plain text.

    Each formula is replaced by `formula_placeholder`, or left as typed if that is None.
    """
    converted = markup_to_html(text, lambda latex: formula_placeholder)
    return html.unescape(re.sub(r"<.*?>", "", converted.replace("<br>", " ")))
