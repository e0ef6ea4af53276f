"""Small files of our own, in the layouts that the package reads."""

import json


def write_jsonl(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def read_rows(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def own_posts(count, tag="post"):
    return [
        {"prompt": f"Tom has a dog. It is {tag} {n}. TL;DR:", "reference": f"Tom has dog {n}."}
        for n in range(count)
    ]


def own_comparisons(count, tag="case"):
    return [
        {"prompt": post["prompt"], "chosen": "Tom has a dog.", "rejected": "Tom has a cat."}
        for post in own_posts(count, tag)
    ]


def release_post(name):
    return {
        "id": name,
        "subreddit": "pets",
        "title": f"Title {name}",
        "post": f"Body {name}.",
        "summary": f"Summary {name}.",
    }


def release_comparison(name, split, choice=1):
    info = {key: value for key, value in release_post(name).items() if key != "summary"}
    summaries = [{"text": " first", "note": None}, {"text": " second", "note": None}]
    return {"info": info, "summaries": summaries, "choice": choice, "split": split}


def write_release(folder, batches=("batch3",)):
    """Two posts in each split, and in each batch three Reddit comparisons and a news one."""
    for split in ("train", "valid", "test"):
        posts = [release_post(f"{split}{n}") for n in range(2)]
        write_jsonl(folder / f"datasets/tldr_3_filtered/{split}.jsonl", posts)
    for batch in batches:
        news = release_comparison("news", "train") | {"info": {"id": "n", "article": "News."}}
        rows = [
            release_comparison("train0", "train"),
            news,
            release_comparison(f"{batch}-a", "valid1", choice=0),
            release_comparison(f"{batch}-b", "valid2"),
        ]
        write_jsonl(folder / f"dataset/comparisons/{batch}.json", rows)
    return folder
