"""Our own T5 as a back end. Requests that share a prompt share its encoding."""

import collections
import dataclasses
import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from slic_jax import progress, runtime
from slic_jax.confidence.backends.interface import Keep, Needs, Probe, Reply, Request
from slic_jax.data.batching import INPUTS, Example, Examples, bucket, stack_padded
from slic_jax.data.features import MAX_TOKENS
from slic_jax.data.vocabulary import EOS_ID, UNKNOWN_ID
from slic_jax.decoding.interface import Decoding
from slic_jax.errors import require
from slic_jax.models.checkpoint import Checkpoint
from slic_jax.models.generator import LIMITS, PREFIXES, STREAM, random_stream
from slic_jax.models.inference import Generator
from slic_jax.partitioning import Partitioner
from slic_jax.runs.fingerprint import fingerprint
from slic_jax.t5.config import DType

#: A batch runs until its longest prefix is done, so a prompt's are taken in groups of like length.
_PREFIXES_IN_A_ROW = 8
#: The replies that are written between two stores in the cache.
_PORTION = 4096
#: The requests from which the share of unknown tokens is taken.
_SURVEYED = 2000
#: A stray symbol in one question is not worth a line for each method.
_UNKNOWN_PERCENT = 0.1

#: Requests of one prompt, each at the place of its candidate. A place may be empty.
Row = list[Request | None]


@dataclasses.dataclass(frozen=True)
class T5Backend:
    """The turns are read as one text, and a prefix is forced on the decoder."""

    name: str
    checkpoint: Checkpoint
    seed: int = 0
    partitioner: Partitioner = dataclasses.field(default_factory=Partitioner)

    @classmethod
    def open(cls, name: str, dtype: DType = "float32", seed: int = 0) -> "T5Backend":
        """Whatever `slic_jax.load` takes. The weights are read once a reply is needed."""
        runtime.configure()
        checkpoint = Checkpoint.open(name).computed_in(dtype)
        require(not checkpoint.is_judge, f"{name} is a judge of summaries, and writes no text.")
        return cls(name, checkpoint, seed)

    @functools.cached_property
    def identity(self) -> Mapping[str, Any]:
        """It rests on the weights, since a folder of one name may be trained again."""
        weights, dtype = fingerprint(self.checkpoint.weights), self.checkpoint.config.dtype
        return {"weights": weights, "dtype": dtype, "seed": self.seed}

    def probes(self, needs: Needs) -> Sequence[Probe]:
        """It lacks nothing."""
        Decoding(max_new_tokens=needs.max_tokens)
        size = self.checkpoint.vocabulary.size
        require(needs.top_tokens <= size, f"{self.name} has only {size} tokens.")
        return ()

    def count_tokens(self, text: str) -> int:
        """Without EOS."""
        return len(self._encode(text))

    def answer(self, requests: Sequence[Request], keep: Keep) -> None:
        """Requests of one kind are batched together."""
        self._report_unknown(requests)
        kinds = collections.defaultdict(list)
        for request in requests:
            kinds[request.temperature, request.top_tokens].append(request)
        with progress.counting(len(requests), self.name) as advance:
            for (temperature, top_tokens), alike in kinds.items():
                groups = list(self._groups(alike))
                width = max(len(row) for rows in groups for row in rows)
                if width > 1 and not temperature:  # Each width would cost a compilation.
                    width = _PREFIXES_IN_A_ROW
                room = max(len(self._encode(one.prefix)) for one in alike)
                decoding = Decoding(
                    num_samples=width,
                    temperature=temperature or 1.0,
                    top_k=0 if temperature else 1,
                    max_new_tokens=bucket(room + max(one.max_tokens for one in alike)),
                )
                step = max(1, _PORTION // width)
                for rows in groups:
                    for start in range(0, len(rows), step):
                        some = rows[start : start + step]
                        keep(replies := dict(self._replies(some, decoding, top_tokens)))
                        advance(len(replies))

    @functools.cached_property
    def _generator(self) -> Generator:
        return Generator.of(self.checkpoint, self.partitioner)

    def _report_unknown(self, requests: Sequence[Request]) -> None:
        texts = {text for one in requests[:_SURVEYED] for text in (*one.turns, one.prefix)}
        tokens = [token for text in texts for token in self._encode(text)]
        share = 100 * tokens.count(UNKNOWN_ID) / max(len(tokens), 1)
        if share >= _UNKNOWN_PERCENT:
            progress.logger.info("%s: %.2g%% of the prompts' tokens are unknown", self.name, share)

    def _encode(self, text: str) -> list[int]:
        return self.checkpoint.vocabulary.encode(text)

    def _groups(self, requests: Sequence[Request]) -> Iterator[list[Row]]:
        """Rows to batch together. A sample's place is its number, whatever else is asked for."""
        shared = collections.defaultdict(list)
        for one in requests:
            shared[one.turns, (one.prefix, one.max_tokens) if one.temperature else None].append(one)
        if requests[0].temperature:
            numbered = ({one.sample: one for one in group} for group in shared.values())
            yield [[row.get(place) for place in range(max(row) + 1)] for row in numbered]
            return
        for group in shared.values():
            group.sort(key=lambda one: len(self._encode(one.prefix)))
        for start in range(0, max(map(len, shared.values())), _PREFIXES_IN_A_ROW):
            rows = (group[start : start + _PREFIXES_IN_A_ROW] for group in shared.values())
            yield [[*row] for row in rows if row]

    def _replies(
        self, rows: Sequence[Row], decoding: Decoding, top_tokens: int
    ) -> Iterator[tuple[Request, Reply]]:
        examples = Examples([self._example(row, decoding) for row in rows])
        vocabulary = self.checkpoint.vocabulary
        outputs = self._generator.predict(examples, decoding, top_tokens, even=True)
        for row, example, (tokens, aux) in zip(rows, examples.rows, outputs, strict=True):
            for place, request in enumerate(row):
                if request is None:
                    continue
                start = np.count_nonzero(example[PREFIXES][place])
                end = min(np.count_nonzero(tokens[place]), start + request.max_tokens)
                top = []
                if top_tokens:
                    ids, chances = (
                        aux[name][place, start:end] for name in ("top_ids", "top_probs")
                    )
                    rounded = (chances.astype(float).round(9)).tolist()
                    top = [
                        list(zip(map(vocabulary.spelling, one), theirs, strict=True))
                        for one, theirs in zip(ids.tolist(), rounded, strict=True)
                    ]
                yield request, Reply(vocabulary.decode(tokens[place, start:end].tolist()), top)

    def _example(self, row: Row, decoding: Decoding) -> Example:
        first = next(filter(None, row))
        text = "\n".join(first.turns)
        prompt = [*self._encode(text), EOS_ID]
        require(len(prompt) <= MAX_TOKENS, f"A prompt is longer than {MAX_TOKENS} tokens.")
        prefixes = [np.array(self._encode(one.prefix) if one else [], np.int32) for one in row]
        limits = [
            len(ids) + one.max_tokens if one else 0 for ids, one in zip(prefixes, row, strict=True)
        ]
        return {
            INPUTS: np.array(prompt, np.int32),
            STREAM: random_stream(self.seed, f"{text}\n{first.prefix}"),
            PREFIXES: stack_padded(prefixes, (decoding.width, decoding.max_new_tokens)),
            LIMITS: np.pad(np.array(limits, np.int32), (0, decoding.width - len(row))),
        }
