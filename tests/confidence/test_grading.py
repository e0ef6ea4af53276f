import json
import types

import pytest
from hypothesis import given
from hypothesis import strategies as st

from slic_jax.confidence import is_correct
from slic_jax.confidence.graders import Claim, ModelJudge


@pytest.mark.parametrize(
    ("answer", "gold"),
    [
        ("It is the Nile.", "Nile"),
        ("sao paulo", "São Paulo"),
        ("Twenty-one", "21"),
        ("the 3rd", "third"),
        ("1,000 metres", "1000 metre"),
        ("berry", "Berries"),
        ("Peru and Bolivia", "Bolivia & Peru"),
        ("Ada King Lovelace", "Ada Lovelace"),
        ("a light house", "lighthouse"),
        ("Tchaikovski", "Tchaikovsky"),
        ("Mercury", "Mercury (planet)"),
        ("Lyon", "Lyon, France"),
        ("首都是北京", "北京"),
    ],
)
def test_the_same_answer_in_other_words_is_right(answer, gold):
    assert is_correct(answer, ["something else", gold])


@pytest.mark.parametrize(
    ("answer", "gold"),
    [
        ("1984", "1"),
        ("1 or 2", "12"),
        ("-40", "40"),
        ("3.5", "35"),
        ("3-2", "2-3"),
        ("Venice", "ice"),
        ("vitamin C, a nutrient", "vitamin A"),
        ("C", "C++"),
        ("Australia", "Austria"),
        ("hyperthyroidism", "hypothyroidism"),
        ("Henry VII", "Henry VIII"),
        ("Virginia", "West Virginia"),
        ("red", "red, white and blue"),
        ("March 4", "March 4, 1801"),
        ("a planet", "Mercury (planet)"),
        ("", "Nile"),
        ("Nile", ""),
        ("?", "!"),
    ],
)
def test_a_near_miss_is_wrong(answer, gold):
    assert not is_correct(answer, [gold])


@given(st.from_regex(r"[A-Za-z]{2,9}( [A-Za-z0-9]{1,9}){0,3}", fullmatch=True))
def test_a_gold_answer_is_right_in_any_case_and_within_a_sentence(gold):
    assert is_correct(f'Perhaps "{gold.swapcase()}", I guess.', gold)


def test_it_agrees_with_people_on_the_questions_that_its_rules_were_not_made_on(real_data):
    questions = json.loads((real_data / "graded_answers/evouna_triviaqa.json").read_text())
    agreed = [
        is_correct(str(row[key.replace("judge", "answer")]), row["golden_answer"].split("/"))
        == verdict
        for row in questions[1::2]
        if not row["improper"]
        for key, verdict in row.items()
        if key.startswith("judge_") and isinstance(verdict, bool)
    ]
    assert len(agreed) > 4500
    assert sum(agreed) / len(agreed) >= 0.92


def test_a_judge_overrules_the_aliases_unless_it_says_neither_yes_nor_no():
    replies = {"Lutetia": "Yes.", "not Paris": "**No**", "in Paris": "Hard to say", "Rome": ""}
    model = types.SimpleNamespace(
        require=lambda _: None,
        ask=lambda requests: [
            types.SimpleNamespace(text=replies[one.turns[0]]) for one in requests
        ],
    )
    judge = ModelJudge(model, "{answer}", max_tokens=4)
    claims = [Claim("Which city?", answer, ["Paris"]) for answer in (*replies, "paris")]
    assert judge(claims) == [True, False, True, False, True]
    assert len(judge.unread) == 2
