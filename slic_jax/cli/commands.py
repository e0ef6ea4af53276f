"""What each command calls."""

import argparse
import dataclasses
import functools

from rich.console import Console

from slic_jax.cli.config import load_recipe
from slic_jax.decoding.interface import Decoding
from slic_jax.models.inference import Generator, load, load_ranker
from slic_jax.pipeline import single
from slic_jax.pipeline.run import run as run_recipe
from slic_jax.progress import logger
from slic_jax.reporting.terminal import render_results


def run(flags: argparse.Namespace) -> None:
    """`slic run`."""
    recipe, config = load_recipe(flags.gin_file, flags.overrides, flags.gin_search_paths)
    results = run_recipe(recipe, until=flags.until, config=config)
    logger.info("The run is in %s\n", recipe.model_dir)
    if results is not None:
        Console().print(render_results(results))


def decode(flags: argparse.Namespace) -> None:
    """`slic decode`."""
    names = {field.name for field in dataclasses.fields(Decoding)}
    decoding = Decoding(**{name: value for name, value in vars(flags).items() if name in names})
    single.decode_file(_generator(flags), flags.input, flags.output, decoding, flags.seed)


def score(flags: argparse.Namespace) -> None:
    """`slic score`."""
    single.score_file(_generator(flags), flags.input, flags.output)


def rank(flags: argparse.Namespace) -> None:
    """`slic rank`."""
    ranker = functools.partial(load_ranker, flags.model, flags.dtype)
    single.rank_file(ranker, flags.input, flags.output, flags.seed)


def _generator(flags: argparse.Namespace) -> functools.partial[Generator]:
    limit = flags.max_prompt_tokens
    return functools.partial(load, flags.model, flags.dtype, max_prompt_tokens=limit)
