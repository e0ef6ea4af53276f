"""Turns raters' files into the tables and the figure of SLiC-HF's human study."""

import collections
import dataclasses
import itertools
import statistics
from collections.abc import Sequence
from typing import Any

from slic_jax import metrics
from slic_jax.data.lengths import relative_length
from slic_jax.evaluation import length
from slic_jax.files import write_text
from slic_jax.paths import AnyPath
from slic_jax.reporting.pages import study_report
from slic_jax.reporting.tables import Cell, Estimate, Table, write_table
from slic_jax.study.agreement import krippendorff_alpha, squared_difference
from slic_jax.study.design import Item, Key
from slic_jax.study.ratings import Rating, read_ratings

REPORT_FILE = "study.html"


@dataclasses.dataclass(frozen=True)
class _Rated:
    """A post with its ratings. Scores are the mean over raters, and the pick is by majority."""

    item: Item
    ratings: Sequence[Rating]

    def quality(self, system: str) -> float:
        return statistics.fmean(one.quality[self.item.place(system)] for one in self.ratings)

    def factual(self, system: str) -> float:
        return 100 * statistics.fmean(one.factual[self.item.place(system)] for one in self.ratings)

    def votes(self, system: str) -> int:
        return sum(one.best == self.item.place(system) for one in self.ratings)

    def winner(self, systems: Sequence[str]) -> str | None:
        """None with no majority, or with one for a text that several systems wrote."""
        chosen = [name for name in systems if 2 * self.votes(name) > len(self.ratings)]
        return chosen[0] if len(chosen) == 1 else None

    def length(self, system: str, beside: str) -> float:
        return relative_length(self.item.summaries[system], self.item.summaries[beside])


def tally(folder: AnyPath, files: Sequence[AnyPath]) -> dict[str, Table]:
    """Writes each table, and a page with them all, into the study's folder. Gives them by name."""
    key = Key.read(folder)
    by_item = read_ratings(key, files)
    pairs = zip(key.items, by_item, strict=True)
    posts = [_Rated(item, list(ratings.values())) for item, ratings in pairs if ratings]
    done = collections.Counter(rater for ratings in by_item for rater in ratings)
    note = (
        f"{len(done)} rater(s) gave {done.total()} ratings of {len(posts)} of the study's "
        f"{len(key.items)} posts. Brackets are 95% bootstrap intervals over posts."
    )
    tables = {
        "systems": _systems(key.systems, posts, note),
        "pairs": _pairs(key.systems, posts),
        "agreement": _agreement(posts),
        "summaries": _summaries(key.systems, posts),
    }
    for stem, table in tables.items():
        write_table(folder, stem, table)
    page = study_report(list(tables.values()), _quality_by_length(key.systems, posts))
    write_text(folder / REPORT_FILE, [page])
    return tables


def _systems(systems: Sequence[str], posts: Sequence[_Rated], note: str) -> Table:
    def chosen(name: str | None) -> Estimate:
        return _mean([100 * (post.winner(systems) == name) for post in posts])

    rows: list[list[Cell]] = [
        [
            name,
            chosen(name),
            _mean([post.quality(name) for post in posts], digits=2),
            _mean([post.factual(name) for post in posts]),
            _mean([len(post.item.summaries[name].split()) for post in posts]),
        ]
        for name in systems
    ]
    rows.append(["(tie)", chosen(None), None, None, None])
    tie = "A post is a tie if no summary has a majority, or if several systems wrote that one."
    columns = ["System", "Chosen %", "Quality, 1 to 5", "Factual %", "Words"]
    return Table("Systems", columns, rows, [note, tie])


def _pairs(systems: Sequence[str], posts: Sequence[_Rated]) -> Table:
    rows = []
    for other, name in itertools.combinations(systems, 2):
        gain = _mean([post.quality(name) - post.quality(other) for post in posts], digits=2)
        decided = [post for post in posts if post.votes(name) + post.votes(other)]
        shares = [100 * one.votes(name) / (one.votes(name) + one.votes(other)) for one in decided]
        level = length.length_controlled(
            "rate", shares, [one.length(name, other) for one in decided]
        )
        preferred = _mean(shares) if shares else None
        rows.append([name, other, gain, preferred, Estimate.of(level, "rate")])
    columns = [
        "System",
        "Against",
        "Gain in quality",
        "Preferred %",
        "Preferred %, length-controlled",
    ]
    note = "Preferred is the system's share of the votes that went to either of the two."
    return Table("Pairs of systems", columns, rows, [note])


def _agreement(posts: Sequence[_Rated]) -> Table:
    def units(question: str) -> list[list[tuple[int, ...]]]:
        answers = ([getattr(one, question) for one in post.ratings] for post in posts)
        return [list(zip(*post, strict=True)) for post in answers]

    picks = [[[one.best for one in post.ratings]] for post in posts if len(post.item.shown) > 1]
    alphas = {
        "Best summary": krippendorff_alpha(picks),
        "Quality": krippendorff_alpha(units("quality"), squared_difference),
        "Factual": krippendorff_alpha(units("factual")),
    }
    rows = [[name, alpha and Estimate(*alpha, digits=2)] for name, alpha in alphas.items()]
    note = "1 is full agreement, and 0 that of chance. It needs posts that several people rated."
    return Table("Agreement between raters", ["Question", "Krippendorff's alpha"], rows, [note])


def _summaries(systems: Sequence[str], posts: Sequence[_Rated]) -> Table:
    rows: list[list[Cell]] = [
        [
            *(post.item.id, name, post.item.summaries[name], len(post.ratings), post.votes(name)),
            *(round(post.quality(name), 2), round(post.factual(name), 1)),
        ]
        for post in posts
        for name in systems
    ]
    columns = ["Post", "System", "Summary", "Raters", "Votes", "Quality", "Factual %"]
    return Table("Every summary", columns, rows)


def _quality_by_length(systems: Sequence[str], posts: Sequence[_Rated]) -> dict[str, Any]:
    measured = [post for post in posts if "reference" in post.item.summaries]
    return {
        name: length.by_bucket(
            [post.quality(name) for post in measured],
            [post.length(name, "reference") for post in measured],
            [post.item.prompt for post in measured],
        )
        for name in systems
        if measured
    }


def _mean(values: Sequence[float], digits: int = 1) -> Estimate:
    return Estimate(statistics.fmean(values), *metrics.bootstrap_interval(values), digits)
