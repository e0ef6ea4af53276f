"""The results as Markdown."""

import itertools
import operator
from collections.abc import Iterable, Sequence

from benchmarks.contest import Row
from benchmarks.suite import WORKS

_HEADER = (
    "Work",
    "Precision",
    "Against",
    "Ours, s",
    "Theirs, s",
    "Ratio",
    "Target",
    "Of the limit",
    "Compiling, s",
)


def markdown(rows: Sequence[Row]) -> str:
    """A table for each scene, with the memory of its calibration steps."""
    parts = []
    for (model, inputs), group in itertools.groupby(rows, operator.itemgetter("model", "inputs")):
        scene = sorted(group, key=lambda row: WORKS.index(row["work"]))
        lines = [_line(_HEADER), _line(["---"] * len(_HEADER)), *map(_timing, scene)]
        notes = [_memory(row) for row in scene if row["work"] == WORKS[0]]
        parts += [f"### {model}, {inputs} inputs", "\n".join(lines), "\n".join(notes)]
    return "\n\n".join(filter(None, parts))


def _line(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _timing(row: Row) -> str:
    ratio, target = row["peer_s"] / row["ours_s"], row["target"]
    share = row["flops"] and f"{row['flops'] / row['ours_s'] / row['matmul_flops_s']:.0%}"
    return _line(
        [
            row["work"],
            row["precision"],
            row["peer"],
            *(f"{row[f'{who}_s']:.3g} ±{row[f'{who}_spread'] / 2:.0%}" for who in ("ours", "peer")),
            f"**{ratio:.2f}**" if target and ratio >= target else f"{ratio:.2f}",
            str(target or ""),
            share or "",
            f"{max(0, row['ours_compile_s']):.0f}",
        ]
    )


def _memory(row: Row) -> str:
    ours, peer = (
        f"{row[f'{who}_peak_bytes'] / 2**30:.2f} GiB and {row[f'{who}_load_s']:.0f} s"
        for who in ("ours", "peer")
    )
    return (
        f"- Peak memory and start-up, {row['precision']} step: ours {ours}; {row['peer']} {peer}."
    )
