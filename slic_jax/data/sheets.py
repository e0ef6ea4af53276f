"""Tables as people save them: CSV with any separator, JSON, JSON Lines, Parquet, and gzip."""

import collections
import csv
import io
import itertools
import json
import re
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import pandas as pd

from slic_jax.errors import InputError, require, suggestion
from slic_jax.files import explain, format_of, numbered_jsonl, opened
from slic_jax.paths import AnyPath

#: Once unpacked. Ten million confidences, each with its question, take less.
MAX_BYTES = 2 * 2**30

_SEPARATORS = ",;\t|"
#: The header is looked for in so many rows, within so many characters.
_FIRST_ROWS, _FIRST_CHARACTERS = 30, 2**16
_UNREAD_FORMATS = ("xls", "xlsx", "ods", "zip", "7z")

#: For each column that is needed, the names that it may have.
Needed = Sequence[Sequence[str]]


def column_key(name: object) -> str:
    """A column's name, whatever its case and its way of joining words."""
    return re.sub(r"[\s_-]+", "_", str(name).strip()).casefold()


def read_sheet(path: AnyPath, needed: Needed, optional: Collection[str] = ()) -> pd.DataFrame:
    """The named columns, under their `column_key`, of the rows that are not empty.

    The index has the row numbers that an editor or a spreadsheet shows. The cells of a CSV file
    stay text, so that `None` and `NA` are not taken for missing ones.
    """
    needed = [[column_key(name) for name in names] for names in needed]
    try:
        frame = _frame(path, needed)
    except InputError:
        raise
    except UnicodeDecodeError:
        # The readers decode in pieces, and so do not know the place.
        text = _content(path).decode(errors="replace")
        row = text.count("\n", 0, text.find("\ufffd")) + 1
        raise InputError(f"{path}, row {row}: not UTF-8 text. Save the file as UTF-8.") from None
    except ValueError as error:
        raise InputError(f"{path}: {explain(error)}.") from None
    require(len(frame), f"{path}: there are no rows.")

    keys = [column_key(name) for name in frame.columns]
    _require_columns(path, list(map(str, frame.columns)), needed)
    wanted = {*itertools.chain(*needed), *map(column_key, optional)}
    for key, count in collections.Counter(keys).items():
        require(count == 1 or key not in wanted, f"{path}: {count} columns are named {key!r}.")
    return frame.set_axis(keys, axis=1)[[key for key in keys if key in wanted]]


def _frame(path: AnyPath, needed: Needed) -> pd.DataFrame:
    kind = format_of(path)
    require(kind not in _UNREAD_FORMATS, f"{path}: .{kind} is not read. Save the table as CSV.")
    content = _content(path)
    if kind == "parquet":
        frame = pd.read_parquet(io.BytesIO(content))
        frame = frame.reset_index(drop=frame.index.names == [None])
        return frame.set_axis(range(1, len(frame) + 1))
    if kind not in ("json", "jsonl", "ndjson"):
        return _separated(path, content, needed)
    if re.match(rb"(\xef\xbb\xbf)?\s*\[", content):
        return _records(path, enumerate(json.loads(content), start=1))
    return _records(path, numbered_jsonl(path))


def _content(path: AnyPath) -> bytes:
    too_large = f"{path} is past the limit of {MAX_BYTES >> 30} GiB."
    with opened(path) as file:
        require(file.seek(MAX_BYTES) < MAX_BYTES or not file.read(1), too_large)
        file.seek(0)
        return file.read()


def _records(path: AnyPath, numbered: Iterable[tuple[int, Any]]) -> pd.DataFrame:
    rows = {number: row for number, row in numbered if row != {}}
    for number, row in rows.items():
        if not isinstance(row, dict):
            raise InputError(f"{path}, row {number}: expected a JSON object.")
    return pd.DataFrame(list(rows.values()), index=list(rows), dtype=object)


def _separated(path: AnyPath, content: bytes, needed: Needed) -> pd.DataFrame:
    above, separator, header = _header(path, content, needed)
    try:
        cells = pd.read_csv(
            io.BytesIO(content),
            sep=separator,
            header=None,
            skiprows=above,
            skip_blank_lines=False,
            skipinitialspace=True,
            dtype=str,
            na_filter=False,
            encoding="utf-8-sig",
        )
    except pd.errors.ParserError as error:
        if wide := re.search(r"in line (\d+), saw (\d+)", str(error)):
            raise InputError(
                f"{path}, row {wide[1]}: it has {wide[2]} cells, and the header {len(header)}. "
                f"Text or a number with {separator!r} in it needs quotes."
            ) from None
        raise InputError(f"{path}: {str(error).rpartition('error: ')[2].strip()}.") from None
    cells = cells.set_axis(range(above + 1, above + 1 + len(cells))).set_axis(header, axis=1)[1:]
    if separator == "\t" and b'"' in content:  # Many programs write such files with no quoting.
        swallowed = cells.apply(lambda column: column.str.contains(r"\t.*\n|\n.*\t")).any(axis=1)
        for row in cells.index[swallowed][:1]:
            raise InputError(f"{path}, row {row}: a cell opens a quote, and takes in the next row.")
    filled = cells.apply(lambda column: column.str.strip() != "").any(axis=1)
    return cells[filled] if len(cells) else cells


def _header(path: AnyPath, content: bytes, needed: Needed) -> tuple[int, str, list[str]]:
    """The first row that names the needed columns: its place, its separator and its cells."""
    text = io.TextIOWrapper(io.BytesIO(content), "utf-8-sig", newline="").read(_FIRST_CHARACTERS)
    candidates = []
    for separator in _SEPARATORS:
        rows = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
        candidates += [
            (above, separator, row) for above, row in enumerate(itertools.islice(rows, _FIRST_ROWS))
        ]
    require(text.strip(), f"{path}: there are no rows.")

    def fit(candidate: tuple[int, str, list[str]]) -> tuple[int, bool, int]:
        above, _, row = candidate
        return -len(_missing(row, needed)), sum(map(bool, row)) > 1, -above

    best = max(candidates, key=fit)
    _require_columns(path, best[2], needed)
    return best


def _missing(names: Iterable[str], needed: Needed) -> Needed:
    keys = set(map(column_key, names))
    return [choices for choices in needed if keys.isdisjoint(choices)]


def _require_columns(path: AnyPath, names: Sequence[str], needed: Needed) -> None:
    for choices in _missing(names, needed):
        found = ", ".join(repr(name[:40]) for name in names[:20])
        raise InputError(
            f"{path}: there is no column {' or '.join(map(repr, choices))}, among {found}."
            + suggestion(choices[0], names)
        )
