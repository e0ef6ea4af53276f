"""Messages, and progress bars, which show on a terminal while the package logs at INFO level."""

import contextlib
import functools
import logging
from collections.abc import Callable, Iterable, Iterator, Sequence

from rich import progress
from rich.console import Console
from rich.markup import escape

logger = logging.getLogger("slic_jax")
console = Console(stderr=True, highlight=False, markup=False, emoji=False, soft_wrap=True)


def track[T](items: Sequence[T], description: str, *, done: int = 0) -> Iterable[T]:
    """The items, under a bar that starts with so many others `done`."""
    with counting(done + len(items), description, done=done) as advance:
        for item in items:
            yield item
            advance(1)


@contextlib.contextmanager
def counting(total: int, description: str, *, done: int = 0) -> Iterator[Callable[[int], None]]:
    """A bar, and the function that moves it on by so many."""
    bar = progress.Progress(
        *progress.Progress.get_default_columns(),
        progress.MofNCompleteColumn(),
        console=console,
        transient=True,
        refresh_per_second=2,
        disable=not (console.is_terminal and logger.isEnabledFor(logging.INFO)),
    )
    with bar:
        task = bar.add_task(escape(description), total=total, completed=done)
        yield functools.partial(bar.advance, task)


def describe(values: dict[str, float]) -> str:
    """Named numbers on one line."""
    return ", ".join(f"{name} {value:.6g}" for name, value in values.items())


def log_to_console() -> None:
    """Shows the package's messages, as a command does."""
    logger.handlers = [_ConsoleHandler()]
    logger.setLevel(logging.INFO)
    logger.propagate = False


class _ConsoleHandler(logging.Handler):
    """Prints above any progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        console.print(self.format(record))
