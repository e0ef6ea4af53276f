"""Plays `gcloud compute tpus tpu-vm` for one TPU, whose workers are folders under $CLOUD.

It records each call in calls.jsonl. faults.json maps a verb to what its next calls do: null for
the usual, "fail", "repeat" or "skip-last" for ssh, or a state for `list` to claim.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

CLOUD = Path(os.environ["CLOUD"])
TPU = CLOUD / "tpu"  # A link, so that the processes of a deleted TPU cannot reach its successor.
FLAGS = {
    "create": {"accelerator-type", "version", "spot", "service-account", "network"},
    "delete": set(),
    "list": {"format"},
    "scp": {"worker", "scp-flag"},
    "ssh": {"worker", "ssh-flag", "command"},
}


def next_fault(verb):
    faults = json.loads((CLOUD / "faults.json").read_text())
    fault = faults[verb].pop(0) if faults.get(verb) else None
    (CLOUD / "faults.json").write_text(json.dumps(faults))
    return fault


def state():
    return (TPU / "state").read_text().strip() if TPU.exists() else None


def homes(worker):
    if state() != "READY":
        sys.exit(f"ERROR: the TPU is {state()}")
    every = sorted(TPU.resolve().glob("worker*"))
    return every if worker == "all" else [every[int(worker)]]


def create():
    if TPU.exists():
        sys.exit("ERROR: ALREADY_EXISTS")
    folder = CLOUD / f"tpu{len(list(CLOUD.glob('tpu*')))}"
    for index in range(int(os.environ["WORKERS"])):
        (folder / f"worker{index}").mkdir(parents=True)
    (folder / "state").write_text("READY")
    TPU.symlink_to(folder)


def ssh(flags, fault):
    chosen = homes(flags["worker"])
    chosen = {"repeat": chosen * 2, "skip-last": chosen[:-1]}.get(fault, chosen)
    statuses = [255] if fault == "skip-last" else []
    for home in chosen:
        print(f"SSH: Attempting to connect to {home.name}...", file=sys.stderr, flush=True)
        environment = os.environ | {"HOME": str(home), "HOSTNAME": home.name}
        command = ["sh", "-c", flags["command"]]
        statuses.append(subprocess.call(command, cwd=home, env=environment))
    sys.exit(max(statuses))


def main(arguments):
    with (CLOUD / "calls.jsonl").open("a") as calls:
        print(json.dumps(arguments), file=calls)
    assert arguments[:3] == ["compute", "tpus", "tpu-vm"]
    verb, *names = [one for one in arguments[3:] if not one.startswith("--")]
    flags = dict(one[2:].partition("=")[::2] for one in arguments if one.startswith("--"))
    assert set(flags) <= FLAGS[verb] | {"zone", "project", "quiet"}

    fault = next_fault(verb)
    if fault == "fail":
        sys.exit("ERROR: the service is unavailable")
    if verb == "list":
        assert flags["format"] == "value(name.basename(),state)"
        if (claimed := fault or state()) not in (None, "ABSENT"):
            print(f"my-tpu\t{claimed}")
        print("my-tpu-2\tPREEMPTED")
    elif verb == "scp":
        assert names.pop() == "my-tpu:"
        for home in homes(flags["worker"]):
            for source in names:
                shutil.copy(source, home)
    else:
        assert names == ["my-tpu"]
        {"create": create, "delete": TPU.unlink, "ssh": lambda: ssh(flags, fault)}[verb]()


main(sys.argv[1:])
