"""The arithmetic and the working memory that the network takes, worked out from its shape.

Memory is counted in the arrays that are alive on one device at the peak of a call, beside its
arguments. How many of each kind stay alive is the compiler's choice. The counts here are rounded
from XLA's analysis for CPUs, and tests/scale holds them against it on other meshes.
"""

import dataclasses
from typing import NamedTuple

from slic_jax.partitioning import MeshShape
from slic_jax.t5.config import T5Config
from slic_jax.t5.network import MAX_LOGITS, T5

_FLOAT = 4


@dataclasses.dataclass(frozen=True)
class Load:
    """A batch, or the part of it that one shard of a mesh takes.

    Attributes:
        length: Tokens in each prompt.
        sequences: Targets or decodes of each prompt.
        tokens: Tokens in each of those. A ranker has one, and no logits to speak of.
    """

    prompts: int
    length: int
    sequences: int = 1
    tokens: int = 1

    @property
    def read(self) -> int:
        """The encoder's positions."""
        return self.prompts * self.length

    @property
    def written(self) -> int:
        """The decoder's positions."""
        return self.prompts * self.sequences * self.tokens


def encoder_flops(config: T5Config, load: Load) -> int:
    """The encoder's part of `forward_flops`."""
    joined = config.num_heads * config.head_dim
    weights = config.emb_dim * (4 * joined + config.mlp_dim * (2 + config.gated_mlp))
    return 2 * config.num_encoder_layers * load.read * (weights + 2 * joined * load.length)


def forward_flops(config: T5Config, load: Load) -> int:
    """The operations in the matrix products of one pass. A gradient takes three times as many."""
    joined = config.num_heads * config.head_dim
    projection = config.emb_dim * joined
    mlp = config.emb_dim * config.mlp_dim * (2 + config.gated_mlp)
    decoder = load.written * (6 * projection + mlp + 2 * joined * (load.tokens + load.length))
    # A ranker's one query is projected instead of the prompt.
    keys = config.emb_dim * config.num_heads if load.tokens == 1 else projection
    logits = load.written * config.emb_dim * config.vocab_size * (load.tokens > 1)
    decoder += 2 * load.read * keys
    return encoder_flops(config, load) + 2 * (config.num_decoder_layers * decoder + logits)


def scoring_bytes(network: T5, mesh: MeshShape, load: Load) -> int:
    """To score targets, or to judge."""
    stacks = _stacks(network.config, mesh, load)
    weights = _stacked(network, mesh, stacks) + _gathered(network, mesh, stacks)
    passing = max(_passing(network, stack) for stack in stacks)
    return _FLOAT * (weights + passing + _logits(network.config, mesh, load))


def decoding_bytes(network: T5, mesh: MeshShape, load: Load) -> int:
    """To read the prompts, and then to decode."""
    config = network.config
    encoder, decoder = _stacks(config, mesh, load)
    operand = 2 if config.dtype == "bfloat16" else _FLOAT
    joined = config.num_heads * config.head_dim // mesh.model
    cached = 2 * decoder.layers * joined * (load.read + load.written) * operand
    # The weights that the loop uses are gathered, or rounded, once before it.
    used = decoder.layers * (decoder.weights - 2 * config.emb_dim * joined)
    used += config.emb_dim * config.vocab_size // mesh.model
    copied = used * _FLOAT if mesh.fsdp > 1 else used * operand * (operand < _FLOAT)
    reading = _FLOAT * _stacked(network, mesh, [encoder])
    return max(reading, copied + cached) + _FLOAT * _passing(network, encoder)


def prefix_bytes(network: T5, mesh: MeshShape, load: Load) -> int:
    """What a shared-context ranker holds of the posts, while their matches are played."""
    config = network.config
    joined = config.num_heads * config.head_dim // mesh.model
    return _FLOAT * load.read * (2 * config.num_encoder_layers * joined + config.emb_dim)


def training_bytes(network: T5, mesh: MeshShape, load: Load) -> int:
    """To add a micro-batch's gradient to the sum."""
    config, stacks = network.config, _stacks(network.config, mesh, load)
    weights = 2 * _stacked(network, mesh, stacks) + 3 * _gathered(network, mesh, stacks)
    weights += config.emb_dim * config.vocab_size // mesh.model
    if network.remat:
        kept = sum(stack.layers * stack.stream for stack in stacks)
        kept += 2 * max(stack.activations for stack in stacks)
    else:
        kept = sum(
            stack.layers * (3 * stack.scores // 2 + 2 * stack.activations + 5 * stack.wide)
            for stack in stacks
        )
    return _FLOAT * (weights + kept + 2 * _logits(config, mesh, load))


class _Stack(NamedTuple):
    """The encoder or the decoder: its layers, and the elements of one's arrays on one device."""

    layers: int
    weights: int  # Before FSDP shares them out.
    stream: int
    wide: int
    activations: int
    scores: int


def _stacks(config: T5Config, mesh: MeshShape, load: Load) -> list[_Stack]:
    heads = config.num_heads // mesh.model
    joined, mlp = heads * config.head_dim, config.mlp_dim // mesh.model

    def stack(layers: int, attentions: int, positions: int, keys: int) -> _Stack:
        weights = config.emb_dim * (4 * attentions * joined + (2 + config.gated_mlp) * mlp)
        stream, wide = positions * config.emb_dim, positions * (1 + config.gated_mlp) * mlp
        activations = stream + wide + positions * joined
        return _Stack(layers, weights, stream, wide, activations, positions * heads * keys)

    return [
        stack(config.num_encoder_layers, 1, load.read, load.length),
        stack(config.num_decoder_layers, 2, load.written, load.length + load.tokens),
    ]


def _stacked(network: T5, mesh: MeshShape, stacks: list[_Stack]) -> int:
    """The copy of the weights that a scan loops over."""
    return network.scan_layers * sum(one.layers * one.weights for one in stacks) // mesh.fsdp


def _gathered(network: T5, mesh: MeshShape, stacks: list[_Stack]) -> int:
    """Under FSDP, a scan gathers one layer's weights at a time. Otherwise XLA gathers ahead."""
    if mesh.fsdp == 1:
        return 0
    if network.scan_layers:
        return max(one.weights for one in stacks)
    return sum(one.layers * one.weights for one in stacks)


def _passing(network: T5, stack: _Stack) -> int:
    """One layer at work, with nothing kept for a gradient."""
    return stack.activations + stack.scores * (1 if network.scan_layers else 2)


def _logits(config: T5Config, mesh: MeshShape, load: Load) -> int:
    return (load.tokens > 1) * min(load.written * config.vocab_size // mesh.model, MAX_LOGITS)
