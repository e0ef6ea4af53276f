"""Runs that are killed, stopped, started twice or short of disk, in real processes."""

import os
import random
import shutil
import signal
import time

import pytest

from tests.processes import (
    FULL_DISK,
    assert_same_run,
    contents,
    finish,
    read_until,
    slic,
    smoke,
    stage,
    start,
)

STAGES = ("prepare", "sft", "ranker", "candidates", "pairs", "calibrate", "decodes", "scores")


@pytest.fixture(scope="module")
def seconds(finished, tmp_path_factory):
    """How long each stage takes here, now that all is compiled."""
    process, began, taken = start(*smoke(tmp_path_factory.mktemp("timed"))), {}, {}
    for line in iter(process.stderr.readline, ""):
        name, _, news = line.partition(": ")
        if news.startswith("working"):
            began[name] = time.monotonic()
        elif news.startswith("done"):
            taken[name] = time.monotonic() - began[name]
    finish(process)
    return taken


@pytest.mark.parametrize("seed", range(int(os.environ.get("SLIC_KILLED_RUNS", "1"))))
def test_a_run_killed_in_each_stage_ends_bit_for_bit_the_same(finished, seconds, tmp_path, seed):
    chance, kills = random.Random(seed), 0
    for name in STAGES:
        process = start(*smoke(tmp_path))
        if read_until(process, f"{name}: working"):
            time.sleep(chance.uniform(0, seconds[name]))
            process.kill()
        status = finish(process, None).returncode
        assert status in (0, -signal.SIGKILL)
        kills += status != 0
    print(f"killed {kills} times")
    assert kills >= len(STAGES) // 2
    slic(*smoke(tmp_path))
    assert_same_run(tmp_path, finished[0])
    assert (tmp_path / "run.json").read_text() == (finished[0] / "run.json").read_text()


def test_sigterm_saves_and_a_second_run_is_refused_meanwhile(finished, tmp_path):
    shutil.copytree(stage(finished[0], "prepare"), tmp_path / stage(finished[0], "prepare").name)
    command = smoke(tmp_path, "--gin.Training.checkpoint_every=1000")
    first = start(*command)
    assert read_until(first, "  step 4, validation")
    first.send_signal(signal.SIGSTOP)
    try:
        assert "Another run is using" in slic(*command, status=1).stderr
    finally:
        first.terminate()
        first.send_signal(signal.SIGCONT)
    assert "stopped by SIGTERM" in finish(first, 143).stderr

    second = start(*command)
    assert read_until(second, "  resuming from step")
    assert read_until(second, "candidates: working")
    second.terminate()
    assert "stopped by SIGTERM" in finish(second, 143).stderr
    slic(*command)
    assert_same_run(tmp_path, finished[0])


def test_a_full_disk_is_a_clear_error_that_harms_nothing(finished, tmp_path):
    for name in ("prepare", "sft"):
        shutil.copytree(stage(finished[0], name), tmp_path / stage(finished[0], name).name)
    before = contents(tmp_path)
    errors = slic(*smoke(tmp_path), status=1, under=FULL_DISK).stderr
    assert errors.splitlines()[-1].startswith("slic: error: The disk is full")
    assert "Traceback" not in errors
    assert before.items() <= contents(tmp_path).items()
    slic(*smoke(tmp_path))
    assert_same_run(tmp_path, finished[0])
