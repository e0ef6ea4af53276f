"""`make bench`: times each work against its peers, prints tables, and writes results.json."""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import jax

from benchmarks import models, report, suite, texts
from benchmarks.contest import Bench, Row
from slic_jax.cli import exits


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("--data_dir", help="the TL;DR release; without it, generated text of like lengths")
    add("--split", choices=("train", "test"), default="test", help="tune on train, report on test")
    add("--model", help=f"just this one: a hub name, a folder, or {' or '.join(models.RANDOM)}")
    add("--inputs", choices=texts.INPUTS, default="tldr", help="with --model")
    add("--scale", type=float, default=1, help="with --model, a factor on the numbers of items")
    add("--works", nargs="+", choices=suite.WORKS)
    add("--peers", nargs="+", choices=[peer.name for peer in suite.PEERS])
    add("--precisions", nargs="+", choices=("float32", "bfloat16"), default=["float32", "bfloat16"])
    add("--device", choices=("cpu", "cuda"), default="cpu")
    add("--repeats", type=int, default=3)
    add("--peer_batch", type=int, help="items that each peer takes at a time, in place of its own")
    add("--peers_python", default=sys.executable, help="the Python that has the peers")
    add("--output", type=Path, default=Path(__file__).with_name("out") / "results.json")
    return parser


def _run(flags: argparse.Namespace) -> None:
    jax.config.update("jax_platforms", "cpu")  # Any GPU is the workers'.
    scenes = [suite.Scene(flags.model, flags.inputs, flags.scale)] if flags.model else suite.SCENES
    flags.output.parent.mkdir(parents=True, exist_ok=True)
    rows: list[Row] = []
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(
            scratch=Path(scratch),
            peers_python=flags.peers_python,
            peers=[peer for peer in suite.PEERS if peer.name in (flags.peers or [peer.name])],
            device=flags.device,
            data_dir=flags.data_dir,
            split=flags.split,
            repeats=flags.repeats,
            peer_batch=flags.peer_batch,
        )
        for scene in scenes:
            works = tuple(work for work in scene.works if work in (flags.works or [work]))
            for precision in flags.precisions:
                for row in bench.run(scene._replace(works=works), precision):
                    rows.append(row | {"real_text": flags.data_dir is not None})
                    flags.output.write_text(json.dumps(rows, indent=1), encoding="utf-8")
                    print(_PROGRESS.format(**row), file=sys.stderr, flush=True)
    print(
        f"On {'real' if flags.data_dir else 'generated'} text.", report.markdown(rows), sep="\n\n"
    )


_PROGRESS = "{model}, {inputs}, {work}, {precision}: ours {ours_s:.3g} s, {peer} {peer_s:.3g} s"

if __name__ == "__main__":
    sys.exit(exits.status_of(lambda: _run(_parser().parse_args())))
