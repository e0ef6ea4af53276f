"""The relatives of SLiC-HF and a sceptic's evaluation, each by gin alone on a finished run."""

import dataclasses
import json
import math
import shutil

import numpy as np
import pytest

import slic_jax
from slic_jax.cli.config import load_recipe
from slic_jax.cli.main import main
from slic_jax.errors import InputError
from slic_jax.evaluation.rouge import rouge
from slic_jax.losses import kl_divergence
from slic_jax.models.calibration import SlicObjective
from slic_jax.pipeline.checks import check
from slic_jax.runs.fingerprint import fingerprint
from tests.browser import FORMULA, SCRIPT, opened
from tests.manual import bindings_in
from tests.processes import smoke, stage
from tests.samples import read_rows, write_jsonl


def rows_of(run, name):
    return [row for shard in stage(run, name).glob("*.jsonl") for row in read_rows(shard)]


def stored(path):
    return json.loads(path.read_text())


def test_each_relative_in_the_manual_is_one_binding_away(tmp_path):
    bindings = bindings_in("methods.md")
    recipes = [load_recipe(["smoke.gin"], [one])[0] for one in bindings]
    for recipe in recipes:
        check(recipe, tmp_path)
    assert len({fingerprint(recipe) for recipe in recipes}) == len(bindings) > 12


@pytest.mark.parametrize(
    ("part", "message"),
    [
        ({"loss": lambda ranking: ranking.log_ratios[:, 0]}, "needs `uses_frozen_model = True`"),
        ({"regularizer": lambda y_ref: y_ref.against_frozen(kl_divergence)}, "uses_frozen_model"),
        ({"regularizer": lambda y_ref: y_ref.log_likelihood.mean()}, "one value for each prompt"),
        ({"y_ref": lambda record: record.reference}, "should give a `Target`"),
    ],
)
def test_a_faulty_part_of_the_objective_is_found_at_once(tmp_path, part, message):
    recipe = dataclasses.replace(load_recipe(["smoke.gin"])[0], objective=SlicObjective(**part))
    with pytest.raises(InputError, match=message):
        check(recipe, tmp_path)


def test_a_plug_in_with_no_source_file_is_refused():
    names = {"__name__": "a_notebook"}
    exec("def judge(matches): ...", names)
    with pytest.raises(InputError, match="Define it in a module"):
        fingerprint(names["judge"])


def test_rso_with_dpo_and_kl_starts_at_the_frozen_model(run):
    bindings = [
        "SampleRank.selection=@RejectionSampling()",
        "RejectionSampling.drawn=8",
        "SampleRank.pairing=@first_round",
        "SlicObjective.loss=@DpoLoss()",
        "SlicObjective.regularizer=@KlDivergence()",
        "SlicObjective.y_ref=@best_decode",
    ]
    assert main(smoke(run, *(f"--gin.{one}" for one in bindings))) == 0
    for drawn, kept in zip(rows_of(run, "candidates"), rows_of(run, "pairs"), strict=True):
        assert (len(drawn["candidates"]), len(kept["candidates"]), len(kept["pairs"])) == (8, 4, 2)
        assert set(kept["candidates"]) < set(drawn["candidates"])

    first, *_, last = stored(stage(run, "calibrate") / "curves.json")["train"]
    assert first["calibration_loss"] == pytest.approx(math.log(2), abs=1e-4)
    assert first["regularizer"] == pytest.approx(0, abs=1e-5)
    assert last["calibration_loss"] < first["calibration_loss"] - 1e-3
    assert last["regularizer"] > 1e-3


def test_ranking_by_rouge_reads_no_preferences(run):
    bindings = "SampleRank.judge=@RougeJudge()", "Recipe.ranker=None", "COMPARISONS=absent.jsonl"
    assert main(smoke(run, *(f"--gin.{one}" for one in bindings))) == 0
    for row in rows_of(run, "pairs"):
        scores = [np.mean([*rouge(row["reference"], one).values()]) for one in row["candidates"]]
        assert all(scores[winner] > scores[loser] for winner, loser in row["pairs"])
    assert "judge_score" in stored(stage(run, "calibrate") / "curves.json")["validation"][0]
    results = stored(run / "results.json")
    assert "ranker" not in results
    assert "rouge1_ci" in results["gains_over"]["sft"]["slic_hf"]
    assert "ranker_win_rate" not in results["systems"]["slic_hf"]


def test_likelihood_agreement_is_that_of_the_models_own_scores(finished):
    run = finished[0]
    records = rows_of(run, "test_pairs")
    assert {row["id"] for row in records} == {row["id"] for row in rows_of(run, "decodes/sft")}
    for name, folder in (("sft", "sft"), ("slic_hf", "calibrate")):
        model, shares = slic_jax.load(stage(run, folder)), []
        for row in records:
            scores = model.score([row["prompt"]] * 4, row["candidates"], ended=row["ended"])
            shares.append(np.mean([scores[won] > scores[lost] for won, lost in row["pairs"]]))
        reported = stored(run / "results.json")["systems"][name]["likelihood_agreement"]
        assert reported == pytest.approx(100 * np.mean(shares))


def test_outputs_from_elsewhere_and_a_stored_judge_join_the_report(run, tmp_path):
    posts = rows_of(run, "decodes/sft")
    rows = [
        {"id": posts[0]["id"], "Summary": SCRIPT},
        {"prompt": posts[1]["prompt"], "candidates": [FORMULA]},
        {"extra_fields": {"id": posts[2]["id"]}, "samples": [" From a sampler."]},
        {"id": posts[3]["id"], "prompt": "Another post with that id.", "summary": "Left out."},
    ]
    name = "<b>$x^$</b>"
    outputs = {name: str(write_jsonl(tmp_path / "theirs.jsonl", rows))}
    judge = shutil.copytree(stage(run, "ranker"), tmp_path / "judge")
    flags = (
        f"Recipe.outputs={outputs}",
        "Recipe.judge=@StoredJudge()",
        f"StoredJudge.checkpoint={judge}",
    )
    assert main(smoke(run, *(f"--gin.{one}" for one in flags))) == 0

    results = stored(run / "results.json")
    assert results["judge_took_part"]
    assert results["systems"][name]["n"] == results["gains_over"]["sft"][name]["n"] == 3
    assert all(
        one["judge_win_rate"] == one["ranker_win_rate"] for one in results["systems"].values()
    )
    with opened(run / "report.html") as page:
        text = page.inner_text("main")
        assert all(one in text for one in (SCRIPT, FORMULA, name, "Not every system has every"))
        assert (
            page.eval_on_selector_all("img", "all => all.map(one => one.naturalWidth > 0)")
            == [True] * 6
        )


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (
            [{"id": "other", "summary": "a"}],
            "none of its 1 rows has the prompt or id of a test post",
        ),
        ([{"id": "post-test-0", "text": "a"}], "row 1: there is no text under 'summary'"),
        ([{"id": "post-test-0", "summary": text} for text in "ab"], "row 2: an earlier row has"),
    ],
)
def test_a_bad_file_of_outputs_fails_before_training(run, tmp_path, capsys, rows, message):
    outputs = {"theirs": str(write_jsonl(tmp_path / "theirs.jsonl", rows))}
    before = set(run.iterdir())
    flags = f"--gin.Recipe.outputs={outputs}", "--gin.sft/Training.learning_rate=0.5"
    assert main(smoke(run, *flags)) == 1
    assert message in capsys.readouterr().err
    assert set(run.iterdir()) == before
