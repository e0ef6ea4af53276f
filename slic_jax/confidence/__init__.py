"""Does a model's confidence match its accuracy? Metrics, and studies on any language model.

Each metric takes `(confidence, correct)` and returns a fraction. Only a T5 model loads JAX.
"""

import importlib
from typing import TYPE_CHECKING, Any

from slic_jax.confidence.grading import is_correct
from slic_jax.confidence.metrics import (
    accuracy,
    auroc,
    brier,
    ece,
    false_positive_rate,
    intervals,
    mad,
    roc_curve,
    selective_auc,
    true_positive_rate,
)
from slic_jax.confidence.parsing import parse_reply

if TYPE_CHECKING:
    from slic_jax.confidence.assessment import assess
    from slic_jax.confidence.backends.choice import Source
    from slic_jax.confidence.elicitation.study import Elicitation
    from slic_jax.confidence.markers.study import Markers
    from slic_jax.confidence.questions import load_questions
    from slic_jax.confidence.recalibration import (
        Isotonic,
        Platt,
        Temperature,
        cross_validated,
        threshold_for,
    )

__all__ = [
    "Elicitation",
    "Isotonic",
    "Markers",
    "Platt",
    "Source",
    "Temperature",
    "accuracy",
    "assess",
    "auroc",
    "brier",
    "cross_validated",
    "ece",
    "false_positive_rate",
    "intervals",
    "is_correct",
    "load_questions",
    "mad",
    "parse_reply",
    "roc_curve",
    "selective_auc",
    "threshold_for",
    "true_positive_rate",
]

#: These bring in pandas, scikit-learn or matplotlib, and so wait for their first use.
_LATER = {
    "assessment": ("assess",),
    "backends.choice": ("Source",),
    "elicitation.study": ("Elicitation",),
    "markers.study": ("Markers",),
    "questions": ("load_questions",),
    "recalibration": ("Isotonic", "Platt", "Temperature", "cross_validated", "threshold_for"),
}


def __getattr__(name: str) -> Any:
    for module, names in _LATER.items():
        if name in names:
            return getattr(importlib.import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
