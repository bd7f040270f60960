"""Escaping user-supplied text, such as class and file names, for display and export."""

import re

# C0 and C1 controls, line separators and bidirectional overrides, which a terminal or a text layout
# would interpret; and surrogates and noncharacters, which UTF-8 or XML cannot encode.
_CONTROL_CHARACTERS = re.compile(
    r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def escape_controls(text: str) -> str:
    r"""Return `text` as one line, with each control character as its escape sequence: `\x1b`."""
    return _CONTROL_CHARACTERS.sub(lambda match: ascii(match[0])[1:-1], text)


def escape_lines(text: str) -> str:
    """Apply `escape_controls` to each line of `text`, and keep the newlines."""
    return "\n".join(map(escape_controls, text.split("\n")))
