"""The flags of `slic calibration`, `elicit`, `markers` and `verbalize`.

A flag that is not given is left out of the namespace, so that the library's default holds.
"""

import argparse
import json
from typing import Any

from slic_jax.cli.flags import add_command, add_gin_flags, names

_TABLE = "CSV, TSV, JSON, JSON Lines or Parquet"


def add_commands(commands: Any) -> None:
    """Adds all four."""
    for add in (_calibration, _elicit, _markers, _verbalize):
        parser = add(commands)
        parser.set_defaults(module="confidence")
        parser.add_argument("--output", metavar="DIR", help="for the report (default: in runs/)")
        parser.add_argument("--json", action="store_true", help="print JSON instead of tables")


def _command(commands: Any, name: str, purpose: str, example: str) -> argparse.ArgumentParser:
    parser = add_command(commands, name, purpose, example)
    parser.argument_default = argparse.SUPPRESS
    return parser


def _calibration(commands: Any) -> argparse.ArgumentParser:
    purpose = "Measure, plot and recalibrate the confidences in a table."
    parser = _command(commands, "calibration", purpose, "answers.csv --by=model")
    add = parser.add_argument
    add("file", metavar="FILE", help=_TABLE)
    add("--confidence", metavar="COLUMN", help="from 0 to 1, or as in 85%% (default: confidence)")
    add("--correct", metavar="COLUMN", help="1 or 0, true or false, yes or no (default: correct)")
    add("--by", metavar="COLUMNS", type=names, action="extend", help="also measure each group")
    add("--bins", type=int, help="of the ECE (default: 10)")
    add("--threshold", type=float, help="the confidence for the TPR and FPR (default: 0.5)")
    add("--target_accuracy", type=float, help="of answering only when confident (default: 0.9)")
    return parser


def _elicit(commands: Any) -> argparse.ArgumentParser:
    parser = _command(
        commands,
        "elicit",
        "Compare twelve ways to get a confidence out of a model.",
        "--model=my-model --base_url=http://localhost:8080/v1 --questions=sciq --dry-run",
    )
    add = parser.add_argument
    add(
        "--methods",
        type=names,
        help="the starts of rows' names, as in label,verb-1s (default: all)",
    )
    add("--samples", type=int, help="for each question, in the methods that sample (default: 10)")
    add("--max_tokens", type=int, help="of each reply (default: 128)")
    add_gin_flags(parser, "your own prompts and methods", required=False)
    _add_study_flags(parser, "chat")
    add = parser.add_argument_group(
        "judge", "Without one, answers are graded by aliases."
    ).add_argument
    add("--judge", metavar="MODEL", help="a model of the same endpoint; or with none, a T5")
    add("--judge_base_url", metavar="URL", help="another endpoint, for chat")
    add("--judge_api_key_env", metavar="NAME", help="the variable that holds that endpoint's key")
    return parser


def _markers(commands: Any) -> argparse.ArgumentParser:
    purpose = "Measure how hedges and boosters in a prompt change a model's accuracy."
    parser = _command(
        commands, "markers", purpose, "--model=google/flan-t5-base --questions=triviaqa"
    )
    add = parser.add_argument
    add(
        "--prefixes",
        metavar="FILE",
        help="a table of prefix and features (default: the paper's 50)",
    )
    add("--parts", type=names, help="of templates,certainty,suffixes (default: all)")
    add("--max_tokens", type=int, help="of each answer (default: 10)")
    add("--top_tokens", type=int, help="log-probabilities at each position, or 0 (default: 50)")
    add(
        "--one_token", action="store_true", help="keep only answers of one token, as the paper does"
    )
    add("--shots", type=int, help="examples in the study of suffixes (default: 8)")
    _add_study_flags(parser, "completions")

    actions = parser.add_subparsers(dest="action", metavar="count")
    count = _command(actions, "count", "Count hedges and boosters in a corpus.", "Posts.xml --json")
    count.add_argument("file", metavar="FILE", help="a Stack Exchange Posts.xml, or JSON Lines")
    count.add_argument("--json", action="store_true", help="print JSON instead of a table")
    return parser


def _verbalize(commands: Any) -> argparse.ArgumentParser:
    purpose = (
        "Teach a T5 to state its confidence on CalibratedMath. Override with --gin.NAME=VALUE."
    )
    parser = _command(commands, "verbalize", purpose, "--gin_file=verbalize_smoke.gin")
    add_gin_flags(parser, "changes to verbalize.gin, the laptop recipe", required=False)
    parser.add_argument("--export", metavar="FILE", help="only write the questions, as JSON Lines")
    _add_model_flags(parser, "completions", "run on it only the methods that train nothing")
    return parser


def _add_study_flags(parser: argparse.ArgumentParser, api: str) -> None:
    add = parser.add_argument_group("questions").add_argument
    sets = "triviaqa, sciq, truthfulqa, natural_questions, web_questions"
    add("--questions", help=f"{sets}, or a file of {_TABLE} (default: 60 that are built in)")
    add("--num_questions", type=int, default=200, metavar="N", help="at most (default: 200)")
    add("--seed", type=int, help="picks the questions, and a T5's samples (default: 0)")
    _add_model_flags(parser, api, "google/flan-t5-small by default")


def _add_model_flags(parser: argparse.ArgumentParser, api: str, meaning: str) -> None:
    add = parser.add_argument_group("model").add_argument
    add("--model", help=f"a T5, or a model of the endpoint: {meaning}")
    add("--dtype", choices=("float32", "bfloat16"), help="of a T5 (default: float32)")
    add("--cache", metavar="FILE", help="keeps the replies (default: replies.sqlite in the output)")
    add("--dry-run", "--dry_run", action="store_true", help="count the calls, and make none")

    add = parser.add_argument_group(
        "endpoint", "Any that is compatible with OpenAI's."
    ).add_argument
    add("--base_url", metavar="URL", help="such as https://api.openai.com/v1")
    add("--api", choices=("chat", "completions"), default=api, help=f"default: {api}")
    add("--api_key_env", metavar="NAME", help="the variable that holds its key")
    add("--extra_body", metavar="JSON", type=json.loads, help="more fields for each call")
    add("--concurrency", type=int, metavar="N", help="calls at once (default: 8)")
    add("--retries", type=int, metavar="N", help="of each call (default: 6)")
    add("--timeout", type=float, metavar="SECONDS", help="of each try (default: 120)")
