"""How a command ends: its exit status, and one line that says why."""

import errno
import os
import sys
from collections.abc import Callable, Iterator

from slic_jax.errors import Preempted, SlicError

FAILED, INTERRUPTED, PREEMPTED = 1, 130, 143
PREEMPTED_MESSAGE = "slic: stopped by SIGTERM. A run goes on from here under the same command."

_NO_ROOM = [os.strerror(code) for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)]
#: The packages whose errors say what a bucket answered, and are no fault in the code.
_STORAGE_CLIENTS = ("gcsfs", "google", "aiohttp")


def status_of(command: Callable[[], None]) -> int:
    """Runs the command. Only what the user cannot mend gets a traceback."""
    try:
        command()
    except KeyboardInterrupt:
        print("slic: interrupted.", file=sys.stderr)
        return INTERRUPTED
    except Preempted:
        print(PREEMPTED_MESSAGE, file=sys.stderr)
        return PREEMPTED
    except Exception as error:
        if (message := _explain(error)) is None:
            raise
        print(f"slic: error: {message}", file=sys.stderr)
        return FAILED
    return 0


def _explain(error: Exception) -> str | None:
    # TensorStore and orbax give the system's words within errors of other kinds.
    texts = [str(cause) for cause in _causes(error)]
    if full := [words for words in _NO_ROOM if any(words in text for text in texts)]:
        return (
            f"The disk is full ({full[0]}). Nothing finished is harmed: "
            "make room, and run the same command again."
        )
    if type(error).__module__.partition(".")[0] in _STORAGE_CLIENTS:
        return f"Cloud Storage: {error}"
    if "[source locations=" in texts[0]:  # TensorStore could not read or write a checkpoint.
        return texts[0].partition(" [")[0]
    return str(error) if isinstance(error, SlicError | OSError) else None


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__
