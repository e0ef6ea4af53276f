"""Reads T5 checkpoints in Hugging Face's layout, from a folder or the hub."""

import dataclasses
import re
from pathlib import Path
from typing import Any

import huggingface_hub.errors
import huggingface_hub.utils
import jax
import numpy as np
import safetensors
from flax import traverse_util

from slic_jax.errors import InputError, require
from slic_jax.files import read_json
from slic_jax.t5.config import Activation, T5Config
from slic_jax.t5.network import T5, Params

VOCABULARY_FILE = "spiece.model"
_CONFIG_FILE = "config.json"
_WEIGHTS_FILE = "model.safetensors"
_INDEX_FILE = "model.safetensors.index.json"

_ACTIVATIONS: dict[str, Activation] = {
    "relu": "relu",
    "gelu_new": "gelu",
    "gelu": "gelu_exact",
    "silu": "silu",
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


class _DownloadBar(huggingface_hub.utils.tqdm):
    """Shows only once a download takes a while, and so not for a model that is in the cache."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs | {"delay": 2})


def locate(name: str, *, weights: bool = True) -> Path:
    """The folder of that name, or else the hub model of that name, downloaded."""
    folder = Path(name).expanduser()
    if folder.is_dir():
        return folder
    if not weights:
        return _download(name, VOCABULARY_FILE)
    _read_config(_download(name, _CONFIG_FILE), name)  # Before gigabytes of some other model.
    return _download(name, VOCABULARY_FILE, _CONFIG_FILE, _INDEX_FILE, "model*.safetensors")


def _download(name: str, *files: str) -> Path:
    try:
        return Path(
            huggingface_hub.snapshot_download(
                name, allow_patterns=list(files), tqdm_class=_DownloadBar
            )
        )
    except huggingface_hub.errors.HFValidationError:
        raise InputError(f"Unknown model {name!r}: there is no such folder.") from None
    except Exception as error:  # The hub's client also lets its HTTP library's errors through.
        cause = str(error).strip().partition("\n")[0]
        raise InputError(
            f"Unknown model {name!r}: it is not a folder, and the hub did not give it ({cause})"
        ) from None


def _read_config(folder: Path, name: object) -> dict[str, Any]:
    stated = read_json(folder / _CONFIG_FILE)
    kind = stated.get("model_type")
    require(kind == "t5", f"{name} is a model of type {kind!r}, not a T5.")
    return stated


@dataclasses.dataclass(frozen=True)
class HuggingFaceCheckpoint:
    """A checkpoint whose tensors have all been matched with the network's, in both directions."""

    config: T5Config
    file_of: dict[str, Path]

    @classmethod
    def open(cls, folder: Path) -> "HuggingFaceCheckpoint":
        """Reads the configuration and the tensors' headers, but no weights."""
        stated = _read_config(folder, folder)
        file_of, shapes = _read_headers(folder)
        checkpoint = cls(_to_config(folder, stated, _OUTPUT_LAYER in shapes), file_of)

        wanted = {
            tensor_name(path): param.shape[::-1] if is_transposed(path) else param.shape
            for path, param in checkpoint._flat_shapes().items()
        }
        for name, shape in wanted.items():
            require(name in shapes, f"{folder} lacks the tensor {name}.")
            require(
                shapes[name] == shape,
                f"{folder}: {name} has shape {shapes[name]}, but {_CONFIG_FILE} implies {shape}.",
            )
        for name in sorted(shapes.keys() - wanted.keys() - {_UNREAD}):
            require(
                name in (*_EMBEDDING_COPIES, _OUTPUT_LAYER)
                and np.array_equal(checkpoint._read(name), checkpoint._read("shared.weight")),
                f"{folder} has a tensor that its {_CONFIG_FILE} has no place for: {name}.",
            )
        return checkpoint

    def read_params(self, layout: Params) -> Params:
        """The weights in float32, each put on its devices before the next is read."""

        def read(keys: tuple[Any, ...], like: jax.ShapeDtypeStruct) -> jax.Array:
            path = "/".join(keys)
            tensor = self._read(tensor_name(path))
            tensor = tensor.T if is_transposed(path) else tensor
            placed: jax.Array = jax.device_put(
                np.array(tensor, like.dtype, order="C"), like.sharding
            )
            return placed

        return traverse_util.path_aware_map(read, layout)

    def _flat_shapes(self) -> dict[str, jax.ShapeDtypeStruct]:
        return dict(traverse_util.flatten_dict(T5(self.config).param_shapes(), sep="/"))

    def _read(self, name: str) -> np.ndarray:
        with safetensors.safe_open(self.file_of[name], "numpy") as file:
            return np.asarray(file.get_tensor(name))


def _read_headers(folder: Path) -> tuple[dict[str, Path], dict[str, tuple[int, ...]]]:
    """The file and the shape of each tensor."""
    if (folder / _WEIGHTS_FILE).exists():
        names = {_WEIGHTS_FILE}
    else:
        require(
            (folder / _INDEX_FILE).exists(),
            f"{folder} has no safetensors weights. To convert others, load them in transformers "
            "and call save_pretrained.",
        )
        names = set(read_json(folder / _INDEX_FILE)["weight_map"].values())
    file_of, shapes = {}, {}
    for path in sorted(folder / name for name in names):
        try:
            with safetensors.safe_open(path, "numpy") as file:
                for tensor in file.keys():  # noqa: SIM118 (not a dictionary)
                    file_of[tensor] = path
                    shapes[tensor] = tuple(file.get_slice(tensor).get_shape())
        except (OSError, safetensors.SafetensorError) as error:
            raise InputError(f"Cannot read {path}: {error}") from None
    return file_of, shapes


def _to_config(folder: Path, stated: dict[str, Any], has_output_layer: bool) -> T5Config:
    feed_forward = stated.get("feed_forward_proj", "relu")
    activation = "gelu_new" if feed_forward == "gated-gelu" else feed_forward.split("-")[-1]
    require(activation in _ACTIVATIONS, f"{folder}: unknown feed_forward_proj {feed_forward!r}.")
    # transformers 4 has one flag for tying and scaling. Version 5 has a flag for scaling, and
    # writes `tie_word_embeddings: true` even when it stores an output layer.
    tied = stated.get("tie_word_embeddings", True)
    scaled = stated.get("scale_decoder_outputs", tied)
    if "scale_decoder_outputs" in stated:
        tied = tied and not has_output_layer
    try:
        return T5Config(
            vocab_size=stated["vocab_size"],
            emb_dim=stated["d_model"],
            num_heads=stated["num_heads"],
            head_dim=stated["d_kv"],
            mlp_dim=stated["d_ff"],
            num_encoder_layers=stated["num_layers"],
            num_decoder_layers=stated.get("num_decoder_layers") or stated["num_layers"],
            activation=_ACTIVATIONS[activation],
            gated_mlp=feed_forward.startswith("gated-"),
            logits_via_embedding=tied,
            scale_decoder_output=scaled,
            relative_buckets=stated.get("relative_attention_num_buckets", 32),
            relative_max_distance=stated.get("relative_attention_max_distance", 128),
            norm_epsilon=stated.get("layer_norm_epsilon", 1e-6),
        )
    except KeyError as error:
        raise InputError(f"{folder / _CONFIG_FILE} lacks {error}.") from None
