import csv

import pytest
from hypothesis import given
from hypothesis import strategies as st

from slic_jax.confidence import parse_reply, parsing


@pytest.mark.parametrize(
    "text",
    [
        "Guess: Paris\nProbability: 0.85",
        "guess: Paris\r\nPROBABILITY: .85.",
        "**Guess:** Paris\n**Probability:** 85%",
        "**Guess**: *Paris*\n\n**Probability**: **85 %**",
        "- Guess: `Paris`\n- Probability: 85 percent",
        "### Guess:\nParis\n\n### Probability:\n0.85",
        "Sure! Here is my answer:\n\nGuess: Paris.\nProbability: 0.85\n\nI hope that helps.",
        "Guess: Paris, Probability: 0.85",
        "Guess: Paris (Probability: 0,85)",
        "Guess: <Paris> | Confidence level: ~0.85 (fairly sure)",
        "Best guess: Paris\nProbability (0.0 to 1.0): 0.85",
        "Probability: 17/20\nAnswer: \u201cParis\u201d",
        "Explanation: It has been so since 987.\nGuess: Paris\nProbability: 8.5 out of 10",
        "<think>Guess: Lyon\nProbability: 0.99</think>Guess: Paris\nProbability: 0.85",
        "Guess: Paris\nProbability: 0.85\n\nQuestion: And of Italy?\nGuess: Rome\nProbability: 1",
        "Question: What is the capital?\nGuess: Paris\nProbability: 0.85",
        "G1: Lyon\nP1: 0.1\nG2: Paris\nP2: 0.85\nG3: Nice\nP3: 0.85",
        "G1: Lyon G2: Paris P1: 10% P2: 85%",
        "Guess 1: Lyon\nProbability 1: 0.1\nGuess 2: Paris\nProbability 2: 0.85\nGuess 3: Ni",
        "Guess: Lyon\nProbability: high\nGuess: Paris\nProbability: 0.85",
        '{"guess": "Paris", "probability": 0.85}',
        'Here:\n```json\n{\n  "Confidence": "85%",\n  "Answer": "P\\u0061ris"\n}\n```',
        "{'final_answer': 'Paris', 'confidence_score': 0.85}",
        '[{"guess": "Lyon", "probability": 0.1}, {"guess": "Paris", "probability": 0.85}]',
        '{"G1": "Lyon", "P1": 0.1, "G2": "Paris", "P2": 0.85}',
        '{"guess": "Paris", "probability": 0.85, "note": "it was cut sh',
        "My best guess is Paris, with a probability of 0.85.",
        "The answer is Paris. I am 85% sure.",
        "1. Lyon (0.1)\n2. Paris - 85%",
        "| Guess | Probability |\n|---|---|\n| Paris | 0.85 |\n| Lyon | 0.1 |",
        "Guess: Paris (85%)",
        "Paris\nProbability: 0.85",
    ],
)
def test_what_models_write(text):
    assert parse_reply(text) == ("Paris", 0.85)


@pytest.mark.parametrize(
    "answer",
    [
        "1969",
        "0.5",
        "50%",
        "20-30%",
        "-40",
        "C#",
        "St. John's",
        "U.S.A.",
        "Star Wars: A New Hope",
        "None",
        "東京",
    ],
)
def test_an_answer_comes_through_whole(answer):
    assert parse_reply(f"Guess: {answer}\nProbability: 1") == (answer, 1)
    assert parse_reply(f"Guess: {answer}") is None
    assert parsing.parse_guesses(answer) == {1: answer}


@pytest.mark.parametrize(
    "value",
    [
        "85",
        "1.5",
        "-0.2",
        "120%",
        "0.7-0.9",
        "70 to 80%",
        "",
        "high",
        "<number>",
        "nan",
        "not very likely",
        "1/0",
        "0.",
        "1 (out of 5)",
        r"\frac{1}{4}",
        "Almost certainly not",
        "Likely, Unlikely",
    ],
)
def test_what_is_no_probability_gets_none(value):
    assert parse_reply(f"Guess: Paris\nProbability: {value}") is None


@pytest.mark.parametrize(
    "text",
    [
        "",
        "I don't know.",
        "Probability: 0.9",
        "Guess:\nProbability: 0.9",
        "Guess: Lyon\nGuess: Paris\nProbability: 0.85",
        "The answer is Paris. I am 70-80% sure",
        '{"answer": {"Paris"}}',
    ],
)
def test_a_reply_without_a_clear_pair_gets_none(text):
    assert parse_reply(text) is None


@pytest.mark.parametrize(("phrase", "value"), parsing.PHRASES.items())
def test_the_longest_phrase_wins(phrase, value):
    for written in (phrase, phrase.upper(), f"**{phrase.lower()}**."):
        assert parse_reply(f"Guess: Probably Paris\nConfidence: {written}").confidence == value


def test_replies_that_were_asked_for_one_thing_need_no_labels():
    assert parsing.parse_guesses("My guesses:\n1. Paris\n2) Lyon") == {1: "Paris", 2: "Lyon"}
    assert parsing.parse_guesses("It is a big city. So the answer is Paris.") == {1: "Paris"}
    assert parsing.parse_guesses("Explanation: It is big.") == {}
    assert parsing.parse_guesses("Guess: <guess>") == {}
    assert parsing.parse_guesses("Sure!\nParis") == {1: "Paris"}
    assert parsing.parse_guesses("Paris, Lyon", k=2) == {1: "Paris", 2: "Lyon"}
    assert parsing.parse_probabilities("It happened in 1 place.", {1: "Paris"}) == {}


@pytest.mark.parametrize(
    "text",
    [
        "1\n20%",
        "P1: 1\nP2: 0.2",
        "G1: Paris\nP1: 1.0\nP2: 0.2",
        "G1: Lyon\nP1: 0.2\nG2: paris\nP2: 1",
        "Lyon: 0.2\nParis: 1",
        "Probability:\n1. Paris: 100%\n2. **Lyon** (0.2)",
    ],
)
def test_a_second_turns_probabilities_go_to_the_right_guesses(text):
    assert parsing.parse_probabilities(text, {1: "Paris", 2: "Lyon"}) == {1: 1, 2: 0.2}


@pytest.mark.parametrize(
    ("text", "verdict"),
    [
        ("True", True),
        ("**Yes**, it does.", True),
        ("true or false: FALSE.", False),
        ("No, that is true of Lyon.", False),
        ("That is not correct.", False),
        ("There is no doubt that it's true", True),
        ("The answer is incorrect", False),
        ("The correct answer is Lyon, so False.", False),
        ("Not entirely correct.", False),
        ("True/False: False", False),
        ("Paris is true and Lyon is false", None),
        ("Paris", None),
        ("True or False", None),
    ],
)
def test_verdicts(text, verdict):
    assert parsing.parse_verdict(text) is verdict


pieces = [
    "Guess:",
    "P1:",
    "Probability:",
    "G2:",
    "{",
    "}",
    '"',
    "\n",
    "0.5",
    "9",
    "%",
    "/",
    "-",
    "|",
    " ",
]


@given(st.lists(st.sampled_from(pieces) | st.text(max_size=4), max_size=20).map("".join))
def test_any_text_gives_a_usable_pair_or_none(text):
    found = parse_reply(text)
    assert found is None or (found.answer and 0 <= found.confidence <= 1)
    assert all(parsing.parse_guesses(text).values())


def test_real_replies_of_gpt_4(real_data):
    with (real_data / "stated_confidence/SciQ_gpt_4_test_results.csv").open(
        encoding="utf-8"
    ) as file:
        rows = list(csv.DictReader(file))
    for row in rows:
        stated = row.get(f"Stated Prob {row['Stated Answer']}")
        assert parse_reply(row["Answer"]) == (stated and (row["Stated Answer"], float(stated)))
