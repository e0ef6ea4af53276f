"""Names a piece of work by everything that its result depends on."""

import dataclasses
import functools
import hashlib
import inspect
import json
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from etils import epath

from slic_jax.errors import InputError
from slic_jax.paths import digest

_PACKAGE = __name__.partition(".")[0]


def fingerprint(value: object, *, ignoring: tuple[str, ...] = ("incidental",)) -> str:
    """A short hash of settings, of the contents of files, and of the source of plug-ins.

    Dataclass fields are left out if their metadata has a key that is in `ignoring`.
    """
    text = json.dumps(describe(value, ignoring=ignoring), sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def describe(value: object, *, ignoring: tuple[str, ...] = ("incidental",)) -> Any:  # noqa: PLR0911
    """What `fingerprint` hashes, as JSON."""
    inner = functools.partial(describe, ignoring=ignoring)
    match value:
        case None | bool() | int() | float() | str():
            return value
        case bytes():
            return hashlib.sha256(value).hexdigest()
        case Path() | epath.Path():
            return digest(value)
        case list() | tuple():
            return [inner(item) for item in value]
        case Mapping():
            return {str(key): inner(item) for key, item in value.items()}
        case functools.partial():
            return inner([value.func, value.args, value.keywords])
        case _ if inspect.isfunction(value):
            function = inspect.unwrap(value)
            captured = [cell.cell_contents for cell in function.__closure__ or ()]
            return _code(function) | {"closure": inner(captured)}
        case _ if dataclasses.is_dataclass(value) and not isinstance(value, type):
            fields = dataclasses.fields(value)
            kept = [field.name for field in fields if field.metadata.keys().isdisjoint(ignoring)]
            return _code(type(value)) | {name: inner(getattr(value, name)) for name in kept}
    if isinstance(value, type):
        raise InputError(f"{value.__name__} is a class: to bind one, write @{value.__name__}().")
    raise InputError(
        f"A run cannot tell when {value!r} changes. Use a function or a dataclass of plain values."
    )


def _code(definition: Any) -> dict[str, str]:
    """A plug-in is known by its whole module, since it may call anything there."""
    described = {"__name__": definition.__qualname__}
    if definition.__module__.partition(".")[0] != _PACKAGE:
        file = getattr(sys.modules.get(definition.__module__), "__file__", None)
        if file is None or not Path(file).is_file():  # As in a notebook's cell.
            raise InputError(
                f"A run cannot tell when {definition.__qualname__} changes. Define it in a module."
            )
        described["__source__"] = digest(Path(file))
    return described
