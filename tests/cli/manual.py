"""Access to the examples in the manual."""

import re
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"


def read_code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL)
