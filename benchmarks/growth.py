"""How time and memory grow with ten times the prompts, and with 64 candidates in place of 8."""

import argparse
import tempfile
from pathlib import Path

import jax

from benchmarks import texts
from benchmarks.contest import OURS, Bench
from slic_jax.t5.hub import read_vocabulary

#: For each work, the numbers of prompts and of candidates.
SIZES = {
    "sample_and_rank": ((16, 8), (160, 8), (4, 64)),
    "tournament_step": ((4, 8), (40, 8), (2, 64)),
}


def main() -> None:
    """Prints a row for each size, which has a process of its own and is timed on a second pass."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data_dir", help="the TL;DR release; without it, generated text")
    parser.add_argument("--model", default="google-t5/t5-small")
    parser.add_argument("--precision", choices=("float32", "bfloat16"), default="float32")
    flags = parser.parse_args()
    jax.config.update("jax_platforms", "cpu")

    print("| Work | Prompts | m | Seconds a prompt | Peak GiB |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(scratch=Path(scratch))
        setup = bench.setup(flags.model, flags.precision)
        vocabulary = read_vocabulary(setup.model)
        for work, sizes in SIZES.items():
            for prompts, width in sizes:
                items = texts.draw(flags.data_dir, "test", "tldr", prompts, vocabulary, width)
                with bench.start(OURS) as worker:
                    worker.load(work, setup)
                    worker.run(items)
                    seconds, peak, _ = worker.run(items)
                cells = work, prompts, width, f"{seconds / prompts:.2f}", f"{peak / 2**30:.2f}"
                print("|", " | ".join(map(str, cells)), "|", flush=True)


if __name__ == "__main__":
    main()
