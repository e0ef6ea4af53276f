"""Where a run's posts and comparisons come from."""

import dataclasses

from slic_jax.data import inputs
from slic_jax.data.records import Split
from slic_jax.data.synthetic import Synthetic
from slic_jax.errors import require
from slic_jax.paths import AnyPath, children, to_path
from slic_jax.settings import Settings, Text

KINDS = ("posts", "comparisons")
SFT_TASK, RANKING_TASK, CALIBRATION_TASK = "tldr_sft", "tldr_ranking", "tldr_calibration"

#: The official TL;DR release (Stiennon et al. 2020), and the paths within it.
RELEASE_URL = "https://openaipublic.blob.core.windows.net/summarize-from-feedback"
POST_FILES: dict[Split, str] = {
    "train": "datasets/tldr_3_filtered/train.jsonl",
    "validation": "datasets/tldr_3_filtered/valid.jsonl",
    "test": "datasets/tldr_3_filtered/test.jsonl",
}
COMPARISONS_FOLDER = "dataset/comparisons"
#: The release's other three batches hold nothing but news articles.
COMPARISON_BATCHES = (*(f"batch{number}" for number in (*range(3, 21), 22)), "edit_b2_eval_test")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Sources(Settings):
    """Posts and comparisons each come from the first of these that is set, or else are downloaded.

    Attributes:
        posts: A file, a folder or a hub data set of posts.
        comparisons: One of comparisons.
        posts_columns: The posts' own names for columns, as in `prompt=article,reference=lead`.
        comparisons_columns: Likewise.
        data_dir: A folder laid out like the official release.
        synthetic: Generated data.
        posts_task: The seqio task or mixture that a run reads its posts from. The default one
            serves the sources above.
        comparisons_task: Likewise for comparisons.
    """

    posts: Text | None = None
    comparisons: Text | None = None
    posts_columns: str = ""
    comparisons_columns: str = ""
    data_dir: Text | None = None
    synthetic: Synthetic | None = None
    posts_task: Text = SFT_TASK
    comparisons_task: Text = RANKING_TASK

    def __post_init__(self) -> None:
        super().__post_init__()
        for kind in KINDS:
            is_used = getattr(self, kind) or not getattr(self, f"{kind}_columns")
            require(is_used, f"{kind.upper()}_COLUMNS needs {kind.upper()}.")

    def origin(self, kind: str) -> tuple[AnyPath, ...] | Synthetic | None:
        """The local files or the generator of `posts` or `comparisons`; None for the download."""
        if own := getattr(self, kind):
            return (inputs.locate(own),)
        if self.data_dir:
            return release_files(to_path(self.data_dir), kind)
        return self.synthetic

    def uses_other_task(self, kind: str) -> bool:
        """Whether the data comes from a task that the fields here say nothing about."""
        return self._other_task(kind) is not None

    def is_synthetic(self, kind: str) -> bool:
        """Whether a run's `posts` or `comparisons` are generated."""
        return not self._other_task(kind) and isinstance(self.origin(kind), Synthetic)

    def describe(self, kind: str) -> str:
        """Where a run's `posts` or `comparisons` come from, in a word or a path."""
        if self.is_synthetic(kind):
            return "synthetic"
        return self._other_task(kind) or getattr(self, kind) or self.data_dir or "TL;DR release"

    def _other_task(self, kind: str) -> str | None:
        task: str = getattr(self, f"{kind}_task")
        return None if task == getattr(Sources, f"{kind}_task") else task


def release_files(folder: AnyPath, kind: str) -> tuple[AnyPath, ...]:
    """The files of `posts` or `comparisons` in a local copy of the release, or a part of it."""
    unlike = f"{folder} is not laid out like the TL;DR release: it has no"
    if kind == "posts":
        for name in POST_FILES.values():
            require((folder / name).is_file(), f"{unlike} {name}.")
        return tuple(folder / name for name in POST_FILES.values())
    files = children(folder / COMPARISONS_FOLDER, "[!.]*.json")
    require(files, f"{unlike} {COMPARISONS_FOLDER}/*.json.")
    return tuple(files)
