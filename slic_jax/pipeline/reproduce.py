"""Runs the rows of one of the paper's tables in one directory, where they share their stages."""

from collections.abc import Mapping

from slic_jax import hosts
from slic_jax.errors import require
from slic_jax.files import Row
from slic_jax.pipeline import assessment, published
from slic_jax.pipeline.evaluate import REFERENCE, RESULTS_FILE
from slic_jax.pipeline.publish import publish
from slic_jax.pipeline.recipe import Recipe
from slic_jax.pipeline.stages import Stages
from slic_jax.progress import logger
from slic_jax.reporting import results as reported
from slic_jax.reporting.tables import Cell, Estimate, Table, write_table
from slic_jax.runs.claim import claim
from slic_jax.runs.directory import Folder, read_versioned

#: A run is shrunken if anything about it is under this share of the paper's.
_FULL_SIZE = 0.9
_RATES = ("ranker_win_rate", "judge_win_rate")


def reproduce(name: str, recipes: Mapping[str, tuple[Recipe, str]]) -> Row:
    """Runs each row's (recipe, configuration), and writes the folder `name` in their directory.

    Returns the content of that folder's `results.json`, which `paper_tables` takes.
    """
    rows = {row: Stages(*recipes[row]) for row in published.TABLES[name].rows}
    first = rows["sft"]
    require(first.recipe.ranker, "The paper's tables need its ranker.")
    require(
        "larger_sft" not in rows or rows["larger_sft"].recipe.generator != first.recipe.generator,
        "Table 4 needs a second model: set LARGER_CHECKPOINT_PATH, as paper/laptop.gin does.",
    )
    with claim(first.directory.root):
        outputs = assessment.outputs(first, taken=[*rows, "untuned"])
        pairs = assessment.held_out_pairs(first)
        systems = []
        judges: dict[str, Folder] = {}
        for row, stages in rows.items():
            logger.info("row: %s", published.ROWS[row].label)
            systems.append(assessment.assess_model(stages, row, stages.final, pairs))
            judges |= assessment.accuracies(stages)
        if first.recipe.evaluate_untuned:
            untuned = first.initial["generator"]
            systems.append(assessment.assess_model(first, "untuned", untuned, pairs))
        systems += [assessment.assess_summaries(first, *output) for output in outputs.items()]
        evaluated = assessment.results(first, systems, judges)
        return hosts.on_leader(lambda: _conclude(name, rows, evaluated))


def paper_tables(results: Row) -> tuple[Table, Table]:
    """Our figures beside the published ones, and how the paper's ordering fares."""
    paper = published.TABLES[results["table"]]
    label = " (shrunken run)" if results["shrunken"] else ""
    return (
        _beside(results, f"{paper.title}{label}"),
        _ordering(results, paper, f"The paper's ordering by win rate{label}"),
    )


def _conclude(name: str, rows: Mapping[str, Stages], evaluated: Folder) -> Row:
    results = read_versioned(evaluated.path / RESULTS_FILE)
    ours = _scale(rows, results)
    smaller = {key: size for key, size in ours.items() if size < _FULL_SIZE * published.SCALE[key]}
    more = {
        "table": name,
        "shrunken": bool(smaller) or results["synthetic"],
        "below_the_papers_scale": smaller,
        "models": {row: stages.final.name for row, stages in rows.items()},
    }
    trainings = {row: stages.final for row, stages in rows.items()}
    trainings["ranker"] = rows["sft"].ranker
    if "reward" in rows:
        trainings["reward model"] = rows["reward"].reward

    tables = paper_tables(results | more)
    folder = rows["sft"].directory.root / name
    for stem, table in zip((name, "ordering"), tables, strict=True):
        write_table(folder, stem, table)
    return publish(
        folder,
        evaluated,
        title=tables[0].title,
        trainings=trainings,
        tables=tables,
        more_results=more,
    )


def _scale(rows: Mapping[str, Stages], results: Row) -> dict[str, int]:
    """What was really trained and tested, under the names of `published.SCALE`."""

    def parameters(folder: Folder) -> int:
        return int(folder.manifest["summary"]["parameters"])

    def trained_on(folder: Folder) -> int:
        return int(min(folder.manifest["summary"][key] for key in ("examples", "examples_seen")))

    main = rows["ranking"]
    sizes = {
        "generator parameters": parameters(main.sft),
        "ranker parameters": parameters(main.ranker),
        "posts for SFT": trained_on(main.sft),
        "comparisons for the ranker": trained_on(main.ranker) // 2,
        "prompts for calibration": trained_on(main.calibrate),
        "candidates": main.recipe.sampling.num_samples,
        "test posts": results["systems"]["sft"]["n"],
        "prompt tokens": main.recipe.budget.prompt,
    }
    if "larger_sft" in rows:
        sizes["larger generator parameters"] = parameters(rows["larger_sft"].sft)
        sizes["more candidates"] = rows["more_candidates"].recipe.sampling.num_samples
    return sizes


def _beside(results: Row, title: str) -> Table:
    systems = results["systems"]
    theirs = {
        name: row.figures for name, row in published.ROWS.items() if name in results["models"]
    }
    theirs[REFERENCE] = published.REFERENCE
    more = ("length_controlled_ranker_win_rate", "judge_win_rate")
    ours_alone = [key for key in more if key in reported.measures_in(systems)]

    columns = ["System"]
    for key in published.Figures._fields:
        columns += [reported.MEASURES[key], f"{reported.MEASURES[key]}, paper"]
    rows = []
    for name, system in systems.items():
        row: list[Cell] = [_label(name) if name in theirs else name]
        for key in published.Figures._fields:
            row += [Estimate.of(system, key), getattr(theirs.get(name), key, None)]
        rows.append([*row, *(Estimate.of(system, key) for key in ours_alone)])

    notes = ["The paper's figures are as reported by Zhao et al. (2023).", *reported.notes(results)]
    if smaller := results["below_the_papers_scale"]:
        sizes = (f"{size:,} {key} ({published.SCALE[key]:,.0f})" for key, size in smaller.items())
        notes.insert(0, f"Shrunken, with the paper's scale in brackets: {', '.join(sizes)}.")
    return Table(title, [*columns, *map(reported.MEASURES.__getitem__, ours_alone)], rows, notes)


def _ordering(results: Row, paper: published.PaperTable, title: str) -> Table:
    rates = [key for key in _RATES if key in results["systems"]["sft"]]
    columns = ["Better in the paper", "Worse", "Gap, paper"]
    for key in rates:
        judge = key.removesuffix("_win_rate")
        columns += [f"Gap, {judge}", f"Verdict, {judge}"]
    rows = []
    for better, worse in paper.ordering:
        first, second = (published.ROWS[name].figures.ranker_win_rate for name in (better, worse))
        row: list[Cell] = [_label(better), _label(worse), round(first - second, 2)]
        for key in rates:
            gap = reported.gain(results, better, worse, key)
            row += [gap, _verdict(gap)]
        rows.append(row)
    note = (
        "A verdict is open where the paired 95% interval holds 0. "
        "Intervals cover the choice of test posts, and not that of the seed."
    )
    return Table(title, columns, rows, [note])


def _verdict(gap: Estimate | None) -> str:
    if gap is None or gap.low <= 0 <= gap.high:
        return "open"
    return "holds" if gap.low > 0 else "reversed"


def _label(name: str) -> str:
    return "Reference" if name == REFERENCE else published.ROWS[name].label
