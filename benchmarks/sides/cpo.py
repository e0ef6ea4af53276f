"""TRL's CPO trainer with the hinge loss, which is SLiC's with the chosen summary as y_ref.

It is given its own tokeniser, collator and loss, on micro-batches sorted by length, which its
training loop would not do for it.
"""

import functools
from collections.abc import Iterator, Sequence

import datasets
import torch
import transformers
from trl.experimental.cpo import CPOConfig, CPOTrainer

from benchmarks import protocol
from benchmarks.protocol import Item, Setup, Side, Work, by_length
from benchmarks.sides.pytorch import Loaded

datasets.disable_progress_bars()


def _step(setup: Setup, pairs: Sequence[tuple[int, int]]) -> Work:
    loaded = Loaded(setup, training=True)
    settings = CPOConfig(
        setup.scratch,
        loss_type="hinge",
        beta=1 / protocol.MARGIN,
        cpo_alpha=protocol.REGULARIZER_WEIGHT,
        max_length=8192,
        max_completion_length=protocol.MOST_TOKENS,
        use_cpu=setup.device == "cpu",
        bf16=False,  # `stepping` sets the precision.
        gradient_checkpointing=False,
        remove_unused_columns=False,
        report_to="none",
    )
    unused = datasets.Dataset.from_list([{"prompt": "a", "chosen": "b", "rejected": "c"}])
    trainer = CPOTrainer(
        loaded.model, settings, train_dataset=unused, processing_class=loaded.tokenizer
    )

    def losses(items: Sequence[Item]) -> Iterator[torch.Tensor]:
        rows = [
            trainer.tokenize_row({"prompt": prompt, "chosen": texts[won], "rejected": texts[lost]})
            for prompt, _, texts in items
            for won, lost in pairs
        ]
        for places in by_length([row["prompt_input_ids"] for row in rows], setup.batch):
            batch = trainer.data_collator([rows[place] for place in places])
            batch = transformers.BatchEncoding(batch).to(setup.device)
            yield trainer.compute_loss(loaded.model, batch) * len(places) / len(rows)

    return loaded.stepping(losses)


TRL: Side = {
    "calibration_step": functools.partial(_step, pairs=protocol.bracket(2)),
    "tournament_step": functools.partial(_step, pairs=protocol.bracket(protocol.CANDIDATES)),
}
