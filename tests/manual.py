"""What the manual prints, for tests to run."""

import re
from pathlib import Path

ROOT = Path(__file__).parent.parent


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def bindings_in(page):
    """The gin bindings that stand alone in a cell of the page's tables."""
    return re.findall(r"\| `([\w.]+ = @[\w()]+)` \|", (ROOT / "docs" / page).read_text())
