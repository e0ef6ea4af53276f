"""Lets the real t5x train, run and evaluate this package's models. No other package imports t5x.

The gin files in `gin_configs/t5x/` put these names to use.
"""

from slic_jax.t5x_bridge.data import task, write_candidates
from slic_jax.t5x_bridge.models import Calibration, Generator, Ranker

__all__ = ["Calibration", "Generator", "Ranker", "task", "write_candidates"]
