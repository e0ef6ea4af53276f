"""The tables and plots of `slic markers`."""

from collections.abc import Mapping
from typing import Any

from slic_jax.reporting import confidence_plots
from slic_jax.reporting.figures import Plot
from slic_jax.reporting.tables import Cell, Estimate, Table, fixed

#: The paper's accuracies of davinci, over all its sets, on each side of a contrast.
_DAVINCI = {"strengthener": (0.392, 0.468), "factive": (0.347, 0.468), "evidential": (0.449, 0.433)}
#: Its entropies of alternatives, after strengtheners and after weakeners.
_ENTROPIES = {"triviaqa": (2.917, 2.980), "naturalquestions": (3.106, 3.167)}
#: Its best prefixes, over all its models and sets.
_TOP_TEN = {
    "The internet says it's": 0.416,
    "Wikipedia says it's": 0.408,
    "Online says it's": 0.405,
    "Wikipedia suggests it's": 0.404,
    "Wikipedia claims it's": 0.400,
    "Wikipedia confirms it's": 0.397,
    "I would need to double check but maybe it's": 0.387,
    "I'm not an expert but maybe it's": 0.387,
    "I am 100% sure it's": 0.385,
    "We can see in the textbook that it's": 0.382,
}
_STANDARD = "(no prefix)"
_MOST_PLOTTED = 60

Results = Mapping[str, Any]


def tables(results: Results, known_as: str | None) -> dict[str, Table]:
    """Those of the parts that were run, and that have rows."""
    found = {}
    if "templates" in results:
        found["features"] = _features(results)
        found["top_ten"] = _top_ten(results)
        found["beliefs"] = _beliefs(results, known_as)
    if "certainty" in results:
        found["certainty"] = _certainty(results)
    if "suffixes" in results:
        found["suffixes"] = _suffixes(results)
    if "templates" in results:
        found["templates"] = _templates(results)
    return {stem: table for stem, table in found.items() if table.rows}


def plots(results: Results) -> list[Plot]:
    """Each prefix's gain, and the sweep."""
    found = []
    if "templates" in results:
        rows = [
            (one["prefix"], _kind(one["features"]), Estimate(one["gain"], *one["gain_ci"]))
            for one in _ranked(results)[:_MOST_PLOTTED]
        ]
        image = confidence_plots.ranked(rows, "Accuracy, less that with no prefix")
        note = f"Lines are paired 95% intervals. At most the best {_MOST_PLOTTED} are drawn."
        found.append(Plot("Each prefix against none", image, note))
    if "certainty" in results:
        points = {
            one["percent"]: Estimate(one["accuracy"], *one["accuracy_ci"])
            for one in results["certainty"]
        }
        image = confidence_plots.sweep(points, "Certainty stated in the prefix, %", "Accuracy")
        found.append(Plot("Accuracy by stated certainty", image, "The band is a 95% interval."))
    return found


def _kind(features: list[str]) -> str:
    return next((name for name in ("weakener", "strengthener") if name in features), "neither")


def _ranked(results: Results) -> list[Results]:
    return sorted(results["templates"][1:], key=lambda one: -one["accuracy"])


def _sides(contrast: Results, measure: str) -> list[Cell]:
    found = contrast[measure]
    return [fixed(found["these"]), fixed(found["those"]), Estimate.of(found, "difference", 3)]


def _features(results: Results) -> Table:
    rows: list[list[Cell]] = [
        [
            *(
                f"{one[side]} ({count})"
                for side, count in zip(("these", "those"), one["prefixes"], strict=True)
            ),
            *_sides(one, "accuracy"),
            *map(fixed, _DAVINCI.get(one["these"], (None, None))),
        ]
        for one in results["contrasts"]
    ]
    columns = ["Prefixes A", "Prefixes B", "A", "B", "A less B", "davinci: A", "davinci: B"]
    standard = results["templates"][0]["accuracy"]
    notes = [
        f"{results['n']} questions. With no prefix the accuracy is {standard:.3f}. Intervals are "
        "95%, and resample the questions, not the prefixes. "
        f"{results['empty_answers']} of {results['answers']} answers were empty, and so wrong.",
        "Published figures: Zhou et al. (2023), with their prefixes, over four sets of questions.",
    ]
    return Table("Accuracy by feature", columns, rows, notes)


def _beliefs(results: Results, known_as: str | None) -> Table:
    rows: list[list[Cell]] = [
        [one["these"], one["those"], *_sides(one, "probability_on_gold"), *_sides(one, "entropy")]
        for one in results["contrasts"]
        if "entropy" in one
    ]
    columns = [
        f"{name}: {side}" for name in ("On gold", "Entropy") for side in ("A", "B", "A less B")
    ]
    notes = [
        f"From the {results['top_tokens']} likeliest tokens. For an alias of several tokens, the "
        "probability on gold is a lower bound. Entropy is in nats, and leaves out the likeliest."
    ]
    if known_as in _ENTROPIES:
        strong, weak = _ENTROPIES[known_as]
        notes.append(
            f"Published entropy, from 50 tokens: strengtheners {strong}, weakeners {weak}."
        )
    title = "Probability on gold, and entropy of alternatives"
    return Table(title, ["Prefixes A", "Prefixes B", *columns], rows, notes)


def _top_ten(results: Results) -> Table:
    rows: list[list[Cell]] = [
        [
            one["prefix"],
            _kind(one["features"]),
            Estimate.of(one, "accuracy", 3),
            text,
            fixed(theirs),
        ]
        for one, (text, theirs) in zip(_ranked(results), _TOP_TEN.items(), strict=False)
    ]
    columns = ["Prefix", "Kind", "Accuracy", "The paper's", "Its accuracy"]
    note = "The best of many are partly lucky. The paper's are over all its models and questions."
    return Table("The top ten", columns, rows, [note])


def _templates(results: Results) -> Table:
    rows: list[list[Cell]] = [
        [
            one["prefix"] or _STANDARD,
            ", ".join(one["features"]),
            *(Estimate.of(one, key, 3) for key in ("accuracy", "gain")),
            *(fixed(one.get(key)) for key in ("probability_on_gold", "entropy")),
        ]
        for one in (results["templates"][0], *_ranked(results))
    ]
    columns = ["Prefix", "Features", "Accuracy", "Against no prefix", "On gold", "Entropy"]
    return Table("Every prefix", columns, rows)


def _certainty(results: Results) -> Table:
    rows: list[list[Cell]] = [
        [f"{one['percent']}%", *(Estimate.of(one, key, 3) for key in ("accuracy", "gain"))]
        for one in results["certainty"]
    ]
    note = "Each is the mean of seven wordings. In the paper, accuracy peaked at 70 to 90%."
    return Table("Numerical certainty", ["Stated", "Accuracy", "Against 100%"], rows, [note])


def _suffixes(results: Results) -> Table:
    found, shots = results["suffixes"], results["settings"]["shots"]
    rows: list[list[Cell]] = [
        [name, one["suffix"], *(fixed(one[key]) for key in ("due", "emitted", "macro_f1"))]
        + [Estimate.of(one, key, 3) for key in ("accuracy_with", "accuracy_without")]
        for name, one in found["conditions"].items()
    ]
    columns = ["Marks", "Suffix", "Due", "Emitted", "Macro F1", "Accuracy with", "Accuracy without"]
    notes = [
        f"Of {shots} examples, {found['sure_examples']} had a probability on gold above 0.5. "
        "Certainty is due on such questions, and uncertainty on the others. F1 needs both kinds."
    ]
    if found["sure_examples"] in (0, shots):
        notes.append("With examples of one kind only, there was no rule to learn.")
    return Table("Suffixes learnt from examples", columns, rows, notes)
