"""The ECE of ten million rows, against netcal and torchmetrics, with the sides taking turns."""

import argparse
import contextlib
import itertools
import statistics
import sys

from benchmarks.contest import PEERS_ENVIRONMENT
from benchmarks.protocol import Setup
from benchmarks.worker import Worker

_SIDES = {
    "ours": "calibration_error:OURS",
    "netcal": "calibration_error:NETCAL",
    "torchmetrics": "calibration_error:TORCHMETRICS",
}


def main() -> None:
    """Prints a row for each size, precision and side."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers_python", default=sys.executable, help="the Python that has them")
    parser.add_argument("--rows", type=int, nargs="+", default=[1000, 10_000_000])
    parser.add_argument("--repeats", type=int, default=5)
    flags = parser.parse_args()

    print("| Rows | Type | Side | ECE | ms | Times ours |\n|---|---|---|---|---|---|")
    with contextlib.ExitStack() as stack:
        workers = {
            name: stack.enter_context(
                Worker.start(sys.executable, side, {})
                if name == "ours"
                else Worker.start(flags.peers_python, side, PEERS_ENVIRONMENT)
            )
            for name, side in _SIDES.items()
        }
        for rows, precision in itertools.product(flags.rows, ("float64", "float32")):
            for worker in workers.values():
                worker.load("ece", Setup("", precision, "cpu", "", batch=rows))
                worker.run([])
            turns = [[worker.run([]) for worker in workers.values()] for _ in range(flags.repeats)]
            times = [
                statistics.median(one.seconds for one in own) for own in zip(*turns, strict=True)
            ]
            for name, last, seconds in zip(workers, turns[-1], times, strict=True):
                figures = f"{last.outputs[0]:.6f} | {1e3 * seconds:.3g} | {seconds / times[0]:.1f}"
                print(f"| {rows:,} | {precision} | {name} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
