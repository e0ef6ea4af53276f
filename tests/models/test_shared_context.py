import dataclasses
from unittest import mock

import numpy as np
import pytest

from slic_jax.data.batching import INPUTS, REST, Portion
from slic_jax.data.features import Budget, Featurizer
from slic_jax.data.records import Candidates, Match
from slic_jax.data.synthetic import Synthetic
from slic_jax.errors import InputError
from slic_jax.metrics import sigmoid
from slic_jax.models import judges
from slic_jax.models.export import export
from slic_jax.models.mapping import map_examples
from slic_jax.partitioning import Partitioner
from slic_jax.ranking.pairing import tournament

COMPARISONS = Synthetic(train_comparisons=9).comparisons()["train"]
TEXTS = tuple(dict.fromkeys(one.chosen for one in COMPARISONS))


@pytest.fixture(scope="module")
def checkpoint(tiny):
    return dataclasses.replace(
        tiny, role="shared_context_ranker", budget=Budget(prompt=64, summary=40)
    )


@pytest.fixture
def ranker(checkpoint, monkeypatch):
    monkeypatch.setattr(judges, "SITTING", Portion(sequences=2))
    return judges.judge_of(checkpoint, Partitioner())


def test_it_judges_as_it_was_trained(ranker):
    examples = ranker.examples(ranker.featurizer, COMPARISONS)
    trained = map_examples(ranker.model.log_odds, ranker.params, examples, ranker.partitioner)
    matches = [
        Match(one.prompt, *both)
        for one in COMPARISONS
        for both in ((one.chosen, one.rejected), (one.rejected, one.chosen))
    ]
    order = np.random.default_rng(0).permutation(len(matches))
    assert np.ptp(trained) > 0.01
    np.testing.assert_allclose(
        ranker([matches[at] for at in order]), sigmoid(trained)[order], atol=1e-5
    )
    assert len(ranker([])) == 0


def test_a_tournament_reads_each_post_once_and_ends_as_if_played_match_by_match(ranker):
    prompts = [one.prompt for one in COMPARISONS[:5]] + [COMPARISONS[0].prompt] * 2
    records = [
        Candidates(id=str(at), prompt=text, candidates=TEXTS[: 1 + at], ended=(True,) * (1 + at))
        for at, text in enumerate(prompts)
    ]
    with mock.patch.object(judges, "_read_posts", wraps=judges._read_posts) as read:
        ranked = tournament(records, ranker, seed=0)
    rows = [np.count_nonzero(call.args[2][INPUTS][:, 0]) for call in read.call_args_list]
    assert rows == [4, 3]
    assert sum(len(one.pairs) for one in ranked) > 10
    assert ranked == tournament(records, lambda matches: [ranker([one])[0] for one in matches], 0)


def test_it_reads_the_same_tokens_as_the_papers_ranker(tiny):
    featurizer = Featurizer(tiny.vocabulary, Budget())
    shared, papers = (featurizer.ranking(COMPARISONS, shared=one).rows for one in (True, False))
    for one, other in zip(shared, papers, strict=True):
        assert [*one[INPUTS], *one[REST]] == list(other[INPUTS])


def test_it_is_not_exported_without_its_mask(checkpoint, tmp_path):
    with pytest.raises(InputError, match="without its mask"):
        export(checkpoint, tmp_path / "out", "huggingface")
    assert not (tmp_path / "out").exists()
