"""Records what transformers and TRL compute, for the tests beside this file to compare with.

Run by `make test-peers`. It imports nothing of slic_jax.
"""

import json
import sys
import tempfile
from pathlib import Path

import datasets
import netcal
import numpy as np
import safetensors.torch
import torch
import transformers
import trl
from netcal.metrics import ACE, ECE
from netcal.scaling import TemperatureScaling
from trl.experimental.cpo import CPOConfig, CPOTrainer

STORY = (
    "My neighbour borrowed my ladder in March and has not given it back. Each time I ask, he says "
    "that he needs it for one more weekend. Now my gutters are full and rain is on the way. "
)
TEXTS = [
    ("translate English to German: The house is wonderful.", "Das Haus ist wunderbar."),
    ("summarize: " + STORY, "My neighbour will not return my ladder."),
    (f"SUBREDDIT: r/advice\n\nTITLE: Ladder\n\nPOST: {STORY * 9}\n\nTL;DR:", "I want it back."),
    ("Answer the question. What is the capital of France?", "Paris"),
    ("The <extra_id_0> walks in <extra_id_1> park", "<extra_id_0> dog <extra_id_1> the"),
    ("summarize:  Café  {braces} ~ and 🙂\tcost $3.50!", ""),
]
DECODINGS = [
    {"max_new_tokens": 32},
    {"max_new_tokens": 16, "min_new_tokens": 12},
    {"max_new_tokens": 32, "num_beams": 4, "num_samples": 4},
    {"max_new_tokens": 16, "num_beams": 3, "length_penalty": 2.0, "early_stopping": True},
    {"max_new_tokens": 16, "num_beams": 2, "min_new_tokens": 5, "early_stopping": "never"},
]
ON_CPU = {"use_cpu": True, "bf16": False, "gradient_checkpointing": False, "report_to": "none"}
TINY = {
    "tiny_1_0": {"feed_forward_proj": "relu"},
    "tiny_1_1": {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False},
}


def record_pretrained(name):
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.T5ForConditionalGeneration.from_pretrained(name).eval()
    scores, decodes = [], [[] for _ in DECODINGS]
    for prompt, target in TEXTS:
        inputs = tokenizer(prompt, return_tensors="pt")
        labels = tokenizer(target, return_tensors="pt").input_ids
        with torch.no_grad():
            scores.append(-model(**inputs, labels=labels).loss.item() * labels.numel())
        for outputs, decoding in zip(decodes, DECODINGS, strict=True):
            settings = dict(decoding)
            count = settings.pop("num_samples", 1)
            tokens = model.generate(**inputs, num_return_sequences=count, **settings)
            # t5-small's tokenizer would otherwise edit the text: " ." becomes ".".
            texts = tokenizer.batch_decode(
                tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False
            )
            outputs.append([text.strip() for text in texts])
    return {"scores": scores, "decodes": decodes}


def random_rows(lengths, width):
    rows = torch.randint(3, 48, (len(lengths), width))
    return rows * (torch.arange(width) < torch.tensor(lengths)[:, None])


def record_tiny(folder, settings):
    """A random model in shards, with its logits, and TRL's hinge loss and its gradient."""
    torch.manual_seed(0)
    config = transformers.T5Config(
        vocab_size=48,
        d_model=8,
        d_kv=3,
        num_heads=2,
        d_ff=12,
        num_layers=2,
        num_decoder_layers=3,
        dropout_rate=0.0,
        decoder_start_token_id=0,
        **settings,
    )
    model = transformers.T5ForConditionalGeneration(config)
    if not settings.get("tie_word_embeddings", True):
        model.lm_head.weight = torch.nn.Parameter(torch.randn(48, 8) / 3)
    with torch.no_grad():
        for name, parameter in model.named_parameters():
            if "layer_norm" in name:  # At their initial 1, swapped norms would go unseen.
                parameter.uniform_(0.5, 1.5)
    model.save_pretrained(folder, max_shard_size="8KB")

    prompts = random_rows([150, 20, 70, 5], 150)
    chosen, rejected = random_rows([9, 2, 40, 6], 40), random_rows([8, 30, 12, 6], 40)
    batch = {
        "prompt_input_ids": prompts,
        "prompt_attention_mask": prompts > 0,
        "chosen_labels": chosen.masked_fill(chosen == 0, -100),
        "rejected_labels": rejected.masked_fill(rejected == 0, -100),
    }
    with tempfile.TemporaryDirectory() as scratch:
        settings = CPOConfig(scratch, loss_type="hinge", beta=1.0, cpo_alpha=0.0, **ON_CPU)
        trainer = CPOTrainer(model, settings, **unused_data())
        loss, _ = trainer.get_batch_loss_metrics(model, batch)
    loss.backward()
    logits = model(prompts, attention_mask=prompts > 0, labels=batch["chosen_labels"]).logits
    tensors = {"prompts": prompts, "chosen": chosen, "rejected": rejected}
    tensors |= {"logits": logits.detach(), "hinge": loss.detach()}
    tensors |= {f"gradient/{name}": one.grad for name, one in model.named_parameters()}
    safetensors.torch.save_file(tensors, folder / "expected.safetensors")
    (folder / "generation_config.json").unlink()


def record_dpo():
    """DPOTrainer's two losses on single pairs, with the log-probabilities that it had."""
    torch.manual_seed(0)
    config = transformers.GPT2Config(
        vocab_size=48, n_embd=8, n_layer=1, n_head=2, initializer_range=0.7
    )
    model, frozen = (transformers.GPT2LMHeadModel(config).eval() for _ in range(2))
    pairs = [torch.randint(3, 48, (2, 12)) for _ in range(8)]
    answers = (torch.arange(12) >= 4).long().expand(2, -1)

    def log_probs(one, tokens):
        each = one(tokens).logits[:, :-1].log_softmax(-1).gather(-1, tokens[:, 1:, None])[..., 0]
        return (each * answers[:, 1:]).sum(-1).tolist()

    record = {
        "beta": 0.3,
        "log_probs": [log_probs(model, pair) for pair in pairs],
        "frozen_log_probs": [log_probs(frozen, pair) for pair in pairs],
    }
    for loss in ("sigmoid", "hinge"):
        with tempfile.TemporaryDirectory() as scratch:
            settings = {"loss_type": [loss], "beta": record["beta"]}
            trainer = trl.DPOTrainer(
                model, frozen, trl.DPOConfig(scratch, **settings, **ON_CPU), **unused_data()
            )
            masks = {"attention_mask": torch.ones(2, 12).long(), "completion_mask": answers}
            record[loss] = [
                trainer.compute_loss(model, {"input_ids": pair} | masks).item() for pair in pairs
            ]
    return record


def record_netcal():
    """Its ACE is the unweighted mean gap, which with quantile bins is the MAD."""
    rng = np.random.default_rng(0)
    stated = rng.beta(2, 1, 400).round(6)
    correct = (rng.random(400) < 0.3 + 0.5 * stated).astype(int)
    return {
        "version": netcal.__version__,
        "confidence": stated.tolist(),
        "correct": correct.tolist(),
        "ece": {bins: float(ECE(bins).measure(stated, correct)) for bins in (1, 10, 15)},
        "mad": {
            bins: float(ACE(bins, equal_intervals=False).measure(stated, correct))
            for bins in (4, 20)
        },
        "temperature": float(TemperatureScaling().fit(stated, correct).weights.item()),
    }


def unused_data():
    """What TRL's trainers have to be given, though they are handed their batches here."""
    rows = [{"prompt": "a", "chosen": "b", "rejected": "c"}]
    return {
        "train_dataset": datasets.Dataset.from_list(rows),
        "processing_class": transformers.AutoTokenizer.from_pretrained("google-t5/t5-small"),
    }


def main(folder):
    for name, settings in TINY.items():
        record_tiny(folder / name, settings)
    record = {
        "versions": {one.__name__: one.__version__ for one in (torch, transformers, trl)},
        "texts": TEXTS,
        "dpo": record_dpo(),
        "decodings": DECODINGS,
        "models": {
            name: record_pretrained(name) for name in ("google-t5/t5-small", "google/flan-t5-small")
        },
    }
    (folder / "netcal.json").write_text(json.dumps(record_netcal()) + "\n")
    text = json.dumps(record, indent=1, ensure_ascii=False)
    (folder / "pretrained.json").write_text(text + "\n", encoding="utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
