"""Sequence likelihood calibration with human feedback (SLiC-HF), in JAX."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from slic_jax.models.inference import load
    from slic_jax.models.judges import load_ranker

__all__ = ["load", "load_ranker"]
__version__ = "0.1.0"

_MODULE_OF = {"load": "inference", "load_ranker": "judges"}


def __getattr__(name: str) -> Any:
    # Importing on first use keeps JAX out of `slic --help`.
    if name in _MODULE_OF:
        return getattr(importlib.import_module(f"slic_jax.models.{_MODULE_OF[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
