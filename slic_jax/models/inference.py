"""The generator with its weights, working on text: n rows in give n rows out, in order."""

import collections
import dataclasses
import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from slic_jax import runtime
from slic_jax.data.batching import INPUTS, TARGETS, Example, Examples, stack_padded
from slic_jax.data.features import MAX_TOKENS, Budget, Featurizer
from slic_jax.data.records import Candidates, Prompt
from slic_jax.decoding.interface import Decoding
from slic_jax.errors import require
from slic_jax.models.checkpoint import Checkpoint
from slic_jax.models.generator import ENCODED, STREAM, GeneratorModel, random_stream
from slic_jax.models.mapping import map_batch, map_batches, map_examples
from slic_jax.models.room import decoding_portion
from slic_jax.partitioning import Partitioner, on_cpu
from slic_jax.t5.config import DType
from slic_jax.t5.network import Params

#: The most targets that are scored against one pass of the encoder.
_TARGETS_PER_PROMPT = 64


@dataclasses.dataclass(frozen=True)
class Generator:
    """Scores and writes summaries.

    Attributes:
        max_prompt_tokens: Longer prompts are shortened, as in training. With None they are read
            whole, up to a limit past which they are refused.
        counts: What has been cut so far.
    """

    model: GeneratorModel
    params: Params = dataclasses.field(repr=False)
    partitioner: Partitioner
    max_prompt_tokens: int | None = None
    counts: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)

    @classmethod
    def of(cls, checkpoint: Checkpoint, partitioner: Partitioner) -> "Generator":
        """Reads the checkpoint's weights."""
        model = GeneratorModel(checkpoint.network_on(partitioner), checkpoint.vocabulary)
        limit = checkpoint.budget.prompt if checkpoint.budget else None
        params = model.network.rounded(checkpoint.read_params(partitioner))
        return cls(model, params, partitioner, limit)

    def score(
        self, inputs: Sequence[str], targets: Sequence[str], *, ended: Sequence[bool] | None = None
    ) -> np.ndarray:
        """Log P(target + EOS | input) for each pair, summed over tokens.

        An input that is repeated is encoded once. A target that has not `ended` gets no EOS.
        """
        _require_texts(inputs=inputs, targets=targets)
        require(len(inputs) == len(targets), f"{len(inputs)} inputs but {len(targets)} targets.")
        endings = [True] * len(targets) if ended is None else ended
        featurizer = self._featurizer()
        tokens = [
            featurizer.target(text, ended=end) for text, end in zip(targets, endings, strict=True)
        ]
        prompts = {text: featurizer.prompt(text) for text in dict.fromkeys(inputs)}
        self._account(featurizer)

        scores = np.zeros(len(inputs), np.float32)
        for groups in _group_by_prompt(inputs):
            rows = [
                {
                    INPUTS: prompts[inputs[group[0]]],
                    TARGETS: stack_padded([tokens[index] for index in group]),
                }
                for group in groups
            ]
            width = max(map(len, groups))
            outputs = map_examples(
                self.model.score_batch, self.params, Examples(rows), self.partitioner, width=width
            )
            for group, output in zip(groups, outputs, strict=True):
                scores[group] = output[: len(group)]
        return scores

    def embed(self, inputs: Sequence[str]) -> np.ndarray:
        """For each input, the mean of the encoder's states."""
        _require_texts(inputs=inputs)
        featurizer = self._featurizer()
        examples = Examples([{INPUTS: featurizer.prompt(text)} for text in inputs])
        self._account(featurizer)
        return np.array(
            map_examples(self.model.embed_batch, self.params, examples, self.partitioner)
        )

    def generate(
        self,
        inputs: Sequence[str],
        num_samples: int = 1,
        temperature: float = 0.0,
        top_k: int = 0,
        num_beams: int = 1,
        min_new_tokens: int = 0,
        max_new_tokens: int = 64,
        seed: int = 0,
        **beam_settings: Any,
    ) -> list[list[str]]:
        """`num_samples` outputs for each input. See `Decoding` for the settings.

        An input's place in the list serves as its id, so a repeated input gets fresh samples.
        """
        _require_texts(inputs=inputs)
        decoding = Decoding(
            num_samples=num_samples,
            temperature=temperature,
            top_k=top_k,
            num_beams=num_beams,
            min_new_tokens=min_new_tokens,
            max_new_tokens=max_new_tokens,
            **beam_settings,
        )
        prompts = [Prompt(id=str(place), prompt=text) for place, text in enumerate(inputs)]
        return [list(record.candidates) for record in self.decode(prompts, decoding, seed)]

    def decode(self, prompts: Sequence[Prompt], decoding: Decoding, seed: int) -> list[Candidates]:
        """Each prompt's decodes. A sample depends on the seed, the prompt's id and its index."""
        featurizer = self._featurizer()
        rows = [
            {
                INPUTS: featurizer.prompt(one.prompt),
                STREAM: random_stream(seed, one.id),
            }
            for one in prompts
        ]
        self._account(featurizer)
        outputs = self.predict(Examples(rows), decoding)
        return [
            Candidates(
                id=one.id,
                prompt=one.prompt,
                reference=getattr(one, "reference", ""),
                candidates=tuple(map(self.model.vocabulary.decode, tokens.tolist())),
                ended=tuple(aux["ended"].tolist()),
            )
            for one, (tokens, aux) in zip(prompts, outputs, strict=True)
        ]

    def predict(
        self,
        examples: Examples,
        decoding: Decoding,
        top_tokens: int = 0,
        *,
        even: bool = False,
    ) -> list[Any]:
        """Each example's row of the model's `predict_batch_with_aux`. See `Portion` for `even`."""
        if not examples:
            return []
        model, params, partitioner = self.model, self.params, self.partitioner

        def predict(indices: list[int], batch: Example) -> list[Any]:
            if on_cpu():
                # The loop needs many rows, but the encoder does best on few, at their own length.
                prompts = Examples([{INPUTS: examples.rows[index][INPUTS]} for index in indices])
                encoded = map_examples(model.encode_batch, params, prompts, partitioner)
                batch[ENCODED] = stack_padded(encoded, (*batch[INPUTS].shape, encoded[0].shape[1]))
            method = model.predict_batch_with_aux
            return map_batch(method, params, batch, partitioner, decoding, top_tokens)

        shards = partitioner.batch_shards
        portion = decoding_portion(model.network, partitioner, examples, decoding)._replace(
            even=even
        )
        return map_batches(predict, examples.inference_batches(shards, decoding.width, portion))

    def _featurizer(self) -> Featurizer:
        budget = Budget(prompt=self.max_prompt_tokens or MAX_TOKENS, summary=MAX_TOKENS)
        return Featurizer(self.model.vocabulary, budget)

    def _account(self, featurizer: Featurizer) -> None:
        counts = featurizer.counts
        require(not counts["summaries cut"], f"A target is longer than {MAX_TOKENS} tokens.")
        require(
            self.max_prompt_tokens or not counts["prompts cut"],
            f"A prompt is longer than {MAX_TOKENS} tokens. Set max_prompt_tokens to shorten it.",
        )
        self.counts.update(counts)


def load(
    model: str | os.PathLike[str],
    dtype: DType = "float32",
    *,
    max_prompt_tokens: int | None = None,
    partitioner: Partitioner | None = None,
) -> Generator:
    """Loads a hub model, a Hugging Face folder, a t5x checkpoint, or a run's or stage's model.

    A trained model shortens long prompts as its training did, unless `max_prompt_tokens` is given.
    """
    runtime.configure()
    checkpoint = Checkpoint.open(model).computed_in(dtype)
    require(not checkpoint.is_judge, f"{model} is a judge, which writes no summaries.")
    if max_prompt_tokens is not None:
        checkpoint = dataclasses.replace(checkpoint, budget=Budget(prompt=max_prompt_tokens))
    return Generator.of(checkpoint, partitioner or Partitioner())


def _require_texts(**arguments: Sequence[str]) -> None:
    for name, texts in arguments.items():
        require(
            not isinstance(texts, str) and all(isinstance(text, str) for text in texts),
            f"{name} should be a list of strings.",
        )


def _group_by_prompt(inputs: Sequence[str]) -> list[list[list[int]]]:
    """The places that share an input, in classes whose groups differ in size by under a half."""
    places = collections.defaultdict(list)
    for place, text in enumerate(inputs):
        places[text].append(place)
    classes = collections.defaultdict(list)
    for shared in places.values():
        for start in range(0, len(shared), _TARGETS_PER_PROMPT):
            group = shared[start : start + _TARGETS_PER_PROMPT]
            classes[len(group).bit_length()].append(group)
    return list(classes.values())
