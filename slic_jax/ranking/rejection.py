"""RSO's statistical rejection sampling (Liu et al. 2023, arXiv 2309.06657)."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from slic_jax.data.records import Candidates, stable_hash
from slic_jax.ranking.judges import Judge, PointwiseJudge, rewards
from slic_jax.settings import Count, Positive, Settings


@dataclasses.dataclass(frozen=True, kw_only=True)
class RejectionSampling(Settings):
    """Thins the SFT model's samples to those that the best policy would be likelier to write.

    Attributes:
        drawn: The samples of each prompt, of which the m candidates are kept.
        temperature: Near 0 the top rewards are kept, and at a high one any. Its default suits
            log-odds; ROUGE, which varies far less, needs a lower one.
    """

    drawn: Count = 64
    temperature: Positive = 0.5

    def __call__(
        self, records: Sequence[Candidates], judge: Judge, seed: int, *, keep: int
    ) -> list[Candidates]:
        found = rewards(judge, records)
        if isinstance(judge, PointwiseJudge):
            found = [judge.log_odds(scores) for scores in found]
        return [
            record.only(self._accept(scores, keep, stable_hash("rejection", seed, record.id)))
            for record, scores in zip(records, found, strict=True)
        ]

    def _accept(self, scores: np.ndarray, keep: int, seed: int) -> list[int]:
        """Each round accepts a remaining sample with probability exp((r - r_max) / temperature)."""
        rng = np.random.default_rng(seed)
        remaining = rng.permutation(len(scores))
        accepted: list[int] = []
        while len(accepted) < keep and len(remaining):
            chances = np.exp((scores[remaining] - scores[remaining].max()) / self.temperature)
            taken = rng.random(len(remaining)) < chances
            accepted += remaining[taken].tolist()
            remaining = remaining[~taken]
        return accepted[:keep]
