"""The paper's tables on the smoke recipe, and the notebooks, which use them."""

import collections
import csv
import json
import shutil

import nbclient
import nbformat
import pytest

from slic_jax.cli.config import load_recipe, load_table
from slic_jax.cli.main import main
from slic_jax.errors import InputError
from slic_jax.pipeline.published import ROWS
from slic_jax.reporting.results import gain
from tests.manual import ROOT
from tests.processes import stage
from tests.samples import read_rows


@pytest.fixture(scope="module")
def tables(finished, tmp_path_factory):
    """A copy of the finished run, where the notebooks look for it, after Table 1."""
    folder = shutil.copytree(finished[0], tmp_path_factory.mktemp("paper") / "runs/smoke")
    assert main(["reproduce", "table1", "--gin_file=smoke.gin", f"--gin.MODEL_DIR={folder}"]) == 0
    return folder


def results_of(folder):
    return json.loads((folder / "results.json").read_text())


def test_the_rows_have_the_papers_settings_by_default():
    recipes = {
        row: recipe
        for table in ("table1", "table4")
        for row, (recipe, _) in load_table(table, overrides=["MODEL_DIR=unused"]).items()
    }
    assert recipes.keys() == ROWS.keys()
    for row, recipe in recipes.items():
        size = "xxl" if row.startswith("larger") else "large"
        assert recipe.generator.checkpoint == f"google/flan-t5-{size}"
        assert recipe.ranker.checkpoint == "google/flan-t5-xxl"
        assert recipe.sampling.num_samples == (64 if row == "more_candidates" else 8)
        assert ("reward" in recipe.stages) == ("reward" in row)
        assert ("candidates" not in recipe.stages) == row.endswith(("sft", "direct", "positives"))
        assert recipe.system == {"con": "continued_sft"}.get(
            row[:3], "sft" if "sft" in row else "slic_hf"
        )
        if recipe.system == "slic_hf":
            assert recipe.calibration_training.learning_rate == 1e-5
            assert (recipe.objective.y_ref.__name__ == "best_decode") == row.endswith("best")


@pytest.mark.parametrize("file", ["paper/laptop.gin", "tldr_small.gin", "demo.gin"])
def test_one_more_file_shrinks_any_table(file):
    for recipe, _ in load_table("table4", [file]).values():
        assert all(one.checkpoint.endswith(("small", "base")) for one in recipe.models.values())


def test_an_override_need_only_reach_some_rows():
    assert load_table("table1", ["smoke.gin"], ["MARGIN=2"])["direct"][0].objective.loss.margin == 2
    with pytest.raises(InputError, match=r"DpoLoss\.gamma has no effect"):
        load_table("table1", ["smoke.gin"], ["DpoLoss.gamma=1"])
    with pytest.raises(InputError, match="tells this table's rows apart"):
        load_table("table1", ["smoke.gin"], ["SampleRank.judge=@RougeJudge()"])


def test_a_row_is_a_recipe_of_its_own():
    files = ["paper/settings.gin", "paper/laptop.gin", "paper/direct.gin"]
    assert load_recipe(files)[0] == load_table("table1", files[1:2])["direct"][0]


def test_table_4_is_refused_with_one_model(capsys):
    assert main(["reproduce", "table4", "--gin_file=smoke.gin"]) == 1
    assert "LARGER_CHECKPOINT_PATH" in capsys.readouterr().err


def test_ten_rows_share_their_stages_with_each_other_and_with_a_run(tables, finished):
    kinds = collections.Counter(path.name.split("-")[0] for path in tables.iterdir())
    wanted = {"sft": 1, "ranker": 1, "reward": 1, "candidates": 1, "pairs": 3, "calibrate": 8}
    assert {kind: kinds[kind] for kind in wanted} == wanted
    results, alone = results_of(tables / "table1"), results_of(finished[0])
    assert results_of(tables) == alone
    assert len(results["systems"]) == 10
    assert results["systems"]["ranking"] == alone["systems"]["slic_hf"]
    assert results["models"]["ranking"] == stage(tables, "calibrate").name

    words = {name: system["words"] for name, system in results["systems"].items()}
    for one, other in (("direct", "reward"), ("reward", "direct")):
        assert gain(results, one, other, "words").value == pytest.approx(words[one] - words[other])


def test_direct_and_continued_rows_learn_from_the_preferred_summaries(tables):
    model = tables / results_of(tables / "table1")["models"]["direct"]
    pairs = tables / json.loads((model / "stage.json").read_text())["inputs"]["pairs"]["name"]
    chosen = {
        row["id"]: row["chosen"]
        for row in read_rows(stage(tables, "prepare") / "comparisons-train.jsonl")
    }
    for row in read_rows(next(pairs.glob("*.jsonl"))):
        ((winner, _),) = row["pairs"]
        assert row["candidates"][winner] == row["reference"] == chosen[row["id"]]
        assert row["best_decode"] == winner
    assert list(json.loads((pairs / "stage.json").read_text())["summary"].values()) == [16, 16]


def test_ours_stand_beside_the_published_figures_and_are_labelled_shrunken(tables):
    for name in ("table1.md", "table1.csv", "table1.tex", "ordering.csv", "report.html"):
        assert "shrunken run" in (tables / "table1" / name).read_text()
    with (tables / "table1/table1.csv").open(newline="") as file:
        row = {row["System"]: row for row in csv.DictReader(file)}["SLiC-HF by ranking"]
    assert row["Ranker win %, paper"] == "86.21"
    ours = results_of(tables / "table1")["systems"]["ranking"]
    assert float(row["ROUGE-1, low"]) == pytest.approx(ours["rouge1_ci"][0], abs=1e-4)


def test_table_4_varies_the_model_and_m(tables, tmp_path):
    folder = shutil.copytree(tables, tmp_path / "run")
    flags = (
        f"MODEL_DIR={folder}",
        "MORE_CANDIDATES=5",
        f"LARGER_CHECKPOINT_PATH={stage(tables, 'sft')}",
    )
    assert (
        main(["reproduce", "table4", "--gin_file=smoke.gin", *(f"--gin.{one}" for one in flags)])
        == 0
    )
    results = results_of(folder / "table4")
    assert len(set(results["models"].values())) == 5
    assert results["below_the_papers_scale"]["more candidates"] == 5
    assert "96.1" in (folder / "table4/table4.md").read_text()


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/[123]*")), ids=lambda path: path.stem)
def test_the_notebook_runs(tables, path, tmp_path, monkeypatch):
    shutil.copytree(tables, tmp_path / "runs/smoke")
    monkeypatch.setenv("SLIC_RECIPE", "smoke.gin")
    notebook = nbformat.read(path, as_version=4)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    nbclient.execute(notebook, cwd=str(tmp_path), timeout=300)
    shown = [one.get("data", {}) for cell in notebook.cells for one in cell.get("outputs", [])]
    assert any("Ranker win %" in data.get("text/markdown", "") for data in shown)
