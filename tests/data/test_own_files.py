"""One example in every layout, format and way of saving it, and `slic data` on them."""

import csv
import gzip
import io
import json
import types

import huggingface_hub
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from slic_jax.cli.main import main
from slic_jax.data import hub, inputs, layouts, sheets, splits
from slic_jax.errors import InputError
from tests.samples import own_comparisons, own_posts, release_comparison, release_post, write_jsonl

PROMPT = "SUBREDDIT: r/pets\n\nTITLE: Title x\n\nPOST: Body x.\n\nTL;DR:"
TIGHT = PROMPT.replace("\n\n", "\n")
ROWS = [
    {"prompt": 'He said "no; never",\nand left.', "chosen": "None", "rejected": "NA"},
    {"prompt": "007", "chosen": "=1+1", "rejected": ""},
    {"prompt": "[Update] café", "chosen": "TRUE", "rejected": "1,5"},
]


def read(path, columns=""):
    return list(inputs.read(path, layouts.parse_any, columns))


def separated(rows, **dialect):
    file = io.StringIO()
    csv.writer(file, **dialect).writerows([rows[0], *(row.values() for row in rows)])
    return file.getvalue()


@pytest.mark.parametrize(
    ("row", "columns"),
    [
        (release_post("x"), ""),
        ({"prompt": PROMPT, "completion": " Summary x."}, ""),
        ({"prompt": f"{TIGHT} ", "label": "Summary x."}, ""),
        (
            {"Full Text": PROMPT, "gist": "Summary x.", "Prompt": "?"},
            "prompt=full_text, reference=Gist",
        ),
        (release_comparison("x", "train"), ""),
        ({"prompt": PROMPT, "chosen": " second", "rejected": " first"}, ""),
        ({"prompt": TIGHT[:-7], "chosen": "TL;DR:  second", "rejected": "TL;DR: first"}, ""),
    ],
)
@pytest.mark.parametrize("name", ["a.jsonl", "a.csv", "a.parquet"])
def test_one_example_has_one_text_in_every_layout(tmp_path, row, columns, name):
    frame, path = pd.DataFrame([row]), tmp_path / name
    {
        "a.jsonl": lambda path: write_jsonl(path, [row]),
        "a.csv": frame.to_csv,
        "a.parquet": frame.to_parquet,
    }[name](path)
    (record,) = read(path, columns)
    found = [text for key, text in vars(record).items() if text and key != "id"]
    assert found in ([PROMPT, "Summary x."], [PROMPT, "second", "first"])


SAVED = {
    "excel.CSV": "\ufeff" + separated(ROWS, delimiter=";").replace("chosen", " Chosen") + ";;\r\n",
    "titled.csv": "Pairs of May,,\n\n" + separated(ROWS).replace("\r\n", "\n,,\n"),
    "windows.csv": separated(ROWS, lineterminator="\n").replace("\n", "\r\n"),
    "tabs.tsv": separated(ROWS, delimiter="\t"),
    "packed.csv.gz": separated(ROWS),
    "array.json": "\ufeff" + json.dumps([*ROWS, {}], indent=2),
    "lines.jsonl.gz": "\n".join(map(json.dumps, ROWS)),
    "shard.jsonl-00000-of-00001": "\n".join(map(json.dumps, ROWS)),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_table_as_people_save_it_reads_like_a_clean_one(tmp_path, name):
    content = SAVED[name].encode()
    (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    assert read(tmp_path / name) == read(write_jsonl(tmp_path / "clean.jsonl", ROWS))


@given(
    st.lists(st.text("ab ,;|\t\n\"'\\é", min_size=1).filter(str.strip), min_size=2, max_size=2),
    st.sampled_from(",;|"),
)
def test_any_text_survives_a_csv_file(tmp_path_factory, texts, separator):
    path, row = (
        tmp_path_factory.getbasetemp() / "any.csv",
        dict(zip(("prompt", "reference"), texts, strict=True)),
    )
    path.write_bytes(separated([row], delimiter=separator).encode())
    assert read(path) == [layouts.parse_post(row)]


@pytest.mark.parametrize(
    ("content", "columns", "cause"),
    [
        ("text,summary\na,b", "", "no column 'prompt' .* among 'text', 'summary'"),
        ("text,summary\na,b", "prompt=txt", "Did you mean text"),
        ("text,summary\na,b", "input=text", "should be NAME=YOUR_COLUMN"),
        ("prompt,reference\na,b\nc, and d,e", "", "row 3: it has 3 cells"),
        ("prompt,reference\na,b\n\nc,", "", "row 4: the reference is empty"),
        ("prompt,reference,reference\na,b,c", "", "2 columns are named 'reference'"),
        ("prompt,completion,label\na,b,False", "", "row 2: missing column 'reference'"),
        ("prompt,reference\na,caf\udce9", "", "row 2: not UTF-8"),
    ],
)
def test_what_is_ambiguous_is_refused_with_its_cause(tmp_path, content, columns, cause):
    (tmp_path / "a.csv").write_bytes(content.encode(errors="surrogateescape"))
    with pytest.raises(InputError, match=cause):
        splits.read_posts(tmp_path / "a.csv", columns)


@pytest.fixture
def on_the_hub(tmp_path, monkeypatch):
    """A stand-in for the hub's two calls, with a data set that has no validation split."""
    (tmp_path / "repo/data").mkdir(parents=True)
    (tmp_path / "repo/dataset_infos.json").write_text("{}")
    for split, count in (("train", 40), ("test", 3)):
        path = tmp_path / f"repo/data/{split}-00000-of-00001.parquet"
        pd.DataFrame(own_posts(count, split)).to_parquet(path)
    asked, entry = [], types.SimpleNamespace(path="data/train.parquet", size=1000)
    monkeypatch.setattr(huggingface_hub, "list_repo_tree", lambda *_, **__: [entry])
    monkeypatch.setattr(
        huggingface_hub,
        "snapshot_download",
        lambda name, **_: asked.append(name) or tmp_path / "repo",
    )
    monkeypatch.chdir(tmp_path)
    hub.dataset_folder.cache_clear()
    return asked


def test_a_hub_data_set_keeps_its_test_split_and_gets_the_one_it_lacks(on_the_hub):
    found = splits.read_posts(inputs.locate("someone/posts"))
    assert {split: len(own) for split, own in found.items()} == {
        "test": 3,
        "train": 38,
        "validation": 2,
    }
    assert all(
        ("test" in one.prompt) == (split == "test") for split in found for one in found[split]
    )
    assert on_the_hub == ["someone/posts"]


def test_the_hub_hears_of_no_mistyped_path_and_sends_nothing_huge(on_the_hub, monkeypatch):
    for name in ("private/posts.jsonl", "repo/dta", "posts", "/a/b"):
        with pytest.raises(InputError, match="no such file"):
            inputs.locate(name)
    monkeypatch.setattr(sheets, "MAX_BYTES", 999)
    with pytest.raises(InputError, match="past the limit"):
        inputs.locate("someone/posts")
    assert not on_the_hub


def test_a_folder_of_unlike_parts_is_refused(tmp_path):
    for name in ("a/train.jsonl", "a/notes.jsonl", "b/train.jsonl"):
        write_jsonl(tmp_path / name, own_posts(3))
    for folder, cause in (
        (tmp_path, "several folders"),
        (tmp_path / "a", "notes.jsonl names no split"),
    ):
        with pytest.raises(InputError, match=cause):
            read(folder)


def test_slic_data_counts_what_would_be_cut_and_dropped(tmp_path, capsys):
    rows = own_comparisons(9)
    rows.append({"prompt": "dog " * 600, "chosen": "cat " * 64 + "a", "rejected": "cat " * 64})
    path = write_jsonl(tmp_path / "pairs.jsonl", [*rows, {"info": {"article": "News."}}])
    assert main(["data", str(path)]) == 0
    shown = " ".join(capsys.readouterr().out.split())
    for words in (
        "Holds comparisons",
        "Rows 10",
        "not Reddit 1",
        "train 9, validation 1",
        "same tokens 1",
        "601 512 1",
    ):
        assert words in shown


@pytest.mark.parametrize(
    ("content", "record"),
    [
        ("Prompt;Label;ID\na;b;7", {"id": "7", "prompt": "a", "reference": "b"}),
        ("question,answers\nWho?,A; B", {"question": "Who?", "answers": ["A", "B"]}),
        ("confidence;correct\n0,5;yes", {"confidence": 0.5, "correct": True}),
    ],
)
def test_slic_data_prints_any_kind_of_record(tmp_path, capsys, content, record):
    (tmp_path / "a.csv").write_text(content)
    assert main(["data", str(tmp_path / "a.csv"), "--jsonl"]) == 0
    assert json.loads(capsys.readouterr().out) == record


def test_slic_data_prints_utf_8_whatever_the_locale(tmp_path, monkeypatch):
    (tmp_path / "a.csv").write_text("question,answers\nWho?,Dvořák", encoding="utf-8")
    monkeypatch.setattr("sys.stdout", stdout := io.TextIOWrapper(io.BytesIO(), "ascii"))
    assert main(["data", str(tmp_path / "a.csv"), "--jsonl"]) == 0
    assert json.loads(stdout.buffer.getvalue())["answers"] == ["Dvořák"]


def test_slic_data_says_what_a_table_of_confidences_lacks(tmp_path, capsys):
    (tmp_path / "a.csv").write_text("confidence,outcome\n0.5,1")
    assert main(["data", str(tmp_path / "a.csv")]) != 0
    assert "no column 'correct'" in capsys.readouterr().err
