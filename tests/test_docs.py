"""The manual's examples, run as they are printed, and its links."""

import json
import re
import shlex
import shutil
from pathlib import Path

import pytest

from slic_jax.cli.main import main
from tests.manual import ROOT, blocks
from tests.processes import stage
from tests.samples import read_rows, write_jsonl

PAGES = (
    "data.md",
    "configuration.md",
    "methods.md",
    "evaluation.md",
    "runs.md",
    "t5x.md",
    "scaling.md",
)


def test_a_loss_a_judge_and_a_data_set_plug_in_as_shown(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for suffix, language in (("py", "python"), ("gin", "gin")):
        Path(f"my_project.{suffix}").write_text(*blocks("extending.md", language))
    (command,) = blocks("extending.md", "sh")
    assert main(shlex.split(command)[1:]) == 0

    run = Path("runs/mine")
    for row in read_rows(next(stage(run, "pairs").glob("*.jsonl"))):
        assert "for train" in row["prompt"]
        lengths = [len(text) for text in row["candidates"]]
        assert all(lengths[winner] <= lengths[loser] for winner, loser in row["pairs"])
    calibration = json.loads((stage(run, "calibrate") / "stage.json").read_text())
    loss = calibration["inputs"]["objective"]["loss"]
    assert (loss["__name__"], loss["margin"]) == ("SoftRankLoss", 2)
    assert "judge_win_rate" in calibration["summary"]["validations"][0]


def test_the_examples_run(finished, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(finished[0], "runs/try")  # Only to save time.
    for name, example in zip(("posts", "comparisons"), blocks("data.md", "json"), strict=True):
        path = tmp_path / f"{name}.jsonl"
        path.write_text(example)
        (row,) = read_rows(path)
        write_jsonl(path, [row | {"prompt": f"{n}. {row['prompt']}"} for n in range(4)])

    for block in [one for page in PAGES for one in blocks(page, "sh")]:
        for line in block.splitlines():
            assert main(shlex.split(line)[1:]) == 0, line
    assert [len(row["candidates_log_prob"]) for row in read_rows(Path("scores.jsonl"))] == [8] * 4

    names = {}
    for block in blocks("runs.md", "python") + blocks("data.md", "python"):
        exec(block, names)
    assert (names["log_probs"].shape, len(names["beams"]), len(names["samples"])) == ((1,), 1, 8)
    assert len(list(names["dataset"])) == 2 * 2


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda p: p.name
)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]+)#?([^)]*)\)", page.read_text()):
        assert (page.parent / target).exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", (page.parent / target).read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w-]", "", one.lower().replace(" ", "-")) for one in headings
            ]
