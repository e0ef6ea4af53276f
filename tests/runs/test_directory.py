import dataclasses
import functools
import importlib
import json

import pytest

from slic_jax.errors import InputError
from slic_jax.runs import shards
from slic_jax.runs.claim import claim
from slic_jax.runs.directory import RunDirectory
from slic_jax.runs.fingerprint import fingerprint
from slic_jax.training.settings import AdamW, Training


def test_only_what_changes_a_result_changes_its_fingerprint():
    base = fingerprint(Training())
    assert fingerprint(Training(micro_batch_size=1, checkpoint_every=7, epochs=1)) == base
    for change in ({"learning_rate": 0.5}, {"epochs": 2}, {"optimizer": AdamW()}):
        assert fingerprint(Training(**change)) != base


def test_a_file_is_known_by_its_content(tmp_path):
    one, other = tmp_path / "one", tmp_path / "other"
    one.write_text("a")
    other.write_text("a")
    assert fingerprint(one) == fingerprint(other)
    other.write_text("bb")
    assert fingerprint(one) != fingerprint(other)


def test_a_plug_in_is_known_by_its_source_and_arguments(tmp_path, monkeypatch):
    source = tmp_path / "my_plug_in.py"
    source.write_text("SCALE = 1\ndef make(n):\n    return lambda x=0: SCALE * n\n")
    monkeypatch.syspath_prepend(tmp_path)
    make = importlib.import_module("my_plug_in").make
    variants = [make(1), make(2), functools.partial(make(1), x=1), functools.partial(make(1), x=2)]
    before = [fingerprint(variant) for variant in variants]
    source.write_text(source.read_text().replace("SCALE = 1", "SCALE = 10"))
    assert len({*before, fingerprint(make(1))}) == 5


def test_an_opaque_object_is_refused():
    with pytest.raises(InputError, match="cannot tell when"):
        fingerprint([object()])


def test_a_stage_runs_once_unless_it_failed(tmp_path):
    calls = []

    def work(folder, *, size, mesh):
        calls.append((size, mesh))
        if len(calls) == 1:
            raise KeyboardInterrupt
        return {"size": size}

    with pytest.raises(KeyboardInterrupt):
        RunDirectory(str(tmp_path), mesh="a").stage("job", work, size=1)
    first = RunDirectory(str(tmp_path), "the config", mesh="b").stage("job", work, size=1)
    again = RunDirectory(str(tmp_path), "another", mesh="c").stage("job", work, size=1)
    larger = RunDirectory(str(tmp_path), mesh="d").stage("job", work, size=2)

    assert calls == [(1, "a"), (1, "b"), (2, "d")]
    assert first == again != larger
    assert (first.path / "config.gin").read_text() == "the config"
    assert first.manifest["summary"] == {"size": 1}
    assert "jax" in first.manifest["versions"]

    (first.path / "stage.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(InputError, match="has format 99"):
        _ = first.manifest


def test_an_unwritable_directory_fails_at_once(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="Cannot write to"):
        claim(tmp_path / "file" / "run").__enter__()


def test_a_directory_is_held_by_one_run_at_a_time(tmp_path):
    with claim(tmp_path), pytest.raises(InputError, match="Another run is using"):
        claim(tmp_path).__enter__()
    with claim(tmp_path):
        assert [path.name for path in tmp_path.iterdir()] == [".lock"]


def test_a_relative_directory_is_resolved(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert RunDirectory("runs/a").root == tmp_path.resolve() / "runs" / "a"


@dataclasses.dataclass
class Number:
    value: int


def test_shards_resume_at_the_first_missing_one(tmp_path, monkeypatch):
    monkeypatch.setattr(shards, "SHARD_SIZE", 3)
    seen = []

    def work(items):
        seen.append(items[0])
        yield Number(items[0])
        if len(seen) == 2:
            raise KeyboardInterrupt
        yield from map(Number, items[1:])

    with pytest.raises(KeyboardInterrupt):
        shards.write_shards(tmp_path, "n", range(8), work)
    assert len(list(tmp_path.iterdir())) == 1
    shards.write_shards(tmp_path, "n", range(8), work)
    assert seen == [0, 3, 3, 6]
    assert shards.read_shards(tmp_path, "n", Number) == list(map(Number, range(8)))
