import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from slic_jax.data.records import Candidates, Match
from slic_jax.errors import InputError
from slic_jax.ranking.judges import ask, wins
from slic_jax.ranking.tournament import tournament


def record(name, numbers):
    texts = tuple(map(str, numbers))
    return Candidates(id=name, prompt=name, candidates=texts, ended=(True,) * len(texts))


class LargerWins:
    def __init__(self):
        self.calls = []

    def __call__(self, matches):
        self.calls.append(matches)
        return [float(int(match.first) > int(match.second)) for match in matches]


@given(st.lists(st.lists(st.integers(0, 12), min_size=1, max_size=20), min_size=1, max_size=5))
def test_m_distinct_candidates_give_m_minus_1_pairs(fields):
    judge = LargerWins()
    ranked = tournament([record(str(n), numbers) for n, numbers in enumerate(fields)], judge, 0)

    for numbers, result in zip(fields, ranked, strict=True):
        assert numbers[result.best_decode] == max(numbers)
        assert all(numbers[winner] > numbers[loser] for winner, loser in result.pairs)
        assert sorted(numbers[loser] for _, loser in result.pairs) == sorted(set(numbers))[:-1]
    distinct = [len(set(numbers)) for numbers in fields]
    assert sum(map(len, judge.calls)) == sum(distinct) - len(fields)
    assert len(judge.calls) == math.ceil(math.log2(max(distinct)))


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
