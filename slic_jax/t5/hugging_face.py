"""Reads and writes T5 checkpoints in Hugging Face's layout."""

import dataclasses
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import jax
import numpy as np
import safetensors.numpy
from flax import traverse_util

from slic_jax.data.vocabulary import EOS_ID, PAD_ID, SENTINELS
from slic_jax.errors import InputError, require
from slic_jax.files import read_json, write_json
from slic_jax.paths import AnyPath, local_copy
from slic_jax.settings import INCIDENTAL
from slic_jax.t5.config import Activation, T5Config
from slic_jax.t5.network import T5, Params

VOCABULARY_FILE = "spiece.model"
CONFIG_FILE = "config.json"
_WEIGHTS_FILE = "model.safetensors"
INDEX_FILE = "model.safetensors.index.json"
_TOKENIZER_FILE = "tokenizer_config.json"
#: The files of a folder that this package wrote.
WRITTEN = (CONFIG_FILE, INDEX_FILE, _TOKENIZER_FILE, VOCABULARY_FILE, "model-*.safetensors")

_ACTIVATIONS: dict[str, Activation] = {
    "relu": "relu",
    "gelu_new": "gelu",
    "gelu": "gelu_exact",
    "silu": "silu",
}
_SIZES = {
    "vocab_size": "vocab_size",
    "emb_dim": "d_model",
    "num_heads": "num_heads",
    "head_dim": "d_kv",
    "mlp_dim": "d_ff",
    "num_encoder_layers": "num_layers",
    "num_decoder_layers": "num_decoder_layers",
    "relative_buckets": "relative_attention_num_buckets",
    "relative_max_distance": "relative_attention_max_distance",
    "norm_epsilon": "layer_norm_epsilon",
}
_DEFAULTS = {
    "relative_attention_num_buckets": 32,
    "relative_attention_max_distance": 128,
    "layer_norm_epsilon": 1e-6,
}

_RELATIVE_BIAS = "block.0.layer.0.{}.relative_attention_bias"
#: Applied in order, these turn a t5x parameter path into the name that transformers uses.
_RENAMES = (
    (r"^token_embedder/", "shared/"),
    (r"^decoder/logits_dense/", "lm_head/"),
    (r"/(en|de)coder_norm/", "/final_layer_norm/"),
    (r"/relpos_bias/", f"/{_RELATIVE_BIAS.format('SelfAttention')}/"),
    (r"/pre_(self_)?attention_layer_norm/", "/layer.0.layer_norm/"),
    (r"/(self_)?attention/", "/layer.0.SelfAttention/"),
    (r"/pre_cross_attention_layer_norm/", "/layer.1.layer_norm/"),
    (r"/encoder_decoder_attention/", "/layer.1.EncDecAttention/"),
    (r"/pre_mlp_layer_norm/", "/layer.{mlp}.layer_norm/"),
    (r"/mlp/", "/layer.{mlp}.DenseReluDense/"),
    (r"/([qkvo])(uery|ey|alue|ut)/", r"/\1/"),
    (r"/layers_", "/block."),
    (r"/\w+$", "/weight"),
    (r"/", "."),
)
#: The original T5 1.0 conversions carry this table, which no implementation reads.
_UNREAD = "decoder.block.0.layer.1.EncDecAttention.relative_attention_bias.weight"
#: Some writers store the shared embeddings again under these names.
_EMBEDDING_COPIES = ("encoder.embed_tokens.weight", "decoder.embed_tokens.weight")
_OUTPUT_LAYER = "lm_head.weight"


def tensor_name(path: str) -> str:
    """The name in transformers of the parameter at a `/`-joined path."""
    name = path
    for pattern, replacement in _RENAMES:
        name = re.sub(pattern, replacement, name)
    return name.format(mlp=1 if path.startswith("encoder") else 2)


def is_transposed(path: str) -> bool:
    """Whether transformers stores the parameter with its axes the other way round."""
    return path.endswith(("/kernel", "/rel_embedding"))


def read_config(folder: AnyPath, name: object) -> dict[str, Any]:
    """The content of a T5's `config.json`."""
    stated = read_json(folder / CONFIG_FILE)
    kind = stated.get("model_type")
    require(kind == "t5", f"{name} is a model of type {kind!r}, not a T5.")
    return stated


def read_architecture(folder: AnyPath) -> T5Config:
    """The architecture by `config.json` alone, for when the weights are not wanted."""
    stated = read_config(folder, folder)
    return _to_config(
        folder, stated, has_output_layer=not stated.get("scale_decoder_outputs", True)
    )


@dataclasses.dataclass(frozen=True)
class HuggingFaceCheckpoint:
    """A checkpoint whose tensors have all been matched with the network's, in both directions."""

    config: T5Config
    files: tuple[Path, ...]
    file_of: dict[str, Path] = dataclasses.field(metadata=INCIDENTAL)

    @classmethod
    def open(cls, folder: AnyPath) -> "HuggingFaceCheckpoint":
        """Reads the configuration and the tensors' headers, but no weights."""
        stated = read_config(folder, folder)
        file_of, shapes = _read_headers(folder)
        config = _to_config(folder, stated, _OUTPUT_LAYER in shapes)
        checkpoint = cls(config, tuple(sorted(set(file_of.values()))), file_of)

        wanted = {
            tensor_name(path): param.shape[::-1] if is_transposed(path) else param.shape
            for path, param in T5(config).flat_shapes().items()
        }
        for name, shape in wanted.items():
            require(name in shapes, f"{folder} lacks the tensor {name}.")
            require(
                shapes[name] == shape,
                f"{folder}: {name} has shape {shapes[name]}, but {CONFIG_FILE} implies {shape}.",
            )
        for name in sorted(shapes.keys() - wanted.keys() - {_UNREAD}):
            require(
                name in (*_EMBEDDING_COPIES, _OUTPUT_LAYER)
                and np.array_equal(checkpoint._read(name), checkpoint._read("shared.weight")),
                f"{folder} has a tensor that its {CONFIG_FILE} has no place for: {name}.",
            )
        return checkpoint

    def read_params(self, layout: Params) -> Params:
        """The weights in float32. Each host reads only its own devices' parts."""

        def read(keys: tuple[Any, ...], like: jax.ShapeDtypeStruct) -> jax.Array:
            path = "/".join(keys)
            name, transposed = tensor_name(path), is_transposed(path)

            def part(index: Any) -> np.ndarray:
                tensor = self._read(name, index[::-1]).T if transposed else self._read(name, index)
                return np.array(tensor, like.dtype, order="C")

            return jax.make_array_from_callback(like.shape, like.sharding, part, like.dtype)

        return traverse_util.path_aware_map(read, layout)

    def _read(self, name: str, index: Any = slice(None)) -> np.ndarray:
        with safetensors.safe_open(self.file_of[name], "numpy") as file:
            return np.asarray(file.get_slice(name)[index])


def write_checkpoint(
    folder: AnyPath, config: T5Config, groups: Iterable[dict[str, np.ndarray]]
) -> None:
    """Writes each group of parameters as a shard, and then what makes the folder a model."""
    stated = _from_config(config)
    read_back = _to_config(folder, stated, has_output_layer=not config.logits_via_embedding)
    config.require_same_shape(read_back, "A Hugging Face folder")
    file_of: dict[str, str] = {}
    size = 0
    for number, group in enumerate(groups, start=1):
        tensors = {
            tensor_name(path): np.ascontiguousarray(array.T if is_transposed(path) else array)
            for path, array in group.items()
        }
        name = f"model-{number:05}.safetensors"
        (folder / name).write_bytes(safetensors.numpy.save(tensors, metadata={"format": "pt"}))
        file_of |= dict.fromkeys(tensors, name)
        size += sum(tensor.nbytes for tensor in tensors.values())
    write_json(folder / INDEX_FILE, {"metadata": {"total_size": size}, "weight_map": file_of})
    tokenizer = {"tokenizer_class": "T5Tokenizer", "extra_ids": SENTINELS}
    write_json(folder / _TOKENIZER_FILE, tokenizer)
    write_json(folder / CONFIG_FILE, stated)


def _read_headers(folder: AnyPath) -> tuple[dict[str, Path], dict[str, tuple[int, ...]]]:
    """The file and the shape of each tensor."""
    if (folder / _WEIGHTS_FILE).exists():
        names = {_WEIGHTS_FILE}
    else:
        require(
            (folder / INDEX_FILE).exists(),
            f"{folder} has no safetensors weights. To convert others, load them in transformers "
            "and call save_pretrained.",
        )
        names = set(read_json(folder / INDEX_FILE)["weight_map"].values())
    file_of, shapes = {}, {}
    for name in sorted(names):
        require((folder / name).is_file(), f"{folder} lacks {name}.")
        path = local_copy(folder / name)
        try:
            with safetensors.safe_open(path, "numpy") as file:
                for tensor in file.keys():  # noqa: SIM118 (not a dictionary)
                    file_of[tensor] = path
                    shapes[tensor] = tuple(file.get_slice(tensor).get_shape())
        except (OSError, safetensors.SafetensorError) as error:
            raise InputError(f"Cannot read {folder / name}: {error}") from None
    return file_of, shapes


def _to_config(folder: AnyPath, stated: dict[str, Any], has_output_layer: bool) -> T5Config:
    feed_forward = stated.get("feed_forward_proj", "relu")
    activation = "gelu_new" if feed_forward == "gated-gelu" else feed_forward.split("-")[-1]
    require(activation in _ACTIVATIONS, f"{folder}: unknown feed_forward_proj {feed_forward!r}.")
    # transformers 4 has one flag for tying and scaling. Version 5 has a flag for scaling, and
    # writes `tie_word_embeddings: true` even when it stores an output layer.
    tied = stated.get("tie_word_embeddings", True)
    scaled = stated.get("scale_decoder_outputs", tied)
    if "scale_decoder_outputs" in stated:
        tied = tied and not has_output_layer
    given: dict[str, Any] = _DEFAULTS | stated
    given["num_decoder_layers"] = stated.get("num_decoder_layers") or stated.get("num_layers")
    for theirs in _SIZES.values():
        require(theirs in given, f"{folder / CONFIG_FILE} lacks {theirs!r}.")
    return T5Config(
        **{ours: given[theirs] for ours, theirs in _SIZES.items()},
        activation=_ACTIVATIONS[activation],
        gated_mlp=feed_forward.startswith("gated-"),
        logits_via_embedding=tied,
        scale_decoder_output=scaled,
    )


def _from_config(config: T5Config) -> dict[str, Any]:
    """With one flag for tying and scaling, which transformers 4 and 5 both understand."""
    activation = next(name for name, ours in _ACTIVATIONS.items() if ours == config.activation)
    gated = f"gated-{activation.removesuffix('_new')}"
    return {theirs: getattr(config, ours) for ours, theirs in _SIZES.items()} | {
        "architectures": ["T5ForConditionalGeneration"],
        "model_type": "t5",
        "feed_forward_proj": gated if config.gated_mlp else activation,
        "tie_word_embeddings": config.logits_via_embedding,
        "pad_token_id": PAD_ID,
        "eos_token_id": EOS_ID,
        "decoder_start_token_id": PAD_ID,
    }
