"""The folder of weights that every side loads."""

from pathlib import Path

from slic_jax.models.checkpoint import InitialModel
from slic_jax.models.export import export
from slic_jax.t5.config import T5Config
from slic_jax.t5.hub import locate

#: Architectures that get random weights, and so need no download.
RANDOM = {
    "random-tiny": T5Config(
        vocab_size=768,
        emb_dim=16,
        num_heads=2,
        head_dim=8,
        mlp_dim=32,
        num_encoder_layers=1,
        num_decoder_layers=1,
    ),
    "random-t5-large": T5Config(
        emb_dim=1024,
        num_heads=16,
        mlp_dim=4096,
        num_encoder_layers=24,
        num_decoder_layers=24,
        activation="relu",
        gated_mlp=False,
        logits_via_embedding=True,
        scale_decoder_output=True,
    ),
}


def folder_of(model: str, scratch: Path) -> str:
    """A Hugging Face folder, which for one of `RANDOM` is written under `scratch`."""
    if model not in RANDOM:
        return str(locate(model))
    if not (folder := scratch / model).exists():
        export(InitialModel(architecture=RANDOM[model]).open("generator", 0), folder, "huggingface")
    return str(folder)
