"""A run's results and its plan, for the terminal."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from rich import box
from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, Group, RenderableType
from rich.table import Table
from rich.text import Text

from slic_jax.reporting import tables
from slic_jax.reporting.results import gains_table, judges_table, systems_table

_MAX_EXCERPT = 300
#: With more, an interval goes below its figure.
_MOST_WIDE_COLUMNS = 4
_LEAST_TEXT, _GAP = 16, 3


def render_results(
    results: Mapping[str, Any], examples: Sequence[Mapping[str, Any]]
) -> RenderableType:
    """A few summaries side by side, and the tables."""
    shown = judges_table(results), gains_table(results), systems_table(results)
    return Group(
        *(_example({"post": one["prompt"]} | one["summaries"]) for one in examples),
        *(render_table(table.transposed()) for table in shown if table.rows),
    )


def render_table(table: tables.Table) -> RenderableType:
    """Its title, its rows and its notes. As `Text`, no cell can restyle the terminal."""
    return Group(Text(table.title, style="bold"), _Fitted(table), *map(Text, table.notes), "")


@dataclasses.dataclass(frozen=True)
class _Fitted:
    """A table in as many parts as keep its figures whole. Each part has the first column."""

    table: tables.Table

    def __rich_console__(self, _: Console, options: ConsoleOptions) -> Iterator[Table]:
        table, narrow = self.table, len(self.table.columns) > _MOST_WIDE_COLUMNS
        rows = [[_cell(cell, narrow=narrow) for cell in row] for row in table.rows]
        widths = [
            _least_width(name, [row[at] for row in rows], numeric=table.numeric[at])
            for at, name in enumerate(table.columns)
        ]
        parts = [[0]]
        for at in range(1, len(widths)):
            needed = sum(widths[one] + _GAP for one in (*parts[-1], at))
            if needed > options.max_width and len(parts[-1]) > 1:
                parts.append([0])
            parts[-1].append(at)

        for part in parts:
            drawn = Table(box=box.SIMPLE_HEAD, pad_edge=False)
            for at in part:
                heading = Text(table.columns[at])
                if table.numeric[at]:
                    drawn.add_column(heading, justify="right", overflow="fold", width=widths[at])
                else:
                    drawn.add_column(heading, overflow="fold")
            for row in rows:
                drawn.add_row(*(Text(row[at]) for at in part))
            yield drawn


def _least_width(heading: str, cells: Sequence[str], *, numeric: bool) -> int:
    """Room for a heading's words, and for whole figures or the start of a text."""
    longest = max((cell_len(line) for cell in cells for line in cell.splitlines()), default=1)
    words = (min(cell_len(word), _LEAST_TEXT) for word in heading.split())
    return max([longest if numeric else min(longest, _LEAST_TEXT), *words])


def render_plan(plan: Mapping[str, Any]) -> RenderableType:
    """A row for each stage, and what would mend any that does not fit."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for heading in ("Stage", "data, fsdp, model", "Weights", "Peak", "Fits", "TFLOP", "for each"):
        numeric = heading in ("Weights", "Peak", "TFLOP")
        table.add_column(heading, justify="right" if numeric else "left")
    for name, stage in plan["stages"].items():
        table.add_row(
            name,
            ", ".join(map(str, stage["mesh"].values())),
            f"{stage['state_bytes'] / 2**30:.2f}",
            f"{stage['peak_bytes'] / 2**30:.2f}",
            "yes" if stage["fits"] else "NO",
            f"{stage['flops'] / 1e12:.3g}",
            stage["per"],
        )
    models = (f"{role} {count / 1e6:,.1f}M" for role, count in plan["parameters"].items())
    heading = (
        f"{plan['devices']} x {plan['device']}, with {plan['device_bytes'] / 2**30:.0f} GiB each. "
        f"Parameters: {', '.join(models)}."
    )
    notes = [
        "Memory is GiB on each device; in training, Weights has gradients and optimiser state.",
        "These are estimates for prompts and summaries that fill their budgets.",
        *plan["notes"],
    ]
    return Group(Text(heading), table, Text("\n".join(notes)))


def _cell(cell: tables.Cell, *, narrow: bool) -> str:
    if narrow and isinstance(cell, tables.Estimate):
        return f"{cell.figure}\n{cell.interval}".strip()
    return tables.show(cell)


def _example(texts: Mapping[str, str]) -> Table:
    table = Table(box=None, show_header=False, pad_edge=False)
    table.add_column(style="bold", no_wrap=True)
    for name, text in texts.items():
        excerpt = Text(tables.show(text))
        excerpt.truncate(_MAX_EXCERPT, overflow="ellipsis")
        table.add_row(Text(name), excerpt)
    table.add_row()
    return table
