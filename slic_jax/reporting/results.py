"""The tables that the content of a `results.json` makes."""

from collections.abc import Mapping
from typing import Any

from slic_jax.reporting.tables import Cell, Estimate, Table

Results = Mapping[str, Any]

MEASURES = {
    "words": "Words",
    "rouge1": "ROUGE-1",
    "rouge2": "ROUGE-2",
    "rougeL": "ROUGE-L",
    "ranker_win_rate": "Ranker win %",
    "length_controlled_ranker_win_rate": "Ranker win %, length-controlled",
    "similar_length_win_rate": "Ranker win %, similar length",
    "judge_win_rate": "Judge win %",
    "length_controlled_judge_win_rate": "Judge win %, length-controlled",
    "likelihood_agreement": "Likelihood agrees %",
}
_JUDGE_MEASURES = {
    "accuracy": "Accuracy %",
    "longer_wins_accuracy": "'The longer wins' %",
    "first_position_rate": "Picks the first shown %",
    "order_consistency": "Same in both orders %",
}


def measures_in(systems: Results) -> list[str]:
    """The keys of `MEASURES` that any of the systems has."""
    return [key for key in MEASURES if any(key in system for system in systems.values())]


def systems_table(results: Results) -> Table:
    """Every measure of every system."""
    systems = results["systems"]
    keys = measures_in(systems)
    rows = [
        [name, *(Estimate.of(system, key) for key in keys), system["n"], system["similar_length_n"]]
        for name, system in systems.items()
    ]
    columns = ["System", *(MEASURES[key] for key in keys), "Posts", "Posts of similar length"]
    return Table("Results", columns, rows, notes(results))


def gain(results: Results, name: str, baseline: str, key: str) -> Estimate | None:
    """A system's paired gain over another. It is stored one way round."""
    gains = results["gains_over"]
    if name in gains.get(baseline, ()):
        return Estimate.of(gains[baseline][name], key)
    loss = Estimate.of(gains[name][baseline], key)
    return None if loss is None else -loss


def gains_table(results: Results, baseline: str = "sft") -> Table:
    """Each other system's paired gain over the baseline."""
    names = [name for name in list(results["systems"])[1:] if name != baseline]
    gains = {key: [gain(results, name, baseline, key) for name in names] for key in MEASURES}
    gains = {key: column for key, column in gains.items() if any(column)}
    columns = ["System", *(MEASURES[key] for key in gains)]
    return Table(
        f"Paired gain over {baseline}", columns, list(zip(names, *gains.values(), strict=True))
    )


def judges_table(results: Results) -> Table:
    """The trained judges against the validation comparisons."""
    rows: list[list[Cell]] = [
        [name, judge["n"], *(Estimate.of(judge, key) for key in _JUDGE_MEASURES)]
        for name in ("ranker", "reward")
        if (judge := results.get(name))
    ]
    note = "The comparisons include those that picked each judge's checkpoint."
    return Table("Judges", ["Judge", "Comparisons", *_JUDGE_MEASURES.values()], rows, [note])


def notes(results: Results) -> list[str]:
    """What to keep in mind when reading the figures."""
    systems = results["systems"].values()
    found = ["Wins are against the reference. Brackets are 95% bootstrap intervals over posts."]
    if results["synthetic"]:
        found.insert(0, "This run used synthetic data, and says nothing about real summaries.")
    if results["ranker_took_part"]:
        found.append("The ranker also had a part in training, so its win rate flatters.")
    if results["judge_took_part"]:
        found.append("The judge also had a part in training, so its win rate flatters.")
    if any(
        f"length_controlled_{key}" not in one for one in systems for key in one["length_buckets"]
    ):
        found.append("Length is not controlled where nearly all summaries are longer, or shorter.")
    if len({system["n"] for system in systems}) > 1:
        found.append("Not every system has every test post: compare them by their paired gains.")
    return found
