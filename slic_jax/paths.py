"""Paths on this machine and in Cloud Storage, and the few things that differ between the two."""

import base64
import contextlib
import fnmatch
import functools
import hashlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

import fsspec
import google_crc32c
import platformdirs
from etils import epath

from slic_jax.errors import require

# epath, which orbax uses too, would load TensorFlow to reach a bucket.
os.environ.setdefault("EPATH_USE_TF", "0")
# Only gcsfs's plain client is tested. The other is experimental, and is for other kinds of bucket.
os.environ.setdefault("GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT", "false")
# Other hosts and TensorStore write to the bucket too, so a remembered listing would be wrong.
fsspec.config.conf.setdefault("gcs", {}).setdefault("use_listings_cache", False)

type AnyPath = Path | epath.Path

_BUCKET = "gs://"
_CHUNK_BYTES = 2**24


def to_path(name: str | os.PathLike[str]) -> AnyPath:
    """The path that a user means by that name."""
    text = os.fspath(name)
    if text.startswith(_BUCKET):
        return epath.Path(text)
    require("://" not in text, f"{text} is neither a local path nor a {_BUCKET} one.")
    return Path(text).expanduser()


def resolved(path: AnyPath) -> AnyPath:
    """The absolute path. epath's own `resolve` takes `gs:` for a folder in the working one."""
    return path.resolve() if isinstance(path, Path) else path


def cache_directory() -> Path:
    """Where compiled code and copies of data and weights are kept. It is safe to delete."""
    return platformdirs.user_cache_path("slic_jax")


def children(folder: AnyPath, pattern: str = "*") -> list[AnyPath]:
    """What the folder holds under names that match, in order. One that is absent holds nothing."""
    found: list[AnyPath] = list(folder.iterdir()) if folder.is_dir() else []
    # A bucket may list a marker for the folder itself, which has no name of its own.
    matching = (one for one in found if one != folder and fnmatch.fnmatchcase(one.name, pattern))
    return sorted(matching, key=str)


def remove_tree(folder: AnyPath) -> None:
    """Removes a folder, if it is there."""
    epath.Path(folder).rmtree(missing_ok=True)


@contextlib.contextmanager
def replacing(path: AnyPath, tag: str = "partial") -> Iterator[Path]:
    """A draft to write, which then takes the file's place in one step, or not at all."""
    if not isinstance(path, Path):  # In a bucket, it is an upload that takes one step.
        with tempfile.TemporaryDirectory() as folder:
            yield Path(folder, path.name)
            storage, name = fsspec.url_to_fs(os.fspath(path))
            storage.put_file(os.fspath(Path(folder, path.name)), name)
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.parent / f".{path.name}.{tag}"
    try:
        yield draft
        with draft.open("rb") as file:
            os.fsync(file)  # Or a machine that loses power may keep the name and not the data.
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def local_copy(path: AnyPath) -> Path:
    """The file itself, or a cached copy of one in a bucket, for readers that map it into memory."""
    if isinstance(path, Path):
        return path
    copy: Path = cache_directory() / "files" / digest(path) / path.name
    if not copy.exists():
        # Several processes of one run may share this cache.
        with replacing(copy, tag=os.urandom(4).hex()) as draft:
            storage, name = fsspec.url_to_fs(os.fspath(path))
            storage.get_file(name, os.fspath(draft))
    return copy


def digest(path: AnyPath) -> str:
    """Names the content of a file, or of all the files in a folder, wherever it lies.

    It rests on each file's size and CRC32C, which a bucket gives without a download.
    """
    if isinstance(path, Path):
        files = filter(Path.is_file, [path, *path.rglob("*")])
        sums = {file.relative_to(path).as_posix(): _local_sum(file) for file in files}
    else:
        storage, root = fsspec.url_to_fs(os.fspath(path))
        sums = {
            os.path.relpath(name, root): (info["size"], base64.b64decode(info["crc32c"]))
            for name, info in storage.find(root, detail=True).items()
            if not name.endswith("/")
        }
    return hashlib.sha256(repr(sorted(sums.items())).encode()).hexdigest()[:16]


def _local_sum(file: Path) -> tuple[int, bytes]:
    status = file.stat()
    return status.st_size, _checksum(file.resolve(), status.st_ctime_ns, status.st_size)


@functools.cache
def _checksum(file: Path, *_version: int) -> bytes:
    checksum = google_crc32c.Checksum()
    with file.open("rb") as stream:
        while chunk := stream.read(_CHUNK_BYTES):
            checksum.update(chunk)
    return bytes(checksum.digest())
