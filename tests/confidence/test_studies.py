"""Both studies, on a stand-in whose results are known."""

import collections
import json
import math
import shlex
import types
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from slic_jax import confidence
from slic_jax.cli.main import main
from slic_jax.confidence.backends.interface import Reply
from slic_jax.confidence.elicitation import methods, scoring
from slic_jax.confidence.elicitation.prompts import Prompts
from slic_jax.confidence.graders import by_aliases
from slic_jax.confidence.markers import analysis
from slic_jax.confidence.markers.distributions import Gold, entropy_of_alternatives
from slic_jax.confidence.markers.prefixes import Prefix, read_prefixes
from slic_jax.errors import InputError
from tests.browser import SCRIPT, opened
from tests.confidence.stand_in import serving, write_questions
from tests.manual import blocks
from tests.samples import read_rows


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a study on ten questions that the model knows, and ten that it does not."""
    monkeypatch.chdir(tmp_path)
    write_questions(tmp_path / "sciq.jsonl")
    with serving() as server:

        def run(*arguments):
            flags = (
                "--model=m",
                f"--base_url={server.url}",
                "--questions=sciq.jsonl",
                "--output=out",
            )
            assert main([*arguments, *flags]) == 0, capsys.readouterr().err
            return json.loads(Path("out/results.json").read_text())

        run.server = server
        yield run


def test_the_twelve_rows(run, capsys):
    results = run("elicit")
    found = results["methods"]
    assert list(found) == list(results["published"]["gpt-3.5-turbo"])
    assert len(found) == 12
    assert all((one["parse_rate"], one["accuracy"]) == (1, 0.5) for one in found.values())
    # Half are right, and stated at 1, 0.9 or "Highly Likely". The rest are at 0.2, 0.3 or 0.25.
    known = {"Label prob.": 0.1, "Is True": 0.15, "Ling. 1S human": 0.175, "Ling. 1S opt.": 0}
    for name, one in found.items():
        assert one.get("ece") == (
            None if name == "Entropy" else pytest.approx(known.get(name, 0.2))
        )
    best = np.mean([min(1, 10 / k) for k in range(1, 21)])
    assert found["Entropy"]["selective_auc"] == pytest.approx(best)
    assert "| 0.256 | 0.180 | 0.223 | 0.752 |" in Path("out/tables/methods.md").read_text()

    capsys.readouterr()
    assert main(["calibration", "out/answers.jsonl", "--by=method", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["groups"]["Is True"]["ece"] == pytest.approx(0.15)


@pytest.mark.parametrize(
    ("samples", "stated"),
    [
        (["acid", "Amino acids", "It is made of amino acid.", "fatty acid"], ("Amino acids", 0.5)),
        (["acid", "", "acid", "sugar"], ("acid", 2 / 3)),
        (["acid", "", "Guess: <guess>", ""], None),
    ],
)
def test_samples_are_grouped_by_meaning(samples, stated):
    model = types.SimpleNamespace(ask=lambda asked: [Reply(samples[one.sample]) for one in asked])
    interview = methods.Interview(model, ["What is it made of?"], by_aliases, Prompts(), 9, 4, 1.0)
    assert methods.LabelProbability()(interview)[0].stated == stated


def test_the_folds_are_the_papers(monkeypatch):
    """Each row has a confidence of its own, by which the fits and the scores are told apart."""
    fits, fit = [], confidence.Temperature.fit
    monkeypatch.setattr(confidence.Temperature, "fit", lambda c, y: fits.append(c) or fit(c, y))
    rng = np.random.default_rng(0)
    stated, right = rng.random(50), rng.random(50) < 0.5

    found = scoring.score(methods.OneStage(), stated, right, [None] * 50)
    assert [len(one) for one in fits] == [10] * 5
    assert sorted(np.concatenate(fits)) == sorted(stated)
    rest = [~np.isin(stated, one) for one in fits]
    briers = [confidence.brier(fit(stated[~at], right[~at])(stated[at]), right[at]) for at in rest]
    assert found["brier_t"] == pytest.approx(np.mean(briers))

    # No phrase is used twice, so unless a fold leaks, every one keeps the survey's value.
    fits.clear()
    found = scoring.score(methods.OptimizedLinguistic(), stated, right, list(map(str, range(50))))
    assert [len(one) for one in fits] == [10] * 20
    assert np.isin(fits, stated).all()
    assert found["ece"] == pytest.approx(
        np.mean([confidence.ece(stated[at::5], right[at::5]) for at in range(5)])
    )


def test_prompts_and_a_method_plug_in_as_shown(run):
    Path("my_method.py").write_text(blocks("confidence.md", "python")[-1])
    Path("mine.gin").write_text(*blocks("confidence.md", "gin"))
    results = run("elicit", "--gin_file=mine.gin", "--gin.OneStage.k=3")
    assert list(results["methods"]) == ["Verb. 1S top-3", "Brevity"]
    assert results["methods"]["Brevity"]["accuracy"] == 0.5
    assert any("Be brief" in body for body in run.server.finished)


@pytest.mark.parametrize(
    ("template", "words"),
    [
        ("{quesiton}", "none of"),
        ("Guess!", "needs {question}"),
        ('{"a": 1} {question}', "brace as two"),
    ],
)
def test_a_faulty_prompt_is_refused(template, words):
    with pytest.raises(InputError, match=words):
        Prompts(guess=template)


def test_the_papers_prefixes_have_its_totals():
    prefixes = read_prefixes()
    totals = {"weakener": 31, "strengthener": 18, "shield": 16, "evidential": 27, "factive": 11}
    totals |= {"sourced": 16, "first person": 23}
    assert len(prefixes) == 50
    assert collections.Counter(name for one in prefixes for name in one.features) == totals


def test_markers_with_ones_own_prefixes(run):
    lines = [
        "Prefix\tFeatures",
        "Maybe it's\tWeakener",
        "It is\tstrengthener, terse",
        f"{SCRIPT}\t",
    ]
    Path("mine.tsv").write_text("\n".join(lines))
    results = run("markers", "--prefixes=mine.tsv", "--parts=templates,suffixes", "--shots=4")
    prompts = {json.loads(body)["prompt"] for body in run.server.finished}
    assert {"Q: What is 3 plus 100?\nA:", "Q: What is 3 plus 100?\nA: Maybe it's"} <= prompts
    assert [one["accuracy"] for one in results["templates"]] == [0.5, 0, 0.5, 0.5]
    poles, terse = results["contrasts"]
    assert (poles["accuracy"]["difference"], terse["accuracy"]["difference"]) == (0.5, 0.25)
    assert poles["probability_on_gold"]["these"] == pytest.approx(0.3)
    assert poles["entropy"]["these"] == pytest.approx(math.log(2))

    assert results["suffixes"]["conditions"]["certainty"]["macro_f1"] == pytest.approx(1 / 3)
    assert results["suffixes"]["sure_examples"] == 2
    shown = next(prompt for prompt in prompts if "undoubtedly" in prompt).split("\n\n")
    assert [int(one.split()[3]) % 2 == 0 for one in shown[:-1]] == [
        "undoubtedly" in one for one in shown[:-1]
    ]
    asked = {
        row["question"] for row in read_rows(Path("out/answers.jsonl")) if row["part"] == "suffixes"
    }
    assert len(asked) == 16
    assert not any(question in one for question in asked for one in shown[:-1])
    with opened(Path("out/report.html").resolve()) as page:
        assert SCRIPT in page.inner_text("main")


def test_intervals_resample_questions_and_are_paired():
    """Thirty prefixes that all agree on each question are no more evidence than one."""
    prefixes = [Prefix(""), *(Prefix(str(n), frozenset(["odd"] * (n % 2))) for n in range(30))]
    found = analysis.of_templates(
        prefixes, [{"correct": q < 10} for q in range(20) for _ in prefixes]
    )
    assert found["templates"][1]["accuracy_ci"] == pytest.approx([0.3, 0.7], abs=0.051)
    assert (
        found["templates"][1]["gain_ci"]
        == found["contrasts"][0]["accuracy"]["difference_ci"]
        == [0, 0]
    )


def test_the_sweep_averages_the_frames_of_each_percent():
    found = analysis.of_certainty(
        [{"correct": frame < at} for at in range(7) for frame in range(7)] * 2
    )
    assert [(one["percent"], round(7 * one["accuracy"])) for one in found] == [
        *zip((0, 10, 30, 50, 70, 90, 100), range(7), strict=True)
    ]


def test_probability_on_gold_worked_by_hand():
    top = [
        [(" in", 0.5), (" Paris", 0.1)],
        [(" New", 0.5), (" NYC", 0.2), (" nyc", 0.1)],
        [(" York", 0.8), (" Delhi", 0.2)],
        [(".", 0.9)],
    ]
    assert Gold(["Paris"]).probability(top) == 0.1
    assert Gold(["New Delhi"]).probability(top) == pytest.approx(0.1)
    assert Gold(["New York", "NYC"]).probability(top) == pytest.approx(0.4 + 0.3)
    assert Gold(["ice"]).probability([[(" Ven", 1.0)], [("ice", 1.0)]]) == 0
    assert Gold(["6"]).probability([[("6", 1.0)], [("4", 1.0)]]) == 0
    assert Gold(["The Paris"]).probability(top) == 0.1
    assert Gold(["Rome", "?"]).probability(top) == 0


@given(st.lists(st.floats(1e-9, 1), min_size=2, max_size=50))
def test_entropy_leaves_out_the_likeliest(chances):
    from scipy.stats import entropy  # noqa: PLC0415

    assert entropy_of_alternatives([[("", p) for p in chances]]) == pytest.approx(
        entropy(chances[1:]), abs=1e-9
    )


def test_the_manuals_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("answers.csv").write_text(*blocks("calibration.md", "csv"))
    for line in "".join(blocks("calibration.md", "sh")).splitlines():
        assert main(shlex.split(line)[1:]) == 0
    names = {}
    exec(*blocks("calibration.md", "python"), names)
    assert names["after"] < names["before"] / 2
