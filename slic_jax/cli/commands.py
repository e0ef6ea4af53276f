"""What each command calls."""

import argparse
import dataclasses
import functools
import json

from rich.console import Console

from slic_jax import hosts
from slic_jax.cli import process
from slic_jax.cli.config import load_recipe, load_table
from slic_jax.data import inputs
from slic_jax.decoding.interface import Decoding
from slic_jax.models.checkpoint import Checkpoint
from slic_jax.models.export import export as export_model
from slic_jax.models.inference import Generator, load
from slic_jax.models.judges import load_ranker
from slic_jax.partitioning import Partitioner
from slic_jax.paths import to_path
from slic_jax.pipeline import single
from slic_jax.pipeline.evaluate import SUMMARIES_FILE
from slic_jax.pipeline.plan import plan as plan_recipe
from slic_jax.pipeline.publish import REPORT_FILE, examples
from slic_jax.pipeline.reproduce import paper_tables
from slic_jax.pipeline.reproduce import reproduce as reproduce_table
from slic_jax.pipeline.run import run as run_recipe
from slic_jax.progress import logger
from slic_jax.reporting.terminal import render_plan, render_results, render_table


def start(flags: argparse.Namespace) -> None:
    """Sets up the process, and runs the command that the flags name."""
    process.configure()
    if "distributed" in flags:
        given = flags.coordinator_address, flags.process_count, flags.process_index
        if flags.distributed or given != (None, None, None):
            process.join_hosts(*given)
    globals()[flags.command](flags)


def run(flags: argparse.Namespace) -> None:
    """`slic run`."""
    recipe, config = load_recipe(flags.gin_file, flags.overrides, flags.gin_search_paths)
    results = run_recipe(recipe, until=flags.until, config=config)
    logger.info("The run is in %s\n", recipe.model_dir)
    if results is not None and hosts.is_leader():
        folder = to_path(recipe.model_dir)
        Console().print(render_results(results, examples(folder, 3)))
        logger.info("The report is %s", folder / REPORT_FILE)


def reproduce(flags: argparse.Namespace) -> None:
    """`slic reproduce`."""
    recipes = load_table(flags.table, flags.gin_file, flags.overrides, flags.gin_search_paths)
    results = reproduce_table(flags.table, recipes)
    if hosts.is_leader():
        print(*(table.markdown() for table in paper_tables(results)), sep="\n")
    folder = to_path(recipes["sft"][0].model_dir) / flags.table
    logger.info("The tables and their report are in %s", folder)


def plan(flags: argparse.Namespace) -> None:
    """`slic plan`."""
    process.leave_accelerators_alone()
    overrides = ["MODEL_DIR=unused", *flags.overrides]
    recipe, _ = load_recipe(flags.gin_file, overrides, flags.gin_search_paths)
    planned = plan_recipe(recipe, flags.device, flags.devices)
    if flags.json:
        print(json.dumps(planned, indent=2))
    else:
        Console().print(render_plan(planned))


def study(flags: argparse.Namespace) -> None:
    """`slic study`."""
    from slic_jax.study import design, tally  # noqa: PLC0415 (matplotlib takes a second)

    if flags.action == "make":
        source, folder = to_path(flags.input), to_path(flags.output)
        file = source / SUMMARIES_FILE if source.is_dir() else source
        key = design.make_study(file, folder, flags.systems, flags.posts, flags.seed)
        logger.info(
            "Send raters %s, which has %d posts.", folder / design.PAGE_FILE, len(key.items)
        )
        logger.info("Keep %s from them: it names the systems.", folder / design.KEY_FILE)
    else:
        folder = to_path(flags.study)
        tables = tally.tally(folder, [*map(to_path, flags.files)])
        Console().print(*(render_table(tables[name]) for name in ("systems", "pairs", "agreement")))
        logger.info("The report is %s", folder / tally.REPORT_FILE)


def export(flags: argparse.Namespace) -> None:
    """`slic export`."""
    process.leave_accelerators_alone()
    checkpoint = Checkpoint.open(flags.model, "ranker" if flags.ranker else "generator")
    export_model(checkpoint, to_path(flags.output), flags.format)
    logger.info("The model is in %s", flags.output)


def decode(flags: argparse.Namespace) -> None:
    """`slic decode`."""
    names = {field.name for field in dataclasses.fields(Decoding)}
    decoding = Decoding(**{name: value for name, value in vars(flags).items() if name in names})
    single.decode_file(_generator(flags), _files(flags), decoding, flags.seed)


def score(flags: argparse.Namespace) -> None:
    """`slic score`."""
    single.score_file(_generator(flags), _files(flags))


def rank(flags: argparse.Namespace) -> None:
    """`slic rank`."""
    ranker = functools.partial(load_ranker, flags.model, flags.dtype, partitioner=_mesh(flags))
    single.rank_file(ranker, _files(flags), flags.seed)


def _generator(flags: argparse.Namespace) -> functools.partial[Generator]:
    options = {"max_prompt_tokens": flags.max_prompt_tokens, "partitioner": _mesh(flags)}
    return functools.partial(load, flags.model, flags.dtype, **options)


def _mesh(flags: argparse.Namespace) -> Partitioner:
    return Partitioner(fsdp=flags.mesh_fsdp, model=flags.mesh_model)


def _files(flags: argparse.Namespace) -> single.Files:
    return single.Files(inputs.locate(flags.input), to_path(flags.output), flags.columns)
