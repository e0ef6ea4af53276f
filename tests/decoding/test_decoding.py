"""The algorithms on a Markov chain, whose every sequence can be enumerated."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special, stats

from slic_jax.decoding.beam_search import beam_search
from slic_jax.decoding.interface import Alphabet, Decoding
from slic_jax.decoding.sampling import sample
from slic_jax.errors import InputError

EOS = 1
ALPHABET = Alphabet(size=5, eos_id=EOS)
ROWS = 7  # Like T5's output layer, two more than there are tokens.


def chain(seed=0):
    """Logits by the last two tokens, so that a beam with the wrong state goes wrong."""
    table = np.random.default_rng(seed).normal(size=(ROWS, ROWS, ROWS)).astype(np.float32)
    table[..., [0, 5, 6]] += 3  # The forbidden ids are the likeliest.
    return table


def stepper(table, calls=None):
    def step(before_last, last, _):
        if calls is not None:
            jax.debug.callback(lambda: calls.append(1))
        return jnp.asarray(table)[before_last, last], last

    return step


def reorder(state, parents):
    return jnp.take_along_axis(state, parents, axis=1)


def draw(table, prompts=1, live=None, calls=None, **settings):
    decoding = Decoding(**settings)
    live = jnp.ones(prompts, bool) if live is None else jnp.array(live)
    state = jnp.zeros((len(live), decoding.width), int)
    if decoding.num_beams > 1:
        return beam_search(stepper(table, calls), state, live, ALPHABET, decoding, reorder)
    keys = jax.random.split(jax.random.key(0), len(live))
    return sample(stepper(table, calls), state, live, keys, ALPHABET, decoding)


def test_joint_frequencies_fit_the_top_k_distribution():
    table = chain()

    def top_3(logits):
        scaled = np.where(
            np.isin(np.arange(ROWS), [1, 2, 3, 4]), logits.astype(float) / 0.7, -np.inf
        )
        return special.softmax(np.where(scaled >= np.sort(scaled)[-3], scaled, -np.inf))

    expected = np.stack([p * top_3(table[0, first]) for first, p in enumerate(top_3(table[0, 0]))])
    expected[EOS] = np.eye(ROWS)[0] * expected[EOS].sum()
    tokens = draw(table, 40, num_samples=500, temperature=0.7, top_k=3, max_new_tokens=2).tokens
    counts = np.zeros((ROWS, ROWS))
    np.add.at(counts, tuple(np.asarray(tokens).reshape(-1, 2).T), 1)

    assert counts[expected == 0].sum() == 0
    assert stats.chisquare(counts[expected > 0], 20000 * expected[expected > 0]).pvalue > 0.01


@pytest.mark.parametrize(
    "settings",
    [{}, {"num_beams": 3, "num_samples": 3}, {"temperature": 1.0, "num_samples": 50}],
    ids=["greedy", "beams", "sampling"],
)
def test_outputs_are_well_formed(settings):
    decodes = draw(chain(), min_new_tokens=2, max_new_tokens=4, **settings)
    for row, ended in zip(decodes.tokens[0].tolist(), decodes.ended[0].tolist(), strict=True):
        length = row.index(EOS) if ended else 4
        assert length >= 2
        assert set(row[:length]) <= {2, 3, 4}
        assert not any(row[length + 1 :])


def test_a_sample_does_not_depend_on_how_many_are_drawn():
    few, many = (draw(chain(), 2, temperature=1.0, num_samples=n).tokens for n in (3, 8))
    np.testing.assert_array_equal(few, many[:, :3])


@pytest.mark.parametrize("settings", [{}, {"num_beams": 2}], ids=["greedy", "beams"])
def test_the_loop_ends_when_its_rows_do(settings):
    table, calls = chain(), []
    table[..., EOS] = 20
    draw(table, live=[True, False], calls=calls, max_new_tokens=50, **settings)
    jax.effects_barrier()
    assert 1 <= len(calls) <= 2


def test_a_narrower_step_takes_over_once_few_enough_candidates_are_left():
    table, live_counts = chain(), {20: [], 5: []}

    def narrower(count):
        def step(state, last, number):
            jax.debug.callback(lambda live: live_counts[count].append(int(live)), (last > 0).sum())
            return stepper(table)(state, last, number)

        return count, step

    decoding, keys = (
        Decoding(num_samples=40, temperature=1.0),
        jax.random.split(jax.random.key(0), 1),
    )
    arguments = stepper(table), jnp.zeros((1, 40), int), jnp.ones(1, bool), keys, ALPHABET, decoding
    narrowed = sample(*arguments, [narrower(20), narrower(5)])
    jax.effects_barrier()
    np.testing.assert_array_equal(narrowed.tokens, sample(*arguments).tokens)
    assert 20 >= max(live_counts[20]) >= min(live_counts[20]) > 5 >= max(live_counts[5])


@pytest.mark.parametrize("length_penalty", [0.0, 1.0, 2.0])
@pytest.mark.parametrize("seed", range(2))
def test_a_wide_beam_finds_the_best_sequences(seed, length_penalty):
    table = chain(seed)
    log_probs = special.log_softmax(table, axis=-1)

    def score(tokens):
        padded = [0, 0, *tokens]
        total = sum(log_probs[tuple(padded[at : at + 3])] for at in range(len(tokens)))
        return total / len(tokens) ** length_penalty

    bodies = [body for n in range(4) for body in itertools.product([2, 3, 4], repeat=n)]
    best = sorted((body if len(body) == 3 else (*body, EOS) for body in bodies), key=score)[::-1]
    found = draw(
        table,
        num_beams=36,
        num_samples=5,
        max_new_tokens=3,
        length_penalty=length_penalty,
        early_stopping="never",
    )
    assert [tuple(filter(None, row)) for row in found.tokens[0].tolist()] == best[:5]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"num_samples": 2}, "needs a temperature"),
        ({"num_beams": 2, "temperature": 1.0}, "does not sample"),
        ({"min_new_tokens": 65}, "max_new_tokens is 64"),
        ({"temperature": -1.0}, "greater than or equal to 0"),
        ({"num_beams": 10**6}, "past the limit"),
    ],
)
def test_impossible_settings_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        Decoding(**settings)
