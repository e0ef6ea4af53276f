"""What the confidence commands call. Each imports only what it needs, and only a T5 needs JAX."""

# ruff: noqa: PLC0415

import argparse
import contextlib
import dataclasses
import functools
import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.console import Console

from slic_jax.errors import require
from slic_jax.paths import AnyPath, to_path
from slic_jax.progress import log_to_console, logger
from slic_jax.reporting.tables import Table
from slic_jax.reporting.terminal import render_table

if TYPE_CHECKING:
    from slic_jax.confidence.backends.choice import Source
    from slic_jax.confidence.findings import Findings

#: How the stems start, of the tables that only the report has room for.
_NOT_PRINTED = ("templates", "published", "beliefs", "subtasks", "methods_", "slic_")


def start(flags: argparse.Namespace) -> None:
    """Runs the command that the flags name."""
    log_to_console()
    globals()[vars(flags).get("action") or flags.command](vars(flags))


def calibration(flags: dict[str, Any]) -> None:
    """`slic calibration`."""
    from slic_jax.confidence import assessment, findings, predictions
    from slic_jax.data import inputs

    path, name = inputs.locate(flags["file"]), to_path(flags["file"]).name
    folder = _folder(flags, name)
    is_saved = "output" in flags or "json" not in flags
    if is_saved:
        findings.require_own(folder, "calibration")
    found = assessment.assess(
        *predictions.read_predictions(path, **_given(flags, ("confidence", "correct", "by"))),
        title=f"Calibration: {name}",
        **_given(flags, ("bins", "threshold", "target_accuracy")),
    )
    _publish(found, folder if is_saved else None, flags)


def elicit(flags: dict[str, Any]) -> None:
    """`slic elicit`."""
    from slic_jax.confidence.elicitation.study import Elicitation

    study = Elicitation()
    if flags["gin_file"] or flags["overrides"]:
        from slic_jax.cli.confidence_config import load_elicitation

        study = load_elicitation(flags["gin_file"], flags["overrides"], flags["gin_search_paths"])
    study = dataclasses.replace(study, **_given(flags, ("samples", "max_tokens")))
    _run_on_questions(study.only(flags["methods"]) if "methods" in flags else study, flags)


def markers(flags: dict[str, Any]) -> None:
    """`slic markers`."""
    from slic_jax.confidence.markers.prefixes import read_prefixes
    from slic_jax.confidence.markers.study import Markers

    if "prefixes" in flags:
        flags["prefixes"] = read_prefixes(to_path(flags["prefixes"]))
    _run_on_questions(
        Markers(**_given(flags, (one.name for one in dataclasses.fields(Markers)))), flags
    )


def verbalize(flags: dict[str, Any]) -> None:
    """`slic verbalize`."""
    from slic_jax.cli import confidence_config, process
    from slic_jax.confidence.verbalization import study
    from slic_jax.files import write_records

    process.configure()
    is_asked = "model" in flags or "base_url" in flags
    for name in sorted(flags.keys() & {"output", "cache", "dry_run", "dtype"}):
        require(is_asked, f"--{name} is for a --model. To train one, set MODEL_DIR and the like.")
    gin_flags = flags["gin_file"], flags["overrides"], flags["gin_search_paths"]
    recipe, config = confidence_config.load_verbalization(*gin_flags)
    if "export" in flags:
        path = to_path(flags["export"])
        require(not path.exists(), f"{path} is there already.")
        write_records(path, problems := recipe.math.problems())
        logger.info("Wrote %d questions to %s", len(problems), path)
    elif is_asked:
        _run(functools.partial(study.ask, recipe), _source(flags), "calibrated_math", flags)
    else:
        _show(study.run(recipe, config), to_path(recipe.model_dir), flags)


def count(flags: dict[str, Any]) -> None:
    """`slic markers count`."""
    from slic_jax.confidence.markers import corpus

    counts = corpus.count_markers(to_path(flags["file"]))
    _print(counts, [corpus.table(counts)], flags)


def _source(flags: dict[str, Any]) -> "Source":
    from slic_jax.confidence.backends.choice import Source

    require("model" in flags or "base_url" not in flags, "An endpoint needs a --model.")
    return Source(**_given(flags, (one.name for one in dataclasses.fields(Source))))


def _run_on_questions(study: Callable[..., "Findings"], flags: dict[str, Any]) -> None:
    from slic_jax.confidence.questions import BUILT_IN, load_questions

    source = _source(flags)
    questions = load_questions(
        flags.get("questions", BUILT_IN), flags["num_questions"], source.seed
    )
    _run(lambda model, *judge: study(model, questions, *judge), source, questions.name, flags)


def _run(
    study: Callable[..., "Findings"], source: "Source", subject: str, flags: dict[str, Any]
) -> None:
    from slic_jax.confidence import findings
    from slic_jax.confidence.backends.cache import CACHE_FILE, ReplyCache
    from slic_jax.confidence.backends.model import LanguageModel

    folder = _folder(flags, source.model, subject)
    path = to_path(flags.get("cache", folder / CACHE_FILE))
    require(isinstance(path, Path), "The replies cannot be kept in a bucket. Give a local --cache.")

    dry_run = "dry_run" in flags
    backends = [one.backend() for one in (source, *_judges(source, flags))]
    with contextlib.nullcontext() if dry_run else findings.claimed(folder, flags["command"]):
        cache = ReplyCache(None if dry_run and not path.exists() else Path(path))
        models = [LanguageModel(one, cache, dry_run) for one in backends]
        found = study(*models)
        calls = {
            role: {"name": one.backend.name, "calls": len(one.calls), "cached": len(one.cached)}
            for role, one in zip(("model", "judge"), models, strict=False)
        }
        if dry_run:
            columns = ["", "Name", "Calls, at most", "In the cache"]
            rows: list[list[Any]] = [[role, *one.values()] for role, one in calls.items()]
            note = "Some calls depend on earlier replies. Retries are not counted."
            _print(calls, [Table("A dry run", columns, rows, [note])], flags)
        else:
            for one in calls.values():
                logger.info("%(name)s: %(calls)d calls, and %(cached)d replies from the cache", one)
            _publish(found, folder, flags)


def _judges(source: "Source", flags: dict[str, Any]) -> list["Source"]:
    """The judge, if there is one. At another endpoint, it gets nothing that is this one's."""
    elsewhere = _given(flags, ("judge_base_url", "judge_api_key_env"))
    if "judge" not in flags:
        require(not elsewhere, "Name the judge's model with --judge.")
        return []
    require(
        "judge_base_url" in flags or not elsewhere,
        "--judge_api_key_env needs the --judge_base_url that the key is for.",
    )
    changes: dict[str, Any] = {"model": flags["judge"]}
    if "judge_base_url" in flags:
        changes |= {"api": "chat", "api_key_env": None, "extra_body": {}}
    changes |= {name.removeprefix("judge_"): value for name, value in elsewhere.items()}
    return [dataclasses.replace(source, **changes)]


def _given(flags: dict[str, Any], names: Iterable[str]) -> dict[str, Any]:
    return {name: flags[name] for name in names if name in flags}


def _folder(flags: dict[str, Any], *names: str) -> AnyPath:
    from slic_jax.confidence.findings import default_folder

    return (
        to_path(flags["output"]) if "output" in flags else default_folder(flags["command"], *names)
    )


def _publish(found: "Findings", folder: AnyPath | None, flags: dict[str, Any]) -> None:
    if folder is not None:
        found.save(folder)
    _show(found, folder, flags)


def _show(found: "Findings", folder: AnyPath | None, flags: dict[str, Any]) -> None:
    from slic_jax.confidence.findings import REPORT_FILE

    printed = [one for stem, one in found.tables.items() if not stem.startswith(_NOT_PRINTED)]
    _print(found.json, printed, flags)
    if folder is not None:
        logger.info("The report is %s", folder / REPORT_FILE)


def _print(results: dict[str, Any], tables: Iterable[Table], flags: dict[str, Any]) -> None:
    if "json" in flags:
        print(json.dumps(results, indent=2, allow_nan=False))
    else:
        Console().print(*map(render_table, tables))
