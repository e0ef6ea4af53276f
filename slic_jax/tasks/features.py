"""Each task's features, made by the code that the package's own trainer uses.

seqio would trim them from the right, which loses summary B and EOS, so they are fitted to its
`sequence_length` before it sees them.
"""

from collections.abc import Mapping

from slic_jax.data.batching import INPUTS, IS_CANDIDATE, PAIRS, SCORES, TARGETS, stack_padded
from slic_jax.data.features import Budget, Featurizer
from slic_jax.data.records import Comparison, Post, RankedCandidates
from slic_jax.data.vocabulary import Vocabulary
from slic_jax.files import Row

Lengths = Mapping[str, int]


def sft(post: Post, vocabulary: Vocabulary, lengths: Lengths) -> list[Row]:
    """A prompt and its reference."""
    (row,) = Featurizer(vocabulary, _budget(lengths)).sft([post]).rows
    return [{"inputs": row[INPUTS], "targets": row[TARGETS]}]


def ranking(one: Comparison, vocabulary: Vocabulary, lengths: Lengths) -> list[Row]:
    """Both orders. Of the inputs' length, each summary may take its usual budget or a quarter."""
    total = lengths.get("inputs", Budget.prompt + 2 * Budget.summary)
    summary = min(Budget.summary, total // 4)
    featurizer = Featurizer(vocabulary, Budget(prompt=total - 2 * summary, summary=summary))
    rows = featurizer.ranking([one]).rows
    labels = [vocabulary.decode(row[TARGETS]) for row in rows]
    return [
        {"inputs": row[INPUTS], "targets": row[TARGETS], "targets_pretokenized": label}
        for row, label in zip(rows, labels, strict=True)
    ]


def human_pair(one: Comparison, vocabulary: Vocabulary, lengths: Lengths) -> list[Row]:
    """A comparison as a tournament of two, and its summaries under their own names too."""
    featurizer = Featurizer(vocabulary, _budget(lengths))
    pair = {"chosen": featurizer.target(one.chosen), "rejected": featurizer.target(one.rejected)}
    return [row | pair for row in tournament(one.as_ranked(), vocabulary, lengths, width=2)]


def tournament(
    record: RankedCandidates, vocabulary: Vocabulary, lengths: Lengths, *, width: int
) -> list[Row]:
    """y_ref as `targets`, with the candidates and verdicts as the calibration model reads them."""
    featurizer = Featurizer(vocabulary, _budget(lengths))
    shapes = tournament_shapes(lengths, width)
    return [
        {"inputs": row[INPUTS], "targets": featurizer.target(record.reference)}
        | {
            name: stack_padded([row[TARGETS if name == "candidates" else name]], (1, *shape))[0]
            for name, shape in shapes.items()
        }
        for row in featurizer.calibration([record]).rows
    ]


def tournament_shapes(lengths: Lengths, width: int) -> dict[str, tuple[int, ...]]:
    """The fixed shapes for up to `width` candidates, which follow y_ref."""
    return {
        "candidates": (1 + width, _budget(lengths).summary),
        PAIRS: (width - 1, 2),
        SCORES: (1 + width,),
        IS_CANDIDATE: (1 + width,),
    }


def _budget(lengths: Lengths) -> Budget:
    summaries = [lengths[name] for name in ("targets", "chosen", "rejected") if name in lengths]
    summary = min(summaries, default=Budget.summary)
    return Budget(prompt=lengths.get("inputs", Budget.prompt), summary=summary)
