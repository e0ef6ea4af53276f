"""Understands a row of a user's file, in the canonical layout or OpenAI's, TRL's or CarperAI's."""

import re
from typing import Annotated, Any, Literal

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
from slic_jax.data.sheets import saved_value
from slic_jax.errors import InputError, require
from slic_jax.files import Row

_ADAPTERS: dict[type, pydantic.TypeAdapter[Any]] = {
    kind: pydantic.TypeAdapter(kind)
    for kind in (Prompt, Post, Comparison, Candidates, RankedCandidates)
}
SPLITS: dict[str, Split] = {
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
#: In a CSV file these are saved as text.
_STRUCTURED = ("info", "summaries", "candidates", "ended", "pairs", "scores", "samples")
_CUE = "TL;DR:"
_REDDIT = re.compile(r"SUBREDDIT: (r/\S+)\s+TITLE:(.*?)\sPOST:(.*)TL;DR:", re.DOTALL)


class _RedditPost(pydantic.BaseModel):
    subreddit: str
    title: str
    post: str

    @property
    def prompt(self) -> str:
        """The format of Stiennon et al. (2020)."""
        return _reddit_prompt(self.subreddit, f" {self.title}", f" {self.post}")


class _Summary(pydantic.BaseModel):
    text: str


class _RedditComparison(pydantic.BaseModel):
    info: _RedditPost
    summaries: Annotated[list[_Summary], pydantic.Field(min_length=2, max_length=2)]
    choice: Literal[0, 1, "0", "1"]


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


def parse_any(row: Row) -> Prompt:
    """Candidates, a comparison, a post or a bare prompt, as the row's columns say."""
    columns = canonical(row)
    if "candidates" in columns:
        return parse_candidates(row)
    if "chosen" in columns or "rejected" in columns:
        return parse_comparison(row)
    return parse_post(row) if "reference" in columns else parse_prompt(row)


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
    if name and name not in SPLITS:
        raise InputError(f"the split is {name!r}: it should be train, validation or test")
    return SPLITS.get(name)


def is_news(row: Row) -> bool:
    """Whether the row is one of the release's CNN/DailyMail comparisons, which are not Reddit."""
    info = None if "prompt" in row else saved_value(row.get("info"), "info")
    return isinstance(info, dict) and bool(info.get("article"))


def layout_of(row: Row) -> str:
    """Whose names the row's columns have."""
    columns = _fold_case(row)
    if "prompt" not in columns:
        return "OpenAI's"
    if _has_cues(columns):
        return "CarperAI's"
    return {"completion": "TRL's", "label": "CarperAI's"}.get(
        _reference_column(columns), "canonical"
    )


def canonical(row: Row) -> Row:
    """The row under the canonical column names. One example has one text, whatever its layout."""
    columns = _fold_case(row)
    columns |= {
        name: saved_value(columns[name], name)
        for name in _STRUCTURED
        if name in columns and (name != "info" or "prompt" not in columns)
    }
    if "prompt" not in columns and "info" in columns:
        parsed = _RedditComparison.model_validate(columns)
        columns = {
            "id": columns["info"].get("id"),
            "prompt": parsed.info.prompt,
            "chosen": parsed.summaries[int(parsed.choice)].text,
            "rejected": parsed.summaries[1 - int(parsed.choice)].text,
        }
    elif "prompt" not in columns and "post" in columns:
        columns["prompt"] = _RedditPost.model_validate(columns).prompt
        if "summary" in columns:
            columns["reference"] = columns["summary"]
    elif isinstance(prompt := columns.get("prompt"), str):
        prompt = prompt.strip()
        if _has_cues(columns):
            prompt = f"{prompt.removesuffix(_CUE).rstrip()}\n{_CUE}"
            for name in ("chosen", "rejected"):
                columns[name] = columns[name].lstrip().removeprefix(_CUE)
        # Overlap between two files is found by the text, so its line breaks must agree.
        found = _REDDIT.fullmatch(prompt) if prompt.endswith(_CUE) else None
        columns["prompt"] = _reddit_prompt(*found.groups()) if found else prompt
        columns["reference"] = columns.get(_reference_column(columns))
    return {name: _clean(value) for name, value in columns.items() if value is not None}


def _reddit_prompt(subreddit: str, title: str, post: str) -> str:
    parts = [f"SUBREDDIT: r/{subreddit.removeprefix('r/')}", f"TITLE:{title}", f"POST:{post}"]
    return "\n\n".join([*(part.strip() for part in parts), _CUE])


def _has_cues(columns: Row) -> bool:
    texts = (columns.get(name) for name in ("chosen", "rejected"))
    return all(isinstance(text, str) and text.lstrip().startswith(_CUE) for text in texts)


def _reference_column(columns: Row) -> str:
    """With both `completion` and `label`, as in TRL's unpaired preferences, neither is one."""
    others = columns.keys() & {"completion", "label", "reference", "chosen", "candidates"}
    name = others.pop() if len(others) == 1 else ""
    return (
        name if name in ("completion", "label") and isinstance(columns[name], str) else "reference"
    )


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


def _record[R: Prompt](kind: type[R], columns: Row) -> R:
    name = columns.get("id", "")
    name = f"{stable_hash(columns.get('prompt')):016x}" if name == "" else str(name)
    record: R = _ADAPTERS[kind].validate_python(columns | {"id": name})
    require(record.prompt, "the prompt is empty")
    return record
