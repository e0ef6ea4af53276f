"""Understands a row of a user's file, in the canonical layout or in that of OpenAI's release."""

from typing import Annotated, Any, Literal, TypeVar

import pydantic

from slic_jax.data.records import (
    Candidates,
    Comparison,
    Post,
    Prompt,
    RankedCandidates,
    Split,
    stable_hash,
)
from slic_jax.errors import InputError, require
from slic_jax.files import Row

R = TypeVar("R", bound=Prompt)

_ADAPTERS: dict[type, pydantic.TypeAdapter[Any]] = {
    kind: pydantic.TypeAdapter(kind)
    for kind in (Prompt, Post, Comparison, Candidates, RankedCandidates)
}
_SPLITS: dict[str, Split] = {
    "train": "train",
    "validation": "validation",
    "valid": "validation",
    "val": "validation",
    "dev": "validation",
    "test": "test",
    # The release's names for the comparisons that were used for tuning, and for the rest.
    "valid1": "validation",
    "valid2": "test",
}


class _RedditPost(pydantic.BaseModel):
    subreddit: str
    title: str
    post: str

    @property
    def prompt(self) -> str:
        """The format of Stiennon et al. (2020)."""
        subreddit = self.subreddit.removeprefix("r/")
        parts = [f"SUBREDDIT: r/{subreddit}", f"TITLE: {self.title}", f"POST: {self.post}"]
        return "\n\n".join([*(part.strip() for part in parts), "TL;DR:"])


class _Summary(pydantic.BaseModel):
    text: str


class _RedditComparison(pydantic.BaseModel):
    info: _RedditPost
    summaries: Annotated[list[_Summary], pydantic.Field(min_length=2, max_length=2)]
    choice: Literal[0, 1]


def parse_prompt(row: Row) -> Prompt:
    """The row's prompt. Other columns are ignored, here and below."""
    return _record(Prompt, canonical(row))


def parse_post(row: Row) -> Post:
    """A row with a prompt and a reference."""
    post = _record(Post, canonical(row))
    require(post.reference, "the reference is empty")
    return post


def parse_comparison(row: Row) -> Comparison:
    """A row with a prompt and a chosen and a rejected summary."""
    return _record(Comparison, canonical(row))


def parse_candidates(row: Row) -> Candidates:
    """A row with a prompt and candidates, which have all ended unless it says otherwise."""
    columns = canonical(row)
    if isinstance(columns.get("candidates"), list):
        columns.setdefault("ended", [True] * len(columns["candidates"]))
    record = _record(Candidates, columns)
    require(record.candidates, "there are no candidates")
    require(len(record.ended) == len(record.candidates), "'ended' needs one flag per candidate")
    return record


def parse_ranked(row: Row) -> RankedCandidates:
    """A row as `slic rank` writes it, with a reference to serve as y_ref."""
    count = len(parse_candidates(row).candidates)
    record = _record(RankedCandidates, {"ended": [True] * count} | canonical(row))
    require(record.reference, "there is no reference")
    require(len(record.scores) == count, "'scores' needs one number per candidate")
    named = {index for pair in record.pairs for index in pair}
    require(named <= set(range(count)), "'pairs' names a candidate that is not there")
    return record


def parse_output(row: Row) -> tuple[str, str, str]:
    """The id, the prompt and the summary of a row of a system's outputs. One key may be empty.

    Of the `candidates` of `slic decode`, or the `samples` of OpenAI's sampler, it takes the first.
    """
    extra = row.get("extra_fields")
    columns = canonical({**(extra if isinstance(extra, dict) else {}), **row})
    summary = columns.get("samples", columns.get("candidates", columns.get("summary")))
    if isinstance(summary, list) and summary:
        summary = summary[0]
    if not isinstance(summary, str):
        raise InputError(f"there is no text under 'summary' (the row has {', '.join(row)})")
    name, prompt = (str(columns.get(key, "")) for key in ("id", "prompt"))
    require(name or prompt, "the row needs its post's 'id' or 'prompt'")
    return name, prompt, summary


def parse_split(row: Row) -> Split | None:
    """The split that the row claims, if any."""
    name = str(_fold_case(row).get("split", "")).strip().casefold()
    if name and name not in _SPLITS:
        raise InputError(f"the split is {name!r}: it should be train, validation or test")
    return _SPLITS.get(name)


def is_news(row: Row) -> bool:
    """Whether the row is one of the release's CNN/DailyMail comparisons, which are not Reddit."""
    return isinstance(row.get("info"), dict) and bool(row["info"].get("article"))


def canonical(row: Row) -> Row:
    """The row under the canonical column names."""
    columns = _fold_case(row)
    if "prompt" not in columns and "info" in columns:
        parsed = _RedditComparison.model_validate(columns)
        columns = {
            "id": columns["info"].get("id"),
            "prompt": parsed.info.prompt,
            "chosen": parsed.summaries[parsed.choice].text,
            "rejected": parsed.summaries[1 - parsed.choice].text,
        }
    elif "prompt" not in columns and "post" in columns:
        columns["prompt"] = _RedditPost.model_validate(columns).prompt
        if "summary" in columns:
            columns["reference"] = columns["summary"]
    return {name: _clean(value) for name, value in columns.items() if value is not None}


def _fold_case(row: Row) -> Row:
    present = [(name.strip().casefold(), value) for name, value in row.items() if value is not None]
    columns = dict(present)
    require(len(columns) == len(present), "two columns differ only in letter case")
    return columns


def _clean(value: Any) -> Any:
    """Text without space around it, or the halves of emoji that JSON can hold and UTF-8 cannot."""
    if isinstance(value, list):
        return [_clean(item) for item in value]
    return value.strip().encode(errors="replace").decode() if isinstance(value, str) else value


def _record(kind: type[R], columns: Row) -> R:
    name = columns.get("id", "")
    name = f"{stable_hash(columns.get('prompt')):016x}" if name == "" else str(name)
    record: R = _ADAPTERS[kind].validate_python(columns | {"id": name})
    require(record.prompt, "the prompt is empty")
    return record
