"""The texts that are timed, already cut to length, so that every side reads the same tokens."""

import random
from collections.abc import Sequence
from typing import NamedTuple

from benchmarks.protocol import CANDIDATES, MOST_TOKENS, Item
from slic_jax.data import layouts
from slic_jax.data.records import Post, Split
from slic_jax.data.sources import POST_FILES
from slic_jax.data.synthetic import Synthetic
from slic_jax.data.vocabulary import Vocabulary
from slic_jax.files import read_jsonl
from slic_jax.paths import to_path


class Lengths(NamedTuple):
    """The ranges that a prompt's and a summary's tokens are drawn from. None is their own."""

    prompt: tuple[int, int] | None
    summary: tuple[int, int] | None


INPUTS = {
    "tldr": Lengths(None, None),
    "short": Lengths((24, 96), (6, 20)),
    "long": Lengths((900, 1400), None),
}
#: For generated texts, which have no lengths of their own to speak of.
_LIKE_TLDR = Lengths((150, 500), (20, 52))
_MOST_PROMPT_TOKENS = 512


def draw(
    data_dir: str | None,
    split: Split,
    inputs: str,
    count: int,
    vocabulary: Vocabulary,
    candidates: int = CANDIDATES,
) -> list[Item]:
    """The first posts of a split of the release, or of generated ones.

    A post's candidates are the references of other posts, which have the lengths of real summaries.
    """
    lengths = INPUTS[inputs]
    if data_dir is None:
        posts = Synthetic().posts()[split]
        lengths = Lengths(*(own or like for own, like in zip(lengths, _LIKE_TLDR, strict=True)))
    else:
        posts = list(read_jsonl(to_path(data_dir) / POST_FILES[split], layouts.parse_post))
    rng = random.Random(0)

    def fitted(texts: Sequence[str], span: tuple[int, int] | None, most: int) -> str:
        """The first text, which the others lengthen if need be."""
        tokens = vocabulary.encode(texts[0])[: most - 1]
        if span is not None:
            wanted = rng.randint(*span)
            while len(tokens) < wanted:
                tokens += vocabulary.encode(rng.choice(texts))
            del tokens[wanted:]
        return vocabulary.decode(tokens)

    def item(post: Post) -> Item:
        others = rng.sample([one for one in posts if one != post], candidates)
        prompts = [one.prompt for one in (post, *others)]
        reference, *summaries = (
            fitted([one.reference], lengths.summary, MOST_TOKENS) for one in (post, *others)
        )
        return Item(fitted(prompts, lengths.prompt, _MOST_PROMPT_TOKENS), reference, summaries)

    return [item(posts[place % len(posts)]) for place in range(count)]
