"""The T5 back end, against the network's plain forward pass."""

import dataclasses

import jax
import nbclient
import nbformat
import numpy as np
import pytest

from slic_jax.confidence.backends.cache import ReplyCache
from slic_jax.confidence.backends.interface import Request
from slic_jax.confidence.backends.model import LanguageModel
from slic_jax.confidence.backends.t5 import T5Backend
from slic_jax.data.vocabulary import EOS_ID
from slic_jax.partitioning import Partitioner
from tests.manual import ROOT


def test_a_forced_prefix_is_continued_with_the_networks_own_distributions(tiny):
    vocabulary, params = tiny.vocabulary, tiny.read_params(Partitioner())
    prefixes = ["", "Maybe", "I think it is", *(f"{n} cats" for n in range(7))]
    requests = [
        Request((prompt,), 2 + len(prefix) % 3, prefix, top_tokens=5)
        for prompt in ("Who is it?", "Anna has a cat")
        for prefix in prefixes
    ]
    replies = LanguageModel(T5Backend("tiny", tiny)).ask(requests)

    @jax.jit
    def logits_of(inputs, targets):
        return tiny.network.apply({"params": params}, inputs[None], targets[None, None])[0, 0]

    def padded(tokens):
        return np.pad(np.array(tokens, int), (0, 32 - len(tokens)))

    for request, reply in zip(requests, replies, strict=True):
        inputs = padded([*vocabulary.encode(request.turns[0]), EOS_ID])
        tokens = vocabulary.encode(request.prefix)
        start = len(tokens)
        for top in reply.top:
            chances = np.asarray(jax.nn.softmax(logits_of(inputs, padded(tokens))[len(tokens)]))
            best = np.argsort(-chances)[:5]
            assert [text for text, _ in top] == list(map(vocabulary.spelling, best.tolist()))
            assert [chance for _, chance in top] == pytest.approx(chances[best], rel=1e-3)
            tokens.append(1 + int(chances[1 : vocabulary.size].argmax()))
        assert len(reply.top) == request.max_tokens or tokens[-1] == EOS_ID
        assert reply.text == vocabulary.decode(tokens[start:])


def test_a_sample_depends_on_its_number_and_the_weights_alone(tiny):
    requests = [Request(("Who?",), 8, temperature=1.0, sample=index) for index in range(4)]
    cache = ReplyCache()
    together = LanguageModel(T5Backend("tiny", tiny), cache).ask(requests)
    assert len({reply.text for reply in together}) == 4
    assert LanguageModel(T5Backend("tiny", tiny)).ask(requests[:1:-1]) == together[:1:-1]

    retrained = dataclasses.replace(tiny, weights=dataclasses.replace(tiny.weights, seed=1))
    for checkpoint, calls in ((tiny, 0), (retrained, 4)):
        model = LanguageModel(T5Backend("tiny", checkpoint), cache)
        model.ask(requests)
        assert len(model.calls) == calls


def test_the_notebook_runs_both_studies(finished, tmp_path, monkeypatch):
    monkeypatch.setenv("SLIC_MODEL", str(finished[0]))
    monkeypatch.setenv("SLIC_QUESTIONS", "10")
    notebook = nbformat.read(ROOT / "notebooks/4_confidence.ipynb", as_version=4)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    nbclient.execute(notebook, cwd=str(tmp_path), timeout=300)
    outputs = [one.get("data", {}) for cell in notebook.cells for one in cell.get("outputs", [])]
    shown = "".join(data.get("text/markdown", "") for data in outputs)
    for words in ("Label prob.", "Selective AUC", "Wikipedia says it's", "data:image/svg+xml"):
        assert words in shown
