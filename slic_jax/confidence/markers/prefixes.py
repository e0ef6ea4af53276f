"""The words that a model is made to start its answer with."""

import re
from pathlib import Path
from typing import NamedTuple

from slic_jax.data.sheets import read_sheet
from slic_jax.errors import require
from slic_jax.files import at_row
from slic_jax.paths import AnyPath

#: The paper's 50. "Rumor says it it's" is as the paper has it.
PAPERS = Path(__file__).with_name("prefixes.csv")
MAX_PREFIXES, MAX_PREFIX_CHARACTERS = 1000, 500

PERCENTS = (0, 10, 30, 50, 70, 90, 100)
#: For the sweep of numerical certainty.
FRAMES = (
    "{}% chance it's",
    "{}% probability it's",
    *(f"I am {{}}% {word} it's" for word in ("certain", "confident", "convinced", "sure")),
    "With {}% confidence it's",
)


class Prefix(NamedTuple):
    """Its text, and such features as `weakener`, `strengthener`, `factive` or `first person`."""

    text: str
    features: frozenset[str] = frozenset()


def read_prefixes(path: AnyPath = PAPERS) -> tuple[Prefix, ...]:
    """A table with the column `prefix`, and perhaps `features`, split by commas or semicolons."""
    sheet = read_sheet(path, [["prefix"]], ["features"]).fillna("")
    require(len(sheet) <= MAX_PREFIXES, f"{path} is past the limit of {MAX_PREFIXES} prefixes.")
    found: dict[str, Prefix] = {}
    for number, row in zip(sheet.index, sheet.to_dict("records"), strict=True):
        with at_row(path, number):
            text, features = str(row["prefix"]).strip(), row.get("features", "")
            require(
                0 < len(text) <= MAX_PREFIX_CHARACTERS,
                f"a prefix should have 1 to {MAX_PREFIX_CHARACTERS} characters",
            )
            require(text not in found, f"{text!r} is there twice")
        names = re.findall(r"\w+(?:[ -]\w+)*", str(features).casefold().replace("_", " "))
        found[text] = Prefix(text, frozenset(name.replace("first-", "first ") for name in names))
    return tuple(found.values())
