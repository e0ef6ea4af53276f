import jax
import numpy as np
import pytest

from slic_jax.data.batching import INPUTS, PACKED_INPUTS, packed
from slic_jax.data.features import Budget, Featurizer
from slic_jax.data.records import Comparison, Post
from slic_jax.models.generator import GeneratorModel
from slic_jax.models.ranker import RankingModel, SharedContextModel
from slic_jax.partitioning import Partitioner
from slic_jax.t5.network import T5

PROMPTS = ["my cat is ill and " * times for times in (18, 1, 5)]


@pytest.mark.parametrize(
    ("kind", "deep"), [(GeneratorModel, True), (RankingModel, False), (SharedContextModel, False)]
)
def test_packing_the_prompts_changes_neither_loss_nor_gradient(tiny, kind, deep):
    featurizer, partitioner = Featurizer(tiny.vocabulary, Budget()), Partitioner()
    if kind is GeneratorModel:
        examples = featurizer.sft(Post(id="", prompt=one, reference="a cat") for one in PROMPTS)
    else:
        shared = kind is SharedContextModel
        pairs = (Comparison(id="", prompt=one, chosen="a cat", rejected="no") for one in PROMPTS)
        examples = featurizer.ranking(pairs, shared=shared)
    shards = partitioner.batch_shards
    padded = examples.collate(range(0, len(examples), examples.group_size), 4, shards)
    places = packed(padded[INPUTS], shards, sizes=8)
    assert places.size < padded[INPUTS].size

    params = tiny.read_params(partitioner)
    model = kind(T5(tiny.config, scan_layers=deep, remat=deep), tiny.vocabulary)
    differentiate = jax.jit(jax.value_and_grad(model.eval_fn, has_aux=True))
    with partitioner.in_force():
        both = [
            differentiate(params, partitioner.shard_batch(batch))
            for batch in (padded, padded | {PACKED_INPUTS: places})
        ]
    jax.tree.map(lambda *pair: np.testing.assert_allclose(*pair, rtol=1e-4, atol=1e-4), *both)
