"""Prints transformers' scores under the model in a folder. It imports nothing of slic_jax."""

import json
import sys

import torch
import transformers

if __name__ == "__main__":
    folder, texts = sys.argv[1:]
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model, report = transformers.AutoModelForSeq2SeqLM.from_pretrained(
        folder, output_loading_info=True
    )
    assert not any(report.values()), report
    scores = []
    for prompt, target in zip(*json.loads(texts), strict=True):
        labels = tokenizer(target, return_tensors="pt").input_ids
        with torch.no_grad():
            loss = model(**tokenizer(prompt, return_tensors="pt"), labels=labels).loss
        scores.append(-loss.item() * labels.numel())
    print(json.dumps(scores))
