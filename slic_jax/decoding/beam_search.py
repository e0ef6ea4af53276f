"""Beam search in one compiled loop, with transformers' length penalty and stopping rules."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from slic_jax.decoding import selection
from slic_jax.decoding.interface import Alphabet, Decodes, Decoding, State, StepFunction, forbid


class _Beams(NamedTuple):
    """Hypotheses in order of falling score. A score of -inf marks an empty place."""

    scores: Float[Array, "prompt beam"]
    tokens: Int[Array, "prompt beam token"]


class _Loop(NamedTuple):
    step: Array
    state: State
    growing: _Beams  # Scored by log-probability.
    finished: _Beams  # Scored with the length penalty.
    searching: Bool[Array, " prompt"]


def beam_search(
    step_function: StepFunction,
    state: State,
    live: Bool[Array, " prompt"],
    alphabet: Alphabet,
    decoding: Decoding,
    reorder: Callable[[State, Int[Array, "prompt beam"]], State],
) -> Decodes:
    """The best `num_samples` of `num_beams` hypotheses for each live prompt, best first.

    `reorder` gives each beam the state of its parent.
    """
    width, limit = decoding.num_beams, decoding.max_new_tokens

    def penalised(log_probs: Array, length: Array | int) -> Array:
        return log_probs / jnp.asarray(length, float) ** decoding.length_penalty

    def could_improve(growing: _Beams, finished: _Beams, length: Array) -> Array:
        worst = finished.scores[:, -1]
        if decoding.early_stopping is True:
            return jnp.isneginf(worst)
        exhaustive = decoding.early_stopping == "never" and decoding.length_penalty > 0
        return penalised(growing.scores[:, 0], limit if exhaustive else length) > worst

    def advance(loop: _Loop) -> _Loop:
        step, length = loop.step, loop.step + 1
        # At step 0 this reads the last column, which still holds the start token, 0.
        logits, state = step_function(loop.state, loop.growing.tokens[:, :, step - 1], step)
        may_end = step >= decoding.min_new_tokens
        allowed = forbid(logits, alphabet, may_end=may_end)

        # Each beam can end in only one way, so twice the width leaves enough that go on.
        each = min(2 * width, logits.shape[-1])
        best, ids = jax.vmap(jax.vmap(lambda row: selection.top_k(row, each)))(allowed)
        log_probs = best - jax.nn.logsumexp(logits, axis=-1, keepdims=True)
        totals = (loop.growing.scores[..., None] + log_probs).reshape(len(live), -1)
        scores, choices = jax.lax.top_k(totals, 2 * width)
        parents, next_tokens = choices // each, _take(ids.reshape(totals.shape), choices)
        tokens = _take(loop.growing.tokens, parents).at[:, :, step].set(next_tokens)
        stops = (next_tokens == alphabet.eos_id) | (length == limit)

        finishes = stops & (jnp.arange(2 * width) < width) & loop.searching[:, None]
        fresh = _Beams(jnp.where(finishes, penalised(scores, length), -jnp.inf), tokens)
        pool = jax.tree.map(lambda *parts: jnp.concatenate(parts, axis=1), loop.finished, fresh)
        finished, _ = _best(pool, width)
        growing, kept = _best(_Beams(jnp.where(stops, -jnp.inf, scores), tokens), width)

        searching = loop.searching & could_improve(growing, finished, length) & (length < limit)
        return _Loop(length, reorder(state, _take(parents, kept)), growing, finished, searching)

    empty = _Beams(
        scores=jnp.full((len(live), width), -jnp.inf, float),
        tokens=jnp.zeros((len(live), width, limit), int),
    )
    root = empty._replace(scores=empty.scores.at[:, 0].set(0))
    start = _Loop(jnp.zeros((), int), state, root, empty, live)
    end = jax.lax.while_loop(lambda loop: loop.searching.any(), advance, start)
    tokens = end.finished.tokens[:, : decoding.num_samples]
    return Decodes(tokens, (tokens == alphabet.eos_id).any(axis=-1))


def _take(tree: Any, beams: Int[Array, "prompt beam"]) -> Any:
    """The given beams of each prompt, from every array in the tree."""
    return jax.tree.map(lambda array: jax.vmap(lambda row, at: row[at])(array, beams), tree)


def _best(beams: _Beams, count: int) -> tuple[_Beams, Int[Array, "prompt beam"]]:
    _, indices = jax.lax.top_k(beams.scores, count)
    return _take(beams, indices), indices
