"""The first stage: reads the seqio tasks' text once, so that no later stage needs TensorFlow."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

from slic_jax.data import layouts, splits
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
from slic_jax.data.synthetic import Synthetic
from slic_jax.errors import require
from slic_jax.files import Row, write_records
from slic_jax.progress import describe, logger
from slic_jax.runs.directory import Folder, RunDirectory
from slic_jax.runs.fingerprint import fingerprint
from slic_jax.settings import INCIDENTAL

R = TypeVar("R", bound=Prompt)
_Corpus = tuple[splits.Splits[Post], splits.Splits[Comparison]]


def run_prepare(directory: RunDirectory, sources: Sources) -> Folder:
    """The stage's folder. Says what the data is, whether or not it had to be read."""
    origins = {kind: sources.origin(kind) for kind in ("posts", "comparisons")}
    if sources.uses_other_tasks:
        # Nothing tells whether another task has changed but reading it.
        corpus = _read(sources)
        data = _Data(fingerprint(corpus), sources, corpus)
    else:
        data = _Data(
            fingerprint([origins, bool(sources.posts), bool(sources.comparisons)]), sources
        )
    folder = directory.stage("prepare", prepare, data=data)

    tasks = {"posts": sources.posts_task, "comparisons": sources.comparisons_task}
    for kind, origin in origins.items():
        source = "synthetic" if isinstance(origin, Synthetic) else getattr(sources, kind)
        if tasks[kind] != getattr(Sources, f"{kind}_task"):
            source = tasks[kind]
        counts = describe(folder.manifest["summary"][kind])
        logger.info("  %s (%s): %s", kind, source or sources.data_dir or "TL;DR release", counts)
    return folder


def posts_file(prepared: Folder, split: Split) -> Path:
    """Later stages depend on files like this one, so new comparisons do not redo the SFT."""
    return prepared.path / f"posts-{split}.jsonl"


def comparisons_file(prepared: Folder, split: Split) -> Path:
    """The comparisons of a split."""
    return prepared.path / f"comparisons-{split}.jsonl"


def subsample(records: Sequence[R], count: int | None) -> list[R]:
    """So many records, picked by a hash of their ids: a larger sample holds any smaller one."""
    by_hash = sorted(range(len(records)), key=lambda place: stable_hash(records[place].id))
    return [records[place] for place in sorted(by_hash[:count])]


@dataclasses.dataclass(frozen=True)
class _Data:
    """The data's identity, which does not depend on where its files lie, and the way to it."""

    content: str
    sources: Sources = dataclasses.field(metadata=INCIDENTAL)
    corpus: _Corpus | None = dataclasses.field(default=None, metadata=INCIDENTAL)


def prepare(folder: Folder, *, data: _Data, **_resources: object) -> Row:
    """Writes each split's records, without those that would leak a held-out post."""
    all_posts, all_comparisons = data.corpus or _read(data.sources)
    posts, comparisons = splits.remove_overlap(all_posts, all_comparisons)
    summary: Row = {}
    for kind, file, found, kept in (
        ("posts", posts_file, all_posts, posts),
        ("comparisons", comparisons_file, all_comparisons, comparisons),
    ):
        summary[kind] = {}
        for split, records in kept.items():
            leaked = len(found[split]) - len(records)
            cause = f", after dropping {leaked} whose posts are held out" if leaked else ""
            require(records, f"There are no {split} {kind}{cause}.")
            write_records(file(folder, split), records)
            summary[kind][split] = len(records)
            if leaked:
                summary[kind][f"dropped from {split} as also held out"] = leaked
    return summary


def _read(sources: Sources) -> _Corpus:
    from slic_jax import tasks  # noqa: PLC0415 (TensorFlow takes seconds to load)
    from slic_jax.tasks.reading import read_task  # noqa: PLC0415

    tasks.register(sources)
    return (
        {split: read_task(sources.posts_task, split, layouts.parse_post) for split in POST_SPLITS},
        {
            split: read_task(sources.comparisons_task, split, layouts.parse_comparison)
            for split in COMPARISON_SPLITS
        },
    )
