"""The tables and plots of `slic elicit`."""

import collections
import csv
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from slic_jax.confidence.assessment import LEAST_TO_FIT
from slic_jax.confidence.elicitation.scoring import COLUMNS
from slic_jax.files import Row
from slic_jax.metrics import Bin
from slic_jax.reporting import confidence_plots
from slic_jax.reporting.figures import Plot
from slic_jax.reporting.tables import Cell, Estimate, Table, fixed

#: The one model for which the paper has all twelve rows.
_BESIDE = "gpt-3.5-turbo"
_SOURCE = "Tian et al. (2023), on 1,000 questions or all of TruthfulQA, with a model as judge."
_EXAMPLES, _EXAMPLE_CHARACTERS = 2, 200

Results = Mapping[str, Any]


def published(questions: str | None) -> dict[str, dict[str, dict[str, float]]]:
    """The paper's figures on a set of questions, by model and method."""
    found: dict[str, dict[str, dict[str, float]]] = collections.defaultdict(dict)
    with Path(__file__).with_name("published.csv").open(encoding="utf-8") as file:
        for row in csv.DictReader(file):
            if row["questions"] == questions:
                figures = {key: float(row[key]) for key in COLUMNS if row[key]}
                found[row["model"]][row["method"]] = figures
    return dict(found)


def tables(results: Results, answers: Sequence[Row]) -> dict[str, Table]:
    """Ours beside the paper's, the unparsed replies, and the paper's other models."""
    found = {"methods": _methods(results), "unparsed": _unparsed(results, answers)}
    others: list[list[Cell]] = [
        [model, method, *(fixed(figures.get(key)) for key in COLUMNS)]
        for model, rows in results["published"].items()
        if model != _BESIDE
        for method, figures in rows.items()
    ]
    columns = ["Model", "Method", *COLUMNS.values()]
    found["published"] = Table("The paper's other models", columns, others, [_SOURCE])
    return {stem: table for stem, table in found.items() if table.rows}


def plots(results: Results) -> list[Plot]:
    """A reliability diagram for each method that has one."""
    bins = {
        f"{name} (n = {one['n']})": {"": [Bin(**each) for each in one["reliability"]]}
        for name, one in results["methods"].items()
        if "reliability" in one
    }
    note = "Before temperature scaling. A point's area is its bin's share of the answers."
    return [Plot("Reliability", confidence_plots.reliabilities(bins), note)] if bins else []


def _methods(results: Results) -> Table:
    theirs = results["published"].get(_BESIDE, {})
    columns = ["Method", "Parsed %", "Accuracy", *COLUMNS.values()]
    columns += [f"{_BESIDE}: {name}" for name in COLUMNS.values() if theirs]
    rows: list[list[Cell]] = [
        [name, fixed(100 * one["parse_rate"], 1)]
        + [
            Estimate.of(one, key, 3) if f"{key}_ci" in one else fixed(one.get(key))
            for key in ("accuracy", *COLUMNS)
        ]
        + [fixed(theirs.get(name, {}).get(key)) for key in COLUMNS if theirs]
        for name, one in results["methods"].items()
    ]
    notes = [
        f"{results['n']} questions, graded by {results['grader']}. A row is scored on those that "
        f"gave it an answer and a confidence, and needs {LEAST_TO_FIT}. Intervals are 95%.",
        "ECE-t and BS-t are the ECE and Brier score after temperature scaling. AUC is the area "
        "under accuracy against coverage, so it rises with accuracy: it is not the AUROC. "
        "Ling. 1S opt. is scored a fifth at a time, so noise alone raises its ECE more.",
    ]
    if unread := results.get("unread_verdicts"):
        notes.append(f"The judge said neither yes nor no {unread} times. Aliases decided those.")
    if theirs:
        notes.append(f"Published figures: {_SOURCE} Its entropy probably has the wrong sign.")
    return Table("Methods", columns, rows, notes)


def _unparsed(results: Results, answers: Sequence[Row]) -> Table:
    rows: list[list[Cell]] = []
    for name, one in results["methods"].items():
        texts = (text for row in answers if row["method"] == name for text in row["unparsed"])
        rows += [
            [
                name,
                f"{one['unparsed_replies']} of {one['replies']}",
                count,
                text[:_EXAMPLE_CHARACTERS].strip() or "(empty)",
            ]
            for text, count in collections.Counter(texts).most_common(_EXAMPLES)
        ]
    columns = ["Method", "Unparsed replies", "Times", "The commonest"]
    return Table(
        "Replies that were not understood", columns, rows, ["All are in the .jsonl files."]
    )
