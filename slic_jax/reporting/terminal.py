"""A run's results and its plan, for the terminal."""

from collections.abc import Mapping
from typing import Any

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

_MEASURES = {
    "words": "Words",
    "rouge1": "ROUGE-1",
    "rouge2": "ROUGE-2",
    "rougeL": "ROUGE-L",
    "ranker_win_rate": "Ranker win %",
    "similar_length_win_rate": "at similar length",
    "judge_win_rate": "Judge win %",
}
_MAX_EXCERPT = 300


def render_results(results: Mapping[str, Any]) -> RenderableType:
    """The table, what to keep in mind when reading it, and a few summaries side by side."""
    ranker = results["ranker"]
    notes = [
        "Wins are against the reference. Brackets are 95% bootstrap intervals over posts.",
        f"Ranker accuracy: {_estimate(ranker, 'accuracy')} on {ranker['n']} validation "
        "comparisons, among them those that picked its checkpoint.",
        f"'The longer summary wins': {_estimate(ranker, 'longer_wins_accuracy')}.",
        "The ranker also made the pairs and picked the checkpoint, so its win rate flatters.",
    ]
    if results["synthetic"]:
        notes.append("This run used synthetic data, and says nothing about real summaries.")
    examples = [_example(example) for example in results["examples"]]
    return Group(*examples, _table(results["systems"]), Text("\n".join(notes)))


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


def _table(systems: Mapping[str, Mapping[str, Any]]) -> Table:
    table = Table("", box=box.SIMPLE_HEAD, pad_edge=False)
    for name in systems:
        table.add_column(name, justify="right")
    for key, label in _MEASURES.items():
        if any(key in system for system in systems.values()):
            table.add_row(label, *(_estimate(system, key, "\n") for system in systems.values()))
    counts = (f"{system['similar_length_n']} of {system['n']}" for system in systems.values())
    table.add_row("Similar in length", *counts)
    return table


def _estimate(measures: Mapping[str, Any], key: str, gap: str = " ") -> str:
    if key not in measures:
        return "-"
    low, high = measures[f"{key}_ci"]
    return f"{measures[key]:.1f}" + ("" if low == high else f"{gap}[{low:.1f}, {high:.1f}]")


def _example(texts: Mapping[str, str]) -> Table:
    table = Table(box=None, show_header=False, pad_edge=False)
    table.add_column(style="bold", no_wrap=True)
    for name, text in texts.items():
        # As `Text`, and without control characters, a post cannot restyle the terminal.
        excerpt = Text(" ".join("".join(c if c.isprintable() else " " for c in text).split()))
        excerpt.truncate(_MAX_EXCERPT, overflow="ellipsis")
        table.add_row(name, excerpt)
    table.add_row()
    return table
