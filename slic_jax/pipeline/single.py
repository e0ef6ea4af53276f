"""One model over one file. Every row is checked before the model is loaded."""

import collections
import dataclasses
import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from slic_jax import hosts
from slic_jax.data import inputs, layouts
from slic_jax.data.records import Candidates, Prompt
from slic_jax.decoding.interface import Decoding
from slic_jax.errors import require
from slic_jax.files import Row, format_of, write_records
from slic_jax.models.inference import Generator
from slic_jax.models.judges import Ranker, Reward
from slic_jax.paths import AnyPath, resolved
from slic_jax.progress import logger, track
from slic_jax.ranking.pairing import papers_pairing
from slic_jax.runs.shards import SHARD_SIZE


@dataclasses.dataclass(frozen=True)
class Files:
    """What is read, with its own names for `columns`, and the JSON Lines that are written."""

    source: AnyPath
    output: AnyPath
    columns: str = ""

    def read[T](self, parse: Callable[[Row], T]) -> list[T]:
        """All the records, once it is known that the output can take their place."""
        source, output = self.source, self.output
        require(
            format_of(output) not in ("csv", "tsv", "parquet") and output.suffix != ".gz",
            f"The output {output} would hold JSON Lines: name it .jsonl.",
        )
        records = list(inputs.read(source, parse, self.columns))
        require(records, f"{source} has no rows.")
        if output.exists():
            require(output.is_file(), f"The output {output} is not a regular file.")
            read = [os.path.realpath(file) for file, _ in inputs.data_files(source)]
            require(os.path.realpath(output) not in read, f"The output {output} is also the input.")
        return records


def decode_file(load: Callable[[], Generator], files: Files, decoding: Decoding, seed: int) -> None:
    """Writes each prompt's decodes, as `rank_file` and `score_file` read them."""
    prompts = files.read(_prompt_or_post)
    generator = load()
    _write(files.output, prompts, lambda shard: generator.decode(shard, decoding, seed))
    _report_cuts(generator.counts)


def score_file(load: Callable[[], Generator], files: Files) -> None:
    """Writes each row with the log-likelihood of every summary that it has."""
    records = files.read(_with_summaries)
    generator = load()

    def score(shard: Sequence[Prompt]) -> Iterator[Row]:
        summaries = [(one.prompt, *summary) for one in shard for summary in _summaries(one)]
        prompts, _, texts, ended = zip(*summaries, strict=True)
        scores = iter(generator.score(prompts, texts, ended=ended).tolist())
        for record in shard:
            row = dataclasses.asdict(record)
            for column, _, _ in _summaries(record):
                if column == "candidates":
                    row.setdefault("candidates_log_prob", []).append(next(scores))
                else:
                    row[f"{column}_log_prob"] = next(scores)
            yield row

    _write(files.output, records, score)
    _report_cuts(generator.counts)


def rank_file(load: Callable[[], Ranker | Reward], files: Files, seed: int) -> None:
    """Writes each row of candidates with its pairs, best decode and scores."""
    records = files.read(layouts.parse_candidates)
    ranker = load()
    _write(files.output, records, lambda shard: papers_pairing(shard, ranker, seed))
    _report_cuts(ranker.featurizer.counts)


def _write[T](
    output: AnyPath, records: list[T], work: Callable[[Sequence[T]], Iterable[Any]]
) -> None:
    starts = track(range(0, len(records), SHARD_SIZE), output.name)
    shards = (work(records[start : start + SHARD_SIZE]) for start in starts)
    rows = itertools.chain.from_iterable(shards)
    if hosts.is_leader():
        probe = output.parent / f".{output.name}.probe"
        write_records(probe, [])  # A bucket would refuse the output only once it is complete.
        probe.unlink()
        write_records(resolved(output), rows)
    else:
        collections.deque(rows, maxlen=0)  # The other hosts only lend their devices.
    logger.info("Wrote %d rows to %s", len(records), output)


def _prompt_or_post(row: Row) -> Prompt:
    """A post where the row has a reference, which is then passed on."""
    has_reference = layouts.canonical(row).get("reference")
    return layouts.parse_post(row) if has_reference else layouts.parse_prompt(row)


def _with_summaries(row: Row) -> Prompt:
    record = layouts.parse_any(row)
    return layouts.parse_post(row) if type(record) is Prompt else record


def _summaries(record: Prompt) -> Iterator[tuple[str, str, bool]]:
    """The column and text of each summary in the record, and whether it ended."""
    for column in ("chosen", "rejected"):
        if hasattr(record, column):
            yield column, getattr(record, column), True
    if reference := getattr(record, "reference", ""):
        yield "reference", reference, True
    if isinstance(record, Candidates):
        for text, ended in zip(record.candidates, record.ended, strict=True):
            yield "candidates", text, ended


def _report_cuts(counts: dict[str, int]) -> None:
    for kind in ("prompts", "summaries"):
        if count := counts.get(f"{kind} cut"):
            logger.info("%s were shortened to fit the model's budget %d times", kind.title(), count)
