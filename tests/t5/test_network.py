import dataclasses

import jax
import numpy as np
import pytest

from slic_jax.errors import InputError
from slic_jax.partitioning import Partitioner
from slic_jax.t5.config import T5Config
from slic_jax.t5.network import T5
from slic_jax.t5.products import product

RNG = np.random.default_rng(0)
PROMPTS, CANDIDATES = RNG.integers(3, 300, (2, 11)), RNG.integers(3, 300, (2, 3, 7))


@pytest.fixture(scope="module")
def variables(tiny):
    return {"params": tiny.read_params(Partitioner())}


def test_extending_token_by_token_equals_decoding_at_once(tiny, variables):
    network = tiny.network
    whole = jax.jit(network.apply)(variables, PROMPTS, CANDIDATES)
    apply = jax.jit(network.apply, static_argnames=("method", "stepwise"))
    context = apply(variables, PROMPTS, method="encode", stepwise=True)
    cache, previous = network.empty_cache(2, 3, 9), np.zeros((2, 3), int)
    for step in range(7):
        logits, cache = apply(variables, context, cache, previous, step, method="extend")
        np.testing.assert_allclose(logits, whole[:, :, step], atol=1e-5)
        previous = CANDIDATES[:, :, step]


def test_a_few_queries_read_an_unprojected_prompt_to_the_same_effect(tiny, variables):
    def first_logits(variables, targets):
        return jax.numpy.sin(tiny.network.apply(variables, PROMPTS, targets)[:, 0, :2]).sum()

    differentiate = jax.jit(jax.value_and_grad(first_logits))
    few, many = (
        differentiate(variables, CANDIDATES[:, :1, :2]),
        differentiate(variables, CANDIDATES),
    )
    jax.tree.map(lambda *both: np.testing.assert_allclose(*both, atol=1e-3), few, many)


def test_padding_a_prompt_changes_nothing(tiny, variables):
    apply = jax.jit(tiny.network.apply)
    padded = apply(variables, np.pad(PROMPTS, ((0, 0), (0, 9))), CANDIDATES)
    np.testing.assert_allclose(padded, apply(variables, PROMPTS, CANDIDATES), atol=1e-5)


def test_dropout_acts_only_with_a_rate_and_a_key(tiny, variables):
    def logits(rate, rngs):
        network = T5(dataclasses.replace(tiny.config, dropout_rate=rate))
        return jax.jit(network.apply)(variables, PROMPTS, CANDIDATES, rngs=rngs)

    key = {"dropout": jax.random.key(0)}
    np.testing.assert_array_equal(logits(0.0, key), logits(0.5, {}))
    assert not np.allclose(logits(0.5, key), logits(0.5, {}), atol=0.1)


@pytest.mark.parametrize(
    ("spec", "shapes"),
    [("ni,io->no", ((5, 4), (4, 3))), ("...qd,...kd->...qk", ((2, 3, 5, 4), (2, 3, 6, 4)))],
)
def test_bfloat16_products_have_float32s_gradient(spec, shapes):
    operands = [RNG.normal(size=shape).astype(np.float32) for shape in shapes]

    def gradients(dtype):
        return jax.grad(lambda *x: jax.numpy.sin(product(spec, *x, dtype)).sum(), (0, 1))(*operands)

    for low, full in zip(gradients("bfloat16"), gradients("float32"), strict=True):
        assert low.dtype == np.float32
        assert 0 < np.linalg.norm(low - full) < 0.02 * np.linalg.norm(full)


def test_float16_is_refused():
    with pytest.raises(InputError, match="'float32' or 'bfloat16'"):
        T5Config(dtype="float16")
