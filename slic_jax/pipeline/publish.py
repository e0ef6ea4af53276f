"""Puts an evaluation where people look for it, with a report."""

import itertools
from collections.abc import Mapping, Sequence

from slic_jax.files import Row, read_jsonl, write_text
from slic_jax.paths import AnyPath
from slic_jax.pipeline.evaluate import RESULTS_FILE, SUMMARIES_FILE
from slic_jax.pipeline.train import CURVES_FILE
from slic_jax.reporting.tables import Table
from slic_jax.runs.directory import Folder, read_versioned, write_versioned

REPORT_FILE = "report.html"
_POSTS_IN_REPORT = 20


def publish(
    destination: AnyPath,
    evaluated: Folder,
    *,
    title: str,
    trainings: Mapping[str, Folder],
    tables: Sequence[Table] = (),
    more_results: Row | None = None,
) -> Row:
    """Writes `results.json`, `summaries.jsonl` and `report.html`, and gives the first.

    Args:
        destination: Their folder.
        evaluated: The last stage.
        title: The report's.
        trainings: The stages whose curves it shows.
        tables: Any that it opens with.
        more_results: Any further entries for `results.json`.
    """
    from slic_jax.reporting.pages import report  # noqa: PLC0415 (matplotlib takes a second)

    results = read_versioned(evaluated.path / RESULTS_FILE) | (more_results or {})
    curves = {name: read_versioned(one.path / CURVES_FILE) for name, one in trainings.items()}
    page = report(title, results, curves, examples(evaluated.path, _POSTS_IN_REPORT), tables)
    write_text(destination / REPORT_FILE, [page])
    write_text(destination / SUMMARIES_FILE, [(evaluated.path / SUMMARIES_FILE).read_text("utf-8")])
    write_versioned(destination / RESULTS_FILE, results)
    return results


def examples(folder: AnyPath, count: int) -> list[Row]:
    """The first test posts of a run or a table, with every system's summary."""
    return list(itertools.islice(read_jsonl(folder / SUMMARIES_FILE, dict), count))
