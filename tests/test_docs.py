"""The manual's examples, run as they are printed, and its links."""

import re
import shlex
from pathlib import Path

import pytest

from slic_jax.cli.main import main
from tests.samples import read_rows, write_jsonl

ROOT = Path(__file__).parent.parent
PAGES = ("configuration.md", "runs.md", "t5x.md", "scaling.md")


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def test_the_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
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
