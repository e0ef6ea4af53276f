"""Fetches a file of a data set on the Hugging Face hub."""

from pathlib import Path

import huggingface_hub

from slic_jax.errors import InputError


def dataset_file(repository: str, name: str) -> Path:
    """The file, downloaded once into the hub's cache."""
    try:
        return Path(huggingface_hub.hf_hub_download(repository, name, repo_type="dataset"))
    except Exception as error:  # The hub's client also lets its HTTP library's errors through.
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"The hub did not give {name} of {repository} ({cause})") from None
