"""Finds the data that a user names, as a file, a folder or a hub data set, and reads its rows."""

import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from slic_jax.data import hub, layouts
from slic_jax.data.records import Split
from slic_jax.data.sheets import column_key, read_rows
from slic_jax.errors import InputError, require
from slic_jax.files import FORMATS, Row, at_row, format_of
from slic_jax.paths import AnyPath, children, to_path

#: A CSV file's header is the first row that has one of these.
PROMPT_COLUMNS = ("prompt", "post", "info")

_MAPPED = ("id", "prompt", "reference", "chosen", "rejected", "candidates", "split")
_HUB_NAME = re.compile(r"(\w[\w.-]*)(/\w[\w.-]*)+")
_NOT_DATA = ("dataset_info.json", "dataset_infos.json", "dataset_dict.json", "state.json")


def locate(name: str) -> AnyPath:
    """The file or folder; or the hub's data set, unless the name is more like a mistyped path."""
    path = to_path(name)
    if path.exists():
        return path
    found = _HUB_NAME.fullmatch(name)
    if not found or Path(found[1]).exists() or format_of(path) in (*FORMATS, "txt"):
        raise InputError(f"{path}: no such file.")
    return hub.dataset_folder(name)


def data_files(path: AnyPath) -> list[tuple[AnyPath, Split | None]]:
    """The file itself; or those of a folder, each with the split that its name gives, if any."""
    if not path.is_dir():
        return [(path, None)]
    found = list(_walk(path, ()))
    require(found, f"{path} has no files of {', '.join(FORMATS)}.")
    parts = sorted(
        {"/".join(one for one in names[:-1] if not _split_in(one)) for _, names in found}
    )
    require(len(parts) == 1, f"{path} has data in several folders. Name one of {parts[:10]}.")
    files = [(file, _split_in("/".join(names))) for file, names in found]
    for file, split in files:
        require(split or not any(one for _, one in files), f"{file} names no split, as others do.")
    return files


def read[T](
    path: AnyPath,
    parse: Callable[[Row], T],
    columns: str = "",
    keys: Sequence[str] = PROMPT_COLUMNS,
) -> Iterator[T]:
    """Parses each row. Whatever `parse` refuses is reported with its place.

    Args:
        path: What `locate` gave.
        parse: Takes a row.
        columns: The file's own names for columns, as in `prompt=article,reference=highlights`.
        keys: Columns by any of which a header is known.
    """
    mapping = _mapping(columns)
    needed = [[name] for name in mapping.values()] or [list(keys)]
    for file, split in data_files(path):
        for number, row in read_rows(file, needed):
            if all(cell is None for cell in row.values()):
                continue
            with at_row(file, number):
                renamed = _renamed(row, mapping) if mapping else row
                is_split = split is None or layouts.parse_split(renamed)
                parsed = parse(renamed if is_split else _replacing(renamed, {"split": split}))
            yield parsed


def _walk(folder: AnyPath, names: tuple[str, ...]) -> Iterator[tuple[AnyPath, tuple[str, ...]]]:
    for child in children(folder, "[!._]*"):
        if child.is_dir():
            yield from _walk(child, (*names, child.name))
        elif format_of(child) in FORMATS and child.name not in _NOT_DATA:
            yield child, (*names, child.name)


def _split_in(name: str) -> Split | None:
    words = re.findall(r"valid[12]\b|[a-z]+", name.casefold())
    return next((layouts.SPLITS[word] for word in words if word in layouts.SPLITS), None)


def _mapping(columns: str) -> dict[str, str]:
    mapping = {}
    for pair in filter(str.strip, columns.split(",")):
        ours, _, theirs = (part.strip() for part in pair.partition("="))
        require(
            ours.lower() in _MAPPED and theirs,
            f"{pair!r} should be NAME=YOUR_COLUMN, with a NAME among {', '.join(_MAPPED)}.",
        )
        mapping[ours.lower()] = theirs
    return mapping


def _renamed(row: Row, mapping: dict[str, str]) -> Row:
    cells = {column_key(name): cell for name, cell in row.items()}
    for theirs in mapping.values():
        if column_key(theirs) not in cells:
            raise InputError(f"missing column {theirs!r} (the row has {', '.join(row)})")
    return _replacing(row, {ours: cells[column_key(theirs)] for ours, theirs in mapping.items()})


def _replacing(row: Row, cells: Row) -> Row:
    return {name: cell for name, cell in row.items() if column_key(name) not in cells} | cells
