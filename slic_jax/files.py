"""Reading JSON Lines with errors that name the row, and writing files that appear whole."""

import dataclasses
import functools
import hashlib
import json
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import platformdirs
import pydantic

from slic_jax.errors import InputError, require

T = TypeVar("T")
Row = dict[str, Any]

#: Far above any post that a T5 can read, and low enough to refuse a file with no line breaks.
MAX_ROW_BYTES = 16 * 2**20


def cache_directory() -> Path:
    """Where compiled code and TFDS's copies of local data are kept. It is safe to delete."""
    return platformdirs.user_cache_path("slic_jax")


def read_jsonl(path: Path, parse: Callable[[Row], T]) -> Iterator[T]:
    """Parses each row that is not blank. Whatever `parse` refuses is reported with its place."""
    require(path.is_file(), f"{path}: no such file.")
    with path.open("rb") as file:
        lines = iter(functools.partial(file.readline, MAX_ROW_BYTES), b"")
        for number, line in enumerate(lines, start=1):
            if line.isspace():
                continue
            try:
                require(len(line) < MAX_ROW_BYTES, f"longer than {MAX_ROW_BYTES >> 20} MiB")
                row = json.loads(line.decode("utf-8-sig"))
                require(isinstance(row, dict), "expected one JSON object on each line")
                parsed = parse(row)
            except ValueError as error:
                raise InputError(f"{path}, row {number}: {explain(error)}.") from None
            yield parsed


def read_records(path: Path, kind: type[T]) -> list[T]:
    """Reads back what `write_records` wrote."""
    return list(read_jsonl(path, pydantic.TypeAdapter(kind).validate_python))


def write_records(path: Path, records: Iterable[Any]) -> None:
    """Writes dataclasses or dictionaries as JSON Lines."""
    rows = (one if isinstance(one, dict) else dataclasses.asdict(one) for one in records)
    write_text(path, (json.dumps(row, ensure_ascii=False) + "\n" for row in rows))


def read_json(path: Path) -> Row:
    """Reads a JSON object."""
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path}: {error}") from None


def write_json(path: Path, content: Row) -> None:
    """Writes a JSON object for people to read."""
    write_text(path, [json.dumps(content, indent=2, allow_nan=False), "\n"])


def write_text(path: Path, parts: Iterable[str]) -> None:
    """Replaces the file in one step, or not at all. It is opened before `parts` is first read."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.partial")
    try:
        with draft.open("w", encoding="utf-8") as file:
            file.writelines(parts)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def digest(path: Path) -> str:
    """A hash of the file's content."""
    status = path.stat()
    return _digest(path.resolve(), status.st_ctime_ns, status.st_size)


@functools.cache
def _digest(path: Path, *_version: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def explain(error: ValueError) -> str:
    """Why a row was refused, in a few words."""
    match error:
        case json.JSONDecodeError():
            return f"not valid JSON ({error.msg}: character {error.pos + 1})"
        case UnicodeDecodeError():
            return "not UTF-8 text"
        case pydantic.ValidationError():
            first = error.errors()[0]
            column = ".".join(map(str, first["loc"]))
            if first["type"] == "missing":
                return f"missing column {column!r} (the row has {', '.join(first['input'])})"
            return f"column {column!r}: {first['msg'].replace('Input should', 'it should')}"
    return str(error).rstrip(".")
