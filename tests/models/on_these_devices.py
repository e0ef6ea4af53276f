"""What a model gives on the devices of this process, for test_one_cpu.py."""

import dataclasses
import pickle
import sys

import jax
import numpy as np
import optax

from slic_jax.data.features import Budget, Featurizer
from slic_jax.data.synthetic import Synthetic
from slic_jax.models.generator import GeneratorModel
from slic_jax.models.inference import Generator
from slic_jax.models.judges import judge_of
from slic_jax.partitioning import Partitioner
from slic_jax.training.step import TrainStep

COMPARISONS = Synthetic(train_comparisons=40).comparisons()["train"]


def outcomes(tiny):
    partitioner = Partitioner()
    generator = dataclasses.replace(Generator.of(tiny, partitioner), max_prompt_tokens=64)
    # Samples end at all lengths, so that the loop narrows.
    kernel = generator.params["decoder"]["logits_dense"]["kernel"]
    generator.params["decoder"]["logits_dense"]["kernel"] = kernel.at[:, 1].multiply(3)
    prompts = [one.prompt for one in COMPARISONS[:32]]
    found = {
        "samples": generator.generate(prompts, 8, temperature=1.0, top_k=10, max_new_tokens=34),
        "beams": generator.generate(prompts[:2], num_beams=2, max_new_tokens=5),
    }
    budget = Budget(prompt=64, summary=8)
    ranker = dataclasses.replace(tiny, role="shared_context_ranker", budget=budget)
    found["verdicts"] = judge_of(ranker, partitioner)([one.match() for one in COMPARISONS])

    lower = tiny.computed_in("bfloat16")
    model = GeneratorModel(lower.network, lower.vocabulary)
    step = TrainStep(model, optax.scale(1.0), lower.layout(partitioner), partitioner, seed=0)
    examples = Featurizer(tiny.vocabulary, Budget()).sft(Synthetic(train_posts=4).posts()["train"])
    before = jax.tree.map(np.array, lower.read_params(partitioner))
    batches = examples.micro_batches(range(4), 4, partitioner.batch_shards)
    state, _ = step(step.initial_state(lower.read_params(partitioner)), batches, 1)
    return found | {"gradient": jax.tree.map(np.subtract, state.params, before)}


if __name__ == "__main__":
    assert jax.device_count() == 1
    pickle.dump(outcomes(pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
