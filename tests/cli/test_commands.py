"""The commands as users run them, on the real output of `smoke.gin`."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

import slic_jax
from slic_jax.cli.main import main
from slic_jax.models.judges import SharedContextRanker
from tests.processes import contents, slic, smoke, stage
from tests.samples import own_comparisons, own_posts, read_rows, write_jsonl, write_release


def rerun(run, *flags):
    """The exit status of another smoke run there, and the kinds of folder that it added."""
    before = set(run.iterdir())
    status = main(["run", "--gin_file=smoke.gin", f"--gin.MODEL_DIR={run}", *flags])
    return status, {path.name.split("-")[0] for path in set(run.iterdir()) - before}


def test_a_run_ends_in_results_and_a_table(finished):
    folder, done = finished
    results = json.loads((folder / "results.json").read_text())
    assert results["format"] == 1
    assert list(results["systems"]) == ["reference", "sft", "slic_hf"]
    for system in results["systems"].values():
        for key in ("words", "rouge1", "rouge2", "rougeL", "ranker_win_rate", "judge_win_rate"):
            low, high = system[f"{key}_ci"]
            assert 0 <= low <= system[key] <= high <= 100
    assert results["systems"]["reference"]["ranker_win_rate"] == 50
    assert results["ranker"]["n"] == 8
    assert all(word in done.stdout for word in ("ROUGE-L", "slic_hf", "synthetic"))
    # Nothing but our own lines: no logs of TensorFlow, orbax or absl.
    assert all(
        re.match(r"[a-z_]+: |  |The (run is in|report is)|$", line)
        for line in done.stderr.splitlines()
    )


def test_a_run_records_what_would_show_a_silent_fault(finished):
    def stored(name, file="stage.json"):
        return json.loads((stage(finished[0], name) / file).read_text())

    assert json.loads((finished[0] / "results.json").read_text())["rouge"]["stemmer"] == "Porter"
    assert "% unknown tokens" in stored("sft")["summary"]["data"]
    curves = stored("calibrate", "curves.json")
    assert {"chosen_log_prob", "rejected_log_prob", "regularizer", "pair_accuracy"} < curves[
        "train"
    ][0].keys()
    assert all("words" in one for one in curves["validation"])
    rows = read_rows(next(stage(finished[0], "candidates").glob("*.jsonl")))
    unended = sum(row["ended"].count(False) for row in rows)
    assert stored("candidates")["summary"]["stopped by the length limit"] == unended > 0


def test_the_saved_config_reruns_in_a_fresh_process_without_tensorflow(finished):
    folder, first = finished
    before = contents(folder)
    done = slic("run", f"--gin_file={folder / 'config.gin'}", python_flags=["-X", "importtime"])
    assert done.stdout == first.stdout
    assert contents(folder) == before
    assert not re.search(r"\| +(tensorflow|seqio)$", done.stderr, re.MULTILINE)


def test_a_second_start_compiles_nothing(finished, tmp_path):
    env = {"JAX_LOG_COMPILES": "1"}
    log = slic(*smoke(tmp_path / "again"), env=env).stderr
    assert log.count("Persistent compilation cache hit") == log.count("Finished XLA compil") > 10


def test_one_binding_trains_and_uses_a_shared_context_ranker(run):
    flags = "--gin.Recipe.shared_context_ranker=True", "--until=pairs"
    assert rerun(run, *flags) == (0, {"ranker", "pairs"})
    (folder,) = set(run.glob("ranker-*")) - {stage(run, "ranker")}
    assert isinstance(slic_jax.load_ranker(folder), SharedContextRanker)
    assert not isinstance(slic_jax.load_ranker(stage(run, "ranker")), SharedContextRanker)


def test_a_changed_setting_redoes_only_what_follows_from_it(run):
    before = contents(stage(run, "calibrate")), stage(run, "calibrate")
    assert rerun(run, "--gin.Training.micro_batch_size=1", "--gin.Partitioner.fsdp=2") == (0, set())
    assert rerun(run, "--gin.MARGIN=5") == (
        0,
        {"calibrate", "decodes", "scores", "likelihoods", "evaluate"},
    )
    assert stage(run, "calibrate") != before[1]
    assert contents(before[1]) == before[0]


def test_a_longer_stage_takes_up_the_shorter_one(run, capsys):
    index = (run / "run.json").read_text()
    assert rerun(run, "--gin.sft/Training.steps=9", "--until=sft") == (0, {"sft"})
    assert "resuming from step 8 of 9" in capsys.readouterr().err
    assert (run / "run.json").read_text() == index


def test_a_users_files_run_and_new_comparisons_keep_the_sft(tmp_path, capsys):
    run = tmp_path / "run"
    run.mkdir()
    leak = own_posts(1)[0] | {"split": "train"}
    splits = ["test", "validation"] + ["train"] * 6
    rows = [row | {"split": split} for row, split in zip(own_posts(8), splits, strict=True)]
    posts = write_jsonl(tmp_path / "posts.jsonl", [*rows, leak])
    comparisons = write_jsonl(tmp_path / "comparisons.jsonl", own_comparisons(5))
    flags = f"--gin.POSTS={posts}", f"--gin.COMPARISONS={comparisons}"

    assert rerun(run, *flags)[0] == 0
    assert "dropped from train as also held out 1" in capsys.readouterr().err
    results = json.loads((run / "results.json").read_text())
    assert not results["synthetic"]
    assert "judge_win_rate" not in results["systems"]["sft"]

    write_jsonl(comparisons, own_comparisons(6))
    assert rerun(run, *flags, "--until=candidates") == (0, {"prepare", "ranker"})


def test_stopping_earlier_than_before_forgets_no_model(run):
    (run / "results.json").unlink()
    assert rerun(run, "--until=prepare") == (0, set())
    assert stage(run, "calibrate").is_dir()


def test_a_faulty_plug_in_fails_before_any_work(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("faulty.py").write_text("import gin\n@gin.register\ndef judge(matches): return [7]\n")
    Path("own.gin").write_text("import faulty\nRecipe.judge = @judge\n")
    assert main(["run", "--gin_file=smoke.gin", "--gin_file=own.gin"]) == 1
    assert not Path("runs").exists()
    assert "one probability" in capsys.readouterr().err


def test_a_ranker_is_not_taken_for_a_generator(run, tmp_path, capsys):
    flag = f"--gin.INITIAL_CHECKPOINT_PATH={stage(run, 'ranker')}"
    assert main(smoke(tmp_path / "other", flag)) == 1
    assert "is a judge" in capsys.readouterr().err


def test_a_run_reads_a_local_release(run, tmp_path, capsys):
    release = write_release(tmp_path / "release")
    assert rerun(run, f"--gin.DATA_DIR={release}", "--until=prepare") == (0, {"prepare"})
    assert "train 2, validation 2, test 2" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--gin.POSTS=bad.jsonl", "bad.jsonl, row 2: missing column 'reference'"),
        ("--gin.COMPARISONS=bad.jsonl", "bad.jsonl, row 1: missing column 'chosen'"),
        ("--gin.COMPARISONS=same.jsonl", "the chosen and the rejected summary are the same"),
        ("--gin.INITIAL_CHECKPOINT_PATH=run", "its own directory"),
        ("--gin.Training.optimizer=@AdamW", "write @AdamW()"),
        ("--gin.POSTS=absent.jsonl", "absent.jsonl: no such file"),
        ("--gin.DATA_DIR=.", "is not laid out like the TL;DR release"),
        ("--gin.RANKER_CHECKPOINT_PATH=./no/such/model", "Unknown model './no/such/model'"),
        ("--gin.INITIAL_CHECKPOINT_PATH=.", "Unknown model '.'"),
        ("--gin.Partitioner.model=3", "does not divide the 2 device(s)"),
        ("--gin.MARGN=2", "Did you mean MARGIN?"),
        ("--until=calibration", "Did you mean calibrate?"),
    ],
)
def test_bad_input_fails_in_a_line_before_training(run, flag, message, monkeypatch, capsys):
    monkeypatch.chdir(run.parent)
    write_jsonl(Path("bad.jsonl"), [*own_posts(1), {"prompt": "a"}])
    write_jsonl(
        Path("same.jsonl"), [row | {"rejected": row["chosen"]} for row in own_comparisons(3)]
    )
    before = contents(run)
    status, added = rerun(run, flag, "--gin.sft/Training.learning_rate=0.5")

    assert status == 1
    assert not added
    assert contents(run) == before
    error = capsys.readouterr().err.splitlines()[-1]
    assert error.startswith("slic: error: ")
    assert message in error


def test_decode_rank_and_score_repeat_the_runs_own_stages(run, tmp_path):
    def command(name, model, source, *flags):
        output = tmp_path / f"{name}.jsonl"
        assert (
            main([name, f"--model={model}", f"--input={source}", f"--output={output}", *flags]) == 0
        )
        return read_rows(output)

    (candidates,) = stage(run, "candidates").glob("*.jsonl")
    (pairs,) = stage(run, "pairs").glob("*.jsonl")
    sampling = "--num_samples=4", "--temperature=0.7", "--top_k=40", "--max_new_tokens=16"
    assert command("decode", stage(run, "sft"), candidates, *sampling) == read_rows(candidates)
    assert command("rank", run, tmp_path / "decode.jsonl") == read_rows(pairs)

    row = command("score", run, pairs)[3]
    texts = [row["reference"], *row["candidates"]]
    scores = slic_jax.load(stage(run, "calibrate")).score(
        [row["prompt"]] * 5, texts, ended=[True, *row["ended"]]
    )
    np.testing.assert_allclose(
        [row["reference_log_prob"], *row["candidates_log_prob"]], scores, 1e-5
    )

    (row,) = command("score", run, write_jsonl(tmp_path / "in.jsonl", own_comparisons(1)))
    assert 0 > row["chosen_log_prob"] != row["rejected_log_prob"] < 0


def test_a_command_does_not_overwrite_its_input(run, tmp_path, capsys):
    path = write_jsonl(tmp_path / "posts.jsonl", own_posts(2))
    assert main(["decode", f"--model={run}", f"--input={path}", f"--output={path}"]) == 1
    assert "is also the input" in capsys.readouterr().err
    assert read_rows(path) == own_posts(2)


def test_help_loads_no_jax():
    done = slic("--help", python_flags=["-X", "importtime"])
    assert "slic run --gin_file=demo.gin" in done.stdout
    assert not re.search(r"\| +(jax|numpy)$", done.stderr, re.MULTILINE)
