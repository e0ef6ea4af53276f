"""Catches gin bindings that are misspelt, or that would do nothing. Gin itself accepts both."""

import dataclasses
import re
from collections.abc import Iterable, Sequence
from typing import Any, TextIO

from gin import config_parser

from slic_jax.errors import InputError, require, suggestion


@dataclasses.dataclass(frozen=True)
class Binding:
    """`scope/selector.argument = value`, known by its left side. A macro has no argument.

    Attributes:
        reference: The `scope/name` that the value refers to with `@`, if it does.
    """

    scope: str
    selector: str
    argument: str
    reference: str = dataclasses.field(default="", compare=False)

    def __str__(self) -> str:
        name = f"{self.scope}/{self.selector}".lstrip("/")
        return f"{name}.{self.argument}" if self.argument else name


class _Reference(str):
    pass


class _KeepNames(config_parser.ParserDelegate):
    def configurable_reference(self, scoped_configurable_name: str, evaluate: bool) -> _Reference:
        del evaluate
        return _Reference(scoped_configurable_name)

    def macro(self, macro_name: str) -> None:
        del macro_name


def parse(source: str | TextIO) -> tuple[list[Binding], list[str]]:
    """What the gin text binds, and the files that it includes."""
    bindings, includes = [], []
    for one in config_parser.ConfigParser(source, _KeepNames()):
        if isinstance(one, config_parser.BindingStatement):
            reference = one.value if isinstance(one.value, _Reference) else ""
            selector = one.selector.rpartition(".")[2]
            bindings.append(Binding(one.scope, selector, one.arg_name, reference))
        elif isinstance(one, config_parser.IncludeStatement):
            includes.append(one.filename)
    return bindings, includes


def misspelling(error: Exception, bindings: Iterable[Binding], known: Sequence[Any]) -> str | None:
    """A better message for the error, if a known dataclass or one of its fields was mistyped."""
    fields_of = {kind.__name__: [one.name for one in dataclasses.fields(kind)] for kind in known}
    for binding in bindings:
        if (fields := fields_of.get(binding.selector)) and binding.argument not in fields:
            return f"There is no setting {binding}.{suggestion(binding.argument, fields)}"
        if f"matching '{binding.selector}'" in str(error):
            return f"There is no setting {binding}.{suggestion(binding.selector, fields_of)}"
    return None


def require_known_names(bindings: Iterable[Binding], text: str) -> None:
    """Refuses a macro or a scope that the configuration's text never refers to."""
    macros = set(re.findall(r"%([\w/]+)", text)) - {"gin"}
    scopes = {part for scope in re.findall(r"@([\w/]+)/", text) for part in scope.split("/")}
    for binding in bindings:
        if not binding.argument:
            name = str(binding)
            require(name in macros, f"This recipe does not use {name}.{suggestion(name, macros)}")
            continue
        for scope in filter(None, binding.scope.split("/")):
            hint = suggestion(scope, scopes)
            require(scope in scopes, f"{binding}: this recipe has no scope {scope}.{hint}")


def effective(config: str, operative: str) -> set[Binding | None]:
    """The bindings of a configuration that its recipe was built from."""
    bound = set(parse(config)[0])
    return {_source(binding, bound) for binding in parse(operative)[0]}


def require_effect(
    own: Sequence[Binding], used: set[Binding | None], operative: str, known: Sequence[Any]
) -> None:
    """Refuses a binding that no part of the recipe was built from.

    The settings of a part that a later binding replaced are let pass, so that overrides can be
    applied to a saved configuration.
    """
    replaced = {_part(one) for at, one in enumerate(own) if one.reference and one in own[at + 1 :]}
    for binding in own:
        if binding in used or (binding.scope, binding.selector) in replaced:
            continue
        hint = suggestion(str(binding), map(str, parse(operative)[0]))
        if binding.argument and all(kind.__name__ != binding.selector for kind in known):
            hint = " A plug-in with settings should be a dataclass, bound as @Name()."
        raise InputError(f"{binding} has no effect in this recipe.{hint}")


def _part(binding: Binding) -> tuple[str, str]:
    """The scope and name of what the binding refers to."""
    scope, _, name = binding.reference.rpartition("/")
    return scope or binding.scope, name.rpartition(".")[2]


def _source(binding: Binding, bound: set[Binding]) -> Binding | None:
    """The binding that gin took a value from: that with the longest matching scope."""
    scopes = binding.scope.split("/")
    for length in range(len(scopes), -1, -1):
        if (outer := dataclasses.replace(binding, scope="/".join(scopes[:length]))) in bound:
            return outer
    return None
