"""The TFDS builder for the official TL;DR release."""

import contextlib
import dataclasses
import io
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import tensorflow_datasets as tfds

from slic_jax.data import layouts, sources
from slic_jax.data.records import Comparison, Post, Split
from slic_jax.errors import InputError, require
from slic_jax.files import Row, read_jsonl
from slic_jax.paths import AnyPath, cache_directory, to_path
from slic_jax.runs.fingerprint import fingerprint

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

        splits: dict[Split, list[Any]] = {}
        if kind == "posts":
            for split, file in zip(sources.POST_FILES, files, strict=True):
                splits[split] = list(read_jsonl(file, layouts.parse_post))
                require(splits[split], f"{file} has no rows.")
        else:
            for file in files:
                for split, comparison in filter(None, read_jsonl(file, _reddit_comparison)):
                    splits.setdefault(split, []).append(comparison)
            require(splits, f"{files[0].parent} has no comparisons of Reddit posts.")
        return {split: self._generate_examples(records) for split, records in splits.items()}

    def _generate_examples(self, records: Iterable[Any]) -> Iterator[tuple[int, Row]]:
        return enumerate(map(dataclasses.asdict, records))


def prepared_builder(kind: str, data_dir: str | None) -> SummarizeFromFeedback:
    """The builder of `posts` or `comparisons`, having read `data_dir` or made the download."""
    if data_dir is None:
        builder = SummarizeFromFeedback(config=kind)
    else:
        # TFDS would go on serving whatever it first built, so each content gets its own place.
        release = to_path(data_dir)
        place = cache_directory() / "tfds" / fingerprint(sources.release_files(release, kind))
        builder = SummarizeFromFeedback(config=kind, release_dir=release, data_dir=place)

    offline = tfds.download.DownloadConfig(try_download_gcs=False)
    with contextlib.ExitStack() as quiet:
        quiet.enter_context(contextlib.redirect_stdout(io.StringIO()))
        if data_dir is not None:  # Only a download is slow enough to need TFDS's progress bars.
            quiet.enter_context(contextlib.redirect_stderr(io.StringIO()))
        try:
            builder.download_and_prepare(download_config=offline)
        except (OSError, tfds.download.DownloadError) as error:
            hint = "" if data_dir else " To read a local copy, set DATA_DIR."
            raise InputError(f"Cannot get the TL;DR {kind}: {error}{hint}") from None
    return builder


def _official_files(kind: str) -> list[str]:
    if kind == "posts":
        return list(sources.POST_FILES.values())
    return [f"{sources.COMPARISONS_FOLDER}/{batch}.json" for batch in sources.COMPARISON_BATCHES]


def _reddit_comparison(row: Row) -> tuple[Split, Comparison] | None:
    if layouts.is_news(row):
        return None
    if (split := layouts.parse_split(row)) is None:
        raise InputError("missing column 'split'")
    return split, layouts.parse_comparison(row)
