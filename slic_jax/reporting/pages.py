"""Self-contained HTML pages. Their templates escape every value, and load nothing from outside."""

from collections.abc import Mapping, Sequence
from typing import Any

import jinja2

from slic_jax.data.lengths import BUCKETS
from slic_jax.reporting import plots
from slic_jax.reporting import results as reported
from slic_jax.reporting.figures import Plot
from slic_jax.reporting.tables import Estimate, Table, show

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("slic_jax.reporting"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters["show"] = show
_TEMPLATES.tests["estimate"] = lambda cell: isinstance(cell, Estimate)
_TEMPLATES.tests["plot"] = lambda section: isinstance(section, Plot)
_TEMPLATES.globals["few"] = plots.FEW


def report(
    title: str,
    results: reported.Results,
    curves: Mapping[str, Mapping[str, Any]],
    posts: Sequence[Mapping[str, Any]],
    tables: Sequence[Table] = (),
) -> str:
    """A run's or a table's `report.html`, which opens with any `tables`."""
    systems = dict(list(results["systems"].items())[1:])
    lengths = {
        reported.MEASURES[key]: {name: one["length_buckets"][key] for name, one in systems.items()}
        for key in results["systems"]["reference"]["length_buckets"]
    }
    ranker = results.get("ranker")
    return _TEMPLATES.get_template("report.html").render(
        title=title,
        synthetic=results["synthetic"],
        tables=[*tables, reported.systems_table(results)],
        gains=[reported.gains_table(results, name) for name in systems if len(systems) > 1],
        lengths={
            name: plots.by_length(found, BUCKETS, name, (0, 100)) for name, found in lengths.items()
        },
        judges=reported.judges_table(results),
        ranker=ranker,
        reliability=ranker and plots.reliability(ranker["reliability"], lowest=0.5),
        curves={
            name: plots.curves(one["train"], one["validation"]) for name, one in curves.items()
        },
        posts=posts,
    )


def findings(title: str, sections: Sequence[Table | Plot]) -> str:
    """A page of tables and plots, each under its title."""
    return _TEMPLATES.get_template("findings.html").render(title=title, sections=sections)


def rating_page(study: Mapping[str, Any]) -> str:
    """The page on which people rate summaries. It holds what it is given, and nothing else."""
    return _TEMPLATES.get_template("rating.html").render(title="Rate summaries", study=study)


def study_report(tables: Sequence[Table], quality: Mapping[str, Mapping[str, Any]]) -> str:
    """A study's tables, and each system's `quality` by relative length."""
    plot = plots.by_length(quality, BUCKETS, "Mean quality", (1, 5)) if quality else None
    return _TEMPLATES.get_template("study.html").render(
        title="Human study", tables=tables, plot=plot
    )
