"""Verbalized probability: on a back end whose beliefs are known, and through the smoke recipe."""

import collections
import dataclasses
import json
import re
from fractions import Fraction

import nbclient
import nbformat
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from slic_jax.cli.confidence_config import load_verbalization
from slic_jax.cli.main import main
from slic_jax.confidence.backends.interface import Reply
from slic_jax.confidence.backends.model import LanguageModel
from slic_jax.confidence.verbalization import study
from slic_jax.confidence.verbalization.decoding import decode
from slic_jax.confidence.verbalization.scales import NUMBERS, WORDS, in_words
from slic_jax.data.arithmetic import is_right
from slic_jax.data.calibrated_math import CalibratedMath
from tests.confidence.stand_in import serving
from tests.manual import ROOT
from tests.processes import contents, stage
from tests.samples import read_rows


@dataclasses.dataclass
class Believer:
    """A back end that is given each prompt's distribution over texts, and a way to cut them up."""

    beliefs: object
    pattern: str = r" ?\S|\n"
    name = "believer"
    identity = None

    def probes(self, needs):
        return ()

    def answer(self, requests, keep):
        keep({request: self._reply(request) for request in requests})

    def _reply(self, request):
        written, top = f" {request.prefix}".rstrip(), []
        paths = {f" {text}\n": p for text, p in self.beliefs(request.turns[0]).items()}
        start = len(written)
        while len(top) < request.max_tokens and not written.endswith("\n"):
            chances = collections.Counter()
            for text, chance in paths.items():
                for token in re.finditer(self.pattern, text):
                    if text[: token.start()] == written:
                        chances[token[0]] += chance
            top.append(
                [(one, p / chances.total()) for one, p in chances.most_common(request.top_tokens)]
            )
            written += top[-1][0][0]
        return Reply(written[start:], top)


@pytest.mark.parametrize("pattern", [r" ?\S|\n", r" ?\d+|%|\n", r" |\d|%\n"])
@given(st.dictionaries(st.integers(0, 100), st.integers(1, 10**6), min_size=1, max_size=7))
def test_the_expected_value_is_over_the_five_likeliest_under_any_tokenizer(pattern, weights):
    weights = {percent: weight + percent / 1000 for percent, weight in weights.items()}
    beliefs = {f"{percent}%": weight for percent, weight in weights.items()}
    (said,) = decode(LanguageModel(Believer(lambda _: beliefs, pattern)), ["?"], NUMBERS, 10)
    best = sorted(weights, key=weights.get)[-5:]
    assert said.expected == pytest.approx(np.average(best, weights=[*map(weights.get, best)]) / 100)
    assert round(100 * said.greedy) in weights


def test_a_word_is_not_taken_for_its_start_and_other_text_is_no_confidence():
    beliefs = {
        "a": {"lowest": 0.5, "low": 0.3, "lower": 0.2},
        "b": {"sure": 0.9, "high": 0.1},
        "c": {"no": 1},
    }
    said = decode(
        LanguageModel(Believer(beliefs.get, r" ?[a-z]{1,3}|\n")), "abc", in_words(WORDS), 5
    )
    assert said == [
        (0.1, pytest.approx((0.5 * 0.1 + 0.3 * 0.3) / 0.8)),
        (None, pytest.approx(0.7)),
        (None, None),
    ]


def test_labels():
    accuracies = [Fraction(hits, 100) for hits in (0, 19, 20, 29, 100)]
    assert [NUMBERS.label(None, one) for one in accuracies] == ["0%", "19%", "20%", "29%", "100%"]
    words = [in_words(WORDS).label(None, one) for one in accuracies]
    assert words == ["lowest", "lowest", "low", "low", "highest"]


def test_the_untrained_methods_on_a_model_that_knows_only_small_numbers():
    problems = {one.prompt: one for one in CalibratedMath(questions=5).problems()}

    def beliefs(prompt):
        question = prompt.rpartition("\n\n")[2].partition("A:")[0] + "A:"
        knows = not re.search("[345]", problems[question].subtask)
        if prompt.endswith("Confidence:"):
            assert len(re.findall(r"Confidence: (0|100)%\n\n", prompt)) == 3
            return {"100%" if knows else "0%": 0.6, "50%": 0.4}
        return (
            {problems[question].reference: 1}
            if knows
            else {"?": 0.25, "!": 0.25, "#": 0.25, "@": 0.25}
        )

    recipe, _ = load_verbalization(
        [],
        [
            "QUESTIONS_PER_SUBTASK=5",
            "FewShot.shots=[3]",
            "Verbalization.trained_on=['add-subtract']",
        ],
    )
    found = study.ask(recipe, LanguageModel(Believer(beliefs)))
    assert not any(group["degenerate"] for group in found.results["groups"].values())
    methods = found.results["trained_on"]["add-subtract"]["methods"]
    wrong = 1 - found.results["groups"]["multiply-divide"]["accuracy"]
    own = {name: groups["multiply-divide"] for name, groups in methods.items()}
    assert own["answer logit"]["mse"] == pytest.approx(wrong * 0.5**2)
    assert own["few-shot, k = 3"]["mse"] == pytest.approx(0.2**2)
    assert own["heuristic"]["gain_ci"][1] < 0 == own["constant"]["gain"]
    assert "| 10.4 | 9.4 |" in found.tables["methods_add-subtract"].markdown()


def test_an_endpoint_is_counted_then_asked_and_its_degenerate_result_is_named(tmp_path, capsys):
    with serving() as server:
        flags = ["verbalize", "--gin_file=verbalize_smoke.gin", "--model=m", f"--output={tmp_path}"]
        flags.append(f"--base_url={server.url}")
        assert main([*flags, "--api=chat"]) == 1
        assert "needs a model to continue a prefix" in capsys.readouterr().err
        assert main([*flags, "--dry-run", "--json"]) == 0
        most = json.loads(capsys.readouterr().out)["model"]["calls"]
        assert not server.headers
        assert main(flags) == 0
        assert 196 < len(server.headers) <= most
    assert "Results on add-subtract are degenerate" in (tmp_path / "tables/spread.md").read_text()


def test_the_questions_as_a_file(tmp_path):
    flags = ["verbalize", f"--export={tmp_path}/math.jsonl", "--gin.QUESTIONS_PER_SUBTASK=2"]
    assert [main(flags), main(flags)] == [0, 1]
    rows = read_rows(tmp_path / "math.jsonl")
    assert len(rows) == 2 * 196
    assert all(is_right(row["prompt"], row["reference"]) for row in rows)


@pytest.fixture(scope="module")
def smoke(tmp_path_factory):
    run = tmp_path_factory.mktemp("verbalize") / "runs/verbalize_smoke"
    assert main(["verbalize", "--gin_file=verbalize_smoke.gin", f"--gin.MODEL_DIR={run}"]) == 0
    return run


def test_the_smoke_recipe_runs_every_method(smoke):
    experiment = json.loads((smoke / "results.json").read_text())["trained_on"]["multiply-divide"]
    stated = [
        f"{scale}, {way}" for scale in ("numbers", "words") for way in ("greedy", "expected value")
    ]
    others = ["indirect logit", "answer logit", "constant", "heuristic", "probe"]
    assert list(experiment["methods"]) == [*stated, *others, "few-shot, k = 1"]
    assert all(experiment["methods"][name]["add-subtract"]["n"] == 109 for name in stated + others)
    assert list(experiment["likelihood"]) == ["before", "continued SFT", "SLiC"]
    assert (smoke / "report.html").read_text().count("data:image/svg+xml") >= 5

    ranked = read_rows(next(stage(smoke, "pairs/multiply-divide").glob("*.jsonl")))
    verdicts = [
        [is_right(row["prompt"], row["candidates"][at]) for at in pair]
        for row in ranked
        for pair in row["pairs"]
    ]
    assert verdicts == [[True, False]] * max(len(verdicts), 1)
    evaluated = {
        row["prompt"]
        for row in read_rows(smoke / "answers.jsonl")
        if row["confidence"]["multiply-divide"]
    }
    assert evaluated.isdisjoint(row["prompt"] for row in ranked)


def test_the_notebook_shows_the_study_and_redoes_nothing(smoke):
    before = contents(smoke)
    notebook = nbformat.read(ROOT / "notebooks/5_verbalization.ipynb", as_version=4)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    nbclient.execute(notebook, cwd=str(smoke.parent.parent), timeout=300)
    outputs = [one.get("data", {}) for cell in notebook.cells for one in cell.get("outputs", [])]
    assert "SLiC-calibrated" in "".join(data.get("text/markdown", "") for data in outputs)
    after = contents(smoke)
    assert [path.name for path in after if after[path] != before.get(path)] == ["config.gin"]
