"""Builds a recipe from gin files and overrides. Outside `cli`, nothing knows about gin."""

import ast
import importlib.resources
import re
import tokenize
from collections.abc import Iterator, Sequence
from pathlib import Path

import gin

from slic_jax.cli import bindings
from slic_jax.data.features import Budget
from slic_jax.data.sources import Sources
from slic_jax.data.synthetic import Synthetic
from slic_jax.decoding.interface import Decoding
from slic_jax.errors import InputError, require, suggestion
from slic_jax.models.calibration import RankLoss, SlicObjective
from slic_jax.models.checkpoint import InitialModel
from slic_jax.partitioning import Partitioner
from slic_jax.pipeline.recipe import Recipe
from slic_jax.t5.config import T5Config
from slic_jax.training.settings import Adafactor, AdamW, Training

CONFIGURABLES = (
    Adafactor,
    AdamW,
    Budget,
    Decoding,
    InitialModel,
    Partitioner,
    RankLoss,
    Recipe,
    SlicObjective,
    Sources,
    Synthetic,
    T5Config,
    Training,
)
for _configurable in CONFIGURABLES:
    gin.register(_configurable)

SHIPPED = Path(str(importlib.resources.files("slic_jax.gin_configs")))

_PATH_MACRO = re.compile(r"(_DIR|_PATH|^POSTS|^COMPARISONS)$")
_GIN_ERRORS = (ValueError, TypeError, SyntaxError, ImportError, RuntimeError, tokenize.TokenError)


def load_recipe(
    files: Sequence[str], overrides: Sequence[str] = (), search_paths: Sequence[str] = ()
) -> tuple[Recipe, str]:
    """The recipe, and the text of a gin file that makes it again.

    Files are looked for in the working directory, then in `search_paths`, then among the shipped
    ones. Whatever the user binds must take effect, though gin itself accepts any macro or scope.
    """
    folders = [Path(), *(Path(path).expanduser() for path in search_paths), SHIPPED]
    for folder in folders[1:]:
        gin.add_config_file_search_path(str(folder))
    lines = [_as_gin(override) for override in overrides]
    own: list[bindings.Binding] = []
    gin.clear_config()
    try:
        paths = [_find(name, folders) for name in files]
        own += [binding for path in paths for binding in _own_bindings(path, folders)]
        own += [binding for line in lines for binding in bindings.parse(line)[0]]
        gin.parse_config_files_and_bindings(list(map(str, paths)), lines, finalize_config=False)
        bindings.require_known_macros(own, gin.config_str())
        gin.finalize()
        recipe = gin.get_configurable(Recipe)()
        config = gin.operative_config_str()
        bindings.require_effect(own, gin.config_str(), config)
    except _GIN_ERRORS as error:
        raise InputError(bindings.misspelling(own, CONFIGURABLES) or _brief(error)) from None
    finally:
        gin.clear_config()
    return recipe, config


def _as_gin(override: str) -> str:
    """`NAME=VALUE` as a line of gin. Text needs no quotes, and a path may look like a number."""
    name, _, value = (part.strip() for part in override.partition("="))
    require(value, f"--gin.{name} needs a value, as in --gin.{name}=VALUE.")
    try:
        literal = ast.literal_eval(value)
    except (ValueError, SyntaxError):
        is_gin = value[0] in "@%"
    else:
        is_gin = literal is None or isinstance(literal, str) or not _PATH_MACRO.search(name)
    return f"{name} = {value if is_gin else repr(value)}"


def _find(name: str, folders: Sequence[Path]) -> Path:
    paths = (folder / Path(name).expanduser() for folder in folders)
    found = next((path for path in paths if path.is_file()), None)
    if found is None:
        shipped = (str(path.relative_to(SHIPPED)) for path in SHIPPED.rglob("*.gin"))
        raise InputError(f"There is no gin file {name}.{suggestion(name, shipped)}")
    return found


def _own_bindings(path: Path, folders: Sequence[Path]) -> Iterator[bindings.Binding]:
    """What a file and those that it includes bind, leaving out the shipped files."""
    if path.resolve().is_relative_to(SHIPPED.resolve()):
        return
    with path.open() as file:
        bound, includes = bindings.parse(file)
    yield from bound
    for name in includes:
        yield from _own_bindings(_find(name, folders), folders)


def _brief(error: Exception) -> str:
    """The first line of an error, with the scope that gin notes below it."""
    scope = re.search(r"in scope '([^']+)'", str(error))
    message = str(error).strip().splitlines()[0]
    return f"{message} (In the gin scope {scope[1]}.)" if scope else message
