"""The operations that a work needs, on its real tokens, with each prompt encoded once."""

from collections.abc import Sequence

from benchmarks.protocol import BEAMS, CANDIDATES, FIXED_TOKENS, Item, match_text
from slic_jax.models.checkpoint import Checkpoint
from slic_jax.t5.costs import Load, forward_flops


def needed_flops(work: str, items: Sequence[Item], model: Checkpoint) -> float | None:
    """For the mean item. None where it depends on what the model writes or decides."""

    def tokens(text: str) -> int:
        return len(model.vocabulary.encode(text)) + 1

    def forward(prompt: str, *targets: int) -> int:
        alone = forward_flops(model.config, Load(1, tokens(prompt), sequences=0, tokens=2))
        loads = (Load(1, tokens(prompt), tokens=count) for count in targets)
        return alone + sum(forward_flops(model.config, load) - alone for load in loads)

    def flops(item: Item) -> dict[str, int]:
        prompt, reference, candidates = item
        targets = [tokens(text) for text in (reference, *candidates)]
        match = forward(match_text(prompt, *candidates[:2]), 1)
        return {
            "calibration_step": 3 * forward(prompt, *targets[:3]),
            "tournament_step": 3 * forward(prompt, *targets),
            "sft_step": 3 * forward(prompt, targets[0]),
            "ranker_step": 3 * 2 * match,
            "samples": forward(prompt, *[FIXED_TOKENS] * CANDIDATES),
            "beams": forward(prompt, *[FIXED_TOKENS] * BEAMS),
            "match": match,
        }

    return sum(flops(item).get(work, 0) for item in items) / len(items) or None
