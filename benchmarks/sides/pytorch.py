"""transformers, and a hand-written loop on its model that encodes each prompt once.

Steps take fused AdamW, the Trainer's default, with no dropout, and in bfloat16 run under autocast
on float32 weights, as ours do. Inference in bfloat16 casts the whole model, which is faster.
"""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, cast

import torch
import transformers
from torch.nn import functional

from benchmarks import protocol
from benchmarks.protocol import Item, Setup, Side, Work, by_length, match_text

Tokens = list[list[int]]
_IGNORED = -100

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()


class Loaded:
    """A model with its tokenizer."""

    def __init__(self, setup: Setup, *, training: bool) -> None:
        self.setup = setup
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(setup.model)
        self.model = transformers.T5ForConditionalGeneration.from_pretrained(
            setup.model, dtype="float32" if training else setup.precision, dropout_rate=0.0
        ).to(setup.device)

    def encode(self, texts: Iterable[str]) -> Tokens:
        """With EOS, and unpadded."""
        tokens: Tokens = self.tokenizer(list(texts)).input_ids
        return tokens

    def pad(self, tokens: Iterable[list[int]], value: int = 0) -> torch.Tensor:
        """To the longest."""
        rows = [torch.tensor(row) for row in tokens]
        padded = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=value)
        return padded.to(self.setup.device)

    def batches(self, texts: Iterable[str]) -> Iterator[tuple[list[int], dict[str, torch.Tensor]]]:
        """The encoder's inputs, with those of like length together, and their places."""
        tokens = self.encode(texts)
        for places in by_length(tokens, self.setup.batch):
            padded = self.pad(tokens[place] for place in places)
            yield places, {"input_ids": padded, "attention_mask": padded > 0}

    def stepping(self, losses: Callable[[Sequence[Item]], Iterator[torch.Tensor]]) -> Work:
        """An optimiser's step on the sum of the micro-batches' losses."""
        optimizer = torch.optim.AdamW(self.model.parameters(), protocol.LEARNING_RATE, fused=True)
        lower = self.setup.precision == "bfloat16"

        def step(items: Sequence[Item]) -> list[float]:
            total = torch.zeros((), device=self.setup.device)
            # One context keeps the cast weights for all micro-batches.
            with torch.autocast(self.setup.device, torch.bfloat16, enabled=lower):
                for loss in losses(items):
                    with torch.autocast(self.setup.device, enabled=False):
                        loss.backward()
                    total += loss.detach()
            optimizer.step()
            optimizer.zero_grad()
            return [total.item()]

        return step


def _sft_step(setup: Setup) -> Work:
    loaded = Loaded(setup, training=True)

    def losses(items: Sequence[Item]) -> Iterator[torch.Tensor]:
        targets = loaded.encode(item.reference for item in items)
        for places, inputs in loaded.batches(item.prompt for item in items):
            labels = loaded.pad((targets[place] for place in places), _IGNORED)
            share = (labels != _IGNORED).sum() / sum(map(len, targets))
            yield share * loaded.model(**inputs, labels=labels, use_cache=False).loss

    return loaded.stepping(losses)


def _log_odds(loaded: Loaded, inputs: dict[str, torch.Tensor]) -> torch.Tensor:
    start = torch.zeros_like(inputs["input_ids"][:, :1])
    logits = loaded.model(**inputs, decoder_input_ids=start, use_cache=False).logits[:, 0].float()
    (first, _), (second, _) = loaded.encode("AB")
    return logits[:, first] - logits[:, second]


def _ranker_step(setup: Setup) -> Work:
    loaded = Loaded(setup, training=True)

    def losses(items: Sequence[Item]) -> Iterator[torch.Tensor]:
        texts = [
            match_text(item.prompt, item.candidates[first], item.candidates[1 - first])
            for item in items
            for first in (0, 1)
        ]
        for places, inputs in loaded.batches(texts):
            signs = torch.tensor([1 - 2 * (place % 2) for place in places], device=setup.device)
            yield -functional.logsigmoid(signs * _log_odds(loaded, inputs)).sum() / len(texts)

    return loaded.stepping(losses)


def _calibration_step(setup: Setup) -> Work:
    loaded = Loaded(setup, training=True)

    def losses(items: Sequence[Item]) -> Iterator[torch.Tensor]:
        targets = [loaded.encode([item.reference, *item.candidates[:2]]) for item in items]
        for places, inputs in loaded.batches(item.prompt for item in items):
            encoded = loaded.model.encoder(**inputs).last_hidden_state
            labels = loaded.pad((row for place in places for row in targets[place]), _IGNORED)
            logits = loaded.model(
                encoder_outputs=(encoded.repeat_interleave(3, dim=0),),
                attention_mask=inputs["attention_mask"].repeat_interleave(3, dim=0),
                decoder_input_ids=loaded.model.prepare_decoder_input_ids_from_labels(labels),
                use_cache=False,
            ).logits
            each = functional.cross_entropy(
                logits.flatten(0, 1), labels.flatten(), reduction="none"
            )
            reference, chosen, rejected = -each.view(len(places), 3, -1).sum(-1).T
            hinge = torch.relu(protocol.MARGIN - chosen + rejected)
            yield (hinge - protocol.REGULARIZER_WEIGHT * reference).sum() / len(items)

    return loaded.stepping(losses)


def _without_gradients(work: Work) -> Work:
    return cast("Work", torch.inference_mode()(work))


def _decoding(setup: Setup, **settings: Any) -> Work:
    loaded = Loaded(setup, training=False)
    length = dict.fromkeys(("min_new_tokens", "max_new_tokens"), protocol.FIXED_TOKENS)
    width = settings.get("num_return_sequences", 1)

    def decode(items: Sequence[Item]) -> list[str]:
        texts: dict[int, str] = {}
        for places, inputs in loaded.batches(item.prompt for item in items):
            tokens = loaded.model.generate(**inputs, **length, **settings)
            decoded = loaded.tokenizer.batch_decode(
                tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False
            )
            texts |= dict(zip(places, decoded[::width], strict=True))
        return [texts[place].strip() for place in sorted(texts)]

    return _without_gradients(decode)


def _matches(setup: Setup) -> Work:
    loaded = Loaded(setup, training=False)

    def judge(items: Sequence[Item]) -> list[float]:
        found: dict[int, float] = {}
        texts = (match_text(item.prompt, *item.candidates[:2]) for item in items)
        for places, inputs in loaded.batches(texts):
            found |= dict(zip(places, _log_odds(loaded, inputs).sigmoid().tolist(), strict=True))
        return [found[place] for place in sorted(found)]

    return _without_gradients(judge)


TRANSFORMERS: Side = {
    "sft_step": _sft_step,
    "ranker_step": _ranker_step,
    "samples": functools.partial(
        _decoding,
        do_sample=True,
        temperature=protocol.TEMPERATURE,
        top_k=protocol.TOP_K,
        num_return_sequences=protocol.CANDIDATES,
    ),
    "beams": functools.partial(_decoding, num_beams=protocol.BEAMS),
    "match": _matches,
}
LOOP: Side = {"calibration_step": _calibration_step}
