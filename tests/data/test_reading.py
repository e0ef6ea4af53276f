"""Users' files: layouts, errors and splits."""

import json

import pytest

from slic_jax import files
from slic_jax.data import layouts, splits
from slic_jax.data.records import Post
from slic_jax.errors import InputError
from tests.samples import own_comparisons, own_posts, release_comparison, release_post, write_jsonl

GOOD = '{"prompt": "a", "reference": "b"}\n'


def prompts(records):
    return {record.prompt for record in records}


def test_the_releases_rows_become_canonical():
    prompt = "SUBREDDIT: r/pets\n\nTITLE: Title x\n\nPOST: Body x.\n\nTL;DR:"
    assert layouts.parse_post(release_post("x")) == Post(
        id="x", prompt=prompt, reference="Summary x."
    )
    row = release_comparison("x", "train", choice=1)
    row["info"]["subreddit"] = "r/pets"
    del row["info"]["id"]
    row["info"]["article"] = None
    assert not layouts.is_news(row)
    comparison = layouts.parse_comparison(row)
    assert (comparison.prompt, comparison.chosen, comparison.rejected) == (
        prompt,
        "second",
        "first",
    )
    assert comparison.id


@pytest.mark.parametrize(
    "save",
    [
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\n" + text.replace("\n", "\n \n"),
        lambda text: text.rstrip(),
        lambda text: text.replace('"prompt"', '"Prompt "').replace('"reference"', '"REFERENCE"'),
        lambda text: text.replace("{", '{"note": [1], "id": null, '),
    ],
    ids=["BOM", "CRLF", "blank rows", "no last line break", "letter case", "other columns"],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path, save):
    clean = write_jsonl(tmp_path / "clean.jsonl", own_posts(5))
    saved = tmp_path / "saved.jsonl"
    saved.write_bytes(save(clean.read_text()).encode())
    assert splits.read_posts(saved) == splits.read_posts(clean)


def test_half_an_emoji_does_not_stop_a_run():
    row = json.loads('{"prompt": "a \\ud83d", "reference": "b"}')
    assert layouts.parse_post(row).prompt == "a ?"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b'{"prompt": "a", ', "not valid JSON"),
        (b"[1]", "expected one JSON object"),
        (
            b'{"prompt": "a", "summry": "b"}',
            r"missing column 'reference' \(the row has prompt, summry",
        ),
        (b'{"prompt": 3, "reference": "b"}', "column 'prompt': it should be a valid string"),
        (b'{"prompt": " ", "reference": "b"}', "the prompt is empty"),
        (b'{"prompt": "a", "reference": ""}', "the reference is empty"),
        (b'{"prompt": "a", "Prompt": "c", "reference": "b"}', "two columns differ only in letter"),
        (b'{"prompt": "a", "reference": "b", "split": "trian"}', "the split is 'trian'"),
        (b'{"prompt": "a", "reference": "b", "split": "test"}', "some rows name their split"),
        (b'{"prompt": "caf\xe9", "reference": "b"}', "not UTF-8"),
    ],
)
def test_a_bad_row_is_named_with_its_cause(tmp_path, line, cause):
    path = tmp_path / "posts.jsonl"
    path.write_bytes(GOOD.encode() + b"\n" + line)
    with pytest.raises(InputError, match=rf"posts\.jsonl, row 3: {cause}"):
        splits.read_posts(path)


def test_an_overlong_row_is_refused_unread(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_ROW_BYTES", 20)
    (tmp_path / "long.jsonl").write_text(GOOD)
    with pytest.raises(InputError, match="row 1: longer than"):
        splits.read_posts(tmp_path / "long.jsonl")


def test_a_failed_write_leaves_the_old_file(tmp_path):
    def rows():
        yield {"new": 1}
        raise OSError("disk full")

    path = write_jsonl(tmp_path / "out.jsonl", [{"old": 1}])
    with pytest.raises(OSError, match="disk full"):
        files.write_records(path, rows())
    assert [(one.name, one.read_text()) for one in tmp_path.iterdir()] == [
        ("out.jsonl", '{"old": 1}\n')
    ]


def test_files_are_split_by_post_whatever_the_order_of_rows(tmp_path):
    rows = own_posts(100) * 2
    posts = splits.read_posts(write_jsonl(tmp_path / "a.jsonl", rows))
    again = splits.read_posts(write_jsonl(tmp_path / "b.jsonl", rows[::-1]))
    sizes = {split: len(prompts(records)) for split, records in posts.items()}
    assert sizes == {"train": 90, "validation": 5, "test": 5}
    assert all(prompts(posts[split]) == prompts(again[split]) for split in sizes)


def test_the_ranker_never_trains_on_a_held_out_post(tmp_path):
    posts = splits.read_posts(write_jsonl(tmp_path / "posts.jsonl", own_posts(40)))
    rows = own_comparisons(40, "post") + own_comparisons(20)
    comparisons = splits.read_comparisons(write_jsonl(tmp_path / "pairs.jsonl", rows), posts)
    assert splits.held_out_prompts(posts) <= prompts(comparisons["validation"])
    assert (len(comparisons["train"]), len(comparisons["validation"])) == (54, 6)
    assert splits.remove_overlap(posts, comparisons) == (posts, comparisons)


def test_overlap_in_a_users_splits_is_removed_from_training(tmp_path):
    first, second, third = own_posts(3)
    claims = [(first, "Train"), (second, "train"), (second, "dev"), (third, "test")]
    path = write_jsonl(tmp_path / "posts.jsonl", [row | {"split": name} for row, name in claims])
    kept, _ = splits.remove_overlap(splits.read_posts(path), {})
    assert prompts(kept["train"]) == {first["prompt"]}
    assert prompts(kept["validation"]) == {second["prompt"]}


def test_a_held_out_post_leaves_every_split_that_could_tune_on_it():
    (post,) = map(layouts.parse_post, own_posts(1))
    pair = [layouts.parse_comparison(row) for row in own_comparisons(2, "post")]
    posts, comparisons = splits.remove_overlap(
        {"validation": [post], "test": [post]}, {"train": pair}
    )
    assert (posts["validation"], posts["test"], comparisons["train"]) == ([], [post], pair[1:])


def test_the_raw_text_is_kept_though_the_vocabulary_cannot_spell_it():
    text = "a\n{b} <~\U0001f642"
    assert layouts.parse_post({"prompt": text, "reference": text}).reference == text
