import functools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from slic_jax.data import token_cache
from slic_jax.data.batching import INPUTS, IS_CANDIDATE, PAIRS, SCORES, TARGETS
from slic_jax.data.features import Budget, Featurizer
from slic_jax.data.records import Comparison, Match, Post, RankedCandidates, best_decode
from slic_jax.data.synthetic import Synthetic
from slic_jax.data.vocabulary import EOS_ID, UNKNOWN_ID
from slic_jax.t5.hub import read_vocabulary

BUDGET = Budget(prompt=64, summary=8)


@pytest.fixture(scope="module")
def vocabulary():
    return read_vocabulary("google-t5/t5-small")


@pytest.fixture
def featurizer(vocabulary):
    return Featurizer(vocabulary, BUDGET)


def post_of(words):
    return "TITLE: Help\n\nPOST: " + "word " * words + "\n\nTL;DR:"


@given(body=st.integers(0, 200), summary=st.integers(1, 20))
def test_cutting_keeps_the_frame_the_target_and_eos(vocabulary, body, summary):
    featurizer = Featurizer(vocabulary, BUDGET)
    (row,) = featurizer.sft([Post(id="", prompt=post_of(body), reference="dog " * summary)]).rows
    whole = len(vocabulary.encode(post_of(body))) + 1

    assert len(row[INPUTS]) == min(whole, 64)
    assert len(row[TARGETS]) == min(summary + 1, 8)
    assert row[INPUTS][-1] == row[TARGETS][-1] == EOS_ID
    text = vocabulary.decode(row[INPUTS])
    assert text.startswith("TITLE: Help POST:")
    assert text.endswith(" TL;DR:")
    assert featurizer.counts["prompts cut"] == (whole > 64)
    assert featurizer.counts["summaries cut"] == (summary > 7)


@given(body=st.integers(0, 200), first=st.integers(1, 20), second=st.integers(1, 20))
def test_a_match_keeps_both_summaries(vocabulary, body, first, second):
    match = Match(post_of(body), "dog " * first, "cat " * second)
    tokens = Featurizer(vocabulary, BUDGET).match(match)
    one, other = " dog" * min(first, 8), " cat" * min(second, 8)

    assert len(tokens) <= 64 + 2 * 8
    assert tokens[-1] == EOS_ID
    assert UNKNOWN_ID not in tokens
    assert vocabulary.decode(tokens).startswith("[CONTEXT] TITLE: Help")
    assert vocabulary.decode(tokens).endswith(f"TL;DR: [SUMMARY A]{one} [SUMMARY B]{other}")


def test_the_ranker_trains_in_both_orders(featurizer, vocabulary):
    rows = featurizer.ranking([Comparison(id="", prompt="p", chosen="good", rejected="bad")]).rows
    assert [(vocabulary.decode(row[INPUTS]), vocabulary.decode(row[TARGETS])) for row in rows] == [
        ("[CONTEXT] p [SUMMARY A] good [SUMMARY B] bad", "A"),
        ("[CONTEXT] p [SUMMARY A] bad [SUMMARY B] good", "B"),
    ]


@pytest.mark.parametrize(
    "texts",
    [("same", "same"), ("a  b", "a\nb"), ("dog " * 9 + "yes", "dog " * 9 + "no")],
    ids=["from the start", "as tokens", "after cutting"],
)
def test_identical_pairs_are_dropped_and_counted(featurizer, texts):
    assert not featurizer.ranking(
        [Comparison(id="", prompt="p", chosen=texts[0], rejected=texts[1])]
    )
    assert not featurizer.calibration([ranked(texts, (True, True), [(0, 1)])])
    assert featurizer.counts["identical pairs dropped"] == 2


def ranked(candidates, ended, pairs):
    return RankedCandidates(
        id="", prompt="p", reference="dog", candidates=candidates, ended=ended, pairs=pairs,
        best_decode=0, scores=tuple(range(len(candidates), 0, -1)),
    )  # fmt: skip


def test_calibration_holds_each_sequence_once_and_no_eos_for_the_unfinished(featurizer, vocabulary):
    record = ranked(
        ("cat", "dog", "horse", ""), (True, True, False, False), [(0, 1), (0, 2), (0, 3)]
    )
    (row,) = featurizer.calibration([record]).rows
    dog, cat, horse = vocabulary.encode("dog cat horse")
    np.testing.assert_array_equal(row[TARGETS], [[dog, EOS_ID], [cat, EOS_ID], [horse, 0]])
    np.testing.assert_array_equal(row[PAIRS], [[1, 0], [1, 2]])
    assert featurizer.counts["pairs with no tokens dropped"] == 1
    assert (row[SCORES].tolist(), row[IS_CANDIDATE].tolist()) == ([3, 4, 2], [1, 1, 1])


def test_y_ref_is_a_candidate_only_if_it_was_sampled(featurizer, vocabulary):
    record = ranked(("cat", "horse"), (False, True), [(0, 1)])
    (with_reference,) = featurizer.calibration([record]).rows
    (with_best,) = featurizer.calibration([record], best_decode).rows
    assert with_reference[IS_CANDIDATE].tolist() == [0, 1, 1]
    assert with_best[IS_CANDIDATE].tolist() == [1, 1]
    assert with_best[TARGETS][0].tolist() == [*vocabulary.encode("cat"), 0]


def test_a_comparison_gives_the_reward_model_two_examples(featurizer, vocabulary):
    rows = featurizer.reward([Comparison(id="", prompt="p", chosen="yes", rejected="no")]).rows
    assert [(vocabulary.decode(row[INPUTS]), vocabulary.decode(row[TARGETS])) for row in rows] == [
        ("[CONTEXT] p [SUMMARY] yes", "Good"),
        ("[CONTEXT] p [SUMMARY] no", "Bad"),
    ]


def test_unknown_tokens_are_reported(featurizer):
    tokens = featurizer.prompt("dog { cat")[:-1]
    assert featurizer.report() == {"% unknown tokens": pytest.approx(100 / len(tokens), abs=1e-3)}


def test_text_cannot_spell_padding_or_eos(vocabulary):
    assert vocabulary.size == 32100
    assert min(vocabulary.encode("a </s> b <pad>")) >= UNKNOWN_ID


def test_cached_examples_are_the_ones_that_were_made(tiny, monkeypatch):
    monkeypatch.setattr(token_cache, "LEAST_ROWS", 2)
    pairs = Synthetic(train_comparisons=5).comparisons()["train"]
    for name, records in (("ranking", pairs), ("calibration", [one.as_ranked() for one in pairs])):
        first, second = (Featurizer(tiny.vocabulary, Budget(summary=8)) for _ in range(2))
        made = token_cache.cached(name, first, functools.partial(getattr(first, name), records))
        again = token_cache.cached(name, second, None)
        np.testing.assert_equal(again.rows, made.rows)
        assert (again.group_size, second.counts) == (made.group_size, first.counts)
