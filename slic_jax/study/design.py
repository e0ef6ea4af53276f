"""Makes a study: a page that names no system, and a key that stays with whoever runs it."""

import dataclasses
import random
import secrets
from collections.abc import Sequence

import pydantic

from slic_jax.data.records import Prompt, stable_hash
from slic_jax.errors import InputError, require, suggestion
from slic_jax.files import explain, read_records, write_text
from slic_jax.paths import AnyPath
from slic_jax.reporting.pages import rating_page
from slic_jax.runs.directory import read_versioned, write_versioned

PAGE_FILE = "rate.html"
KEY_FILE = "key.json"
MAX_SYSTEMS = 4


@dataclasses.dataclass(frozen=True, kw_only=True)
class SideBySide(Prompt):
    """A row of `summaries.jsonl`: a post with each system's summary."""

    summaries: dict[str, str]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Item(SideBySide):
    """A post of a study. `shown` is the page's order of its texts, each of which appears once."""

    shown: tuple[str, ...]

    def place(self, system: str) -> int:
        """Where the page has the system's summary."""
        return self.shown.index(self.summaries[system])


@dataclasses.dataclass(frozen=True, kw_only=True)
class Key:
    """What ties the page's summaries to their systems. Raters' files name the `study`."""

    study: str
    systems: tuple[str, ...]
    items: tuple[Item, ...]

    @classmethod
    def read(cls, folder: AnyPath) -> "Key":
        """The key in a study's folder."""
        try:
            return pydantic.TypeAdapter(cls).validate_python(read_versioned(folder / KEY_FILE))
        except pydantic.ValidationError as error:
            raise InputError(f"{folder / KEY_FILE}: {explain(error)}.") from None


def make_study(
    source: AnyPath, folder: AnyPath, systems: Sequence[str] = (), posts: int = 100, seed: int = 0
) -> Key:
    """Writes the page and the key for a sample of the posts that all the systems summarised.

    The seed picks the posts. The order of summaries is not seeded, so that nobody can work it out.
    """
    require(posts > 0, "A study needs at least one post.")
    require(
        not (folder / KEY_FILE).exists(),
        f"{folder} already holds a study, whose ratings would be lost with its key.",
    )
    rows = read_records(source, SideBySide)
    known = list(dict.fromkeys(name for row in rows for name in row.summaries))
    systems = list(dict.fromkeys(systems)) or known
    for name in systems:
        require(name in known, f"{source} has no system {name!r}.{suggestion(name, known)}")
    require(
        2 <= len(systems) <= MAX_SYSTEMS,
        f"A study compares 2 to {MAX_SYSTEMS} systems. Choose --systems from: {', '.join(known)}.",
    )
    complete = [row for row in rows if row.summaries.keys() >= set(systems)]
    require(complete, f"{source} has no post that all of {', '.join(systems)} summarised.")
    sample = sorted(complete, key=lambda row: stable_hash("study", seed, row.id))[:posts]

    items = tuple(_shuffled(row, systems) for row in sample)
    key = Key(study=secrets.token_hex(8), systems=tuple(systems), items=items)
    blind = [{"prompt": item.prompt, "summaries": item.shown} for item in items]
    write_text(folder / PAGE_FILE, [rating_page({"id": key.study, "posts": blind})])
    write_versioned(folder / KEY_FILE, dataclasses.asdict(key))
    return key


def _shuffled(row: SideBySide, systems: Sequence[str]) -> Item:
    texts = list({row.summaries[name] for name in systems})
    random.SystemRandom().shuffle(texts)
    return Item(id=row.id, prompt=row.prompt, summaries=row.summaries, shown=tuple(texts))
