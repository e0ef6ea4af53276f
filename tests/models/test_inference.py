import collections
import dataclasses

import jax
import numpy as np
import pytest
from scipy import special, stats

import slic_jax
from slic_jax.data import batching
from slic_jax.data.batching import INPUTS
from slic_jax.data.features import Budget, Featurizer
from slic_jax.data.records import Match, Prompt
from slic_jax.data.vocabulary import EOS_ID
from slic_jax.decoding.interface import Decoding
from slic_jax.errors import InputError
from slic_jax.models.generator import STREAM
from slic_jax.models.inference import Generator
from slic_jax.models.judges import Ranker
from slic_jax.partitioning import Partitioner

PROMPTS = [f"Tom has a dog{' and likes tea' * n}." for n in (3, 0, 4, 1, 2)]
SAMPLING = Decoding(num_samples=3, temperature=1.0, max_new_tokens=6)


@pytest.fixture(scope="module")
def model(tiny):
    return Generator.of(tiny, Partitioner())


def test_scores_come_back_in_order_however_they_are_grouped(model):
    inputs = [*PROMPTS, PROMPTS[0], PROMPTS[0], PROMPTS[3]]
    targets = [f"Anna{' plays golf' * n}" for n in range(len(inputs))]
    alone = [model.score([one], [other])[0] for one, other in zip(inputs, targets, strict=True)]
    np.testing.assert_allclose(model.score(inputs, targets), alone, rtol=1e-5)
    assert model.score([], []).shape == (0,)
    assert model.generate([]) == []


def test_an_unfinished_target_is_scored_without_eos(model):
    ended, unfinished = model.score(["Tom"] * 2, [""] * 2, ended=[True, False])
    assert ended < unfinished == 0


@pytest.mark.parametrize("mesh", [{"fsdp": 2}, {"model": 2}], ids=str)
def test_any_mesh_gives_the_same_rows(tiny, model, mesh):
    other = Generator.of(tiny, Partitioner(**mesh))
    assert not other.params["token_embedder"]["embedding"].sharding.is_fully_replicated
    np.testing.assert_allclose(other.score(PROMPTS, PROMPTS), model.score(PROMPTS, PROMPTS), 1e-5)
    settings = dataclasses.asdict(SAMPLING)
    assert other.generate(PROMPTS, **settings) == model.generate(PROMPTS, **settings)


def test_a_sample_depends_on_the_seed_and_the_id_but_not_the_batch(model, monkeypatch):
    prompts = [Prompt(id=text, prompt=text) for text in PROMPTS]
    together = model.decode(prompts, SAMPLING, seed=0)
    assert model.decode(prompts, SAMPLING, seed=1) != together
    assert all(len(set(one.candidates)) == 3 for one in together)
    monkeypatch.setattr(batching.Portion, "rows", lambda *_: 1)
    assert model.decode(prompts[::-1], SAMPLING, seed=0) == together[::-1]


def first_tokens(model, decoding, rows):
    inputs = Featurizer(model.model.vocabulary, Budget()).prompt(PROMPTS[0])
    streams = np.arange(2 * rows, dtype=np.uint32).reshape(rows, 2)
    batch = {INPUTS: np.tile(inputs, (rows, 1)), STREAM: streams}
    predict = jax.jit(model.model.predict_batch_with_aux, static_argnums=2)
    tokens, _ = predict(model.params, batch, decoding)
    logits = jax.jit(model.model.network.apply)(
        {"params": model.params}, inputs[None], np.ones((1, 1, 1), int)
    )
    return np.asarray(tokens).ravel(), np.asarray(logits, float).ravel()


def test_sampling_frequencies_fit_the_models_top_k_distribution(model):
    decoding = Decoding(num_samples=500, temperature=0.7, top_k=40, max_new_tokens=1)
    tokens, logits = first_tokens(model, decoding, rows=20)
    top = 1 + np.argsort(logits[1 : model.model.vocabulary.size])[-40:]
    counts = collections.Counter(tokens.tolist())
    assert set(counts) <= set(top)
    expected = len(tokens) * special.softmax(logits[top] / 0.7)
    assert stats.chisquare([counts[token] for token in top], expected).pvalue > 0.01


def test_padding_and_rows_with_no_token_are_never_sampled(model):
    decoding = Decoding(num_samples=500, temperature=100.0, max_new_tokens=1)
    tokens, logits = first_tokens(model, decoding, rows=20)
    assert len(logits) > model.model.vocabulary.size
    assert set(tokens) == set(range(EOS_ID, model.model.vocabulary.size))


def test_each_shape_compiles_once_for_all_weights(tiny, compilations):
    for seed in range(2):
        checkpoint = dataclasses.replace(tiny, weights=dataclasses.replace(tiny.weights, seed=seed))
        generator, ranker = (kind.of(checkpoint, Partitioner()) for kind in (Generator, Ranker))
        compilations.clear()
        for text in ("Tom has", "Tom has a dog", "Tom likes tea " * 40):
            generator.generate([text] * 7, num_beams=2, max_new_tokens=5)
        ranker([Match("Tom " * 300, "a", "b")] * 7)
        assert compilations == ([] if seed else ["jit(call_method)"] * 3)


def test_a_saved_model_loads_in_its_role_with_its_budget(tiny, model, tmp_path):
    tiny.save(tmp_path, model.params, "generator", Budget(prompt=64))
    loaded = slic_jax.load(tmp_path)
    np.testing.assert_array_equal(loaded.score(PROMPTS, PROMPTS), model.score(PROMPTS, PROMPTS))
    loaded.score(["Tom " * 100], ["a"])
    assert loaded.counts["prompts cut"] == 1
    with pytest.raises(InputError, match="is a generator, not a ranker"):
        slic_jax.load_ranker(tmp_path)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.generate("one string"), "inputs should be a list of strings"),
        (lambda model: model.score(["a"], ["b", "c"]), "1 inputs but 2 targets"),
        (lambda model: model.generate(["Tom " * 9000]), "longer than 8192 tokens"),
        (lambda model: model.score(["a"], ["Tom " * 9000]), "longer than 8192 tokens"),
    ],
)
def test_bad_calls_are_refused(model, call, message):
    with pytest.raises(InputError, match=message):
        call(model)
