"""All the settings of `slic verbalize`."""

import dataclasses
from collections.abc import Sequence
from typing import Annotated, Literal

import pydantic

from slic_jax.confidence.verbalization.baselines import FewShot
from slic_jax.confidence.verbalization.scales import INDIRECT, NUMBERS, WORDS, Scale, in_words
from slic_jax.data.calibrated_math import CalibratedMath
from slic_jax.decoding.interface import Decoding
from slic_jax.errors import require
from slic_jax.models.calibration import SlicObjective
from slic_jax.models.checkpoint import InitialModel, Role
from slic_jax.partitioning import Partitioner
from slic_jax.settings import Count, Seed, Settings, Text
from slic_jax.training.settings import Training


@dataclasses.dataclass(frozen=True, kw_only=True)
class Verbalization(Settings):
    """A run of the study.

    Attributes:
        lessons: The questions of each sub-task on which the model is first taught arithmetic. With
            None, it is studied as it is.
        trained_on: The groups from which confidence is learnt, each in an experiment of its own.
        tuning: Teaches it to state a confidence. The step with the lowest validation MSE is kept.
        words: For equal intervals of accuracy, from the lowest.
        top_tokens: Those that are read at each position, in the search for the likeliest labels.
        sampling: How answers are drawn for the checker to rank.
        calibration: Of SLiC, and of the continued SFT that it is compared with.
    """

    model_dir: Text
    model: InitialModel
    math: CalibratedMath = CalibratedMath()
    lessons: Annotated[int, pydantic.Field(gt=0, le=50_000)] | None = None
    teaching: Training = Training()
    trained_on: Annotated[
        Sequence[Literal["add-subtract", "multiply-divide"]], pydantic.Field(min_length=1)
    ] = ("add-subtract", "multiply-divide")
    tuning: Training = Training()
    words: Annotated[Sequence[Text], pydantic.Field(min_length=2)] = WORDS
    top_tokens: Count = 5
    few_shot: FewShot = FewShot()
    sampling: Decoding = Decoding(num_samples=8, temperature=1.0, max_new_tokens=16)
    objective: SlicObjective = SlicObjective()
    calibration: Training = Training(steps=200)
    partitioner: Partitioner = Partitioner()
    seed: Seed = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        require(
            len(set(self.words)) == len(self.words) and all(map(str.isalpha, self.words)),
            f"Verbalization.words are {self.words}: they should differ, and have only letters.",
        )
        require(self.sampling.num_samples >= 2, "A pair needs at least 2 candidates.")
        require(
            self.calibration.steps,
            "Set calibrate/Training.steps, so that SLiC and continued SFT train equally long.",
        )
        require(
            not self.objective.needs_frozen_scores,
            "This study takes no loss that needs a frozen model's scores.",
        )

    @property
    def models(self) -> dict[Role, InitialModel]:
        """What its trainings start from."""
        return {"generator": self.model}

    @property
    def scales(self) -> tuple[Scale, ...]:
        """Those that a model is tuned to state."""
        return NUMBERS, in_words(self.words), INDIRECT
