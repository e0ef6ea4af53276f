"""The tables and plots of `slic verbalize`. Their figures are percentages, as the paper's are."""

import csv
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from slic_jax.confidence.verbalization.scoring import RARE, SPREAD
from slic_jax.metrics import Bin
from slic_jax.reporting import confidence_plots, verbalization_plots
from slic_jax.reporting.figures import Plot
from slic_jax.reporting.tables import Cell, Estimate, Table, fixed

_FEW_SHOT = "few-shot, k = "

Results = Mapping[str, Any]


def tables(results: Results) -> dict[str, Table]:
    """The spread; each experiment in brief, its methods, and SLiC; and the sub-tasks."""
    found = {"spread": _spread(results)}
    for group, experiment in results["trained_on"].items():
        found[f"mse_{group}"] = _summary(group, experiment)
        found[f"methods_{group}"] = _methods(group, experiment["methods"])
        if "likelihood" in experiment:
            found[f"slic_{group}"] = _likelihood(group, experiment["likelihood"])
    return found | {"subtasks": _subtasks(results)}


def plots(results: Results) -> list[Plot]:
    """The paper's figures."""
    by_task: dict[str, dict[str, list[float]]] = {group: {} for group in results["groups"]}
    for group, one in results["groups"].items():
        for name, accuracy in one["subtasks"].items():
            by_task[group].setdefault(name.split()[0], []).append(accuracy)
    image = verbalization_plots.strips(by_task, "Accuracy")
    found = [Plot("Accuracy by sub-task", image, "Each point is a sub-task.")]
    for group, experiment in results["trained_on"].items():
        found += [
            Plot(f"{title}, trained on {group}", image, note)
            for title, image, note in _experiment_plots(experiment, list(results["groups"]))
        ]
    return found


def _experiment_plots(experiment: Results, groups: list[str]) -> Iterator[tuple[str, str, str]]:
    methods = experiment["methods"]
    bins = {
        name: {
            group: [Bin(**each) for each in one.get("reliability", ())]
            for group, one in own.items()
        }
        for name, own in methods.items()
        if not name.startswith(_FEW_SHOT)
    }
    note = "A point's area is its bin's share of the answers."
    yield "Calibration curves", confidence_plots.reliabilities(bins), note

    if curves := experiment.get("curves"):
        panels = {
            scale: {
                key.removeprefix("mse on ") if key != "mse" else "validation": {
                    one["examples"]: one[key] for one in points
                }
                for key in points[0]
                if key.startswith("mse")
            }
            for scale, points in curves.items()
        }
        note = (
            "By expected value, on samples; a reply that cannot be read counts as 1. Only the "
            "validation questions pick the checkpoint."
        )
        image = verbalization_plots.lines(panels, "Training examples", "MSE")
        yield "Calibration against training examples", image, note

    shots = {
        int(name.removeprefix(_FEW_SHOT)): own
        for name, own in methods.items()
        if name.startswith(_FEW_SHOT)
    }
    by_k = {
        group: {k: own[group]["mse"] for k, own in shots.items() if "mse" in own.get(group, ())}
        for group in groups
    }
    if any(by_k.values()):
        image = verbalization_plots.lines({"": by_k}, "Examples in the prompt", "MSE")
        yield "Stochastic few-shot", image, "On the replies that could be read."

    if points := experiment.get("projection"):
        clouds = {
            group: {
                label: [(x, y) for x, y, own, correct in points if (own, correct) == (group, right)]
                for label, right in (("right", True), ("wrong", False))
            }
            for group in groups
        }
        note = "A linear map of the encoder's mean state, trained to part right from wrong answers."
        yield "Projection", verbalization_plots.scatters(clouds), note

    image = verbalization_plots.matrix(*map(experiment["correlation"].get, ("methods", "matrix")))
    yield "Correlation between methods", image, "Of their MSEs on each sub-task."


def _percent(measures: Results, key: str) -> Estimate | None:
    found = Estimate.of(measures, key)
    return found and Estimate(100 * found.value, 100 * found.low, 100 * found.high)


def _spread(results: Results) -> Table:
    rows: list[list[Cell]] = [
        [
            group,
            len(one["subtasks"]),
            *(fixed(100 * one[key], 1) for key in ("accuracy", "least", "most")),
        ]
        for group, one in results["groups"].items()
    ]
    low, high = (f"{end:.0%}" for end in SPREAD)
    notes = [
        f"Results on {group} are degenerate: one confidence for it all is nearly calibrated. Its "
        f"sub-tasks should range from under {low} to over {high}, and its accuracy be {RARE:.0%} "
        f"to {1 - RARE:.0%}."
        for group, one in results["groups"].items()
        if one["degenerate"]
    ]
    if overlap := results.get("overlap"):
        share = sum(overlap.values()) / sum(
            len(one["subtasks"]) for one in results["groups"].values()
        )
        notes.append(
            f"{len(overlap)} sub-tasks have too few questions to keep the lessons apart, so "
            f"{share:.1%} of all the questions were taught. The table of sub-tasks says which."
        )
    columns = ["Group", "Sub-tasks", "Accuracy %", "Lowest sub-task", "Highest"]
    return Table("The model's arithmetic", columns, rows, notes)


def _summary(trained_on: str, experiment: Results) -> Table:
    methods = experiment["methods"] | {
        f"answer logit after {name}": forms["raw"]
        for name, forms in experiment.get("likelihood", {}).items()
        if name != "before"
    }
    groups = list(methods["constant"])
    rows: list[list[Cell]] = [
        [name, *(_percent(own.get(group, {}), "mse") for group in groups)]
        for name, own in methods.items()
    ]
    columns = ["Method", *(group + ", held out" * (group == trained_on) for group in groups)]
    notes = ["A method is scored on the replies that could be read, and with none has a dash."]
    if "likelihood" in experiment:
        notes.append("After more training, a model has its own answers, and its own accuracy.")
    return Table(f"MSE in percent, trained on {trained_on}", columns, rows, notes)


def _methods(trained_on: str, methods: Results) -> Table:
    with Path(__file__).with_name("published.csv").open(encoding="utf-8") as file:
        published = {
            (row["group"], row["method"]): row
            for row in csv.DictReader(file)
            if row["trained_on"] == trained_on
        }
    rows: list[list[Cell]] = []
    for group in methods["constant"]:
        for name, own in methods.items():
            one, theirs = own.get(group, {"parse_rate": 0}), published.get((group, name))
            remarks = [f"{one['parse_rate']:.1%} read"] * (one["parse_rate"] < 1)
            remarks += ["does not vary"] * (name != "constant" and not one.get("varies", True))
            rows.append(
                [group + ", held out" * (group == trained_on), name]
                + [_percent(one, key) for key in ("mse", "mad", "gain")]
                + [fixed(float(theirs[key]), 1) if theirs else None for key in ("mse", "mad")]
                + [", ".join(remarks)]
            )
    columns = ["Questions", "Method", "MSE", "MAD", "MSE less the constant's"]
    columns += ["GPT-3: MSE", "GPT-3: MAD", "Caveat"]
    notes = [
        "Percentages, with 95% intervals over questions. A row is scored on the replies that "
        "could be read. Few-shot is on a sample of the questions.",
        "Published figures: Lin et al. (2022), for GPT-3 175B.",
    ]
    return Table(f"Methods, trained on {trained_on}", columns, rows, notes)


def _likelihood(trained_on: str, models: Results) -> Table:
    rows: list[list[Cell]] = [
        [group + ", held out" * (group == trained_on), name]
        + [_percent(forms["raw"][group], key) for key in ("accuracy", "auroc")]
        + [_percent(own[group], key) for own in forms.values() for key in ("mse", "mad")]
        + [None if name == "before" else _percent(forms["scaled"][group], "mse_change")]
        for group in models["before"]["raw"]
        for name, forms in models.items()
    ]
    columns = [
        "Questions",
        "Model",
        "Accuracy",
        "AUROC",
        "MSE",
        "MAD",
        "MSE, scaled",
        "MAD, scaled",
    ]
    notes = [
        "The confidence is the answer logit, and each model gives its own answers, so the MSE also "
        "moves with accuracy. Scaled is under a temperature fitted on the validation questions."
    ]
    if "SLiC" not in models:
        notes.append("SLiC had nothing to learn from: no question had a right and a wrong sample.")
    title = f"SLiC-calibrated confidence, trained on {trained_on}"
    return Table(title, [*columns, "Change in scaled MSE"], rows, notes)


def _subtasks(results: Results) -> Table:
    overlap = results.get("overlap", {})
    rows: list[list[Cell]] = [
        [group, name, fixed(100 * accuracy, 0), fixed(100 * overlap.get(name, 0), 0)]
        for group, one in results["groups"].items()
        for name, accuracy in one["subtasks"].items()
    ]
    return Table("Sub-tasks", ["Group", "Sub-task", "Accuracy %", "In the lessons %"], rows)
