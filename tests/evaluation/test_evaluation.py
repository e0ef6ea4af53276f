import pytest
from hypothesis import given
from hypothesis import strategies as st
from rouge_score.rouge_scorer import RougeScorer

from slic_jax.data import layouts
from slic_jax.data.records import Comparison, Post
from slic_jax.evaluation.judging import judge_results
from slic_jax.evaluation.rouge import KINDS, rouge
from slic_jax.evaluation.summaries import paired_results, score_summaries, system_results
from slic_jax.files import read_jsonl
from slic_jax.ranking.judges import longer_wins

THEIRS = RougeScorer(KINDS, use_stemmer=True)
WORDS = ["running", "runs", "Dogs", "dog's", "café", "naïve", "[25F]", "—", "🙂", "5µm", "\n", "a"]
ENGLISH = st.lists(st.sampled_from(WORDS), max_size=12).map(" ".join)


def their_scores(reference, summary):
    return {kind: score.fmeasure for kind, score in THEIRS.score(reference, summary).items()}


@given(ENGLISH, ENGLISH)
def test_english_scores_equal_rouge_scores(reference, summary):
    assert rouge(reference, summary) == their_scores(reference, summary)


def test_real_summaries_score_as_in_rouge_score(real_data):
    path = real_data / "tldr/dataset/comparisons/batch18.json"
    for one in list(read_jsonl(path, layouts.parse_comparison))[:200]:
        assert rouge(one.chosen, one.rejected) == their_scores(one.chosen, one.rejected)


@pytest.mark.parametrize(
    "text", ["Привет, добрый мир", "今天天气很好", "नमस्ते दुनिया", "مرحبا بالعالم"]
)
def test_identical_texts_in_other_scripts_score_in_full(text):
    assert rouge(text, text) == dict.fromkeys(KINDS, 1.0)
    assert rouge(text, "안녕 세계") == dict.fromkeys(KINDS, 0.0)


def test_system_results_worked_by_hand():
    posts = [Post(id=str(n), prompt=str(n), reference="a b c d e") for n in range(4)]
    summaries = ["a b c d e", "a b c d e f", "a", "a b"]
    results = system_results(score_summaries(posts, summaries, {"ranker": longer_wins}))

    assert results["words"] == 3.5
    assert results["rouge1"] == pytest.approx(100 * (1 + 10 / 11 + 2 / 6 + 4 / 7) / 4)
    assert results["ranker_win_rate"] == (50 + 100 + 0 + 0) / 4
    assert (results["similar_length_n"], results["similar_length_win_rate"]) == (2, 75)
    assert results["words_ci"][0] < 3.5 < results["words_ci"][1]


def test_pairing_finds_a_small_steady_gain_that_separate_intervals_hide():
    posts = [Post(id=str(n), prompt=str(n), reference="a") for n in range(30)]
    shorter, longer = (
        score_summaries(posts, ["a " * (n + more) for n in range(30)], {}) for more in (1, 2)
    )
    assert system_results(longer)["words_ci"][0] < system_results(shorter)["words_ci"][1]
    gain = paired_results(longer, shorter[10:])
    assert (gain["n"], gain["words"], gain["words_ci"]) == (20, 1, [1, 1])


def test_position_bias_and_reliability_worked_by_hand():
    def judge(matches):
        """Sure and right about half of the posts. On the rest it leans to whatever comes first."""
        return [float(one.first == "good") if int(one.prompt) % 2 else 0.7 for one in matches]

    rows = [Comparison(id="", prompt=str(n), chosen="good", rejected="bad") for n in range(8)]
    results = judge_results(judge, rows)
    assert (results["accuracy"], results["first_position_rate"]) == (75, 75)
    assert results["order_consistency"] == 50
    assert results["reliability"] == [
        {"n": 8, "confidence": pytest.approx(0.7), "accuracy": 0.5},
        {"n": 8, "confidence": 1, "accuracy": 1},
    ]
    assert results["ece"] == pytest.approx(10)


def test_the_length_baseline_on_real_comparisons(real_data):
    files = sorted((real_data / "tldr/dataset/comparisons").iterdir())
    rows = [row for path in files for row in read_jsonl(path, dict) if row["split"] == "valid1"]
    results = judge_results(longer_wins, [layouts.parse_comparison(row) for row in rows])
    assert results["n"] == 415
    assert results["longer_wins_accuracy"] == pytest.approx(63.3, abs=0.5)
