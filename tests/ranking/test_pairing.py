import collections
import math

import numpy as np
import pytest
import scipy
from hypothesis import given
from hypothesis import strategies as st

from slic_jax.data.records import Candidates, Match
from slic_jax.errors import InputError
from slic_jax.ranking.judges import PointwiseJudge, ask, rewards, wins
from slic_jax.ranking.pairing import first_round, papers_pairing, tournament, uniform_pairs
from slic_jax.ranking.rejection import RejectionSampling


def record(name, numbers):
    texts = tuple(map(str, numbers))
    return Candidates(id=name, prompt=name, candidates=texts, ended=(True,) * len(texts))


class LargerWins:
    def __init__(self):
        self.calls = []

    def __call__(self, matches):
        self.calls.append(matches)
        return [float(int(match.first) > int(match.second)) for match in matches]


class Halves(PointwiseJudge):
    """Two neighbouring numbers tie."""

    def __init__(self):
        self.calls = []

    def score(self, entries):
        self.calls.append(entries)
        return [int(entry.summary) // 2 for entry in entries]


FIELDS = st.lists(st.lists(st.integers(0, 12), min_size=1, max_size=20), min_size=1, max_size=5)


def records_of(fields):
    return [record(str(n), numbers) for n, numbers in enumerate(fields)]


@given(FIELDS)
def test_m_distinct_candidates_give_m_minus_1_pairs(fields):
    judge = LargerWins()
    ranked = tournament(records_of(fields), judge, 0)

    for numbers, result in zip(fields, ranked, strict=True):
        assert numbers[result.best_decode] == max(numbers)
        assert all(numbers[winner] > numbers[loser] for winner, loser in result.pairs)
        assert sorted(numbers[loser] for _, loser in result.pairs) == sorted(set(numbers))[:-1]
        assert all(result.scores[winner] > result.scores[loser] for winner, loser in result.pairs)
        assert result.scores[result.best_decode] == 1
    distinct = [len(set(numbers)) for numbers in fields]
    assert sum(map(len, judge.calls)) == sum(distinct) - len(fields)
    assert len(judge.calls) == math.ceil(math.log2(max(distinct)))


@given(FIELDS)
def test_the_first_round_gives_pairs_that_share_nothing(fields):
    judge = LargerWins()
    for numbers, result in zip(fields, first_round(records_of(fields), judge, 0), strict=True):
        played = [numbers[index] for pair in result.pairs for index in pair]
        assert len(set(played)) == len(played) == len(set(numbers)) // 2 * 2
        assert all(numbers[winner] > numbers[loser] for winner, loser in result.pairs)
    assert len(judge.calls) <= 1


@given(FIELDS)
def test_a_pointwise_judge_gives_up_to_m_pairs_with_no_ties(fields):
    judge = Halves()
    for numbers, result in zip(fields, papers_pairing(records_of(fields), judge, 0), strict=True):
        assert result.scores == tuple(number // 2 for number in numbers)
        assert result.scores[result.best_decode] == max(result.scores)
        assert len(set(result.pairs)) == len(result.pairs) <= len(numbers)
        assert all(result.scores[winner] > result.scores[loser] for winner, loser in result.pairs)
    assert [len(call) for call in judge.calls] == [sum(len(set(numbers)) for numbers in fields)]


def test_a_tied_match_gives_no_pair():
    (result,) = tournament([record("a", [2, 3])], Halves(), 0)
    assert (result.pairs, result.best_decode in (0, 1)) == ((), True)


def test_uniform_pairs_are_uniform():
    ranked = uniform_pairs(records_of([range(0, 12, 2)] * 500), Halves(), 0)
    counts = collections.Counter(pair for one in ranked for pair in one.pairs)
    assert (len(counts), counts.total()) == (15, 6 * 500)
    assert scipy.stats.chisquare(list(counts.values())).pvalue > 0.01


def test_a_pairwise_judges_reward_is_the_logit_of_beating_the_first():
    def judge(matches):
        return scipy.special.expit([int(one.first) - int(one.second) for one in matches])

    np.testing.assert_allclose(rewards(judge, [record("a", [2, 5, 1])]), [[0, 3, -1]])


def test_rejection_sampling_accepts_in_proportion_to_the_exponent_of_the_reward():
    # The best is always accepted, and the other with p = exp(-1 / 0.5), half the time before it.
    kept = RejectionSampling()(records_of([[0, 2]] * 3000), Halves(), 0, keep=1)
    worse = sum(one.candidates == ("0",) for one in kept)
    assert scipy.stats.binomtest(worse, 3000, math.exp(-2) / 2).pvalue > 0.01


def test_cold_rejection_sampling_keeps_the_best():
    (kept,) = RejectionSampling(temperature=1e-3)(
        records_of([range(0, 40, 2)]), Halves(), 0, keep=3
    )
    assert (kept.candidates, kept.ended) == (("38", "36", "34"), (True,) * 3)


def test_a_bracket_depends_on_the_seed_and_its_own_id():
    records = [record(name, range(8)) for name in "abc"]
    together = tournament(records, LargerWins(), 0)
    assert tournament(records[2:], LargerWins(), 0) == together[2:]
    assert together[0].pairs != together[1].pairs
    assert tournament(records, LargerWins(), 1) != together


def test_position_bias_favours_no_candidate():
    records = [record(str(n), range(3)) for n in range(900)]
    ranked = tournament(records, lambda matches: [1.0] * len(matches), 0)
    assert np.bincount([one.best_decode for one in ranked]).min() > 260


def test_wins_average_both_orders_and_skip_identical_summaries():
    judge = LargerWins()
    matches = [Match("p", "2", "1"), Match("p", "1", "3"), Match("p", "4", "4")]
    assert wins(judge, matches).tolist() == [1.0, 0.0, 0.5]
    assert len(judge.calls[0]) == 4
    assert wins(lambda asked: [0.9] * len(asked), matches).tolist() == [0.5] * 3


@pytest.mark.parametrize("answer", [[2.0], [math.nan], [0.1, 0.2]])
def test_a_judge_must_give_probabilities(answer):
    with pytest.raises(InputError, match="one probability"):
        ask(lambda _: answer, [Match("p", "a", "b")])
