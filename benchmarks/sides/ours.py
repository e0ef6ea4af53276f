"""slic_jax at its default settings, called as its users and its own stages call it."""

import dataclasses
import functools
import time
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp

import slic_jax
from benchmarks import protocol
from benchmarks.protocol import Item, Setup, Side, Work
from slic_jax import runtime
from slic_jax.data.batching import Examples
from slic_jax.data.features import MAX_TOKENS, Budget, Featurizer
from slic_jax.data.records import Candidates, Comparison, Match, Post, Prompt
from slic_jax.decoding.interface import Decoding
from slic_jax.losses import RankLoss
from slic_jax.models.calibration import SlicObjective
from slic_jax.models.checkpoint import Checkpoint, Role
from slic_jax.models.generator import GeneratorModel
from slic_jax.models.judges import judge_of
from slic_jax.models.ranker import RankingModel
from slic_jax.models.room import training_rows
from slic_jax.partitioning import Partitioner
from slic_jax.ranking.judges import Judge
from slic_jax.ranking.pairing import tournament
from slic_jax.t5.products import product
from slic_jax.training.settings import Training
from slic_jax.training.step import TrainStep

runtime.configure()

_UNCUT = Budget(prompt=MAX_TOKENS)
_OBJECTIVE = SlicObjective(
    loss=RankLoss(margin=protocol.MARGIN), regularizer_weight=protocol.REGULARIZER_WEIGHT
)
_FIXED: dict[str, Any] = dict.fromkeys(("min_new_tokens", "max_new_tokens"), protocol.FIXED_TOKENS)
_SAMPLING: dict[str, Any] = {
    "num_samples": protocol.CANDIDATES,
    "temperature": protocol.TEMPERATURE,
    "top_k": protocol.TOP_K,
}


def _open(setup: Setup) -> Checkpoint:
    return dataclasses.replace(
        Checkpoint.open(setup.model).computed_in(setup.precision), budget=_UNCUT
    )


def _candidates(items: Sequence[Item], count: int | None = None) -> list[Candidates]:
    return [
        Candidates(
            id=str(place),
            prompt=item.prompt,
            reference=item.reference,
            candidates=tuple(item.candidates[:count]),
            ended=(True,) * len(item.candidates[:count]),
        )
        for place, item in enumerate(items)
    ]


def _step(
    kind: Callable[..., Any],
    features: Callable[[Featurizer, Sequence[Item]], Examples],
    setup: Setup,
) -> Work:
    found, partitioner = _open(setup), Partitioner()
    training = Training(learning_rate=protocol.LEARNING_RATE)
    model = kind(found.network_on(partitioner), found.vocabulary)
    step = TrainStep(model, training.make_optimizer(), found.layout(partitioner), partitioner, 0)
    state = step.initial_state(found.read_params(partitioner))

    def work(items: Sequence[Item]) -> list[float]:
        nonlocal state
        examples = features(Featurizer(found.vocabulary, _UNCUT), items)
        size, shards = len(examples), partitioner.batch_shards
        room = training_rows(model.network, partitioner, examples)
        whole = dataclasses.replace(training, batch_size=size)
        rows = whole.micro_batch_rows(shards, examples, room)
        batches = examples.micro_batches(range(size), rows, shards)
        state, metrics = jax.block_until_ready(step(state, batches, 1))
        return [float(metrics["loss"].total / metrics["loss"].weight)]

    return work


def _sft_examples(featurizer: Featurizer, items: Sequence[Item]) -> Examples:
    return featurizer.sft(Post(id="", prompt=one.prompt, reference=one.reference) for one in items)


def _ranker_examples(featurizer: Featurizer, items: Sequence[Item]) -> Examples:
    return featurizer.ranking(
        Comparison(id="", prompt=prompt, chosen=texts[0], rejected=texts[1])
        for prompt, _, texts in items
    )


def _calibration_examples(
    count: int | None, featurizer: Featurizer, items: Sequence[Item]
) -> Examples:
    records = _candidates(items, count)
    width = len(records[0].candidates)
    ranked = [one.ranked(protocol.bracket(width), 0, [0] * width) for one in records]
    return _OBJECTIVE.examples(featurizer, ranked)


def _decoding(setup: Setup, **settings: Any) -> Work:
    model = slic_jax.load(setup.model, setup.precision)
    return lambda items: [one[0] for one in model.generate([x.prompt for x in items], **settings)]


def _ranker(setup: Setup, role: Role) -> Judge:
    """The weights are not a ranker's, which changes the verdicts and not the time."""
    return judge_of(dataclasses.replace(_open(setup), role=role), Partitioner())


def _matches(setup: Setup) -> Work:
    judge: Any = _ranker(setup, "ranker")
    return lambda items: judge([Match(one.prompt, *one.candidates[:2]) for one in items]).tolist()


def _tournament(setup: Setup, role: Role = "shared_context_ranker") -> Work:
    judge = _ranker(setup, role)
    return lambda items: [one.best_decode for one in tournament(_candidates(items), judge, 0)]


def _sample_and_rank(setup: Setup) -> Work:
    model, judge = (
        slic_jax.load(setup.model, setup.precision),
        _ranker(setup, "shared_context_ranker"),
    )

    def work(items: Sequence[Item]) -> list[int]:
        prompts = [Prompt(id=str(place), prompt=one.prompt) for place, one in enumerate(items)]
        settings: dict[str, Any] = _SAMPLING | _FIXED | {"num_samples": len(items[0].candidates)}
        samples = model.decode(prompts, Decoding(**settings), seed=0)
        return [one.best_decode for one in tournament(samples, judge, 0)]

    return work


def _matmul_rate(setup: Setup) -> Work:
    """The best rate, in FLOP/s, of one large product of random operands, with nothing around it."""
    size = 1024 if setup.device == "cpu" else 4096
    left, right = jax.random.normal(jax.random.key(0), (2, 2 * size, size), setup.precision)
    multiply = jax.jit(functools.partial(product, "ni,oi->no", dtype=jnp.dtype(setup.precision)))

    def once() -> float:
        start = time.perf_counter()
        for _ in range(4):
            result = multiply(left, right)
        result.block_until_ready()
        return 4 * 8 * size**3 / (time.perf_counter() - start)

    return lambda _: [max(once() for _ in range(10))]


OURS: Side = {
    "matmul_rate": _matmul_rate,
    "calibration_step": functools.partial(
        _step, _OBJECTIVE.model, functools.partial(_calibration_examples, 2)
    ),
    "tournament_step": functools.partial(
        _step, _OBJECTIVE.model, functools.partial(_calibration_examples, None)
    ),
    "sft_step": functools.partial(_step, GeneratorModel, _sft_examples),
    "ranker_step": functools.partial(_step, RankingModel, _ranker_examples),
    "samples": functools.partial(_decoding, **_SAMPLING, **_FIXED),
    "free_samples": functools.partial(_decoding, **_SAMPLING, max_new_tokens=protocol.MOST_TOKENS),
    "beams": functools.partial(_decoding, num_beams=protocol.BEAMS, **_FIXED),
    "match": _matches,
    "tournament": _tournament,
    "sample_and_rank": _sample_and_rank,
}
PAPERS_RANKER: Side = {"tournament": functools.partial(_tournament, role="ranker")}
