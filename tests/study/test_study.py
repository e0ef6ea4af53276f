"""The rating page in a real browser, and the tally. Every rating here is made up."""

import csv
import json

import pytest

from slic_jax.cli.main import main
from slic_jax.study.agreement import krippendorff_alpha, squared_difference
from slic_jax.study.design import Key
from tests.browser import FORMULA, SCRIPT, opened
from tests.samples import write_jsonl

SYSTEMS = {"reference": "A plain summary", "kestrel": SCRIPT, "osprey": FORMULA}


def make(folder, *flags, posts=4, summaries=SYSTEMS):
    rows = [
        {
            "id": f"t3_{n}",
            "prompt": f"Post {n}. {SCRIPT}",
            "summaries": {name: f"{text} {n}" for name, text in summaries.items()},
        }
        for n in range(posts)
    ]
    write_jsonl(folder / "summaries.jsonl", rows)
    return main(["study", "make", f"--input={folder}", f"--output={folder / 'study'}", *flags])


def tally(folder, *files):
    return main(["study", "tally", f"--study={folder / 'study'}", *map(str, files)])


def table(folder, name):
    with (folder / "study" / f"{name}.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def export(folder, rater, picks, file=None, **changes):
    """A rater's file. The system that is picked for a post gets a 5, and the others a 2."""
    key = Key.read(folder / "study")
    ratings = {}
    for index, (item, pick) in enumerate(zip(key.items, picks, strict=False)):
        is_best = [place == item.place(pick) for place in range(len(item.shown))]
        quality = [5 if best else 2 for best in is_best]
        ratings[index] = {
            "quality": quality,
            "factual": is_best,
            "best": item.place(pick),
        } | changes
    path = folder / f"{file or rater}.json"
    path.write_text(
        json.dumps({"format": 1, "study": key.study, "rater": rater, "ratings": ratings})
    )
    return path


def rate_by_keyboard(page):
    """Likes the summary that holds a script, wherever it is shown."""
    for text in page.locator("#summaries .text").all_inner_texts():
        for key in ("5", "y", "b") if text.startswith(SCRIPT) else ("2", "N"):
            page.keyboard.press(key)
        page.keyboard.press("ArrowDown")


def test_a_rater_rates_three_posts_reloads_exports_and_is_tallied(tmp_path):
    assert make(tmp_path) == 0
    with opened(tmp_path / "study/rate.html") as page:
        page.keyboard.type("Rater 1\n")
        assert page.inner_text("#post").endswith(SCRIPT)
        for _ in range(2):
            rate_by_keyboard(page)
            page.keyboard.press("ArrowRight")
        for card in page.locator("#summaries .card").all():
            liked = card.inner_text().startswith(SCRIPT)
            for name in ("4", "Yes", "Best") if liked else ("1", "No"):
                card.get_by_role("button", name=name).click()
        shown = page.inner_html("#summaries").replace('aria-current="true"', 'aria-current="false"')

        page.reload()
        assert page.inner_text("#position") == "Post 3 of 4"
        assert "3 finished" in page.inner_text("#done")
        assert page.inner_html("#summaries").replace('"true"', '"false"', 1) == shown
        page.keyboard.press("u")
        page.keyboard.press("3")  # A post that is left unfinished does not count.
        with page.expect_download() as download:
            page.keyboard.press("e")
        download.value.save_as(exported := tmp_path / download.value.suggested_filename)

        page.click("#leave")
        page.fill("#rater", "Rater 2")
        page.keyboard.press("Enter")
        assert "0 finished" in page.inner_text("#done")

    assert tally(tmp_path, exported) == 0
    rows = {row["System"]: row for row in table(tmp_path, "systems")}
    assert [rows[name]["Chosen %"] for name in SYSTEMS] == ["0.0", "100.0", "0.0"]
    assert [rows[name]["Quality, 1 to 5"] for name in SYSTEMS] == ["1.6667", "4.6667", "1.6667"]
    assert [rows[name]["Factual %"] for name in SYSTEMS] == ["0.0", "100.0", "0.0"]

    assert table(tmp_path, "summaries")[2]["Summary"].startswith(f"'{FORMULA}")
    latex = (tmp_path / "study/summaries.tex").read_text()
    assert r"\textless{}script\textgreater{}" in latex
    assert r"\input" not in latex
    with opened(tmp_path / "study/study.html") as page:
        assert all(text in page.inner_text("main") for text in (SCRIPT, FORMULA, "3 ratings"))


def test_the_page_gives_no_system_away(tmp_path):
    assert make(tmp_path, posts=90) == 0
    page = (tmp_path / "study/rate.html").read_text()
    assert not any(word in page for word in (*SYSTEMS, "t3_"))
    assert {item.place("osprey") for item in Key.read(tmp_path / "study").items} == {0, 1, 2}


def test_picks_go_by_majority_and_ratings_are_averaged(tmp_path):
    assert make(tmp_path) == 0
    files = [
        export(tmp_path, "rater 1", ["kestrel", "kestrel", "kestrel", "osprey"]),
        export(tmp_path, "rater 2", ["kestrel", "kestrel", "osprey", "osprey"]),
        export(tmp_path, "rater 3", ["kestrel", "osprey", "reference", "osprey"]),
        export(tmp_path, "Rater 3 ", ["kestrel"], file="an earlier export"),
    ]
    assert tally(tmp_path, *files) == 0
    systems = table(tmp_path, "systems")
    assert [float(row["Chosen %"]) for row in systems] == [0, 50, 25, 25]
    assert [float(row["Quality, 1 to 5"]) for row in systems[:3]] == [2.25, 3.5, 3.25]
    pair = table(tmp_path, "pairs")[-1]
    assert (pair["System"], pair["Against"], pair["Gain in quality"]) == (
        "osprey",
        "kestrel",
        "-0.25",
    )
    assert float(pair["Preferred %"]) == pytest.approx((0 + 100 / 3 + 50 + 100) / 4, abs=1e-3)
    assert 0 < float(table(tmp_path, "agreement")[1]["Krippendorff's alpha"]) < 1


def test_a_summary_that_two_systems_wrote_is_shown_once_and_ties(tmp_path):
    assert make(tmp_path, summaries={"a": "same", "b": "same", "c": "other"}) == 0
    assert {len(item.shown) for item in Key.read(tmp_path / "study").items} == {2}
    assert tally(tmp_path, export(tmp_path, "rater 1", "aaac")) == 0
    assert [float(row["Chosen %"]) for row in table(tmp_path, "systems")] == [0, 0, 25, 75]


def test_alpha_on_krippendorffs_own_example():
    """From "Computing Krippendorff's Alpha-Reliability" (2011): four coders, twelve units."""
    units = [
        "111",
        "2232",
        "3333",
        "3333",
        "2222",
        "1234",
        "4444",
        "1121",
        "2222",
        "555",
        "11",
        "3",
    ]
    posts = [[[*map(int, unit)]] for unit in units]
    assert krippendorff_alpha(posts)[0] == pytest.approx(0.743, abs=5e-4)
    assert krippendorff_alpha(posts, squared_difference)[0] == pytest.approx(0.849, abs=5e-4)
    assert krippendorff_alpha([[[1]], [[2]]]) is None


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"quality": [9, 1, 1]}, "bad.json: column 'ratings.0.quality.0'"),
        ({"quality": [1, 1]}, "bad.json, post 1: the rating does not fit"),
        ({"best": 3}, "does not fit"),
        ({"quality": [1, 1, 1]}, "another file has a different rating by 'rater 1'"),
    ],
)
def test_a_bad_file_of_ratings_is_named(tmp_path, capsys, changes, message):
    make(tmp_path)
    good = export(tmp_path, "rater 1", ["osprey"])
    assert tally(tmp_path, good, export(tmp_path, "rater 1", ["osprey"], "bad", **changes)) == 1
    assert message in capsys.readouterr().err
    assert not (tmp_path / "study/systems.csv").exists()


def test_studies_are_not_mixed_up_or_overwritten(tmp_path, capsys):
    for name in "ab":
        make(tmp_path / name)
    key = (tmp_path / "a/study/key.json").read_text()
    assert make(tmp_path / "a") == 1
    assert (tmp_path / "a/study/key.json").read_text() == key
    assert tally(tmp_path / "a", export(tmp_path / "b", "rater 1", ["osprey"])) == 1
    assert make(tmp_path / "c", "--systems=osprey,kestrl") == 1
    errors = capsys.readouterr().err
    assert all(text in errors for text in ("already holds", "another study", "mean kestrel?"))
