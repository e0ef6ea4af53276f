"""The flags of each command. Nothing heavy is imported until they have been parsed."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from slic_jax import __version__
from slic_jax.errors import SlicError

_GIN_PREFIX = "--gin."
_INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    """Runs a command and returns its exit status."""
    arguments = list(sys.argv[1:] if argv is None else argv)
    overrides = [one.removeprefix(_GIN_PREFIX) for one in arguments if one.startswith(_GIN_PREFIX)]
    parser = _parser()
    flags = parser.parse_args([one for one in arguments if not one.startswith(_GIN_PREFIX)])
    if overrides and flags.command != "run":
        parser.error(f"slic {flags.command} takes no {_GIN_PREFIX}NAME overrides")
    flags.overrides = overrides

    try:
        from slic_jax.cli import commands, process  # noqa: PLC0415

        process.configure()
        getattr(commands, flags.command)(flags)
    except (SlicError, OSError) as error:
        print(f"slic: error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("slic: interrupted.", file=sys.stderr)
        return _INTERRUPTED
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="slic",
        description="Calibrate T5's sequence likelihoods to human preferences (SLiC-HF).",
        epilog="example: slic run --gin_file=demo.gin",
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    run = _command(
        commands,
        "run",
        "Run every stage of a recipe, resuming what is there. Override with --gin.NAME=VALUE.",
        "--gin_file=demo.gin --gin.MODEL_DIR=runs/demo --gin.NUM_CANDIDATES=4",
    )
    run.add_argument(
        "--gin_file",
        action="append",
        required=True,
        metavar="FILE",
        help="demo.gin, tldr_small.gin, smoke.gin or your own; later files override earlier ones",
    )
    run.add_argument(
        "--gin_search_paths",
        action="extend",
        type=lambda paths: paths.split(","),
        default=[],
        metavar="DIRS",
        help="more folders to find gin files in, separated by commas",
    )
    run.add_argument(
        "--until",
        default="evaluate",
        metavar="STAGE",
        help="stop after prepare, sft, ranker, candidates, pairs or calibrate",
    )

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
    return parser


def _command(commands: Any, name: str, purpose: str, example: str) -> argparse.ArgumentParser:
    parser: argparse.ArgumentParser = commands.add_parser(
        name,
        help=purpose,
        description=purpose,
        epilog=f"example:\n  slic {name} {example}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    return parser


def _file_command(
    commands: Any, name: str, purpose: str, reads: str, writes: str, more: str = ""
) -> argparse.ArgumentParser:
    example = f"--model=runs/demo --input={reads}.jsonl --output={writes}.jsonl {more}"
    parser = _command(commands, name, purpose, example)
    parser.add_argument(
        "--model",
        required=True,
        help="a hub name, a Hugging Face folder, a run or a stage's folder",
    )
    parser.add_argument("--input", required=True, type=Path, help="JSON Lines to read")
    parser.add_argument("--output", required=True, type=Path, help="JSON Lines to write")
    parser.add_argument("--dtype", choices=("float32", "bfloat16"), default="float32")
    return parser
