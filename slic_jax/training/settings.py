"""How long and how fast to train."""

import dataclasses
import math
from collections.abc import Callable

import optax

from slic_jax.data.batching import Examples
from slic_jax.partitioning import on_cpu
from slic_jax.settings import (
    DURATION,
    INCIDENTAL,
    Count,
    Natural,
    NonNegative,
    Positive,
    Rate,
    Settings,
)

_ACCELERATOR_ROWS = 4
# Fewer would spend their time on adding up gradients, and more on padding.
_CPU_TOKENS = 1536

#: Makes an optimiser that follows a schedule of learning rates.
Optimizer = Callable[[optax.Schedule], optax.GradientTransformation]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Adafactor(Settings):
    """T5's optimiser. A step is relative to the size of each weight matrix, as in t5x."""

    decay_rate: Rate = 0.8

    def __call__(self, schedule: optax.Schedule) -> optax.GradientTransformation:
        return optax.adafactor(schedule, decay_rate=self.decay_rate)


@dataclasses.dataclass(frozen=True, kw_only=True)
class AdamW(Settings):
    """AdamW, which holds two more copies of the weights than Adafactor does."""

    b1: Rate = 0.9
    b2: Rate = 0.999
    weight_decay: NonNegative = 0.0

    def __call__(self, schedule: optax.Schedule) -> optax.GradientTransformation:
        return optax.adamw(schedule, self.b1, self.b2, weight_decay=self.weight_decay)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Lamb(AdamW):
    """AdamW with steps relative to each matrix's size, which under T5's initialisation varies."""

    def __call__(self, schedule: optax.Schedule) -> optax.GradientTransformation:
        return optax.lamb(schedule, self.b1, self.b2, weight_decay=self.weight_decay)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Training(Settings):
    """The settings of one training stage.

    The learning rate is constant after its warm-up, so a longer training passes through a shorter
    one, and can start from its last step.

    Attributes:
        epochs: Passes over the examples, unless `steps` is set.
        validate_every: Steps between validations, or None for one at the end alone. Of the steps
            validated, the best is kept.
        validation_examples: Validate on a sample of so many posts or comparisons; None is all.
        micro_batch_size: Examples that one device takes at a time. With None, an accelerator takes
            4, a GPU up to 32 if it has room, and a CPU as many as make about 1,500 tokens.
        checkpoint_every: Steps between the checkpoints that an interrupted stage resumes from.
    """

    learning_rate: Positive = 1e-3
    warmup_steps: Natural = 0
    optimizer: Optimizer = dataclasses.field(default_factory=Adafactor)
    batch_size: Count = 32
    epochs: Positive = dataclasses.field(default=1.0, metadata=DURATION)
    steps: Count | None = dataclasses.field(default=None, metadata=DURATION)
    validate_every: Count | None = None
    validation_examples: Count | None = None
    micro_batch_size: Count | None = dataclasses.field(default=None, metadata=INCIDENTAL)
    checkpoint_every: Count = dataclasses.field(default=100, metadata=INCIDENTAL)

    def total_steps(self, examples: int) -> int:
        """The number of steps, with so many training examples."""
        return self.steps or math.ceil(self.epochs * examples / self.batch_size)

    def micro_batch_rows(self, shards: int, examples: Examples | None = None, room: int = 1) -> int:
        """The rows of a micro-batch that is cut into so many shards, on these devices or others.

        Each device is known to have `room` for so many.
        """
        fitting = max(_ACCELERATOR_ROWS, room)
        if examples is not None and on_cpu():
            fitting = 2 ** max(0, round(math.log2(_CPU_TOKENS / examples.mean_tokens)))
        return shards * min(self.micro_batch_size or fitting, math.ceil(self.batch_size / shards))

    def make_optimizer(self) -> optax.GradientTransformation:
        """The optimiser, on its schedule."""
        rate, warmup = self.learning_rate, self.warmup_steps
        if not warmup:
            return self.optimizer(optax.constant_schedule(rate))
        return self.optimizer(optax.linear_schedule(rate / (warmup + 1), rate, warmup))
