"""The flags of each command. Nothing heavy is imported until they have been parsed."""

import argparse
import importlib
import sys
from collections.abc import Sequence
from typing import Any

from slic_jax import __version__
from slic_jax.cli import confidence_flags, exits
from slic_jax.cli.flags import add_command, add_gin_flags, names

_GIN_PREFIX = "--gin."
_DATA_HELP = "JSON Lines, JSON, CSV, TSV or Parquet; a folder of them; or a hub data set"
_COLUMNS_HELP = "your own names for columns, as in prompt=article,reference=highlights"
_MODEL_HELP = "a hub name, a Hugging Face folder, a t5x checkpoint, a run or a stage's folder"


def main(argv: Sequence[str] | None = None) -> int:
    """Runs a command and returns its exit status."""
    arguments = list(sys.argv[1:] if argv is None else argv)
    overrides = [one.removeprefix(_GIN_PREFIX) for one in arguments if one.startswith(_GIN_PREFIX)]
    parser = _parser()
    flags = parser.parse_args([one for one in arguments if not one.startswith(_GIN_PREFIX)])
    if overrides and "gin_file" not in flags:
        parser.error(f"slic {flags.command} takes no {_GIN_PREFIX}NAME overrides")
    flags.overrides = overrides

    def command() -> None:
        importlib.import_module(f"slic_jax.cli.{flags.module}").start(flags)

    return exits.status_of(command)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="slic",
        description="Calibrate T5's sequence likelihoods to human preferences (SLiC-HF), and "
        "measure whether a model's confidence is calibrated.",
        epilog="example: slic run --gin_file=demo.gin",
    )
    parser.add_argument("--version", action="version", version=__version__)
    parser.set_defaults(module="commands")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    run = _recipe_command(
        commands,
        "run",
        "Run every stage of a recipe, resuming what is there.",
        "--gin_file=demo.gin --gin.MODEL_DIR=runs/demo --gin.NUM_CANDIDATES=4",
    )
    run.add_argument(
        "--until",
        default="evaluate",
        metavar="STAGE",
        help="stop after prepare, sft, ranker, reward, candidates, pairs or calibrate",
    )
    _add_host_flags(run)

    reproduce = _recipe_command(
        commands,
        "reproduce",
        "Run every row of a table of the paper, and write ours beside the published figures.",
        "table1 --gin_file=paper/laptop.gin --gin.MODEL_DIR=runs/paper",
        has_default=True,
    )
    reproduce.add_argument("table", type=str.lower, choices=("table1", "table4"))
    _add_host_flags(reproduce)

    plan = _recipe_command(
        commands,
        "plan",
        "Say for each stage of a recipe the mesh, memory and FLOPs, and whether it fits.",
        "--gin_file=runs/large_xxl.gin --device=v5p --devices=64",
    )
    plan.add_argument(
        "--device", required=True, help="a chip, such as v5e, v5p or h100, or its memory, as 24GiB"
    )
    plan.add_argument("--devices", required=True, type=int, help="chips, as JAX counts them")
    plan.add_argument("--json", action="store_true", help="print JSON instead of a table")

    _add_data(commands)
    _add_study(commands)

    export = add_command(
        commands,
        "export",
        "Write a model for transformers or for t5x.",
        "--model=runs/demo --output=exported --format=huggingface",
    )
    export.add_argument("--model", required=True, help=_MODEL_HELP)
    export.add_argument("--output", required=True, help="a new or empty folder")
    export.add_argument("--format", choices=("huggingface", "t5x"), default="huggingface")
    export.add_argument("--ranker", action="store_true", help="a run's ranker, not its generator")

    decode = _file_command(
        commands, "decode", "Write summaries of each prompt.", "posts", "decodes", "--num_beams=4"
    )
    for name, default, meaning in (
        ("num_samples", 1, "outputs for each prompt"),
        ("temperature", 0.0, "0 is greedy"),
        ("top_k", 0, "sample among so many tokens; 0 is all"),
        ("num_beams", 1, "above 1, use beam search"),
        ("length_penalty", 1.0, "beams score log P / length ** this"),
        ("min_new_tokens", 0, "tokens before EOS is allowed"),
        ("max_new_tokens", 64, "the length limit"),
    ):
        help_text = f"{meaning} (default: {default})"
        decode.add_argument(f"--{name}", type=type(default), default=default, help=help_text)
    score = _file_command(
        commands, "score", "Write the log-likelihood of each summary.", "posts", "scores"
    )
    rank = _file_command(
        commands, "rank", "Rank each prompt's candidates by a tournament.", "candidates", "pairs"
    )
    for command in (decode, score):
        command.add_argument(
            "--max_prompt_tokens",
            type=int,
            help="shorten longer prompts (default: as in the model's training here, if any)",
        )
    for command in (decode, rank):
        command.add_argument("--seed", type=int, default=0, help="default: 0")

    confidence_flags.add_commands(commands)
    return parser


def _add_data(commands: Any) -> None:
    purpose = "Say how a file is read, and what would be cut or dropped."
    data = add_command(
        commands, "data", purpose, "news.csv --columns=prompt=article,reference=lead"
    )
    data.set_defaults(module="data")
    add = data.add_argument
    add("file", metavar="FILE", help=_DATA_HELP)
    add("--columns", default="", help=_COLUMNS_HELP)
    add("--jsonl", action="store_true", help="only print the records, in canonical form")
    add("--model", help="whose vocabulary counts the tokens (default: the English T5's)")
    add("--max_prompt_tokens", type=int, default=512, metavar="N", help="default: 512")
    add("--max_summary_tokens", type=int, default=64, metavar="N", help="default: 64")


def _add_study(commands: Any) -> None:
    making = "--input=runs/demo --output=study --systems=reference,sft,slic_hf"
    study = add_command(commands, "study", "Have people compare systems, blind.", f"make {making}")
    actions = study.add_subparsers(dest="action", required=True, metavar="ACTION")

    make = add_command(actions, "make", "Write a page for raters, and a key to keep.", making)
    make.add_argument("--input", required=True, help="a run, a table's folder or a summaries.jsonl")
    make.add_argument("--output", required=True, help="the study's folder")
    make.add_argument(
        "--systems",
        type=names,
        default=[],
        help="two to four names, separated by commas (default: all)",
    )
    make.add_argument("--posts", type=int, default=100, help="at most so many (default: 100)")
    make.add_argument("--seed", type=int, default=0, help="picks the posts (default: 0)")

    tally = add_command(
        actions, "tally", "Turn the raters' files into tables.", "--study=study ratings-*.json"
    )
    tally.add_argument("--study", required=True, help="the study's folder")
    tally.add_argument("files", nargs="+", metavar="FILE", help="what the raters exported")


def _recipe_command(
    commands: Any, name: str, purpose: str, example: str, *, has_default: bool = False
) -> argparse.ArgumentParser:
    parser = add_command(commands, name, f"{purpose} Override with --gin.NAME=VALUE.", example)
    add_gin_flags(
        parser, "demo.gin, tldr_small.gin, smoke.gin or your own", required=not has_default
    )
    return parser


def _file_command(
    commands: Any, name: str, purpose: str, reads: str, writes: str, more: str = ""
) -> argparse.ArgumentParser:
    example = f"--model=runs/demo --input={reads}.jsonl --output={writes}.jsonl {more}"
    parser = add_command(commands, name, purpose, example)
    parser.add_argument("--model", required=True, help=_MODEL_HELP)
    parser.add_argument("--input", required=True, help=_DATA_HELP)
    parser.add_argument("--columns", default="", help=_COLUMNS_HELP)
    parser.add_argument("--output", required=True, help="JSON Lines to write")
    parser.add_argument("--dtype", choices=("float32", "bfloat16"), default="float32")
    for axis, shared in (("fsdp", "the batch and the weights"), ("model", "heads and units")):
        help_text = f"devices that share out {shared} (default: 1)"
        parser.add_argument(f"--mesh_{axis}", type=int, default=1, metavar="N", help=help_text)
    _add_host_flags(parser)
    return parser


def _add_host_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("many hosts", "Run the same command on each.")
    group.add_argument(
        "--distributed",
        action="store_true",
        help="join the other processes of a TPU slice, Slurm job or Open MPI job",
    )
    group.add_argument("--coordinator_address", metavar="HOST:PORT", help="or meet at process 0")
    group.add_argument("--process_count", type=int, metavar="N")
    group.add_argument("--process_index", type=int, metavar="I")
