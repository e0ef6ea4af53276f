"""What the commands' parsers have in common."""

import argparse
from typing import Any


def add_command(commands: Any, name: str, purpose: str, example: str) -> argparse.ArgumentParser:
    """A command, whose help ends with an example."""
    parser: argparse.ArgumentParser = commands.add_parser(
        name,
        help=purpose,
        description=purpose,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.epilog = f"example:\n  {parser.prog} {example}"
    return parser


def add_gin_flags(parser: argparse.ArgumentParser, files: str, *, required: bool) -> None:
    """With these, a command also takes --gin.NAME=VALUE."""
    parser.add_argument(
        "--gin_file",
        action="append",
        default=[],
        required=required,
        metavar="FILE",
        help=f"{files}; later files override earlier ones",
    )
    parser.add_argument(
        "--gin_search_paths",
        action="extend",
        type=names,
        default=[],
        metavar="DIRS",
        help="more folders to find gin files in, separated by commas",
    )


def names(text: str) -> list[str]:
    """A flag's list, with commas between."""
    return [name.strip() for name in text.split(",")]
