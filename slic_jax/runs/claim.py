"""Makes sure, before any work, that a run directory can be written, and by this run alone."""

import contextlib
import fcntl
import os
from collections.abc import Iterator
from pathlib import Path

from slic_jax import hosts
from slic_jax.errors import InputError, require
from slic_jax.paths import AnyPath
from slic_jax.progress import logger

_LOCK_FILE = ".lock"
_PROBE_FILE = ".probe"


@contextlib.contextmanager
def claim(root: AnyPath) -> Iterator[None]:
    """Makes the directory, and holds it.

    The lock is the kernel's, and so ends with the process, however that ends. A bucket has none.
    """
    probe = root / _PROBE_FILE
    with contextlib.ExitStack() as held:

        def try_a_write() -> str:
            token = os.urandom(8).hex()
            try:
                root.mkdir(parents=True, exist_ok=True)
                if isinstance(root, Path):
                    _lock(held.enter_context((root / _LOCK_FILE).open("a")).fileno(), root)
                probe.write_text(token)
            except OSError as error:
                raise InputError(f"Cannot write to {root}: {error.strerror or error}.") from None
            return token

        token = hosts.on_leader(try_a_write)
        seen = hosts.gather(probe.exists() and probe.read_text() == token)
        hosts.on_leader(probe.unlink)
        require(all(seen), f"The hosts do not share {root}. Use gs://, or a shared file system.")
        yield


def _lock(descriptor: int, root: Path) -> None:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise InputError(f"Another run is using {root}. Wait, or set another MODEL_DIR.") from None
    except OSError as error:  # Some cluster file systems are mounted without locks.
        logger.warning("lock: none on %s (%s), so start no second run there", root, error.strerror)
