"""The scripts, against a stand-in for gcloud that runs the workers' commands in local shells."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import hypothesis
import pytest
from hypothesis import strategies as st

from tests.conftest import ROOT

SCRIPTS = Path(__file__).parents[2] / "tpu_scripts"
COMMANDS = ["create", "setup", "launch", "logs", "stop", "relaunch", "delete"]
RUN = ["--", "--gin_file=smoke.gin", "--gin.MODEL_DIR=gs://bucket/it's a run"]
RELAUNCH = ["--type=v5p-16", "--spot", "--poll-seconds=0", "--patience=30"]
PLACE = ["--zone=us-east5-a", "--project=lab", "--quiet"]
AWKWARD = [
    "--gin.A=two  spaces ",
    "--gin.B='single' \"double\" '' \\' \\",
    "--gin.C=$HOME ${PATH} $(touch made) `touch made` !! ~ *",
    "--gin.D=%MACRO %s %USER% %TPU%",
    "--gin.sft/Training.optimizer=@AdamW()",
    "--gin.E=[1, (2, 3), {'a': 4}]; exit 3 & | > made # no",
    "--gin.F=line\n\tline\r\n\n",
    "--gin.G=résumé 要約 \udcff",
    "",
    "--",
    "--help",
    "--dry-run",
]

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the workers' side needs Linux")

# On its Nth launch on a worker, slic does what the Nth line of the plan says.
STAND_INS = {
    "slic": r"""
        record=$CLOUD/argv.${HOME##*/}
        n=1; while [ -e "$record.$n" ]; do n=$((n + 1)); done
        started() { printf '%s\0' "${arguments[@]}" >"$record"; mv "$record" "$record.$n"; }
        hold() {
          trap 'exit 143' TERM; started
          while [ ! -e "$CLOUD/release" ] && [ $SECONDS -lt 30 ]; do sleep 0.1; done
        }
        finish() { started; exit "$1"; }
        on() { [ "${HOME##*/}" = "worker$1" ]; }
        arguments=("$@")
        echo "progress in ${PWD##*/}"; echo "a warning" >&2
        eval "$(sed -n "${n}p" "$CLOUD/plan")"
        [ -e "$record.$n" ] || started
    """,
    "python3": r"""
        [ "$*" = "-m pip install --quiet --upgrade --target uv uv" ] || exit 9
        mkdir -p uv/bin; ln -s "$CLOUD/bin/uv" uv/bin/uv
    """,
    "uv": r"""
        echo "$*" >>"$HOME/uv_calls"
        [ ! -e "$CLOUD/broken_install" ] || exit 1
        if [ "$1" = venv ]; then
          mkdir -p venv/bin; ln -s "$CLOUD/bin/slic" venv/bin/slic; ln -s slic venv/bin/python
        fi
    """,
}


class Cloud:
    """A user's checkout, and a project with room for one TPU."""

    def __init__(self, folder, workers):
        self.folder, self.checkout = folder, folder / "a user's checkout"
        shutil.copytree(SCRIPTS, self.checkout / "tpu_scripts")
        (folder / "bin").mkdir()
        (folder / "scratch").mkdir()
        gcloud = Path(__file__).with_name("stand_in_gcloud.py")
        programs = STAND_INS | {"gcloud": f'exec "{sys.executable}" -IS "{gcloud}" "$@"'}
        for name, text in programs.items():
            (folder / "bin" / name).write_text(f"#!/usr/bin/env bash\n{text}\n")
            (folder / "bin" / name).chmod(0o755)
        self.environment = {
            "PATH": f"{folder / 'bin'}:{os.environ['PATH']}",
            "HOME": str(folder),
            "TMPDIR": str(folder / "scratch"),
            "LANG": "C.UTF-8",
            "CLOUD": str(folder),
            "WORKERS": str(workers),
            "CLOUDSDK_COMPUTE_ZONE": "us-east5-a",
            "CLOUDSDK_CORE_PROJECT": "lab",
        }
        self.execute("git", "init", self.checkout)
        self.plan()
        self.faults()
        self.forget_calls()

    def execute(self, *command, status=0):
        done = subprocess.run(
            command,
            cwd=self.folder,
            env=self.environment,
            capture_output=True,
            timeout=25,
            check=False,
        )
        done.stdout, done.stderr = os.fsdecode(done.stdout), os.fsdecode(done.stderr)
        assert done.returncode == status, done.stderr
        return done

    def script(self, name, *arguments, status=0, tpu=("my-tpu",)):
        path = self.checkout / "tpu_scripts" / f"{name}.sh"
        return self.execute(path, *tpu, *arguments, status=status)

    def set_up(self):
        self.script("create", "--type=v5p-16")
        self.script("setup")
        self.forget_calls()

    def plan(self, *launches):
        (self.folder / "plan").write_text("".join(f"{one}\n" for one in launches))

    def faults(self, **by_verb):
        (self.folder / "faults.json").write_text(json.dumps(by_verb))

    def forget_calls(self):
        (self.folder / "calls.jsonl").write_text("")

    def calls(self):
        lines = (self.folder / "calls.jsonl").read_text().splitlines()
        return [json.loads(line)[3:] for line in lines]

    def changes(self):
        return [verb for verb, *_ in self.calls() if verb in ("create", "delete")]

    def home(self, worker=0):
        return self.folder / "tpu" / f"worker{worker}"

    def launches(self, worker=0):
        return len(list(self.folder.glob(f"argv.worker{worker}.*")))

    def argv(self, worker=0, launch=1):
        record = self.folder / f"argv.worker{worker}.{launch}"
        wait_until(record.exists)
        return [os.fsdecode(one) for one in record.read_bytes().split(b"\0")[:-1]]

    def exit_status(self, worker=0):
        files = self.home(worker) / "slic_tpu"
        self.execute("flock", "--shared", files / "run.lock", "true")
        return int((files / "exit_status").read_text())

    def release(self):
        (self.folder / "release").touch()


def wait_until(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


@pytest.fixture
def cloud(tmp_path):
    made = Cloud(tmp_path, workers=2)
    yield made
    made.release()


@pytest.mark.skipif(not shutil.which("shellcheck"), reason="shellcheck is not on PATH")
def test_shellcheck_passes():
    subprocess.run(["shellcheck", "--external-sources", *SCRIPTS.glob("*.sh")], check=True)


def test_the_users_side_avoids_what_bash_3_lacks():
    newer = (
        r"mapfile|readarray|coproc|BASHPID|(declare|local) -[Agn]|wait -n|\[\[ -v|&>>|\|&|;;?&"
        r"|\$\{\w+(,|\^|@[A-Za-z]|\[-)"
    )
    for script in set(SCRIPTS.glob("*.sh")) - {SCRIPTS / "slic_worker.sh"}:
        assert not re.search(newer, script.read_text()), script


def test_the_examples_in_help_and_in_the_manual_are_accepted(cloud):
    examples = [
        cloud.script(name, "--help", tpu=()).stdout.split("Example:\n")[1] for name in COMMANDS
    ]
    manual = (SCRIPTS.parent / "docs" / "accelerators.md").read_text()
    examples += re.findall(r"^tpu_scripts/(?:.*\\\n)*.*", manual, re.MULTILINE)
    assert len(examples) >= 2 * len(COMMANDS)
    cloud.environment["ACCOUNT"] = "slic@lab"
    for example in examples:
        dry = example.replace(".sh my-tpu", ".sh my-tpu --dry-run")
        printed = cloud.execute("bash", "-ec", f'cd "$0"; {dry}', cloud.checkout).stdout
        assert "gcloud compute tpus tpu-vm" in printed
    assert cloud.calls() == []
    assert list((cloud.folder / "scratch").iterdir()) == []


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("delete", "give the TPU's name"),
        ("delete my-tpu other", "unexpected argument 'other'"),
        ("delete my-*", "the name must be"),
        ("delete my-tpu --zone=us-east5", "the zone must be"),
        ("delete my-tpu --zone --dry-run", "--zone needs a value"),
        ("delete my-tpu --dry-run=no", "takes no value"),
        ("delete my-tpu --dryrun", "unknown option --dryrun"),
        ("setup my-tpu --worker=0", "unknown option --worker"),
        ("create my-tpu", "give --type"),
        ("create my-tpu --type=v5p", "--type must be"),
        ("create my-tpu --type=v5e-8", "v5litepod-8"),
        ("create my-tpu --type=v9-8", "give --version"),
        ("launch my-tpu --", "give slic's arguments"),
        ("launch my-tpu --gin_file=smoke.gin", "go after --"),
        ("logs my-tpu --worker=first", "a number or all"),
        ("relaunch my-tpu --type=v4-8 --poll-seconds=soon -- x", "a whole number"),
        ("slic_worker logs", "give an action"),
    ],
)
def test_bad_arguments_get_one_line(cloud, command, message):
    (line,) = cloud.script(*command.split(), tpu=(), status=2).stderr.splitlines()
    assert message in line
    assert cloud.calls() == []


def test_the_zone_and_project_are_never_left_to_gclouds_defaults(cloud):
    del cloud.environment["CLOUDSDK_COMPUTE_ZONE"], cloud.environment["CLOUDSDK_CORE_PROJECT"]
    assert "give --zone" in cloud.script("delete", status=2).stderr
    assert "give --project" in cloud.script("delete", "--zone", "us-east5-a", status=2).stderr


def test_create_and_delete_touch_only_the_named_tpu(cloud):
    options = ["--spot", "--service-account=slic@lab"]
    cloud.script("create", "--type", "v6e-16", *options, "--create-flag=--network=ours")
    cloud.script("delete")
    machine = ["--accelerator-type=v6e-16", "--version=v2-alpha-tpuv6e"]
    assert cloud.calls() == [
        ["create", "my-tpu", *machine, *options, "--network=ours", *PLACE],
        ["delete", "my-tpu", *PLACE],
    ]


def test_the_runtime_version_follows_the_type(cloud):
    for options, version in {
        "--type=v4-8": "tpu-ubuntu2204-base",
        "--type=v5litepod-8": "v2-alpha-tpuv5-lite",
        "--type=v5p-128": "v2-alpha-tpuv5",
        "--type=v9-8 --version=mine": "mine",
    }.items():
        assert f" --version={version} " in (
            cloud.script("create", "--dry-run", *options.split()).stdout
        )


def test_setup_copies_what_git_does_not_ignore_and_keeps_what_runs_wrote(cloud):
    for name in ("tracked.gin", "deleted.gin"):
        (cloud.checkout / name).touch()
    cloud.execute("git", "-C", cloud.checkout, "add", ".")
    (cloud.checkout / "deleted.gin").unlink()
    for name in ("-my plug-in.py", "secret", ".gitignore"):
        (cloud.checkout / name).write_text("secret\n")
    cloud.set_up()
    copy = cloud.home(1) / "slic_tpu" / "checkout"
    kept = {".gitignore", "-my plug-in.py", "tpu_scripts"}
    assert {one.name for one in copy.iterdir()} == kept | {"tracked.gin"}
    venv, install = (cloud.home(1) / "uv_calls").read_text().splitlines()
    assert f"--python {(ROOT / '.python-version').read_text().strip()}" in venv
    assert install.endswith("--constraint requirements/constraints.txt --editable .[tpu]")

    (copy / "results").touch()
    (cloud.checkout / "tracked.gin").rename(cloud.checkout / "renamed.gin")
    cloud.script("setup")
    assert {one.name for one in copy.iterdir()} == kept | {"renamed.gin", "results"}
    assert list((cloud.folder / "scratch").iterdir()) == []


def test_setup_needs_a_git_checkout(cloud):
    shutil.rmtree(cloud.checkout / ".git")
    cloud.environment["GIT_CEILING_DIRECTORIES"] = str(cloud.folder)
    assert "must be a git checkout" in cloud.script("setup", status=1).stderr
    assert cloud.calls() == []


def test_nothing_is_launched_after_a_failed_install(tmp_path):
    cloud = Cloud(tmp_path, workers=1)
    cloud.set_up()
    (cloud.folder / "broken_install").touch()
    cloud.script("setup", status=1)
    assert "run setup.sh" in cloud.script("launch", *RUN, status=1).stderr


def test_dry_runs_can_be_pasted(cloud):
    commands = [["create", "--type=v4-16"], ["setup"], ["launch", "--", *AWKWARD]]
    printed = [cloud.script(name, "--dry-run", *rest).stdout for name, *rest in commands]
    assert cloud.calls() == []
    cloud.execute("sh", "-ec", "".join(printed))
    assert cloud.argv(0) == cloud.argv(1) == ["run", "--distributed", *AWKWARD]


def test_any_arguments_arrive_byte_for_byte(tmp_path):
    cloud = Cloud(tmp_path, workers=1)
    cloud.set_up()
    pieces = st.sampled_from([*" \t\n'\"\\$`%;&|<>()[]{}*?!#~=-", "@Name()", "$(id)", "'\\''"])
    anything = st.binary(max_size=4).map(lambda raw: os.fsdecode(raw.replace(b"\0", b"")))
    words = st.lists(pieces | anything, max_size=12).map("".join)

    @hypothesis.settings(derandomize=True, database=None, deadline=None, max_examples=10)
    @hypothesis.given(st.lists(words, min_size=12, max_size=20))
    @hypothesis.example(AWKWARD)
    def check(arguments):
        launch = cloud.launches() + 1
        cloud.script("launch", "--", *arguments)
        assert cloud.exit_status() == 0
        arrived = cloud.argv(launch=launch)[2:]
        assert list(map(os.fsencode, arrived)) == list(map(os.fsencode, arguments))

    check()


def test_a_run_is_detached_alone_and_can_be_stopped(cloud):
    cloud.set_up()
    cloud.plan("hold")
    cloud.faults(ssh=[None, "repeat"])  # As gcloud does when a connection breaks.
    cloud.script("launch", *RUN)
    assert cloud.argv(0) == cloud.argv(1) == ["run", "--distributed", *RUN[1:]]
    assert os.getsid(int((cloud.home() / "slic_tpu" / "pid").read_text())) != os.getsid(0)

    assert "a run is going" in cloud.script("launch", *RUN, status=1).stderr
    assert "a run is going" in cloud.script("setup", status=1).stderr
    assert "other arguments" in cloud.script("relaunch", *RELAUNCH, "--", "x", status=1).stderr
    for name, *rest in (["launch", *RUN], ["setup"]):  # The workers refuse by themselves, too.
        pasted = cloud.script(name, "--dry-run", *rest).stdout
        assert "a run is going" in cloud.execute("sh", "-ec", pasted, status=1).stderr
    assert cloud.script("logs", "--worker=1", "--lines=2", "--no-follow").stdout.splitlines() == [
        "[worker1] progress in checkout",
        "[worker1] a warning",
        "[worker1] == still running",
    ]

    cloud.script("stop")
    assert [cloud.exit_status(0), cloud.exit_status(1), cloud.launches()] == [143, 143, 1]
    assert "no run is going" in cloud.script("stop").stdout


def test_logs_follow_a_run_to_its_end(cloud):
    cloud.set_up()
    assert "nothing has been launched" in cloud.script("logs", status=1).stderr
    cloud.plan("hold; echo last words; exit 3")
    cloud.script("launch", *RUN)
    command = [cloud.checkout / "tpu_scripts" / "logs.sh", "my-tpu"]
    with subprocess.Popen(command, env=cloud.environment, stdout=subprocess.PIPE) as logs:
        assert b"launched at" in logs.stdout.readline()
        cloud.release()
        rest = logs.communicate(timeout=20)[0].decode()
    for worker in ("worker0", "worker1"):
        assert f"[{worker}] last words\n[{worker}] == exit status 3\n" in rest


def test_relaunch_sees_a_run_through_preemptions(tmp_path):
    cloud = Cloud(tmp_path, workers=1)
    edit = f'touch "{cloud.checkout}/later.gin"'
    cloud.plan(f"{edit}; finish 143", "finish 1", "finish 0")
    # Each pre-emption shows late, and the second after the run has seemed to fail.
    cloud.faults(
        list=[None, None, None, "PREEMPTED", None, None, None, None, None, None, "TERMINATED"],
        create=[None, "fail"],
    )
    cloud.script("relaunch", *RELAUNCH, "--", *AWKWARD)
    assert cloud.changes() == ["create", "delete", "create", "create", "delete", "create"]
    assert all("--spot" in call for call in cloud.calls() if call[0] == "create")
    for launch in (1, 2, 3):
        assert cloud.argv(launch=launch) == ["run", "--distributed", *AWKWARD]
    assert (cloud.checkout / "later.gin").exists()
    assert not (cloud.home() / "slic_tpu" / "checkout" / "later.gin").exists()


def test_relaunch_takes_over_a_run_and_waits_out_passing_faults(cloud):
    cloud.set_up()
    cloud.plan(
        'started; until [ "$(grep -c list "$CLOUD/calls.jsonl")" -gt 11 ] || [ $SECONDS -gt 30 ];'
        " do sleep 0.1; done"
    )
    cloud.script("launch", *RUN)
    cloud.faults(
        list=[None, "fail", "fail", "REPAIRING", "UNKNOWN", "STOPPED", "ABSENT"],
        ssh=[None, "fail", "skip-last", "fail", "fail"],
    )
    cloud.script("relaunch", *RELAUNCH, *RUN)
    assert cloud.changes() == ["create"]  # Refused, since the listing was wrong.
    assert cloud.launches() == 1


def test_relaunch_stops_when_the_run_fails(cloud):
    cloud.set_up()
    cloud.plan("finish 0", "on 0 && finish 0; finish 1")
    cloud.script("launch", *RUN)  # Its success must not be taken for that of the next.
    assert cloud.exit_status(0) == cloud.exit_status(1) == 0
    errors = cloud.script("relaunch", *RELAUNCH, *RUN, status=1).stderr
    assert "[worker1] a warning" in errors
    assert "the run failed" in errors
    assert (cloud.changes(), cloud.launches()) == ([], 2)


@pytest.mark.parametrize(
    "ending", ["finish 143", "on 0 && finish 1; kill -KILL $PPID"], ids=["signal", "restart"]
)
def test_relaunch_resumes_in_place_on_a_healthy_tpu(cloud, ending):
    cloud.plan(ending, "finish 0")
    cloud.script("relaunch", *RELAUNCH, *RUN)
    assert (cloud.changes(), cloud.launches()) == (["create"], 2)


def test_relaunch_repeats_a_launch_that_missed_a_worker(cloud):
    cloud.plan("on 0 && finish 1")
    cloud.faults(ssh=[None, None, "skip-last"])
    cloud.script("relaunch", *RELAUNCH, *RUN)
    assert (cloud.changes(), cloud.launches(0), cloud.launches(1)) == (["create"], 2, 1)


def test_relaunch_does_not_try_for_ever(cloud):
    cloud.faults(create=["fail"] * 2, scp=["fail"] * 5)
    errors = cloud.script("relaunch", *RELAUNCH, "--patience=2", *RUN, status=1).stderr
    assert "no healthy run in 2 polls" in errors
    assert "in 5 starts" in cloud.script("relaunch", *RELAUNCH, *RUN, status=1).stderr
    assert "delete" not in cloud.changes()
