import jax
import numpy as np
import optax
import pytest

from slic_jax.data.batching import INPUTS, PACKED, TARGETS, Examples
from slic_jax.metrics import mean_values
from slic_jax.models.generator import GeneratorModel
from slic_jax.partitioning import Partitioner
from slic_jax.training.step import TrainStep

RNG = np.random.default_rng(0)
EXAMPLES = Examples(
    [
        {INPUTS: RNG.integers(3, 300, prompt), TARGETS: RNG.integers(3, 300, target)}
        for prompt, target in [(40, 3), (9, 9), (44, 22), (10, 4), (12, 15)]
    ]
)


def make_step(tiny, optimizer, **mesh):
    partitioner = Partitioner(**mesh)
    model = GeneratorModel(tiny.network, tiny.vocabulary)
    step = TrainStep(model, optimizer, tiny.layout(partitioner), partitioner, seed=0)
    return step, step.initial_state(tiny.read_params(partitioner))


@pytest.mark.parametrize("mesh", [{}, {"fsdp": 2}, {"model": 2}], ids=str)
def test_micro_batches_on_any_mesh_give_the_plain_batchs_gradient(tiny, mesh):
    model, batch = GeneratorModel(tiny.network, tiny.vocabulary), EXAMPLES.collate(range(5), 5, 1)
    del batch[PACKED]
    plain = jax.jit(
        jax.value_and_grad(lambda p: model.eval_fn(p, batch)[0] / (3 + 9 + 22 + 4 + 15))
    )
    step, state = make_step(tiny, optax.sgd(1.0), **mesh)

    for number in range(2):  # The second step must start from a cleared gradient.
        before = jax.tree.map(np.array, state.params)
        loss, gradient = plain(before)
        batches = EXAMPLES.micro_batches(range(5), 2, Partitioner(**mesh).batch_shards)
        state, metrics = step(state, batches, number)
        assert mean_values(metrics)["loss"] == pytest.approx(float(loss), rel=1e-5)
        jax.tree.map(
            lambda old, new, wanted: np.testing.assert_allclose(old - new, wanted, atol=1e-5),
            before,
            state.params,
            gradient,
        )


def test_each_shape_compiles_once_and_the_state_is_donated(tiny, compilations):
    step, state = make_step(tiny, optax.adafactor(1e-2))
    compilations.clear()
    for number in range(4):
        old = state
        with jax.transfer_guard("disallow"):
            state, _ = step(state, EXAMPLES.micro_batches(range(5), 2, shards=2), number)
        assert all(leaf.is_deleted() for leaf in jax.tree.leaves(old.params))
    # Two lengths of micro-batch. These two small functions may be left from another test.
    small = ("jit(_add_up)", "jit(tree_zeros_like)")
    assert [name for name in compilations if name not in small] == [
        "jit(_add_gradient)",
        "jit(_add_gradient)",
        "jit(_apply_gradient)",
    ]
    assert max(map(compilations.count, small)) <= 1


def test_an_optimiser_may_leave_some_weights_alone(tiny):
    def part_of(params):
        return {name: "held" if name == "encoder" else "free" for name in params}

    optimizer = optax.partition({"held": optax.set_to_zero(), "free": optax.adam(1e-2)}, part_of)
    step, state = make_step(tiny, optimizer)
    before = jax.tree.map(np.array, state.params)
    state, _ = step(state, EXAMPLES.micro_batches([1, 3], 2, shards=2), 0)
    same = jax.tree.map(np.array_equal, before, state.params)
    assert (jax.tree.all(same["encoder"]), any(jax.tree.leaves(same["decoder"]))) == (True, False)


def test_adams_moments_are_sharded_like_the_weights(tiny):
    _, state = make_step(tiny, optax.adam(1e-2), fsdp=2)
    moment = state.optimizer_state[0].mu["token_embedder"]["embedding"]
    assert moment.sharding == state.params["token_embedder"]["embedding"].sharding
    assert not moment.sharding.is_fully_replicated
