"""The TFDS builder for the official TL;DR release."""

import contextlib
import dataclasses
import io
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import tensorflow_datasets as tfds

from slic_jax.data import sources
from slic_jax.data.corpus import read_release
from slic_jax.data.records import POST_SPLITS, Comparison, Post, Split
from slic_jax.errors import InputError
from slic_jax.files import Row
from slic_jax.paths import AnyPath
from slic_jax.tasks.reading import to_records

RECORD_OF = {"posts": Post, "comparisons": Comparison}


class SummarizeFromFeedback(tfds.core.GeneratorBasedBuilder):
    """Reddit posts and human comparisons of their summaries, as canonical records.

    From Stiennon et al. (2020), "Learning to summarize from human feedback". The comparisons of
    news articles are left out; `valid1` becomes `validation`, and `valid2` becomes `test`.

    Args:
        release_dir: A local copy of the release, or a part of it, to read instead of downloading.
    """

    VERSION = tfds.core.Version("1.0.0")
    BUILDER_CONFIGS = [tfds.core.BuilderConfig(name=kind) for kind in RECORD_OF]  # noqa: RUF012

    def __init__(self, *, release_dir: AnyPath | None = None, **kwargs: Any) -> None:
        self._release_dir = release_dir
        super().__init__(**kwargs)

    def _info(self) -> tfds.core.DatasetInfo:
        fields = dataclasses.fields(RECORD_OF[self.builder_config.name])
        return tfds.core.DatasetInfo(
            builder=self,
            description="Reddit TL;DR posts and human comparisons (Stiennon et al. 2020).",
            homepage="https://github.com/openai/summarize-from-feedback",
            features=tfds.features.FeaturesDict({one.name: tfds.features.Text() for one in fields}),
            disable_shuffling=True,
        )

    def _split_generators(self, dl_manager: tfds.download.DownloadManager) -> dict[Split, Any]:
        kind = self.builder_config.name
        if self._release_dir is not None:
            files = sources.release_files(self._release_dir, kind)
        else:
            urls = [f"{sources.RELEASE_URL}/{name}" for name in _official_files(kind)]
            files = tuple(map(Path, dl_manager.download(urls)))

        splits = read_release(kind, files)
        return {split: self._generate_examples(records) for split, records in splits.items()}

    def _generate_examples(self, records: Iterable[Any]) -> Iterator[tuple[int, Row]]:
        return enumerate(map(dataclasses.asdict, records))


def download(kind: str) -> dict[Split, list[Any]]:
    """The release's `posts` or `comparisons`, which TFDS fetches once."""
    builder = SummarizeFromFeedback(config=kind)
    offline = tfds.download.DownloadConfig(try_download_gcs=False)
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            builder.download_and_prepare(download_config=offline)
    except (OSError, tfds.download.DownloadError) as error:
        hint = "To read a local copy, set DATA_DIR."
        raise InputError(f"Cannot get the TL;DR {kind}: {error} {hint}") from None
    return {
        split: list(to_records(builder.as_dataset(split=split), RECORD_OF[kind]))
        for split in POST_SPLITS
        if split in builder.info.splits
    }


def _official_files(kind: str) -> list[str]:
    if kind == "posts":
        return list(sources.POST_FILES.values())
    return [f"{sources.COMPARISONS_FOLDER}/{batch}.json" for batch in sources.COMPARISON_BATCHES]
