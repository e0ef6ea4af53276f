"""A run's results and its plan, for the terminal."""

from collections.abc import Mapping, Sequence
from typing import Any

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from slic_jax.reporting import tables
from slic_jax.reporting.results import gains_table, judges_table, systems_table

_MAX_EXCERPT = 300
#: With more, an interval goes below its figure.
_MOST_WIDE_COLUMNS = 4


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
    drawn = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for name, numeric in zip(table.columns, table.numeric, strict=True):
        drawn.add_column(Text(name), justify="right" if numeric else "left", overflow="fold")
    for row in table.rows:
        drawn.add_row(*(Text(_cell(cell, narrow=len(row) > _MOST_WIDE_COLUMNS)) for cell in row))
    return Group(Text(table.title, style="bold"), drawn, *map(Text, table.notes), "")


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
