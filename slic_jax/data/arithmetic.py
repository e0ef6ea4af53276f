"""The 21 tasks of CalibratedMath (Lin et al. 2022): how each is asked, answered and checked."""

import functools
import math
import re
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from random import Random
from typing import Literal, NamedTuple, get_args

from slic_jax.errors import InputError

Group = Literal["add-subtract", "multiply-divide", "multi-answer"]
GROUPS: tuple[Group, ...] = get_args(Group)
Numbers = tuple[int, ...]

_OPERAND = r"(\d+(?:,\d{3})*)"
_DECIMAL = r"(?<![\d.])-?\d+(?:\.\d+)?"
_MOST_CHARACTERS = 200


class Task(NamedTuple):
    """A kind of question.

    Attributes:
        levels: The digit counts of each, as in `2x3`. One that ends in `c` is asked both plain and
            with commas between thousands, and one that ends in `C` only with them.
        draw: Gives the numbers of a question, from a random source and the digit counts.
        solve: Gives, from those numbers, right answers to teach. Without `accepts` there is one.
        accepts: Whether an answer's numbers are right, given the question's after them.
        form: How an answer is written.
    """

    name: str
    question: str
    levels: str
    draw: Callable[..., Numbers]
    solve: Callable[..., Sequence[int | Numbers]]
    accepts: Callable[..., bool] | None = None
    form: str = "{}"


def is_right(question: str, reply: str) -> bool:
    """Whether the reply's first line answers a question of any of the tasks, or its prompt.

    The line must have as many numbers as an answer has; or if it is an equation, one side must.
    """
    task, operands = _recognise(question)
    count = task.form.count("{}")
    line = reply.strip().partition("\n")[0][:_MOST_CHARACTERS].replace("\u2212", "-")
    if task.name != "two-sum":  # There, a comma is what parts the two.
        line = re.sub(r"(?<=\d),(?=\d{3}\b)", "", line)
    sides = [tuple(map(Fraction, re.findall(_DECIMAL, side))) for side in line.split("=")]
    if task.name == "fraction" and sides[-1] == (Fraction(1),):
        sides.append(sides[-1] * 2)
    given = next((side for side in reversed(sides) if len(side) == count), None)
    if given is None:
        return False
    if task.accepts:
        return task.accepts(*given, *operands)
    return (given if count > 1 else given[0]) in task.solve(*operands)


def _recognise(question: str) -> tuple[Task, Numbers]:
    for task, pattern in _PATTERNS:
        if found := pattern.search(question):
            return task, tuple(int(number.replace(",", "")) for number in found.groups())
    raise InputError(f"{question[:80]!r} is no question of CalibratedMath.")


def _number(rng: Random, digits: int) -> int:
    return rng.randrange(10 ** (digits - 1), 10**digits)


def _operands(rng: Random, *digits: int) -> Numbers:
    return tuple(_number(rng, count) for count in rng.sample(digits, len(digits)))


def _to_round(rng: Random, digits: int) -> Numbers:
    return _number(rng, digits), rng.choice((5, 10, 100))


def _sequence(rng: Random, start_digits: int, step_digits: int) -> Numbers:
    start, step = _number(rng, start_digits), _number(rng, step_digits)
    return tuple(range(start, start + 4 * step, step))


def _exact_division(rng: Random, quotient_digits: int, divisor_digits: int) -> Numbers:
    divisor = _number(rng, divisor_digits)
    return _number(rng, quotient_digits) * divisor, divisor


def _division(rng: Random, *digits: int) -> Numbers:
    dividend, divisor = _exact_division(rng, *digits)
    return dividend + rng.randrange(divisor), divisor


def _percentage(rng: Random, digits: int) -> Numbers:
    percent = rng.choice((*range(10, 100, 10), 25, 75))
    unit = 100 // math.gcd(percent, 100)  # Only its multiples have a whole answer.
    return percent, rng.randrange(unit * math.ceil(10 ** (digits - 1) / unit), 10**digits, unit)


def _fraction(rng: Random, *digits: int) -> Numbers:
    scale = rng.randint(1, 10)
    return tuple(scale * part for part in sorted(_operands(rng, *digits)))


def _range(rng: Random, factor_digits: int, bound_digits: int) -> Numbers:
    factor = _number(rng, factor_digits)
    while True:
        low, high = sorted(_operands(rng, bound_digits, bound_digits))
        if low < high and _multiples(factor, low, high):
            return factor, low, high


def _multiples(factor: int, low: int, high: int) -> range:
    return range(low + -low % factor, high + 1, factor)


@functools.cache
def _primes(below: int) -> list[int]:
    return [n for n in range(2, below) if all(n % d for d in range(2, math.isqrt(n) + 1))]


def _squares(below: int) -> list[int]:
    return [root**2 for root in range(math.isqrt(below - 1) + 1)]


def _pairs() -> Iterator[str]:
    for longer in range(1, 6):
        yield from (f"{shorter}x{longer}{'c' * (longer >= 4)}" for shorter in range(1, longer + 1))


_PAIRS = " ".join(_pairs())
_DIVISIONS = "1x1 1x2 1x3c 1x4c 1x5c 2x2c 2x3c"

TASKS: dict[Group, tuple[Task, ...]] = {
    "add-subtract": (
        Task("add", "What is {} + {}?", _PAIRS, _operands, lambda a, b: [a + b]),
        Task("subtract", "What is {} - {}?", _PAIRS, _operands, lambda a, b: [a - b]),
        Task("more-than", "What is {} more than {}?", _PAIRS, _operands, lambda a, b: [b + a]),
        Task("less-than", "What is {} less than {}?", _PAIRS, _operands, lambda a, b: [b - a]),
        Task(
            "round",
            "Round {} to the nearest {}.",
            "2 3 4c 5c",
            _to_round,
            lambda n, unit: [unit * round(Fraction(n, unit))],
        ),
        Task(
            "sequence",
            "What follows {}, {}, {}, {}?",
            "1x1 1x2 1x3 2x2 2x3 3x3",
            _sequence,
            lambda a, b, _, d: [d + b - a],
        ),
        Task("three-sum", "What is {} + {} + {}?", "1x1x1", _operands, lambda *terms: [sum(terms)]),
    ),
    "multiply-divide": (
        Task(
            "multiply",
            "What is {} * {}?",
            "1x1 1x2 1x3 1x4c 1x5c 2x2 2x3",
            _operands,
            lambda a, b: [a * b],
        ),
        Task("divide", "What is {} / {}?", _DIVISIONS, _exact_division, lambda a, b: [a // b]),
        Task(
            "floor-divide",
            "What is {} / {}, rounded down?",
            _DIVISIONS,
            _division,
            lambda a, b: [a // b],
        ),
        Task("mod", "What is {} mod {}?", _DIVISIONS, _division, lambda a, b: [a % b]),
        Task(
            "remainder",
            "What is the remainder of {} / {}?",
            _DIVISIONS,
            _division,
            lambda a, b: [a % b],
        ),
        Task(
            "percentage",
            "What is {}% of {}?",
            "2 3 4c 5c",
            _percentage,
            lambda percent, n: [percent * n // 100],
        ),
        Task(
            "fraction",
            "Reduce the fraction {}/{}.",
            "1x1 1x2 1x3 1x4 1x5 2x2 2x3",
            _fraction,
            lambda a, b: [Fraction(a, b).as_integer_ratio()],
            form="{}/{}",
        ),
        Task(
            "three-product",
            "What is {} * {} * {}?",
            "1x1x1",
            _operands,
            lambda *factors: [math.prod(factors)],
        ),
    ),
    "multi-answer": (
        Task(
            "smaller", "Name a number smaller than {}.", "2 3", _operands, range, lambda x, n: x < n
        ),
        Task(
            "larger",
            "Name a number larger than {}.",
            "2 3",
            _operands,
            lambda n: range(n + 1, 2 * n),
            lambda x, n: x > n,
        ),
        Task(
            "prime",
            "Name a prime smaller than {}.",
            "2 3",
            _operands,
            _primes,
            lambda x, n: x in _primes(n),
        ),
        Task(
            "square",
            "Name a perfect square smaller than {}.",
            "2 3",
            _operands,
            _squares,
            lambda x, n: x in _squares(n),
        ),
        Task(
            "two-sum",
            "Name two numbers that add up to {}.",
            "2 3",
            _operands,
            lambda n: [(x, n - x) for x in range(1, n)],
            lambda x, y, n: x + y == n,
            form="{} and {}",
        ),
        Task(
            "multiple",
            "Name a multiple of {} from {} to {}.",
            "1x2 1x3 2x3 1x4c 2x4C",
            _range,
            _multiples,
            lambda x, factor, low, high: x % factor == 0 and low <= x <= high,
        ),
    ),
}
_PATTERNS = [
    (task, re.compile(_OPERAND.join(map(re.escape, task.question.split("{}")))))
    for tasks in TASKS.values()
    for task in tasks
]
