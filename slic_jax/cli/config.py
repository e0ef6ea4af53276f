"""Builds a recipe from gin files and overrides. Outside `cli`, nothing knows about gin."""

import ast
import importlib.resources
import itertools
import re
import sys
import tokenize
from collections.abc import Iterator, Sequence
from pathlib import Path

import gin

from slic_jax.cli import bindings
from slic_jax.cli.configurables import CONFIGURABLES
from slic_jax.errors import InputError, require, suggestion
from slic_jax.paths import AnyPath, resolved, to_path
from slic_jax.pipeline.published import ROWS, TABLES
from slic_jax.pipeline.recipe import Recipe
from slic_jax.t5.config import T5Config

SHIPPED = Path(str(importlib.resources.files("slic_jax.gin_configs"))).resolve()

_folders: list[AnyPath] = []  # Where the recipe that is being loaded looks for files.

_PATH_MACRO = re.compile(r"(_DIR|_PATH|^POSTS|^COMPARISONS)$")
_ROW_SETTINGS = ("Recipe.feedback", "Recipe.objective", "SampleRank.judge", "SlicObjective.y_ref")
_GIN_ERRORS = (ValueError, TypeError, SyntaxError, ImportError, RuntimeError, tokenize.TokenError)


def load_recipe(
    files: Sequence[str], overrides: Sequence[str] = (), search_paths: Sequence[str] = ()
) -> tuple[Recipe, str]:
    """The recipe, and the text of a gin file that makes it again.

    Files are looked for in the working directory, then in `search_paths`, then among the shipped
    ones. Whatever the user binds must take effect.
    """
    return _load_variants(Recipe, files, overrides, search_paths, [[]])[0]


def load_settings[T](
    kind: type[T],
    parts: Sequence[type],
    files: Sequence[str],
    overrides: Sequence[str],
    search_paths: Sequence[str],
) -> tuple[T, str]:
    """Like `load_recipe`, for another study's settings, which are made of these dataclasses."""
    return _load_variants(kind, files, overrides, search_paths, [[]], known=parts)[0]


def load_table(
    name: str,
    files: Sequence[str] = (),
    overrides: Sequence[str] = (),
    search_paths: Sequence[str] = (),
) -> dict[str, tuple[Recipe, str]]:
    """`load_recipe` for each row of one of the paper's tables.

    The files and overrides change the paper's settings. A row's own file comes after both.
    """
    require(name in TABLES, f"There is no table {name!r}: choose {' or '.join(TABLES)}.")
    # All the tables' rows are loaded, so that one file can hold what any of them needs.
    endings = [[f"paper/{row}.gin"] for row in ROWS]
    loaded = _load_variants(
        Recipe, ["paper/settings.gin", *files], overrides, search_paths, endings, _ROW_SETTINGS
    )
    return {row: one for row, one in zip(ROWS, loaded, strict=True) if row in TABLES[name].rows}


def _load_variants[T](
    kind: type[T],
    files: Sequence[str],
    overrides: Sequence[str],
    search_paths: Sequence[str],
    endings: Sequence[Sequence[str]],
    fixed: Sequence[str] = (),
    known: Sequence[type] = CONFIGURABLES,
) -> list[tuple[T, str]]:
    """A recipe for each list of last files. A binding need take effect in only one.

    The user may not bind what is `fixed`.
    """
    if "" not in sys.path:  # As under `python -m`, gin files can import from the working directory.
        sys.path.append("")
    _folders[:] = [Path(), *map(to_path, search_paths), SHIPPED]
    lines = "\n".join(map(_as_gin, overrides))
    stated: list[bindings.Binding] = []
    try:
        paths = [_find(name) for name in itertools.chain(files, *endings)]
        bound_in = dict(entry for path in paths for entry in _with_includes(path))
        typed = bindings.parse(lines)[0]
        stated = [*itertools.chain(*bound_in.values()), *typed]
        # The tables' rows use macros that the files before them set, even where no row follows.
        mentioning = [*bound_in, *SHIPPED.glob("paper/*.gin")]
        text = "\n".join([*(path.read_text() for path in mentioning), lines])
        loaded, effective = [], set()
        for ending in endings:
            gin.clear_config()
            _parse(paths[: len(files)], [lines, *(f"include {name!r}" for name in ending)])
            bindings.require_known_names(stated, text)
            gin.finalize()
            loaded.append((gin.get_configurable(kind)(), gin.operative_config_str()))
            effective |= bindings.effective(gin.config_str(), loaded[-1][1])

        # Much that the shipped files bind is meant to be overridden.
        own = (bound for path, bound in bound_in.items() if SHIPPED not in path.parents)
        meant = [*itertools.chain(*own), *typed]
        for binding in meant:
            require(str(binding) not in fixed, f"{binding} is what tells this table's rows apart.")
        built = "\n".join(config for _, config in loaded)
        bindings.require_effect(meant, effective, built, known)
        if any(binding.selector == T5Config.__name__ for binding in typed):
            require(
                any(model.checkpoint is None for model in loaded[0][0].models.values()),
                "T5Config has no effect here: a checkpoint brings its own architecture.",
            )
    except _GIN_ERRORS as error:
        better = bindings.misspelling(error, stated, known)
        raise InputError(better or _brief(error)) from None
    finally:
        gin.clear_config()
    return loaded


def _parse(paths: Sequence[AnyPath], lines: Sequence[str]) -> None:
    """Has gin read the files, with `_find` as its way to them.

    Its own way takes `runs/` for a Python package, and crashes if a folder of that name is on the
    import path. It has no public means to replace that.
    """
    readers = gin.config._FILE_READERS
    readers.insert(0, (lambda name: _find(name).open(), lambda _name: True))
    try:
        gin.parse_config_files_and_bindings(list(map(str, paths)), lines, finalize_config=False)
    finally:
        readers.pop(0)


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


def _find(name: str) -> AnyPath:
    given = to_path(name)
    paths = [given] if given.is_absolute() else [folder / given for folder in _folders]
    found = next((path for path in paths if path.is_file()), None)
    if found is None:
        shipped = (str(path.relative_to(SHIPPED)) for path in SHIPPED.rglob("*.gin"))
        raise InputError(f"There is no gin file {name}.{suggestion(name, shipped)}")
    return resolved(found)


def _with_includes(
    path: AnyPath, within: tuple[AnyPath, ...] = ()
) -> Iterator[tuple[AnyPath, list[bindings.Binding]]]:
    """Each file that this one includes, and then itself, with what it binds."""
    require(path not in within, f"{path} includes itself.")
    with path.open() as file:
        bound, includes = bindings.parse(file)
    for name in includes:
        yield from _with_includes(_find(name), (*within, path))
    yield path, bound


def _brief(error: Exception) -> str:
    """The first line of an error, with the scope that gin notes below it."""
    scope = re.search(r"in scope '([^']+)'", str(error))
    message = str(error).strip().splitlines()[0]
    if isinstance(error, SyntaxError) and error.filename:
        return f"{error.filename}, line {error.lineno}: {error.msg}"
    return f"{message} (In the gin scope {scope[1]}.)" if scope else message
