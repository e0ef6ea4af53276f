"""Two real processes with a device each, joined over loopback, against one process with two."""

import shutil
import socket
from unittest import mock

import pytest

from slic_jax import hosts
from slic_jax.cli.main import main
from tests.processes import (
    AT_SCALE,
    FULL_DISK,
    assert_same_run,
    finish,
    read_until,
    smoke,
    stage,
    start,
)
from tests.samples import read_rows


def start_both(*arguments, second=(), **options):
    """`second` are more arguments for the second process, which alone gets the options."""
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{free.getsockname()[1]}"
    env = {"JAX_NUM_CPU_DEVICES": "1", "JAX_COORDINATOR_BIND_ADDRESS": address}
    joining = f"--coordinator_address={address}", "--process_count=2"
    return [
        start(*arguments, *joining, "--process_index=0", env=env),
        start(*arguments, *second, *joining, "--process_index=1", env=env, **options),
    ]


def test_two_hosts_resume_after_a_kill_and_sigterm_and_end_as_one_does(finished, tmp_path):
    command = smoke(tmp_path, "--gin.ranker/Partitioner.fsdp=2")
    first, second = start_both(*command)
    assert read_until(first, "  step 8, validation")
    second.kill()
    if not AT_SCALE:  # Left alone, it takes most of a minute to miss the other and stop.
        first.kill()
    assert all(finish(one, None).returncode != 0 for one in (first, second))

    first, second = start_both(*command)
    assert read_until(first, "  resuming from step")
    assert read_until(first, "ranker: working")
    assert read_until(first, "  step 4, validation", "  4 steps")
    second.terminate()
    assert all("stopped by SIGTERM" in finish(one, 143).stderr for one in (first, second))

    first, second = map(finish, start_both(*command))
    assert "ROUGE-L" in first.stdout
    assert "ROUGE-L" not in second.stdout
    assert "working in" not in second.stderr
    assert_same_run(tmp_path, finished[0], tolerance=1e-4)


def test_a_save_that_fails_on_one_host_is_reported_at_once(tmp_path):
    command = smoke(tmp_path, "--gin.Partitioner.fsdp=2")
    first, second = start_both(*command, under=FULL_DISK)
    try:
        assert read_until(second, "slic: error: The disk is full")
    finally:
        for process in (first, second):  # They would wait half a minute for each other.
            process.kill()
            finish(process, None)


def test_two_hosts_rank_a_file_with_a_model_that_neither_holds_whole(finished, tmp_path):
    (candidates,) = stage(finished[0], "candidates").glob("*.jsonl")
    (pairs,) = stage(finished[0], "pairs").glob("*.jsonl")
    files = f"--model={finished[0]}", f"--input={candidates}", f"--output={tmp_path / 'out.jsonl'}"
    for process in start_both("rank", *files, "--mesh_model=2"):
        finish(process)
    assert read_rows(tmp_path / "out.jsonl") == read_rows(pairs)


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--gin.MODEL_DIR=elsewhere", "The hosts do not share"),
        ("--gin.MARGIN=2", "The hosts differ in their settings"),
    ],
)
def test_hosts_that_disagree_both_say_so(finished, tmp_path, monkeypatch, flag, message):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(finished[0], "run")
    for process in start_both(*smoke("run"), second=[flag]):
        assert message in finish(process, 1).stderr


def test_half_of_an_address_is_refused(capsys):
    assert main([*smoke("unused"), "--process_count=2"]) == 1
    assert "Give all of --coordinator_address" in capsys.readouterr().err


def test_with_an_address_no_cluster_is_looked_for():
    with mock.patch("jax.distributed.initialize") as initialize:
        hosts.join("127.0.0.1:1", 2, 0)
    assert initialize.call_args.kwargs["cluster_detection_method"] == "deactivate"
