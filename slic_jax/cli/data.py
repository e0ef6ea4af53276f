"""What `slic data` calls."""

import argparse
import contextlib
import json
import sys

from rich.console import Console

from slic_jax import inspection
from slic_jax.data.features import Budget
from slic_jax.progress import log_to_console
from slic_jax.reporting.terminal import render_table


def start(flags: argparse.Namespace) -> None:
    """Prints the records, or what was understood of them."""
    log_to_console()
    budget = Budget(prompt=flags.max_prompt_tokens, summary=flags.max_summary_tokens)
    reading = inspection.read(flags.file, flags.columns)
    if flags.jsonl:
        with contextlib.suppress(BrokenPipeError):  # As under `| head`.
            for row in reading.rows:
                sys.stdout.buffer.write(f"{json.dumps(row, ensure_ascii=False)}\n".encode())
    else:
        Console().print(*map(render_table, inspection.describe(reading, flags.model, budget)))
