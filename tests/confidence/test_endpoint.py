"""`slic elicit` and `slic markers` against a server that misbehaves."""

import collections
import json
import sqlite3
import threading
import time
from pathlib import Path

import pytest

from slic_jax.cli.main import main
from slic_jax.confidence import Source
from slic_jax.confidence.backends import credentials
from slic_jax.confidence.backends.cache import ReplyCache
from slic_jax.confidence.backends.interface import Reply, Request
from tests.confidence.stand_in import serving, write_questions
from tests.processes import contents, finish, start

KEY = "sk-not-a-real-key-0123456789"


@pytest.fixture(autouse=True)
def _in_a_folder_with_questions(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL"):
        monkeypatch.delenv(name, raising=False)
    write_questions(tmp_path / "sums.jsonl", 10)


def command(server, *flags, study="elicit"):
    fixed = ["--model=m", f"--base_url={server.url}", "--questions=sums.jsonl", "--output=out"]
    return [study, *fixed, "--json", *flags]


QUICK = "--methods=label,verb-2s-top-1", "--samples=5"
#: The probes, and for each question five samples and two turns.
CALLS = 7 + 10 * (5 + 2)


def assert_each_call_finished_once(server):
    times = collections.Counter(server.finished)
    assert len(server.finished) == CALLS
    for body, count in times.items():
        assert count == 1 or json.loads(body)["temperature"] > 0
    methods = json.loads(Path("out/results.json").read_text())["methods"].values()
    assert [(one["parse_rate"], one["unparsed_replies"]) for one in methods] == [(1, 0)] * 2


def test_passing_faults_lose_no_reply_and_repeat_no_call():
    faults = {2: 429, 9: 500, 10: 503, 15: "hang", 20: "empty", 30: "no choices", 70: 429}
    with serving(fault=faults.get) as server:
        assert main(command(server, *QUICK, "--timeout=2", "--concurrency=3")) == 0
        assert_each_call_finished_once(server)
        assert len(server.headers) == CALLS + len(faults)
        assert server.most_at_once <= 3 + 1  # The server still holds the call that timed out.
        first = Path("out/results.json").read_text()

        assert main(command(server, *QUICK)) == 0
        assert len(server.headers) == CALLS + len(faults)
        assert Path("out/results.json").read_text() == first


def test_a_killed_run_resumes():
    stuck = threading.Event()

    def fault(number):
        if number == 34:  # Each of the four workers has stored its reply, and asked again.
            stuck.set()
        return "hang" if 30 < number <= 34 else None

    with serving(fault=fault) as server:
        process = start(*command(server, *QUICK, "--concurrency=4"))
        assert stuck.wait(120)
        process.kill()
        finish(process, status=None)
        assert main(command(server, *QUICK)) == 0
        assert_each_call_finished_once(server)


def test_a_lasting_fault_stops_the_run_and_keeps_the_replies(capsys):
    with serving(fault=lambda number: 500 if number > 30 else None) as server:
        assert main(command(server, *QUICK, "--retries=1")) == 1
        assert "answered 500" in capsys.readouterr().err
        assert len(server.headers) <= 30 + 8 * 2
        server.fault = {}.get
        assert main(command(server, *QUICK)) == 0
        assert_each_call_finished_once(server)


@pytest.mark.parametrize(
    ("status", "words"), [(401, "refused the key"), (400, "[key]"), (307, "307")]
)
def test_a_refusal_stops_at_once_and_shows_no_key(status, words, monkeypatch, capsys):
    monkeypatch.setenv("MY_KEY", KEY)
    with serving(fault=lambda _: status) as server:
        assert main(command(server, "--api_key_env=MY_KEY")) == 1
    message = capsys.readouterr().err
    assert (len(server.headers), message.count("\n")) == (1, 1)
    assert words in message
    assert KEY not in message


def test_a_key_goes_only_to_its_own_service_and_into_no_file(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("MY_KEY", KEY)
    for name in ("API_KEY", "ORG_ID", "PROJECT_ID", "ADMIN_KEY"):
        monkeypatch.setenv(f"OPENAI_{name}", "openais-secret")
    monkeypatch.setenv(
        "OPENAI_CUSTOM_HEADERS", "X-Key: openais-secret\nauthorization: openais-secret"
    )
    with serving() as server, serving() as judge:
        flags = "--api_key_env=MY_KEY", "--judge=j", f"--judge_base_url={judge.url}"
        assert main(command(server, "--methods=verb-1s-top-1", *flags)) == 0
    assert {one["Authorization"] for one in server.headers} == {f"Bearer {KEY}"}
    assert len(judge.headers) == 1 + 5  # The answers that are not word for word the gold one.
    assert not any(KEY in str(one) for one in judge.headers)
    assert not any("openais-secret" in str(one) for one in server.headers + judge.headers)
    assert not any(KEY.encode() in content for content in contents(tmp_path).values())
    assert KEY not in "".join(capsys.readouterr())


def test_a_judges_key_is_not_sent_to_the_models_endpoint(monkeypatch, capsys):
    monkeypatch.setenv("MY_KEY", KEY)
    with serving() as server:
        assert main(command(server, "--judge=j", "--judge_api_key_env=MY_KEY")) == 1
    assert not server.headers
    assert "needs the --judge_base_url" in capsys.readouterr().err


def test_openais_key_goes_to_the_url_that_it_is_set_beside(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    own, other = "https://api.openai.com/v1", "http://127.0.0.1:1/v1"
    assert [credentials.key_for(url, None) for url in (own, other, f"{own}.x")] == [KEY, None, None]
    monkeypatch.setenv("OPENAI_BASE_URL", f"{other}/")
    assert [credentials.key_for(url, None) for url in (own, other)] == [None, KEY]


def test_a_dry_run_counts_the_calls_and_makes_none(capsys):
    def dry_run(*flags):
        assert main(command(server, "--dry-run", *flags)) == 0
        return json.loads(capsys.readouterr().out)

    with serving() as server:
        assert dry_run(*QUICK) == {"model": {"name": "m", "calls": CALLS, "cached": 0}}
        most = dry_run("--judge=j")
        assert not server.headers
        assert not Path("out").exists()
        assert main(command(server, "--judge=j")) == 0
        capsys.readouterr()
        made = collections.Counter(json.loads(body)["model"] for body in server.finished)
        assert made["m"] == most["model"]["calls"] == 7 + 10 * (10 + 10 + 3 + 2 * 4 + 1)
        assert 0 < made["j"] <= most["judge"]["calls"]
        assert dry_run("--judge=j")["judge"] == {"name": "j", "calls": 0, "cached": made["j"]}


def test_sampling_that_never_varies_stops_the_run_until_it_is_mended(capsys):
    with serving(samples=False) as server:
        assert main(command(server, *QUICK)) == 1
        assert (
            "Switch on the server's sampling, or leave out Label prob." in capsys.readouterr().err
        )
        assert len(server.headers) == 7
        server.samples = True
        assert main(command(server, *QUICK)) == 0


@pytest.mark.parametrize(
    ("flag", "calls", "words"),
    [
        ("--api=chat", 0, "continue a prefix"),
        ("--base_url=http://127.0.0.1:1v1", 0, "is no base URL"),
        ("--parts=certainty", 2, "chat template"),
        ("--one_token", 0, "needs a tokenizer"),
        ("--shots=2", 1, "gives no log-probabilities"),
        ("--top_tokens=0", 0, "suffixes needs probabilities"),
        ("--api_key_env=NOT_SET", 0, "is not set"),
        (f"--base_url=http://me:{KEY}@127.0.0.1/v1", 0, "no password or query"),
    ],
)
def test_what_an_endpoint_lacks_is_refused_up_front(flag, calls, words, capsys):
    with serving(logprobs=False, continues=False) as server:
        assert main(command(server, flag, study="markers")) == 1
    message = capsys.readouterr().err
    assert (len(server.headers), words in message, KEY in message) == (calls, True, False), message


def test_a_reply_that_stays_empty_is_counted_as_unparsable(capsys):
    with serving(fault=lambda number: "empty" if 2 <= number <= 4 else None) as server:
        assert main(command(server, "--methods=ling", "--concurrency=1")) == 0
    found = json.loads(capsys.readouterr().out)["methods"]["Ling. 1S human"]
    assert (found["n"], found["unparsed_replies"]) == (9, 1)
    assert "(empty)" in Path("out/report.html").read_text()
    assert "| Ling. 1S human | 90.0 |" in Path("out/tables/methods.md").read_text()
    assert len(Path("out/unparsed.jsonl").read_text().splitlines()) == 2
    assert main(["calibration", "out/answers.jsonl", "--by=method", "--json"]) == 0


def test_calls_are_made_side_by_side():
    with serving(fault=lambda number: "hang" if number <= 4 else None) as server:

        def release():
            while server.at_once < 4 and not server.released.is_set():
                time.sleep(0.01)
            server.released.set()

        threading.Thread(target=release).start()
        model = Source(model="m", base_url=server.url, concurrency=4).open()
        replies = model.ask([Request(("Hello",), 5, temperature=1.0, sample=n) for n in range(9)])
    assert server.most_at_once == 4
    assert len({reply.text for reply in replies}) == 9


def test_a_cache_of_format_1_opens():
    """The key and the row are as that format wrote them. They may never change unnoticed."""
    with sqlite3.connect("old.sqlite") as database:
        database.executescript(
            "PRAGMA application_id = 1936484707; PRAGMA user_version = 1;"
            "CREATE TABLE replies (key TEXT PRIMARY KEY, request TEXT, reply TEXT)"
        )
        key = "1feb2a401187af31ddf975f75592c4d4265ba709e3271da9796b2d8225e6b819"
        reply = '{"text": "Yes", "top": [[["Yes", 0.5]]]}'
        database.execute("INSERT INTO replies VALUES (?, '', ?)", [key, reply])
    database.close()
    model = Source(model="m", base_url="http://127.0.0.1:1/v1").open("old.sqlite", dry_run=True)
    assert model.ask([Request(("Hello",), 5, temperature=1.0, sample=2)]) == [
        Reply("Yes", [[["Yes", 0.5]]])
    ]


def test_a_file_that_is_no_cache_is_left_alone():
    before = Path("sums.jsonl").read_bytes()
    with pytest.raises(ValueError, match=r"Cannot use sums\.jsonl as a cache"):
        ReplyCache(Path("sums.jsonl"))
    assert Path("sums.jsonl").read_bytes() == before
