"""Makes sure, before any work, that a run directory can be written, and by this run alone."""

import contextlib
import os
from collections.abc import Iterator

from slic_jax import hosts
from slic_jax.errors import InputError, require
from slic_jax.paths import AnyPath
from slic_jax.runs.lock import locked

_PROBE_FILE = ".probe"


@contextlib.contextmanager
def claim(root: AnyPath) -> Iterator[None]:
    """Makes the directory, and holds it."""
    probe = root / _PROBE_FILE
    with contextlib.ExitStack() as held:

        def try_a_write() -> str:
            token = os.urandom(8).hex()
            try:
                held.enter_context(locked(root, "MODEL_DIR"))
                probe.write_text(token)
            except OSError as error:
                raise InputError(f"Cannot write to {root}: {error.strerror or error}.") from None
            return token

        token = hosts.on_leader(try_a_write)
        seen = hosts.gather(probe.exists() and probe.read_text() == token)
        hosts.on_leader(probe.unlink)
        require(all(seen), f"The hosts do not share {root}. Use gs://, or a shared file system.")
        yield
