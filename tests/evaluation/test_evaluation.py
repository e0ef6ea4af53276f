import pytest
from hypothesis import given
from hypothesis import strategies as st
from rouge_score.rouge_scorer import RougeScorer

from slic_jax.data import layouts
from slic_jax.data.records import Post
from slic_jax.evaluation.rouge import KINDS, rouge
from slic_jax.evaluation.summaries import ranker_results, score_summaries, system_results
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


def test_the_length_baseline_on_real_comparisons(real_data):
    files = sorted((real_data / "tldr/dataset/comparisons").iterdir())
    rows = [row for path in files for row in read_jsonl(path, dict) if row["split"] == "valid1"]
    results = ranker_results(longer_wins, [layouts.parse_comparison(row) for row in rows])
    assert results["n"] == 415
    assert results["longer_wins_accuracy"] == pytest.approx(63.3, abs=0.5)
