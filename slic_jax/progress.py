"""Progress bars, which show on a terminal while the package logs at INFO level."""

import logging
from collections.abc import Iterable, Sequence
from typing import TypeVar

from rich import progress
from rich.console import Console

T = TypeVar("T")

logger = logging.getLogger("slic_jax")
console = Console(stderr=True, highlight=False, markup=False, emoji=False, soft_wrap=True)


def track(items: Sequence[T], description: str, *, done: int = 0) -> Iterable[T]:
    """The items, under a bar that starts with so many others `done`."""
    bar = progress.Progress(
        *progress.Progress.get_default_columns(),
        progress.MofNCompleteColumn(),
        console=console,
        transient=True,
        refresh_per_second=2,
        disable=not (console.is_terminal and logger.isEnabledFor(logging.INFO)),
    )
    with bar:
        task = bar.add_task(description, total=done + len(items), completed=done)
        for item in items:
            yield item
            bar.advance(task)


def describe(values: dict[str, float]) -> str:
    """Named numbers on one line."""
    return ", ".join(f"{name} {value:.6g}" for name, value in values.items())
