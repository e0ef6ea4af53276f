"""Reading JSON Lines with errors that name the row, and writing files that appear whole."""

import contextlib
import dataclasses
import functools
import gzip
import io
import json
import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import pydantic

from slic_jax.errors import InputError, require
from slic_jax.paths import AnyPath, local_copy, replacing

Row = dict[str, Any]

#: Far above any post that a T5 can read, and low enough to refuse a file with no line breaks.
MAX_ROW_BYTES = 16 * 2**20
#: The extensions by which a data file is known in a folder.
FORMATS = ("jsonl", "ndjson", "json", "csv", "tsv", "parquet")


@contextlib.contextmanager
def opened(path: AnyPath) -> Iterator[io.BufferedIOBase]:
    """The file's bytes, unpacked if its name ends in `.gz`."""
    require(path.is_file(), f"{path}: no such file.")
    local = local_copy(path)
    try:
        with gzip.open(local) if path.suffix.lower() == ".gz" else local.open("rb") as file:
            yield file
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path}: cannot be unpacked ({error}).") from None


def format_of(path: AnyPath) -> str:
    """The name's extension, in small letters, before any `.gz`."""
    return path.name.lower().removesuffix(".gz").rpartition(".")[2]


@contextlib.contextmanager
def at_row(path: AnyPath, number: object) -> Iterator[None]:
    """Reports whatever is refused within it with its place."""
    try:
        yield
    except ValueError as error:
        raise InputError(f"{path}, row {number}: {explain(error)}.") from None


def numbered_jsonl(path: AnyPath) -> Iterator[tuple[int, Row]]:
    """Each row that is not blank, with the number of its line."""
    with opened(path) as file:
        lines = iter(functools.partial(file.readline, MAX_ROW_BYTES), b"")
        for number, line in enumerate(lines, start=1):
            if line.isspace():
                continue
            with at_row(path, number):
                require(len(line) < MAX_ROW_BYTES, f"longer than {MAX_ROW_BYTES >> 20} MiB")
                row = json.loads(line.decode("utf-8-sig"))
                require(isinstance(row, dict), "expected one JSON object on each line")
            yield number, row


def read_jsonl[T](path: AnyPath, parse: Callable[[Row], T]) -> Iterator[T]:
    """Parses each row that is not blank. Whatever `parse` refuses is reported with its place."""
    for number, row in numbered_jsonl(path):
        with at_row(path, number):
            parsed = parse(row)
        yield parsed


def read_records[T](path: AnyPath, kind: type[T]) -> list[T]:
    """Reads back what `write_records` wrote."""
    return list(read_jsonl(path, pydantic.TypeAdapter(kind).validate_python))


def write_records(path: AnyPath, records: Iterable[Any]) -> None:
    """Writes dataclasses or dictionaries as JSON Lines."""
    rows = (one if isinstance(one, dict) else dataclasses.asdict(one) for one in records)
    write_text(path, (json.dumps(row, ensure_ascii=False) + "\n" for row in rows))


def read_json(path: AnyPath) -> Row:
    """Reads a JSON object."""
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"Cannot read {path}: {error}") from None


def write_json(path: AnyPath, content: Row) -> None:
    """Writes a JSON object for people to read."""
    write_text(path, [json.dumps(content, indent=2, allow_nan=False), "\n"])


def write_text(path: AnyPath, parts: Iterable[str]) -> None:
    """Replaces the file in one step, or not at all."""
    with replacing(path) as draft, draft.open("wb") as file:
        file.writelines(part.encode() for part in parts)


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
