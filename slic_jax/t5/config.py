"""The shape of a T5 network, and how it is computed."""

import dataclasses
from typing import Literal

from slic_jax.errors import require
from slic_jax.settings import Count, Positive, Rate, Settings

#: float16 is absent on purpose: T5's feed-forward activations overflow it.
DType = Literal["float32", "bfloat16"]
Activation = Literal["relu", "gelu", "gelu_exact", "silu"]


@dataclasses.dataclass(frozen=True, kw_only=True)
class T5Config(Settings):
    """A T5 architecture, under t5x's names where it has them. The defaults are T5 1.1's.

    Attributes:
        activation: `gelu` is the tanh approximation, which T5 1.1 was trained with.
        gated_mlp: Whether the activation gates a second, linear projection.
        logits_via_embedding: Whether the output layer is the embedding matrix (T5 1.0).
        scale_decoder_output: Whether the output layer's input is divided by sqrt(emb_dim)
            (T5 1.0). Checkpoints exist that have either of these two without the other.
        dtype: The type of the operands of matrix products. Weights, accumulation, norms, softmax
            and the residual stream are always float32.
    """

    vocab_size: Count = 32128
    emb_dim: Count = 512
    num_heads: Count = 6
    head_dim: Count = 64
    mlp_dim: Count = 1024
    num_encoder_layers: Count = 8
    num_decoder_layers: Count = 8
    activation: Activation = "gelu"
    gated_mlp: bool = True
    logits_via_embedding: bool = False
    scale_decoder_output: bool = False
    relative_buckets: Count = 32
    relative_max_distance: Count = 128
    norm_epsilon: Positive = 1e-6
    dropout_rate: Rate = 0.0
    dtype: DType = "float32"

    def require_same_shape(self, read_back: "T5Config", where: str) -> None:
        """Refuses to store this architecture where it would be read back as another."""
        ours = dataclasses.replace(self, dtype=read_back.dtype, dropout_rate=read_back.dropout_rate)
        for name, value in dataclasses.asdict(ours).items():
            require(
                getattr(read_back, name) == value, f"{where} cannot say that {name} is {value}."
            )
