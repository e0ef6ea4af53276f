import dataclasses
import functools

import jax
import numpy as np
import pytest

from slic_jax.data.batching import packed, stack_padded
from slic_jax.errors import InputError
from slic_jax.partitioning import Partitioner
from slic_jax.t5 import products
from slic_jax.t5.attention import mask_to_bias
from slic_jax.t5.cache import Cache
from slic_jax.t5.config import T5Config
from slic_jax.t5.network import T5
from slic_jax.t5.packing import Packing
from slic_jax.t5.products import product

RNG = np.random.default_rng(0)
PROMPTS, CANDIDATES = RNG.integers(3, 300, (2, 11)), RNG.integers(3, 300, (2, 3, 7))


@pytest.fixture(scope="module")
def variables(tiny):
    return {"params": tiny.read_params(Partitioner())}


@pytest.mark.parametrize(("width", "beams"), [(3, False), (12, False), (3, True), (33, True)])
def test_extending_token_by_token_equals_decoding_at_once(tiny, variables, width, beams):
    network, rng = tiny.network, np.random.default_rng(0)
    apply = jax.jit(network.apply, static_argnames="method")
    context = apply(variables, apply(variables, PROMPTS, method="encode"), method="stepwise")
    cache = Cache.empty(tiny.config, 2, width, 6, beams=beams)
    tokens = np.zeros((2, width, 6), int)
    for step in range(5):
        if beams:
            parents = rng.integers(width, size=(2, width))
            cache = jax.jit(Cache.reordered)(cache, parents)
            tokens = np.take_along_axis(tokens, parents[..., None], axis=1)
        logits, cache = apply(
            variables, context, cache, tokens[..., step - 1], step, method="extend"
        )
        whole = apply(variables, PROMPTS, tokens)
        np.testing.assert_allclose(logits, whole[:, :, step], atol=1e-5)
        tokens[..., step] = rng.integers(3, 300, (2, width))


@pytest.mark.parametrize("scan_layers", [False, True])
def test_a_prefix_and_its_rest_are_the_whole_text_under_one_more_mask(tiny, scan_layers):
    deeper = dataclasses.replace(tiny.config, num_encoder_layers=2)
    network = T5(deeper, scan_layers, remat=scan_layers)
    variables = {"params": jax.jit(network.random_params)(jax.random.key(0))}
    lengths = [(150, 5), (9, 20)]
    texts = [RNG.integers(3, 300, sum(both)) for both in lengths]
    posts, rests = (
        stack_padded(
            [np.split(text, [post])[part] for text, (post, _) in zip(texts, lengths, strict=True)]
        )
        for part in (0, 1)
    )

    def in_two_parts(network):
        packing = Packing.of(rests > 0, packed(rests, 1))
        return network.encode_rest(network.encode_prefix(posts), rests, packing)

    def masked(network, text, post):
        encoder, place = network.encoder, np.arange(len(text))
        bias = encoder.relpos_bias(len(text)) + mask_to_bias(
            (np.c_[place] >= post) | (place < post)
        )
        x = network.token_embedder(text[None])
        for layer in encoder.layers:
            x, _ = layer(x, None, bias, Packing())
        return encoder.encoder_norm(x)[0]

    context = jax.jit(functools.partial(network.apply, method=in_two_parts))(variables)
    for encoded, real, text, (post, _) in zip(*context[:2], texts, lengths, strict=True):
        wanted = jax.jit(functools.partial(network.apply, text=text, post=post, method=masked))
        np.testing.assert_allclose(encoded[real], wanted(variables), atol=1e-5)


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


@pytest.mark.parametrize("on_cpu", [False, True])
@pytest.mark.parametrize(
    ("spec", "shapes"),
    [
        ("ni,io->no", ((5, 4), (4, 3))),
        ("ne,ve->nv", ((6, 4), (30, 4))),
        ("...qd,...kd->...qk", ((2, 3, 15, 4), (2, 3, 16, 4))),
    ],
)
def test_bfloat16_products_have_float32s_gradient(spec, shapes, on_cpu, monkeypatch):
    monkeypatch.setattr(products, "on_cpu", lambda: on_cpu)
    operands = [RNG.normal(size=shape).astype(np.float32) for shape in shapes]

    def gradients(dtype):
        gradient = jax.grad(lambda *x: jax.numpy.sin(product(spec, *x, dtype)).sum(), (0, 1))
        return jax.jit(gradient)(*operands)

    for low, full in zip(gradients("bfloat16"), gradients("float32"), strict=True):
        assert low.dtype == np.float32
        assert 0 < np.linalg.norm(low - full) < 0.02 * np.linalg.norm(full)


def test_float16_is_refused():
    with pytest.raises(InputError, match="'float32' or 'bfloat16'"):
        T5Config(dtype="float16")
