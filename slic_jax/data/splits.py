"""Splits records by post, and keeps held-out posts out of training."""

import dataclasses
import math
from collections.abc import Callable, Iterable, Mapping, Sequence

from slic_jax.data import inputs, layouts
from slic_jax.data.records import Comparison, Post, Prompt, Split, stable_hash
from slic_jax.errors import require
from slic_jax.files import Row
from slic_jax.paths import AnyPath

type Splits[R: Prompt] = dict[Split, list[R]]

#: Of a file that names no splits, this share of the posts is held out.
HELD_OUT = 0.1


def read_posts(path: AnyPath, columns: str = "") -> Splits[Post]:
    """A file's posts, in the splits that it names, or else 90 : 5 : 5 by a hash of the prompt.

    A folder that lacks a split gives it 5% of its training posts.
    """
    found, is_whole = _read(path, layouts.parse_post, columns)
    lacking: list[Split] = [one for one in ("test", "validation") if one not in found]
    if is_whole or not lacking:
        return found
    prompts = sorted(_prompts(found.get("train", [])), key=stable_hash)
    require(len(prompts) >= 3, f"{path} needs at least 3 different posts, one for each split.")
    each = math.ceil(len(prompts) * HELD_OUT / 2)
    for place, split in enumerate(lacking):
        _hold_out(found, split, set(prompts[place * each : (place + 1) * each]))
    return found


def read_comparisons(path: AnyPath, posts: Splits[Post], columns: str = "") -> Splits[Comparison]:
    """A file's comparisons, in the splits that it names, or else 90 : 10 by post.

    Posts that the generator's data holds out are held out here too, and its training posts are
    the last to be.
    """
    found, is_whole = _read(path, layouts.parse_comparison, columns)
    if is_whole or "validation" in found:
        return found
    held_out, trained = held_out_prompts(posts), _prompts(posts.get("train", []))
    prompts = sorted(
        _prompts(found.get("train", [])),
        key=lambda prompt: (prompt not in held_out, prompt in trained, stable_hash(prompt)),
    )
    require(len(prompts) >= 2, f"{path} needs comparisons of at least 2 different posts.")
    count = max(math.ceil(len(prompts) * HELD_OUT), len(held_out.intersection(prompts)))
    _hold_out(found, "validation", set(prompts[:count]))
    return found


def held_out_prompts(splits: Mapping[Split, Sequence[Prompt]]) -> set[str]:
    """The prompts of every split but the training one."""
    return _prompts([*splits.get("validation", []), *splits.get("test", [])])


def remove_overlap(
    posts: Splits[Post], comparisons: Splits[Comparison]
) -> tuple[Splits[Post], Splits[Comparison]]:
    """Drops each row whose post is also in a split that is held out from the row's own."""

    def without[R: Prompt](records: list[R], prompts: set[str]) -> list[R]:
        return [record for record in records if record.prompt not in prompts]

    held_out = held_out_prompts(posts)
    unranked = held_out | held_out_prompts(comparisons)
    kept_posts: Splits[Post] = {
        "train": without(posts.get("train", []), held_out),
        "validation": without(posts.get("validation", []), _prompts(posts.get("test", []))),
    }
    kept_comparisons: Splits[Comparison] = {
        "train": without(comparisons.get("train", []), unranked)
    }
    return posts | kept_posts, comparisons | kept_comparisons


def with_references(comparisons: Iterable[Comparison], posts: Iterable[Post]) -> list[Comparison]:
    """Comparisons with a y_ref: their own, their post's, or else the preferred summary."""
    known = {post.prompt: post.reference for post in posts}
    return [
        dataclasses.replace(one, reference=one.reference or known.get(one.prompt, one.chosen))
        for one in comparisons
    ]


def _prompts(records: Iterable[Prompt]) -> set[str]:
    return {record.prompt for record in records}


def _read[R: Prompt](
    path: AnyPath, parse: Callable[[Row], R], columns: str
) -> tuple[Splits[R], bool]:
    """The records by split, and whether they are a file's own splits, to be taken as they are."""
    named: set[bool] = set()

    def parse_with_split(row: Row) -> tuple[R, Split | None] | None:
        if layouts.is_news(row):
            return None
        record, split = parse(row), layouts.parse_split(row)
        named.add(split is not None)
        require(len(named) == 1, "some rows name their split and others do not")
        return record, split

    found: Splits[R] = {}
    for record, split in filter(None, inputs.read(path, parse_with_split, columns)):
        found.setdefault(split or "train", []).append(record)
    require(found, f"{path} has no rows to learn from.")
    return found, named == {True} and not path.is_dir()


def _hold_out[R: Prompt](splits: Splits[R], split: Split, prompts: set[str]) -> None:
    splits[split] = [one for one in splits["train"] if one.prompt in prompts]
    splits["train"] = [one for one in splits["train"] if one.prompt not in prompts]
