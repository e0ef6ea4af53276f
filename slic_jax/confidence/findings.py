"""What a study found, and the folder that keeps it."""

import contextlib
import dataclasses
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from slic_jax.errors import require
from slic_jax.files import Row, read_json, write_json, write_records, write_text
from slic_jax.paths import AnyPath, children, to_path
from slic_jax.reporting import pages
from slic_jax.reporting.figures import Plot
from slic_jax.reporting.tables import Table, write_table
from slic_jax.runs.lock import locked

FORMAT = 1
RESULTS_FILE, REPORT_FILE, ANSWERS_FILE = "results.json", "report.html", "answers.jsonl"

_TABLES, _UNPARSED_FILE = "tables", "unparsed.jsonl"
_EXTENSION = re.compile(r"\.([ct]sv|txt|jsonl?|parquet)(\.gz)?$", re.IGNORECASE)


@dataclasses.dataclass(frozen=True)
class Findings:
    """A study's figures, for programs and for people. A notebook shows its tables and plots.

    Attributes:
        study: The command that makes such findings.
        tables: By the stem of their files. The first is the main one.
        draw: Makes the plots, which takes a moment.
        answers: A row for each answer that a model gave.
        unparsed: A row for each time that it gave none. Apart, they leave `answers` measurable.
    """

    study: str
    title: str
    results: dict[str, Any] = dataclasses.field(repr=False)
    tables: dict[str, Table] = dataclasses.field(repr=False)
    draw: Callable[[], Sequence[Plot]] = dataclasses.field(repr=False)
    answers: Sequence[Row] = dataclasses.field(default=(), repr=False)
    unparsed: Sequence[Row] = dataclasses.field(default=(), repr=False)

    @property
    def json(self) -> Row:
        """The content of results.json."""
        return {"format": FORMAT, "study": self.study, "tables": list(self.tables)} | self.results

    def save(self, folder: str | AnyPath) -> None:
        """Writes results.json, report.html, answers.jsonl, and each table in three formats."""
        folder = to_path(folder)
        require_own(folder, self.study)
        if (folder / RESULTS_FILE).exists():
            for stem in {*read_json(folder / RESULTS_FILE)["tables"]} - self.tables.keys():
                for file in children(folder / _TABLES, f"{stem}.*"):
                    file.unlink()
        write_json(folder / RESULTS_FILE, self.json)
        for name, rows in ((ANSWERS_FILE, self.answers), (_UNPARSED_FILE, self.unparsed)):
            if rows:
                write_records(folder / name, rows)
            else:
                (folder / name).unlink(missing_ok=True)
        for stem, table in self.tables.items():
            write_table(folder / _TABLES, stem, table)
        write_text(folder / REPORT_FILE, [pages.findings(self.title, self._sections())])

    def _sections(self) -> list[Table | Plot]:
        main, *others = self.tables.values()
        return [main, *self.draw(), *others]

    def _repr_markdown_(self) -> str:
        return "\n".join(section.markdown() for section in self._sections())


def require_own(folder: AnyPath, study: str) -> None:
    """Refuses a folder in which saving would replace anything but such a study's own files."""
    results = folder / RESULTS_FILE
    taken = any(
        (folder / name).exists()
        for name in (RESULTS_FILE, REPORT_FILE, ANSWERS_FILE, _UNPARSED_FILE, _TABLES)
    )
    require(
        not taken or (results.exists() and read_json(results).get("study") == study),
        f"{folder} has files that `slic {study}` did not write. Choose another --output.",
    )


@contextlib.contextmanager
def claimed(folder: AnyPath, study: str) -> Iterator[None]:
    """Holds a study's folder, so that nothing is paid for twice, or for results with no place."""
    require_own(folder, study)
    with locked(folder, "--output"):
        yield


def default_folder(study: str, *names: str) -> AnyPath:
    """Under `runs/`, named after what was studied."""
    lasts = (name.rstrip("/").rpartition("/")[2] for name in names)
    stems = (re.sub(r"[^\w.-]+", "_", _EXTENSION.sub("", name)) for name in lasts)
    return to_path("runs") / study / "-".join(stem.strip(".") or "_" for stem in stems)
