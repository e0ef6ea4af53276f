import collections
import html.parser
import json
import re
import tracemalloc
from xml.etree import ElementTree
from xml.sax.saxutils import quoteattr

import pytest

from slic_jax.cli.main import main
from slic_jax.confidence.markers.corpus import MARKERS, count_markers
from slic_jax.errors import InputError
from tests.samples import write_jsonl

POSTS = [
    (1, "<p>I <b>think</b> so. I\u2019M\nSURE; hi think, I thinking.</p><p>I know</p>"),
    (2, '<p><a title="i think">It&nbsp;should be</a> &lt;fine&gt;, i&#39;m sure</p>'),
    (2, ""),
    (5, "I think that this is the wiki of a tag."),
]


def dump(path, posts):
    rows = (f'<row PostTypeId="{kind}" Body={quoteattr(body)} />\n' for kind, body in posts)
    path.write_text(f"\ufeff<posts>\n{''.join(rows)}</posts>", encoding="utf-8")
    return path


def summary(counts):
    return {
        kind: {"posts": one["posts"], "words": one["words"]}
        | {phrase: rate["count"] for phrase, rate in one["phrases"].items() if rate["count"]}
        for kind, one in counts.items()
    }


def test_a_dump_and_json_lines_counted_by_hand(tmp_path, capsys):
    assert main(["markers", "count", str(dump(tmp_path / "Posts.xml", POSTS)), "--json"]) == 0
    counts = json.loads(capsys.readouterr().out)
    assert summary(counts) == {
        "questions": {"posts": 1, "words": 11, "i think": 1, "i'm sure": 1, "i know": 1},
        "answers": {"posts": 2, "words": 6, "it should be": 1, "i'm sure": 1},
    }
    rates = {"count": 1, "per_thousand_posts": 500, "per_million_words": 1e6 / 6}
    assert counts["answers"]["hedges"] == rates
    write_jsonl(tmp_path / "a.jsonl", [{"PostTypeId": kind, "Body": body} for kind, body in POSTS])
    assert count_markers(tmp_path / "a.jsonl") == counts

    write_jsonl(
        tmp_path / "a.jsonl", [{"text": "<I think>"}, {"question": "?", "answer": "I know"}]
    )
    assert main(["markers", "count", str(tmp_path / "a.jsonl")]) == 0
    assert summary(count_markers(tmp_path / "a.jsonl"))["posts"]["i think"] == 1


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("a.xml", "<posts>\n<row Body='", "row 2: not valid XML"),
        ("a.xml", "<users><row Id='1'/></users>", "no questions or answers"),
        ("a.jsonl", '{"text": "a"}\n{"title": "b"}', "row 2: it needs a column"),
        ("a.jsonl", '{"text": "a", "type": "poem"}', "row 1: its type is 'poem'"),
    ],
)
def test_faults_are_named(name, text, words, tmp_path):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=words):
        count_markers(tmp_path / name)


def test_memory_does_not_grow_with_the_file(tmp_path):
    peaks = []
    for times in (1, 10):
        path = dump(tmp_path / "a.xml", [(1, f"I think {'x' * 1000}")] * 1000 * times)
        tracemalloc.start()
        assert count_markers(path)["questions"]["hedges"]["count"] == 1000 * times
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


def test_a_real_dump_against_a_count_by_other_means(real_data):
    path = real_data / "stackexchange/beer_Posts.xml"
    expected = collections.defaultdict(collections.Counter)
    for row in ElementTree.parse(path).getroot():
        if kind := {"1": "questions", "2": "answers"}.get(row.get("PostTypeId")):
            parser, parts = html.parser.HTMLParser(), []
            parser.handle_data = parts.append
            parser.handle_starttag = lambda tag, _, parts=parts: parts.append(" " * (tag == "br"))
            parser.feed(row.get("Body"))
            parser.close()
            text = "".join(parts)
            expected[kind].update(posts=1, words=len(text.split()))
            for phrase in MARKERS["hedges"] + MARKERS["boosters"]:
                pattern = phrase.replace(" ", r"\s+").replace("'", "['\u2019]")
                expected[kind][phrase] += len(re.findall(rf"\b{pattern}\b", text, re.IGNORECASE))
    assert summary(count_markers(path)) == {kind: +found for kind, found in expected.items()}
    assert (expected["questions"]["posts"], expected["answers"]["posts"]) == (591, 1398)
