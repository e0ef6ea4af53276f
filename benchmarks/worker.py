"""A process that does one side's works on request, and the driver's handle on it."""

import contextlib
import dataclasses
import gc
import importlib
import json
import os
import resource
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from benchmarks.protocol import Item, Setup, Side


class Timing(NamedTuple):
    """One request. `peak_bytes` is the most memory that the process has held since its start."""

    seconds: float
    peak_bytes: int
    outputs: list[Any]


class Worker:
    """Each side has a process of its own, for its own packages, threads and allocator."""

    def __init__(self, process: "subprocess.Popen[str]") -> None:
        self._process = process

    @classmethod
    @contextlib.contextmanager
    def start(cls, python: str, side: str, environment: dict[str, str]) -> Iterator["Worker"]:
        """Serves `side`, which is `module:name` within `benchmarks.sides`."""
        command = [python, "-m", __spec__.name, side]
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen(command, env=os.environ | environment, text=True, **pipes) as process:
            yield cls(process)

    def load(self, work: str, setup: Setup) -> float:
        """Gets ready for a work, and gives the seconds that took, with any imports."""
        return self._ask({"work": work, "setup": dataclasses.asdict(setup)}).seconds

    def run(self, items: Sequence[Item]) -> Timing:
        """Does the work that was loaded last."""
        return self._ask({"items": items})

    def stop(self) -> None:
        """Ends the process, which frees its memory."""
        self._process.communicate()

    def _ask(self, request: dict[str, Any]) -> Timing:
        print(json.dumps(request), file=self._process.stdin, flush=True)
        assert self._process.stdout
        if not (reply := self._process.stdout.readline()):
            raise SystemExit(f"{self._process.args!s} stopped with status {self._process.wait()}.")
        return Timing(*json.loads(reply))


def _serve(module: str, name: str) -> None:
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Whatever a library prints stays out of the replies.
    work = None
    for request in map(json.loads, sys.stdin):
        outputs = []
        if "work" in request:
            work = None
            gc.collect()
            start = time.perf_counter()
            side: Side = getattr(importlib.import_module(f"benchmarks.sides.{module}"), name)
            work = side[request["work"]](Setup(**request["setup"]))
        else:
            assert work
            start = time.perf_counter()
            outputs = work([Item(*item) for item in request["items"]])
        timing = Timing(time.perf_counter() - start, _peak_bytes(), outputs)
        print(json.dumps(timing), file=replies, flush=True)


def _peak_bytes() -> int:
    unit = 1 if sys.platform == "darwin" else 1024
    return unit * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


if __name__ == "__main__":
    _serve(*sys.argv[1].split(":"))
