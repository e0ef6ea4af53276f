"""Keeps a second process out of a folder."""

import contextlib
import fcntl
from collections.abc import Iterator
from pathlib import Path

from slic_jax.errors import InputError
from slic_jax.paths import AnyPath
from slic_jax.progress import logger

_LOCK_FILE = ".lock"


@contextlib.contextmanager
def locked(root: AnyPath, setting: str) -> Iterator[None]:
    """Makes the folder that the setting names, and holds it.

    The lock is the kernel's, and so ends with the process, however that ends. A bucket has none.
    """
    root.mkdir(parents=True, exist_ok=True)
    if not isinstance(root, Path):
        yield
        return
    with (root / _LOCK_FILE).open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            advice = f"Wait, or set another {setting}."
            raise InputError(f"Another run is using {root}. {advice}") from None
        except OSError as error:  # Some cluster file systems are mounted without locks.
            cause = error.strerror
            logger.warning("lock: none on %s (%s), so start no second run there", root, cause)
        yield
