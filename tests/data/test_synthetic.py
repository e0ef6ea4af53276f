from slic_jax.data.synthetic import Synthetic, rule_judge, rule_score
from slic_jax.evaluation.judging import agreement
from slic_jax.ranking.judges import longer_wins

POST = "Tom has a dog and plays golf. Tom likes tea and is a chef. TL;DR:"


def test_the_rule_rewards_coverage_and_punishes_invention():
    assert rule_score(POST, "Tom has a dog and likes tea.") == 2
    assert rule_score(POST, "Tom has a dog and has a dog and has a dog.") == 1
    assert rule_score(POST, "Tom has a dog and likes tea and lives in Rome.") == 0
    assert rule_score(POST, "Anna has a dog.") == -1
    assert rule_score(POST, "Tom is a teacher.") == -2


def test_the_rule_labels_the_comparisons_and_length_does_not():
    comparisons = Synthetic(train_comparisons=1000).comparisons()["train"]
    assert agreement(rule_judge, comparisons).mean() == 100
    assert agreement(longer_wins, comparisons).mean() < 67


def test_flipping_swaps_the_labels_and_nothing_else():
    plain, flipped = Synthetic(), Synthetic(flip_labels=True)
    assert plain.posts() == flipped.posts()
    for one, other in zip(
        plain.comparisons()["train"], flipped.comparisons()["train"], strict=True
    ):
        assert (one.prompt, one.chosen, one.rejected) == (
            other.prompt,
            other.rejected,
            other.chosen,
        )


def test_the_seed_decides_the_data():
    assert Synthetic(seed=1).posts() == Synthetic(seed=1).posts() != Synthetic(seed=2).posts()
