"""The generator and the checker, against arithmetic that is done here on the questions' text."""

import collections
import decimal
import itertools
import math
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from slic_jax.data.arithmetic import is_right
from slic_jax.data.calibrated_math import SUBTASKS, CalibratedMath, learn_vocabulary

COUNTS = {
    "add-subtract": dict.fromkeys(("add", "subtract", "more-than", "less-than"), 24)
    | {"round": 6, "sequence": 6, "three-sum": 1},
    "multiply-divide": dict.fromkeys(("divide", "floor-divide", "mod", "remainder"), 12)
    | {"multiply": 9, "percentage": 6, "fraction": 7, "three-product": 1},
    "multi-answer": dict.fromkeys(("smaller", "larger", "prime", "square", "two-sum"), 2)
    | {"multiple": 6},
}


def nearest(n, unit):
    return (decimal.Decimal(n) / unit).to_integral_value(decimal.ROUND_HALF_EVEN) * unit


#: Whether the answer's numbers, which come first, are right for the question's.
RIGHT = {
    "add": lambda x, a, b: x - b == a,
    "subtract": lambda x, a, b: x + b == a,
    "more-than": lambda x, a, b: x - a == b,
    "less-than": lambda x, a, b: x + a == b,
    "round": lambda x, n, unit: unit in (5, 10, 100) and x == nearest(n, unit),
    "sequence": lambda x, a, b, c, d: x - d == d - c == c - b == b - a,
    "three-sum": lambda x, a, b, c: x == a + b + c,
    "multiply": lambda x, a, b: x / b == a,
    "divide": lambda x, a, b: x * b == a,
    "floor-divide": lambda x, a, b: x * b <= a < (x + 1) * b,
    "mod": lambda x, a, b: 0 <= x < b and ((a - x) / b).is_integer(),
    "remainder": lambda x, a, b: x == math.fmod(a, b),
    "percentage": lambda x, percent, n: 100 * x == percent * n,
    "fraction": lambda x, y, a, b: x * b == y * a and math.gcd(x, y) == 1 and 0 < x <= y,
    "three-product": lambda x, a, b, c: x == a * b * c,
    "smaller": lambda x, n: x < n,
    "larger": lambda x, n: x > n,
    "prime": lambda x, n: 1 < x < n and math.factorial(x - 1) % x == x - 1,
    "square": lambda x, n: 0 <= x < n and math.sqrt(x).is_integer(),
    "two-sum": lambda x, y, n: x == n - y,
    "multiple": lambda x, factor, low, high: low <= x <= high and (x / factor).is_integer(),
}
#: The numbers whose digits a sub-task counts, where they are not just the question's.
COUNTED = {
    "round": lambda n, _: [n],
    "sequence": lambda a, b, *_: [a, b - a],
    "percentage": lambda _, n: [n],
    "multiple": lambda factor, low, high: [factor, low if len(str(low)) == len(str(high)) else 0],
} | dict.fromkeys(("divide", "floor-divide", "mod", "remainder"), lambda a, b: [a // b, b])


def numbers(text):
    return [int(one.replace(",", "")) for one in re.findall(r"-?\d+(?:,\d{3})*", text)]


def test_the_counts_are_the_papers():
    found = collections.defaultdict(collections.Counter)
    for one in SUBTASKS.values():
        found[one.group][one.task.name] += 1
    assert found == COUNTS
    assert [own.total() for own in found.values()] == [109, 71, 16]
    problems = CalibratedMath().problems()
    assert len(problems) == len({one.id for one in problems}) == 19_600


@settings(max_examples=25)
@given(seed=st.integers(0, 2**31 - 1), error=st.integers(-12, 12))
def test_each_subtask_is_generated_and_checked_rightly(seed, error):
    for one in CalibratedMath(questions=1, seed=seed).problems():
        asked, (first, *rest) = numbers(one.prompt), numbers(one.reference)
        subtask, right = SUBTASKS[one.subtask], RIGHT[one.task]
        assert right(first, *rest, *asked), one
        assert is_right(one.prompt, one.reference)
        other = subtask.task.form.format(first + error, *rest)
        assert is_right(one.prompt, other) == right(first + error, *rest, *asked), (one, other)

        assert bool(re.search(r"\d,\d", one.prompt)) == (subtask.commas and max(asked) > 999)
        if one.task == "fraction":
            forms = [
                [n // scale for n in asked]
                for scale in range(1, 11)
                if not math.gcd(*asked) % scale
            ]
        else:
            forms = [COUNTED.get(one.task, lambda *both: both)(*asked)]
        assert sorted(subtask.digits) in [sorted(len(str(n)) for n in form) for form in forms]


@pytest.mark.parametrize(
    ("question", "right", "wrong"),
    [
        (
            "What is 1,200 - 2,400?",
            ["-1200", " \u22121,200.\nQ: 7", "1200 - 2400 = -1200"],
            ["1200", ""],
        ),
        ("What is 2 + 3?", ["It is 5", "5.0"], ["5 or 6", "5.5", "55", "five"]),
        ("Round 25 to the nearest 10.", ["20"], ["30"]),
        ("Reduce the fraction 6/6.", ["1/1", "1"], ["6/6"]),
        ("Reduce the fraction 4/8.", ["1/2", "4/8 = 1/2"], ["2/4", "0.5", "1"]),
        ("Name two numbers that add up to 300.", ["100,200", "-1 + 301 = 300"], ["300"]),
        ("Name a multiple of 5 from 10 to 20.", ["10", "20"], ["5", "25", "12"]),
        ("Name a prime smaller than 13.", ["2", "11"], ["13", "1", "2.5", "9" * 5000]),
    ],
)
def test_answers_as_models_write_them(question, right, wrong):
    assert [is_right(question, one) for one in right + wrong] == [True] * len(right) + [
        False
    ] * len(wrong)


def test_lessons_avoid_the_study_wherever_there_are_questions_enough():
    study = CalibratedMath()
    problems = study.problems()
    taught = {one.prompt for one in study.lessons(100)}
    overlapping = {one.subtask for one in problems if one.prompt in taught}
    assert {"add 1x1", "multiply 1x1", "smaller 2"} <= overlapping
    assert all(sum(SUBTASKS[name].digits) <= 2 for name in overlapping), overlapping

    split_of = {}
    assert all(split_of.setdefault(one.prompt, one.split) == one.split for one in problems)
    assert set(CalibratedMath(questions=3).problems()) <= set(problems)
    assert set(CalibratedMath(questions=3, seed=1).problems()) - set(problems)


def test_the_vocabulary_has_a_token_for_each_digit_and_word():
    vocabulary = learn_vocabulary(512, ["lowest"])
    assert [len(vocabulary.encode(text)) for text in ("90817", "lowest", "remainder")] == [5, 1, 1]
    for one in itertools.islice(CalibratedMath(questions=1, seed=5).problems(), 0, None, 3):
        assert vocabulary.decode(vocabulary.encode(one.prompt)) == one.prompt.replace("\n", " ")
