"""Catches gin bindings that are misspelt, or that would do nothing."""

import dataclasses
import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TextIO

from gin import config_parser

from slic_jax.errors import InputError, require, suggestion


class Binding(NamedTuple):
    """The left side of `scope/selector.argument = value`. A macro has no argument."""

    scope: str
    selector: str
    argument: str

    def __str__(self) -> str:
        name = f"{self.scope}/{self.selector}".lstrip("/")
        return f"{name}.{self.argument}" if self.argument else name


class _IgnoreValues(config_parser.ParserDelegate):
    def configurable_reference(self, scoped_configurable_name: str, evaluate: bool) -> None:
        del scoped_configurable_name, evaluate

    def macro(self, macro_name: str) -> None:
        del macro_name


def parse(source: str | TextIO) -> tuple[list[Binding], list[str]]:
    """What the gin text binds, and the files that it includes."""
    statements = list(config_parser.ConfigParser(source, _IgnoreValues()))
    bound = [one for one in statements if isinstance(one, config_parser.BindingStatement)]
    included = [one for one in statements if isinstance(one, config_parser.IncludeStatement)]
    return (
        [Binding(one.scope, one.selector.rpartition(".")[2], one.arg_name) for one in bound],
        [one.filename for one in included],
    )


def misspelling(own: Iterable[Binding], configurables: Sequence[Any]) -> str | None:
    """A message about the first binding of a field that one of these dataclasses lacks."""
    fields_of = {
        kind.__name__: [field.name for field in dataclasses.fields(kind)] for kind in configurables
    }
    for binding in own:
        if (fields := fields_of.get(binding.selector)) and binding.argument not in fields:
            return f"There is no setting {binding}.{suggestion(binding.argument, fields)}"
    return None


def require_known_macros(own: Iterable[Binding], config: str) -> None:
    """Refuses a macro that nothing refers to, before its being unset is blamed on the right one."""
    used = set(re.findall(r"%([\w/]+)", config))
    for binding in own:
        require(
            binding.argument or str(binding) in used,
            f"This recipe does not use {binding}.{suggestion(str(binding), used - {'gin'})}",
        )


def require_effect(own: Iterable[Binding], config: str, operative_config: str) -> None:
    """Refuses a binding that no part of the recipe was built from."""
    bound, operative = set(parse(config)[0]), parse(operative_config)[0]
    effective = {_source(binding, bound) for binding in operative}
    for binding in own:
        if binding not in effective:
            hint = suggestion(str(binding), map(str, operative))
            raise InputError(f"{binding} has no effect in this recipe.{hint}")


def _source(binding: Binding, bound: set[Binding]) -> Binding | None:
    """The binding that gin took a value from: that with the longest matching scope."""
    scopes = binding.scope.split("/")
    outward = (binding._replace(scope="/".join(scopes[:n])) for n in range(len(scopes), -1, -1))
    return next((candidate for candidate in outward if candidate in bound), None)
