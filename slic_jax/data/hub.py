"""Fetches data sets from the Hugging Face hub, once, into its cache."""

import contextlib
import functools
from collections.abc import Iterator
from pathlib import Path

import huggingface_hub

from slic_jax.data.sheets import require_size
from slic_jax.errors import InputError
from slic_jax.files import FORMATS, format_of


def dataset_file(repository: str, name: str) -> Path:
    """One file of a data set."""
    with _asking(f"The hub did not give {name} of {repository}"):
        return Path(huggingface_hub.hf_hub_download(repository, name, repo_type="dataset"))


@functools.cache
def dataset_folder(name: str) -> Path:
    """The data files of `OWNER/NAME`, or of `OWNER/NAME/FOLDER`."""
    owner, title, *parts = name.strip("/").split("/")
    repository, folder = f"{owner}/{title}", "".join(f"{part}/" for part in parts)
    total = 0
    for size in _sizes(repository, folder):
        require_size(name, total := total + size)
    patterns = [f"{folder}*.{kind}{packed}" for kind in FORMATS for packed in ("", ".gz")]
    with _asking(f"{name}: no such file, and the hub did not give such a data set"):
        root = huggingface_hub.snapshot_download(
            repository, repo_type="dataset", allow_patterns=patterns
        )
    return Path(root, folder)


def _sizes(repository: str, folder: str) -> Iterator[int]:
    """None if the hub cannot be reached, and then its cache may still serve."""
    with contextlib.suppress(InputError), _asking(""):
        for entry in huggingface_hub.list_repo_tree(
            repository, folder.rstrip("/") or None, recursive=True, repo_type="dataset"
        ):
            if format_of(Path(entry.path)) in FORMATS:
                yield getattr(entry, "size", 0)


@contextlib.contextmanager
def _asking(failure: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The hub's client also lets its HTTP library's errors through.
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"{failure} ({cause})") from None
