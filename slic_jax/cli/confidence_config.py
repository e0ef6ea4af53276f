"""The confidence studies' settings, from gin. They are apart so that `slic run` starts sooner."""

from collections.abc import Sequence

import gin

from slic_jax.cli import configurables
from slic_jax.cli.config import load_settings
from slic_jax.confidence.elicitation import methods
from slic_jax.confidence.elicitation.prompts import Prompts
from slic_jax.confidence.elicitation.study import Elicitation
from slic_jax.confidence.verbalization.baselines import FewShot
from slic_jax.confidence.verbalization.recipe import Verbalization
from slic_jax.data.calibrated_math import CalibratedMath

CONFIGURABLES = (
    CalibratedMath,
    Elicitation,
    FewShot,
    Prompts,
    Verbalization,
    methods.ChainOfThought,
    methods.Entropy,
    methods.IsTrue,
    methods.LabelProbability,
    methods.Linguistic,
    methods.OneStage,
    methods.OptimizedLinguistic,
    methods.TwoStage,
)
_KNOWN = (*CONFIGURABLES, *configurables.CONFIGURABLES)

for _configurable in CONFIGURABLES:
    gin.register(_configurable)


def load_elicitation(
    files: Sequence[str], overrides: Sequence[str], search_paths: Sequence[str]
) -> Elicitation:
    """The shipped settings, with the user's files and overrides after them."""
    files = ["confidence/elicit.gin", *files]
    return load_settings(Elicitation, _KNOWN, files, overrides, search_paths)[0]


def load_verbalization(
    files: Sequence[str], overrides: Sequence[str] = (), search_paths: Sequence[str] = ()
) -> tuple[Verbalization, str]:
    """Likewise, and with the text of a gin file that makes the settings again."""
    return load_settings(Verbalization, _KNOWN, ["verbalize.gin", *files], overrides, search_paths)
