"""Runs the contests of one scene, with the sides taking turns."""

import contextlib
import dataclasses
import os
import statistics
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from benchmarks import models, suite, texts
from benchmarks.arithmetic import needed_flops
from benchmarks.protocol import Item, Setup
from benchmarks.suite import Contest, Peer, Rival, Scene
from benchmarks.worker import Timing, Worker
from slic_jax.data.records import Split
from slic_jax.models.checkpoint import Checkpoint

Row = dict[str, Any]

OURS = Peer("ours", "ours:OURS")
#: The allocator settings that slic_jax makes for itself.
PEERS_ENVIRONMENT = {
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(2**40),
    "MALLOC_ARENA_MAX": "1",
    "TRL_EXPERIMENTAL_SILENCE": "1",
    "PYTHONWARNINGS": "ignore::FutureWarning",
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Bench:
    """What all scenes share. `peer_batch` overrides every peer's own."""

    scratch: Path
    peers_python: str = sys.executable
    peers: Sequence[Peer] = suite.PEERS
    device: str = "cpu"
    data_dir: str | None = None
    split: Split = "test"
    repeats: int = 3
    peer_batch: int | None = None

    def start(self, peer: Peer) -> contextlib.AbstractContextManager[Worker]:
        """A worker. Ours start with an empty compilation cache, and share a GPU with the others."""
        if not peer.side.startswith("ours:"):
            return Worker.start(self.peers_python, peer.side, PEERS_ENVIRONMENT)
        environment = {
            "JAX_PLATFORMS": self.device,
            "JAX_COMPILATION_CACHE_DIR": str(self.scratch / "compiled"),
            "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
            "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
        }
        return Worker.start(sys.executable, peer.side, environment)

    def setup(self, model: str, precision: str) -> Setup:
        """Ours, from which a peer's differs in batch and perhaps in precision."""
        folder = models.folder_of(model, self.scratch)
        return Setup(folder, precision, self.device, str(self.scratch))

    def run(self, scene: Scene, precision: str) -> Iterator[Row]:
        """A row for each work and peer."""
        setup = self.setup(scene.model, precision)
        model = Checkpoint.open(setup.model)
        contests = [
            contest._replace(rivals=rivals)
            for contest in suite.CONTESTS
            if contest.work in scene.works and (rivals := self._rivals(contest, precision))
        ]
        with contextlib.ExitStack() as stack:
            workers: dict[Peer, Worker] = {}
            for place, contest in enumerate(contests):
                for peer in (OURS, *(rival.peer for rival in contest.rivals)):
                    if peer not in workers:
                        workers[peer] = stack.enter_context(self.start(peer))
                count = max(2, round(contest.items * scene.scale))
                items = texts.draw(self.data_dir, self.split, scene.inputs, count, model.vocabulary)
                rows = self._play(contest, workers, setup, items, scene.inputs)

                workers[OURS].load("matmul_rate", setup)
                (rate,) = workers[OURS].run([]).outputs
                about = {"model": scene.model, "inputs": scene.inputs, "items": count}
                limit = {"flops": needed_flops(contest.work, items, model), "matmul_flops_s": rate}
                yield from (row | about | limit for row in rows)

                needed = {rival.peer for later in contests[place + 1 :] for rival in later.rivals}
                for peer in workers.keys() - needed - {OURS}:
                    workers.pop(peer).stop()

    def _rivals(self, contest: Contest, precision: str) -> tuple[Rival, ...]:
        return tuple(
            rival
            for rival in contest.rivals
            if rival.peer in self.peers and precision in dict(rival.peer.precisions)
        )

    def _batch(self, rival: Rival, items: int, inputs: str) -> int:
        if self.peer_batch or self.device != "cpu":
            return self.peer_batch or 2 * items
        batch = rival.short_batch if inputs == "short" else rival.batch
        if inputs == "long" and rival.batch <= 2 and not rival.peer.side.startswith("ct2:"):
            return 1
        if rival.peer.side.startswith("ct2:"):  # Each of its workers needs a batch.
            return max(1, min(batch, items // (os.cpu_count() or 1)))
        return batch

    def _play(
        self,
        contest: Contest,
        workers: dict[Peer, Worker],
        setup: Setup,
        items: list[Item],
        inputs: str,
    ) -> list[Row]:
        setups = {OURS: setup} | {
            rival.peer: dataclasses.replace(
                setup,
                precision=dict(rival.peer.precisions)[setup.precision],
                batch=self._batch(rival, len(items), inputs),
            )
            for rival in contest.rivals
        }
        loads = {peer: workers[peer].load(contest.work, own) for peer, own in setups.items()}
        # A side that compiles, or picks a GPU's kernels, has to meet every shape. The others have
        # only their memory to touch.
        few = items[:1] if self.device == "cpu" else items
        firsts = {
            peer: workers[peer].run(items if peer.side.startswith("ours:") else few)
            for peer in setups
        }
        turns = [{peer: workers[peer].run(items) for peer in setups} for _ in range(self.repeats)]

        def figures(name: str, peer: Peer) -> Row:
            seconds = [turn[peer].seconds / len(items) for turn in turns]
            median = statistics.median(seconds)
            return {
                f"{name}_s": median,
                f"{name}_spread": (max(seconds) - min(seconds)) / median,
                f"{name}_load_s": loads[peer],
                f"{name}_peak_bytes": turns[-1][peer].peak_bytes,
            }

        ours = figures("ours", OURS)
        ours["ours_compile_s"] = firsts[OURS].seconds - ours["ours_s"] * len(items)
        return [
            {"work": contest.work, "precision": setup.precision, "peer": rival.peer.name}
            | ours
            | figures("peer", rival.peer)
            | {
                "peer_batch": setups[rival.peer].batch,
                "target": rival.target and rival.target[setup.precision == "bfloat16"],
                "disagreement": _disagreement(contest.work, turns[-1], rival.peer),
            }
            for rival in contest.rivals
        ]


def _disagreement(work: str, turn: dict[Peer, Timing], peer: Peer) -> float | None:
    """A check that both did the same work: the share of texts that differ, or the widest gap."""
    both = list(zip(turn[OURS].outputs, turn[peer].outputs, strict=True))
    if work == "beams":
        return statistics.fmean(one != other for one, other in both)
    if peer in (suite.TRANSFORMERS, suite.LOOP) and work != "samples":
        return float(max(abs(one - other) for one, other in both))
    return None
