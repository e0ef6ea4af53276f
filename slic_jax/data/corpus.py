"""The posts and comparisons that a run's sources stand for, by split."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

from slic_jax.data import inputs, layouts, splits
from slic_jax.data.records import Comparison, Post, Split
from slic_jax.data.sources import POST_FILES, Sources
from slic_jax.data.synthetic import Synthetic
from slic_jax.errors import InputError, require
from slic_jax.files import Row, read_jsonl
from slic_jax.paths import AnyPath


@dataclasses.dataclass(frozen=True)
class Corpus:
    """Reads each source once, when it is first needed.

    Attributes:
        download: Gives the official release's `posts` or `comparisons`.
    """

    sources: Sources
    download: Callable[[str], splits.Splits[Any]]

    def posts(self, split: Split) -> Sequence[Post]:
        """Those of one split, which may have none."""
        return self._posts.get(split, [])

    def comparisons(self, split: Split) -> Sequence[Comparison]:
        """Those of one split, which may have none."""
        return self._comparisons.get(split, [])

    def with_references(self, split: Split) -> Sequence[Comparison]:
        """The comparisons, each with a y_ref."""
        posts = itertools.chain(*self._posts.values())
        return splits.with_references(self.comparisons(split), posts)

    @functools.cached_property
    def _posts(self) -> splits.Splits[Post]:
        if name := self.sources.posts:
            return splits.read_posts(inputs.locate(name), self.sources.posts_columns)
        return self._provided("posts")

    @functools.cached_property
    def _comparisons(self) -> splits.Splits[Comparison]:
        if name := self.sources.comparisons:
            # Held-out posts guide the split, but are not worth a download that nobody asked for.
            posts = {} if self.sources.origin("posts") is None else self._posts
            return splits.read_comparisons(
                inputs.locate(name), posts, self.sources.comparisons_columns
            )
        return self._provided("comparisons")

    def _provided(self, kind: str) -> splits.Splits[Any]:
        origin = self.sources.origin(kind)
        if isinstance(origin, Synthetic):
            return origin.posts() if kind == "posts" else origin.comparisons()
        return self.download(kind) if origin is None else read_release(kind, origin)


def read_release(kind: str, files: Sequence[AnyPath]) -> splits.Splits[Any]:
    """The `posts` or `comparisons` in the official release's files, without the news articles."""
    found: splits.Splits[Any] = {}
    if kind == "posts":
        for split, file in zip(POST_FILES, files, strict=True):
            found[split] = list(read_jsonl(file, layouts.parse_post))
            require(found[split], f"{file} has no rows.")
        return found
    for file in files:
        for split, comparison in filter(None, read_jsonl(file, _reddit_comparison)):
            found.setdefault(split, []).append(comparison)
    require(found, f"{files[0].parent} has no comparisons of Reddit posts.")
    return found


def _reddit_comparison(row: Row) -> tuple[Split, Comparison] | None:
    if layouts.is_news(row):
        return None
    if (split := layouts.parse_split(row)) is None:
        raise InputError("missing column 'split'")
    return split, layouts.parse_comparison(row)
