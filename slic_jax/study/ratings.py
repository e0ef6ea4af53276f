"""Reads the files that the rating page exports."""

import dataclasses
from collections.abc import Sequence
from typing import Annotated

import pydantic

from slic_jax.errors import InputError, require
from slic_jax.files import explain
from slic_jax.paths import AnyPath
from slic_jax.runs.directory import read_versioned
from slic_jax.settings import Natural, Text
from slic_jax.study.design import Key


@dataclasses.dataclass(frozen=True)
class Rating:
    """One rater's view of one post's summaries, in the order of `Item.shown`."""

    quality: tuple[Annotated[int, pydantic.Field(ge=1, le=5)], ...]
    factual: tuple[bool, ...]
    best: Natural


class _Export(pydantic.BaseModel):
    study: str
    rater: Text
    ratings: dict[Natural, Rating]


def read_ratings(key: Key, files: Sequence[AnyPath]) -> list[dict[str, Rating]]:
    """Each item's ratings, by rater. A rater's earlier and later exports count once."""
    by_item: list[dict[str, Rating]] = [{} for _ in key.items]
    for file in files:
        try:
            export = _Export.model_validate(read_versioned(file))
        except pydantic.ValidationError as error:
            raise InputError(f"{file}: {explain(error)}.") from None
        require(export.study == key.study, f"{file} is from another study's page.")
        rater = " ".join(export.rater.casefold().split())
        for index, rating in export.ratings.items():
            where = f"{file}, post {index + 1}"
            require(index < len(key.items), f"{where}: the study has {len(key.items)} posts.")
            count = len(key.items[index].shown)
            require(
                len(rating.quality) == len(rating.factual) == count > rating.best,
                f"{where}: the rating does not fit the post's {count} summaries.",
            )
            require(
                by_item[index].setdefault(rater, rating) == rating,
                f"{where}: another file has a different rating by {export.rater!r}. "
                "Give each rater's latest file alone.",
            )
    require(any(by_item), "These files hold no finished rating.")
    return by_item
