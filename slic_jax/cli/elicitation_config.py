"""The settings of `slic elicit`, from gin. They are apart so that no other command imports them."""

import sys
from collections.abc import Sequence

import gin

from slic_jax.cli.config import load_settings
from slic_jax.confidence.elicitation import methods
from slic_jax.confidence.elicitation.prompts import Prompts
from slic_jax.confidence.elicitation.study import Elicitation

CONFIGURABLES = (
    Elicitation,
    Prompts,
    methods.ChainOfThought,
    methods.Entropy,
    methods.IsTrue,
    methods.LabelProbability,
    methods.Linguistic,
    methods.OneStage,
    methods.OptimizedLinguistic,
    methods.TwoStage,
)

for _configurable in CONFIGURABLES:
    gin.register(_configurable)


def load_elicitation(
    files: Sequence[str], overrides: Sequence[str], search_paths: Sequence[str]
) -> Elicitation:
    """The shipped settings, with the user's files and overrides after them."""
    sys.path.append("")  # As under `python -m`, gin files can import from the working directory.
    return load_settings(
        Elicitation, CONFIGURABLES, ["confidence/elicit.gin", *files], overrides, search_paths
    )
