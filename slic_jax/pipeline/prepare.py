"""The first stage: reads the data's text once, so that no later stage needs TensorFlow."""

import dataclasses
from typing import Any

from slic_jax import hosts
from slic_jax.data import layouts, splits
from slic_jax.data.corpus import Corpus
from slic_jax.data.records import (
    COMPARISON_SPLITS,
    POST_SPLITS,
    Comparison,
    Post,
    Prompt,
    Split,
    stable_hash,
)
from slic_jax.data.sources import Sources
from slic_jax.errors import require
from slic_jax.files import Row, read_records, write_records
from slic_jax.paths import AnyPath
from slic_jax.progress import describe, logger
from slic_jax.runs.directory import Folder, RunDirectory
from slic_jax.runs.fingerprint import fingerprint
from slic_jax.settings import INCIDENTAL

_Corpus = tuple[splits.Splits[Post], splits.Splits[Comparison]]


def run_prepare(directory: RunDirectory, sources: Sources, kinds: tuple[str, ...]) -> Folder:
    """The stage's folder. Says what the data is, whether or not it had to be read."""
    if any(map(sources.uses_other_task, kinds)):
        # Nothing tells whether another task has changed but reading it.
        corpus = _read(sources, kinds)
        data = _Data(fingerprint(corpus), kinds, sources, corpus)
    else:
        # A file is split in one way as the user's own, and in another as a part of the release.
        origins = [(sources.origin(kind), bool(getattr(sources, kind))) for kind in kinds]
        mappings = [getattr(sources, f"{kind}_columns") for kind in kinds]
        data = _Data(fingerprint([*origins, *mappings * any(mappings)]), kinds, sources)
    folder = directory.stage("prepare", prepare, data=data)
    for kind, counts in folder.manifest["summary"].items():
        logger.info("  %s (%s): %s", kind, sources.describe(kind), describe(counts))
    return folder


@dataclasses.dataclass(frozen=True)
class Selection:
    """The records of a prepared split, or a sample of `count` of them.

    Stages depend on these, not on the whole folder, so that new comparisons do not redo the SFT.
    """

    file: AnyPath
    count: int | None = None

    @classmethod
    def of(cls, prepared: Folder, kind: str, split: Split, count: int | None = None) -> "Selection":
        """The `posts` or `comparisons` of a split."""
        return cls(prepared.path / f"{kind}-{split}.jsonl", count)

    def read[R: Prompt](self, kind: type[R]) -> list[R]:
        """Picks by a hash of the ids, so that a larger sample holds any smaller one."""
        records = read_records(self.file, kind)
        by_hash = sorted(range(len(records)), key=lambda place: stable_hash(records[place].id))
        return [records[place] for place in sorted(by_hash[: self.count])]


@dataclasses.dataclass(frozen=True)
class _Data:
    """The data's identity, which does not depend on where its files lie, and the way to it."""

    content: str
    kinds: tuple[str, ...]
    sources: Sources = dataclasses.field(metadata=INCIDENTAL)
    corpus: _Corpus | None = dataclasses.field(default=None, metadata=INCIDENTAL)


def prepare(folder: Folder, *, data: _Data, **_resources: object) -> Row:
    """Writes each split's records, without those that would leak a held-out post."""
    return hosts.on_leader(lambda: _prepare(folder, data))


def _prepare(folder: Folder, data: _Data) -> Row:
    all_posts, all_comparisons = data.corpus or _read(data.sources, data.kinds)
    posts, comparisons = splits.remove_overlap(all_posts, all_comparisons)
    require(
        not comparisons["train"] or any(one.chosen != one.rejected for one in comparisons["train"]),
        "In every training comparison, the chosen and the rejected summary are the same.",
    )
    summary = {"posts": _write(folder, "posts", all_posts, posts)}
    if "comparisons" in data.kinds:
        summary["comparisons"] = _write(folder, "comparisons", all_comparisons, comparisons)
    return summary


def _write[R: Prompt](
    folder: Folder, kind: str, found: splits.Splits[R], kept: splits.Splits[R]
) -> Row:
    counts: Row = {}
    for split, records in kept.items():
        leaked = len(found[split]) - len(records)
        cause = f", after dropping {leaked} whose posts are held out" if leaked else ""
        require(records, f"There are no {split} {kind}{cause}.")
        write_records(Selection.of(folder, kind, split).file, records)
        counts[split] = len(records)
        if leaked:
            counts[f"dropped from {split} as also held out"] = leaked
    return counts


def _read(sources: Sources, kinds: tuple[str, ...]) -> _Corpus:
    corpus = Corpus(sources, _download)

    def read(kind: str, split: Split) -> list[Any]:
        if not sources.uses_other_task(kind):  # The same records, with no wait for TensorFlow.
            return list(getattr(corpus, kind)(split))
        from slic_jax import tasks  # noqa: PLC0415
        from slic_jax.tasks.reading import read_task  # noqa: PLC0415

        tasks.register(sources)  # A mixture may have one of ours in it.
        parse = layouts.parse_post if kind == "posts" else layouts.parse_comparison
        return read_task(getattr(sources, f"{kind}_task"), split, parse)

    return (
        {split: read("posts", split) for split in POST_SPLITS},
        {
            split: read("comparisons", split)
            for split in COMPARISON_SPLITS
            if "comparisons" in kinds
        },
    )


def _download(kind: str) -> splits.Splits[Any]:
    from slic_jax.tasks import tldr  # noqa: PLC0415

    return tldr.download(kind)
