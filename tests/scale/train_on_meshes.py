"""Trains, decodes and judges on the devices that this process has, for test_meshes.py.

Its argument is JSON: a list of [folder, steps, Partitioner settings].
"""

import json
import pickle
import sys
from pathlib import Path

import jax

from slic_jax.data.features import Budget, Featurizer
from slic_jax.data.records import Match, RankedCandidates
from slic_jax.data.synthetic import Synthetic
from slic_jax.models.calibration import CalibrationModel, SlicObjective
from slic_jax.models.checkpoint import InitialModel
from slic_jax.models.generator import GeneratorModel
from slic_jax.models.inference import Generator
from slic_jax.models.judges import Ranker
from slic_jax.models.ranker import RankingModel
from slic_jax.partitioning import Partitioner
from slic_jax.t5.config import T5Config
from slic_jax.training.loop import Validation, train
from slic_jax.training.settings import Training

CONFIG = T5Config(
    vocab_size=640,
    emb_dim=16,
    num_heads=8,
    head_dim=4,
    mlp_dim=32,
    num_encoder_layers=2,
    num_decoder_layers=2,
)
# Neither these 11 rows nor the batches of 6 divide any of the meshes that share out rows.
COMPARISONS = Synthetic(train_comparisons=11).comparisons()["train"]


def work(folder, steps, partitioner):
    initial = InitialModel(architecture=CONFIG).open("generator", seed=0)
    parts = initial.network_on(partitioner), initial.vocabulary
    featurizer = Featurizer(initial.vocabulary, Budget(prompt=64, summary=8))
    tournaments = [
        RankedCandidates(
            id=one.id,
            prompt=one.prompt,
            reference="Tom has a dog.",
            candidates=(one.chosen, one.rejected, "Nothing."),
            ended=(True, True, False),
            pairs=((0, 1), (0, 2)),
            best_decode=0,
            scores=(1.0, 0.5, 0.0),
        )
        for one in COMPARISONS
    ]

    def fit(name, model, examples):
        params, _ = train(
            folder / name,
            model=model,
            initial=initial,
            examples=examples,
            validation=Validation(lambda _: {"score": 0.0}, "score", max),
            training=Training(learning_rate=0.01, batch_size=6, steps=steps, micro_batch_size=8),
            seed=0,
            partitioner=partitioner,
        )
        return params

    calibration = CalibrationModel(*parts, SlicObjective())
    generator = fit("calibrate", calibration, featurizer.calibration(tournaments))
    ranker = fit("ranker", RankingModel(*parts), featurizer.ranking(COMPARISONS))
    prompts = [one.prompt for one in COMPARISONS]
    matches = [Match(one.prompt, one.chosen, one.rejected) for one in COMPARISONS]
    decoder = Generator(GeneratorModel(*parts), generator, partitioner, 64)
    kernel = generator["decoder"]["logits_dense"]["kernel"]
    return {
        "weights": jax.device_get([generator, ranker]),
        "parts": kernel.size // kernel.addressable_shards[0].data.size,
        "decodes": decoder.generate(prompts, max_new_tokens=8),
        "verdicts": Ranker(RankingModel(*parts), ranker, partitioner, featurizer)(matches),
    }


if __name__ == "__main__":
    for name, steps, settings in json.loads(sys.argv[1]):
        outcome = work(Path(name).resolve(), steps, Partitioner(**settings))
        Path(name, "outcome.pickle").write_bytes(pickle.dumps(outcome))
