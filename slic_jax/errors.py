"""Failures that the user can mend. The command line prints them without a traceback."""

import difflib
from collections.abc import Iterable


class SlicError(Exception):
    """A failure whose message says all that the user needs to know."""


class InputError(SlicError, ValueError):
    """A file, model name or setting that cannot be used."""


class DivergedError(SlicError):
    """Training met a loss or gradient that is not finite."""


class Preempted(BaseException):
    """The process was asked to stop. Like KeyboardInterrupt, it is not an error to be handled."""


def require(condition: object, message: str) -> None:
    """Raises an `InputError` with the message unless the condition holds."""
    if not condition:
        raise InputError(message)


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the known name nearest to a mistyped one, or nothing."""
    by_folded = {candidate.casefold(): candidate for candidate in sorted(known)}
    nearest = difflib.get_close_matches(name.casefold(), by_folded, n=1)
    return f" Did you mean {by_folded[nearest[0]]}?" if nearest else ""
