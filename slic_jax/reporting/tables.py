"""Tables, written so that whatever text they hold stays text."""

import csv
import dataclasses
import io
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from slic_jax.files import write_text
from slic_jax.paths import AnyPath

_LATEX_NAMES = {
    "\\": "textbackslash",
    "~": "textasciitilde",
    "^": "textasciicircum",
    "<": "textless",
    ">": "textgreater",
    "|": "textbar",
}
# Braces keep a [ or * that starts a row from being read as an option of the \\ before it.
_LATEX = str.maketrans(
    {char: f"\\{name}{{}}" for char, name in _LATEX_NAMES.items()}
    | {char: f"\\{char}" for char in "&%$#_{}"}
    | {char: f"{{{char}}}" for char in "[*"}
)
_JOINERS = "\u200c\u200d"  # Invisible, and yet part of Persian words and of emoji.
_FORMULA_STARTS = ("=", "+", "-", "@")


class Estimate(NamedTuple):
    """A figure with its interval, and the decimals to show."""

    value: float
    low: float
    high: float
    digits: int = 1

    @classmethod
    def of(cls, measures: Mapping[str, Any], key: str, digits: int = 1) -> "Estimate | None":
        """The one that is stored as `key` and `key_ci`, if any is."""
        if measures.get(key) is None:
            return None
        low, high = measures[f"{key}_ci"]
        return cls(measures[key], low, high, digits)

    def __neg__(self) -> "Estimate":
        return Estimate(-self.value, -self.high, -self.low, self.digits)

    @property
    def figure(self) -> str:
        """The value."""
        return self._rounded(self.value)

    @property
    def interval(self) -> str:
        """The interval in brackets, or nothing if it has no width."""
        ends = self._rounded(self.low), self._rounded(self.high)
        return "" if ends[0] == ends[1] else f"[{', '.join(ends)}]"

    def _rounded(self, number: float) -> str:
        return f"{number:z.{self.digits}f}"


Cell = str | float | Estimate | None


def fixed(value: float | None, digits: int = 3) -> Estimate | None:
    """A figure with no interval, to be shown with so many decimals."""
    return None if value is None else Estimate(value, value, value, digits)


@dataclasses.dataclass(frozen=True)
class Table:
    """Rows of text and figures. None is a figure that is not there."""

    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    notes: Sequence[str] = ()

    @property
    def numeric(self) -> list[bool]:
        """Which columns hold no text."""
        return [not self._holds(str, at) for at in range(len(self.columns))]

    def transposed(self) -> "Table":
        """The first column as the heading, and the heading as the first column."""
        heading, *rows = zip(self.columns, *self.rows, strict=True)
        return dataclasses.replace(self, columns=list(map(show, heading)), rows=rows)

    def markdown(self) -> str:
        """A GitHub table between its title and its notes."""
        heading, *rows = (
            f"| {' | '.join(map(_markdown, row))} |" for row in (self.columns, *self.rows)
        )
        rule = "|" + "".join("--:|" if numeric else "---|" for numeric in self.numeric)
        parts = [f"**{_markdown(self.title)}**", "\n".join([heading, rule, *rows])]
        return "\n\n".join([*parts, *map(_markdown, self.notes)]) + "\n"

    _repr_markdown_ = markdown

    def csv(self) -> str:
        """An interval gets two more columns. The last holds the title, with any label in it."""
        wide = [self._holds(Estimate, at) for at in range(len(self.columns))]
        heading = []
        for name, is_wide in zip(self.columns, wide, strict=True):
            heading += [name, f"{name}, low", f"{name}, high"] if is_wide else [name]
        lines: list[list[Cell]] = [[*heading, "Table"]]
        for row in self.rows:
            line: list[Cell] = []
            for cell, is_wide in zip(row, wide, strict=True):
                line += cell[:3] if isinstance(cell, Estimate) else [cell, *[None] * 2 * is_wide]
            lines.append([*line, self.title])
        file = io.StringIO()
        csv.writer(file).writerows(map(_spreadsheet, line) for line in lines)
        return file.getvalue()

    def latex(self) -> str:
        """A float that needs the packages booktabs and adjustbox."""
        heading, *rows = (
            " & ".join(map(_latex, row)) + r" \\" for row in (self.columns, *self.rows)
        )
        alignment = "".join("r" if numeric else "l" for numeric in self.numeric)
        caption = " ".join(map(_latex, [f"{self.title}.", *self.notes]))
        lines = [
            r"\begin{table}",
            r"\centering",
            rf"\caption{{{caption}}}",
            r"\begin{adjustbox}{max width=\linewidth}",
            rf"\begin{{tabular}}{{{alignment}}}",
            *[r"\toprule", heading, r"\midrule", *rows, r"\bottomrule"],
            r"\end{tabular}",
            r"\end{adjustbox}",
            r"\end{table}",
        ]
        return "\n".join(lines) + "\n"

    def _holds(self, kind: type, column: int) -> bool:
        return any(isinstance(row[column], kind) for row in self.rows)


def write_table(folder: AnyPath, stem: str, table: Table) -> None:
    """Writes it as Markdown, CSV and LaTeX."""
    for suffix, text in (("md", table.markdown()), ("csv", table.csv()), ("tex", table.latex())):
        write_text(folder / f"{stem}.{suffix}", [text])


def show(cell: Cell) -> str:
    """The cell on one line, with no control characters."""
    match cell:
        case None:
            return "-"
        case Estimate():
            return f"{cell.figure} {cell.interval}".strip()
        case str():
            shown = (char if char.isprintable() or char in _JOINERS else " " for char in cell)
            return " ".join("".join(shown).split())
    return str(cell) if isinstance(cell, int) else f"{cell:g}"


def _markdown(cell: Cell) -> str:
    text = show(cell)
    return re.sub(r"[\\`*_~\[\]<>|&$]", r"\\\g<0>", text) if isinstance(cell, str) else text


def _latex(cell: Cell) -> str:
    text = show(cell)
    return text.translate(_LATEX) if isinstance(cell, str) else text.replace("-", "$-$")


def _spreadsheet(cell: Cell) -> Cell:
    """A spreadsheet would run text that starts like a formula, unless an apostrophe comes first."""
    if isinstance(cell, str):
        text = show(cell)
        return f"'{text}" if text.startswith(_FORMULA_STARTS) else text
    return round(cell, 4) if isinstance(cell, float) else cell
