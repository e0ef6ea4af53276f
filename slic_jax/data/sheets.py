"""Tables as people save them: CSV with any separator, JSON, JSON Lines, Parquet, and gzip."""

import ast
import codecs
import collections
import contextlib
import csv
import io
import itertools
import json
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, Literal

import pandas as pd
from pyarrow import parquet

from slic_jax.errors import InputError, require, suggestion
from slic_jax.files import Row, explain, format_of, numbered_jsonl, opened
from slic_jax.paths import AnyPath

#: Once unpacked. The whole TL;DR release takes under 1 GiB.
MAX_BYTES = 4 * 2**30

_SEPARATORS = ",;\t|"
#: The header is looked for in so many rows, within so many characters.
_FIRST_ROWS, _FIRST_CHARACTERS = 30, 2**16
_UNREAD_FORMATS = ("xls", "xlsx", "ods", "zip", "7z", "arrow")
_ROWS_AT_ONCE = 1024
_SAVED_AS_TEXT = re.compile(
    r"""\[\s*(['"\d[{-].*|(True|False|true|false)\b.*)?\]|\{\s*['"].*\}""", re.DOTALL
)
_QUOTED = re.compile(r"""'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*\"""")

#: For each column that is needed, the names that it may have.
Needed = Sequence[Sequence[str]]


def column_key(name: object) -> str:
    """A column's name, whatever its case and its way of joining words."""
    return re.sub(r"[\s_-]+", "_", str(name).strip()).casefold()


def require_size(source: object, size: int) -> None:
    """Refuses a file or a data set of more bytes than any real one has."""
    require(size <= MAX_BYTES, f"{source} is past the limit of {MAX_BYTES >> 30} GiB.")


def read_sheet(path: AnyPath, needed: Needed, optional: Collection[str] = ()) -> pd.DataFrame:
    """The named columns, under their `column_key`, of the rows that are not empty.

    The index has the row numbers that an editor or a spreadsheet shows. The cells of a CSV file
    stay text, so that `None` and `NA` are not taken for missing ones.
    """
    with _explained(path):
        frame = _frame(path, needed)
    require(len(frame), f"{path}: there are no rows.")

    keys = [column_key(name) for name in frame.columns]
    _require_columns(path, list(map(str, frame.columns)), needed)
    wanted = set(map(column_key, itertools.chain(*needed, optional)))
    _require_distinct(path, [key for key in keys if key in wanted])
    return frame.set_axis(keys, axis=1)[[key for key in keys if key in wanted]]


def read_rows(path: AnyPath, needed: Needed) -> Iterator[tuple[int, Row]]:
    """The same rows, whole and one at a time, with their numbers. `needed` finds a CSV's header."""
    with _explained(path):
        match _format(path):
            case "lines":
                yield from numbered_jsonl(path)
            case "array":
                yield from _array(path)
            case "parquet":
                batches = _parquet(path).iter_batches(_ROWS_AT_ONCE)
                yield from enumerate((row for one in batches for row in one.to_pylist()), start=1)
            case _:
                frame = _separated(path, needed)
                _require_distinct(path, [name for name in frame.columns if name.strip()])
                for number, *cells in frame.itertuples(name=None):
                    texts = (cell.replace("\r\n", "\n") for cell in cells)
                    yield number, dict(zip(frame.columns, texts, strict=True))


def saved_value(cell: Any, column: str) -> Any:
    """A list or a record that was saved as JSON or as Python; any other cell as it is."""
    if not (isinstance(cell, str) and _SAVED_AS_TEXT.fullmatch(text := cell.strip())):
        return cell
    with contextlib.suppress(ValueError):
        return json.loads(text)
    try:
        # NumPy prints a list with no commas, whose texts Python would run together.
        if re.match(r"""\[\s*['"]""", text):
            return list(map(ast.literal_eval, _QUOTED.findall(text)))
        return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError):
        raise ValueError(f"{column} looks like a list or a record, but cannot be read") from None


@contextlib.contextmanager
def _explained(path: AnyPath) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except UnicodeDecodeError:
        # The readers decode in pieces, and so do not know the place.
        text = _content(path).decode(errors="replace")
        row = text.count("\n", 0, text.find("\ufffd")) + 1
        raise InputError(f"{path}, row {row}: not UTF-8 text. Save the file as UTF-8.") from None
    except ValueError as error:
        raise InputError(f"{path}: {explain(error)}.") from None


def _format(path: AnyPath) -> Literal["lines", "array", "parquet", "separated"]:
    """By its name; or, since shards have all sorts of names, by an opening brace."""
    kind = format_of(path)
    require(kind not in _UNREAD_FORMATS, f"{path}: .{kind} is not read. Save the table as CSV.")
    with opened(path) as file:
        start = file.read(_FIRST_CHARACTERS).removeprefix(codecs.BOM_UTF8).lstrip()
        file.seek(MAX_BYTES)
        require_size(path, MAX_BYTES + len(file.read(1)))
    if kind == "parquet":
        return "parquet"
    if kind in ("json", "jsonl", "ndjson"):
        return "array" if start.startswith(b"[") else "lines"
    return "lines" if start.startswith(b"{") and kind not in ("csv", "tsv") else "separated"


def _frame(path: AnyPath, needed: Needed) -> pd.DataFrame:
    match _format(path):
        case "parquet":
            frame = _parquet(path).read().to_pandas()
            frame = frame.reset_index(drop=frame.index.names == [None])
            return frame.set_axis(range(1, len(frame) + 1))
        case "separated":
            return _separated(path, needed)
        case kind:
            numbered = _array(path) if kind == "array" else numbered_jsonl(path)
            rows = {number: row for number, row in numbered if row}
            return pd.DataFrame(list(rows.values()), index=list(rows), dtype=object)


def _content(path: AnyPath) -> bytes:
    with opened(path) as file:
        return file.read()


def _parquet(path: AnyPath) -> parquet.ParquetFile:
    file = parquet.ParquetFile(io.BytesIO(_content(path)))
    groups = map(file.metadata.row_group, range(file.num_row_groups))
    require_size(path, sum(group.total_byte_size for group in groups))
    return file


def _array(path: AnyPath) -> Iterator[tuple[int, Row]]:
    for number, row in enumerate(json.loads(_content(path)), start=1):
        require(isinstance(row, dict), f"{path}, row {number}: expected a JSON object.")
        yield number, row


def _separated(path: AnyPath, needed: Needed) -> pd.DataFrame:
    content = _content(path)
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
    return [choices for choices in needed if keys.isdisjoint(map(column_key, choices))]


def _require_distinct(path: AnyPath, names: Iterable[str]) -> None:
    for name, count in collections.Counter(names).items():
        require(count == 1, f"{path}: {count} columns are named {name!r}.")


def _require_columns(path: AnyPath, names: Sequence[str], needed: Needed) -> None:
    for choices in _missing(names, needed):
        found = ", ".join(repr(name[:40]) for name in names[:20])
        raise InputError(
            f"{path}: there is no column {' or '.join(map(repr, choices))}, among {found}."
            + suggestion(choices[0], names)
        )
