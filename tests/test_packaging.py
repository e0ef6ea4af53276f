"""The wheel, from which the `finished` fixture runs the smoke recipe, and each command's help."""

import argparse
import shlex
import subprocess
import sys

from slic_jax.cli.main import _parser
from tests.manual import ROOT


def files_in(folder):
    found = (path for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc")
    return {path.relative_to(folder).as_posix() for path in found}


def test_the_wheel_has_every_file_and_is_what_runs(installed, tmp_path):
    recipes = {f"gin_configs/{name}" for name in files_in(ROOT / "gin_configs")}
    assert files_in(installed / "slic_jax") == files_in(ROOT / "slic_jax") | recipes
    program = "import slic_jax.gin_configs as recipes; print(recipes.__file__)"
    env = {"PYTHONPATH": str(installed)}
    found = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, env=env)
    assert found.decode().startswith(str(installed))


def parsers(parser):
    yield parser
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for child in action.choices.values():
                yield from parsers(child)


def test_every_help_has_an_example_that_parses():
    for parser in parsers(_parser()):
        program, *words = shlex.split(parser.format_help().rpartition("example:")[2])
        flags = _parser().parse_args([word for word in words if not word.startswith("--gin.")])
        assert program == "slic"
        assert f"slic {flags.command}".startswith(" ".join(parser.prog.split()[:2]))
