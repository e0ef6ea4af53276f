"""The benchmark runs and reports. Nothing here is a test of speed."""

import json
import os
import re
import subprocess
import sys

import pytest

from benchmarks import protocol, texts
from benchmarks.arithmetic import needed_flops
from slic_jax.t5.costs import Load, forward_flops
from tests.conftest import ROOT


def bench(tmp_path, *flags):
    output = tmp_path / "results.json"
    command = [sys.executable, "-m", "benchmarks", f"--output={output}", "--repeats=2", *flags]
    env = os.environ | {"PYTHONPROFILEIMPORTTIME": "1", "JAX_NUM_CPU_DEVICES": "1"}
    done = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True, check=True)
    return json.loads(output.read_text()), done


def test_random_weights_need_no_tensorflow_gin_or_hub(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    flags = "--model=random-tiny", "--inputs=short", "--scale=0.1", "--precisions=float32"
    (row,), done = bench(tmp_path, *flags, "--works=tournament")
    assert (row["work"], row["precision"], row["peer"]) == (
        "tournament",
        "float32",
        "the paper's ranker",
    )
    assert f"{row['peer_s'] / row['ours_s']:.2f}" in done.stdout
    assert not re.search(r"\| +(tensorflow|gin)$", done.stderr, re.MULTILINE)


@pytest.mark.skipif("SLIC_PEER_PYTHON" not in os.environ, reason="run by `make test-peers`")
def test_every_peer_runs_and_does_the_same_work(tmp_path):
    flags = "--model=google-t5/t5-small", "--inputs=short", "--scale=0.1"
    rows, _ = bench(tmp_path, *flags, f"--peers_python={os.environ['SLIC_PEER_PYTHON']}")
    assert len(rows) == 23
    gaps = [row["disagreement"] for row in rows if row["precision"] == "float32"]
    assert max(gap for gap in gaps if gap is not None) < 1e-3


def test_a_bracket_is_a_tournament():
    assert sorted(protocol.bracket(8)) == [(0, 1), (0, 2), (0, 4), (2, 3), (4, 5), (4, 6), (6, 7)]


@pytest.mark.parametrize(("inputs", "least", "most"), [("short", 20, 100), ("long", 890, 1410)])
def test_texts_have_their_lengths(tiny, inputs, least, most):
    for item in texts.draw(None, "test", inputs, 3, tiny.vocabulary):
        assert least <= len(tiny.vocabulary.encode(item.prompt)) <= most
        assert len(item.candidates) == protocol.CANDIDATES


def test_the_needed_arithmetic_counts_a_prompt_once(tiny):
    item = protocol.Item("Tom has a dog", "Tom", ["Tom"] * 8)
    prompt, target = (len(tiny.vocabulary.encode(text)) + 1 for text in item[:2])
    wanted = 3 * forward_flops(tiny.config, Load(1, prompt, 9, target))
    assert needed_flops("tournament_step", [item], tiny) == wanted
    assert needed_flops("free_samples", [item], tiny) is None
