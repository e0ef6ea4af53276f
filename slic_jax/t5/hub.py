"""Finds a model's files by name: in a folder, or else on the Hugging Face hub."""

from pathlib import Path
from typing import Any

import huggingface_hub.errors
import huggingface_hub.utils

from slic_jax.data.vocabulary import Vocabulary
from slic_jax.errors import InputError, require
from slic_jax.paths import AnyPath, to_path
from slic_jax.t5.hugging_face import CONFIG_FILE, INDEX_FILE, VOCABULARY_FILE, read_config

#: Every English T5 has this model's vocabulary.
ENGLISH_VOCABULARY = "google-t5/t5-small"


class HubError(InputError):
    """The hub did not give a model, or could not be reached."""


def locate(name: str) -> AnyPath:
    """The folder of that name, or else the hub model of that name, downloaded."""
    folder = locate_file(name, CONFIG_FILE)
    if folder == to_path(name):
        return folder
    read_config(folder, name)  # Before gigabytes of some other model.
    return _download(name, VOCABULARY_FILE, CONFIG_FILE, INDEX_FILE, "model*.safetensors")


def locate_file(name: str, file: str) -> AnyPath:
    """Like `locate`, but of a hub model it downloads only one file."""
    folder = to_path(name)
    if folder.is_dir():
        return folder
    require(isinstance(folder, Path), f"Unknown model {name!r}: there is no such folder.")
    return _download(name, file)


def read_vocabulary(name: str) -> Vocabulary:
    """The vocabulary in a folder, or that of a hub model."""
    return Vocabulary.read(locate_file(name, VOCABULARY_FILE) / VOCABULARY_FILE)


class _DownloadBar(huggingface_hub.utils.tqdm):
    """Shows only once a download takes a while, and so not for a model that is in the cache."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs | {"delay": 2})


def _download(name: str, *files: str) -> Path:
    try:
        return Path(
            huggingface_hub.snapshot_download(
                name, allow_patterns=list(files), tqdm_class=_DownloadBar
            )
        )
    except huggingface_hub.errors.HFValidationError:
        raise InputError(f"Unknown model {name!r}: there is no such folder.") from None
    except Exception as error:  # The hub's client also lets its HTTP library's errors through.
        cause = str(error).strip().partition("\n")[0]
        raise HubError(
            f"Unknown model {name!r}: it is not a folder, and the hub did not give it ({cause})"
        ) from None
