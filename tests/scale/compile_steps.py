"""Compiles a recipe's steps for simulated devices, from shapes alone, for test_paper_scale.py.

Its arguments are a step, gin files and overrides. It prints XLA's and the plan's peak memory.
"""

import dataclasses
import json
import sys

import jax
import numpy as np

from slic_jax.cli.config import load_recipe
from slic_jax.data.batching import INPUTS, IS_CANDIDATE, PAIRS, SCORES, TARGETS
from slic_jax.models.calibration import CalibrationModel
from slic_jax.models.checkpoint import InitialModel
from slic_jax.models.generator import STREAM, GeneratorModel
from slic_jax.models.mapping import call_method
from slic_jax.models.ranker import RankingModel
from slic_jax.pipeline.plan import PlannedModel
from slic_jax.t5.config import T5Config
from slic_jax.training.step import TrainStep


def analyse(function, *arguments, static=()):
    """XLA's CPU compiler's memory analysis, after checking that the function lowers for a TPU."""
    exported = jax.export.export(function, platforms=["tpu"])(*static, *arguments)
    assert (exported.platforms, exported.nr_devices) == (("tpu",), jax.device_count())
    return function.lower(*static, *arguments).compile().memory_analysis()


def added(memory):
    return memory.temp_size_in_bytes + memory.output_size_in_bytes - memory.alias_size_in_bytes


def compile_step(recipe, step):
    role = "ranker" if step in ("ranker", "judge") else "generator"
    initial, partitioner = getattr(recipe, role), recipe.partitioners[role]
    config = dataclasses.replace(initial.architecture, dtype=initial.dtype)
    planned = PlannedModel(
        recipe, role, config, recipe.mesh_shape(role, config, jax.device_count())
    )
    network = planned.network
    parts = network, InitialModel(architecture=T5Config(vocab_size=640)).open(role, 0).vocabulary
    layout = partitioner.lay_out(network.param_shapes(), network.param_axes())

    def rows(load, *shape, dtype=np.int32):
        count = load.prompts * partitioner.batch_shards
        return jax.ShapeDtypeStruct((count, *shape), dtype, sharding=partitioner.batched)

    def training(model, settings, sequences):
        load = planned.training_load(settings, sequences)
        batch = {INPUTS: rows(load, load.length), TARGETS: rows(load, load.tokens)}
        if sequences > 1:
            batch[TARGETS] = rows(load, sequences, load.tokens)
            batch[PAIRS] = rows(load, sequences - 2, 2)
            batch[SCORES] = rows(load, sequences, dtype=np.float32)
            batch[IS_CANDIDATE] = rows(load, sequences)
        train_step = TrainStep(model, settings.make_optimizer(), layout, partitioner, seed=0)
        stream = jax.ShapeDtypeStruct((3,), np.uint32, sharding=partitioner.replicated)
        weight = jax.ShapeDtypeStruct((), np.float32, sharding=partitioner.replicated)
        accumulate = analyse(train_step.accumulate, layout, layout, batch, stream)
        update = analyse(train_step.update, train_step.layout, layout, weight)
        state = update.argument_size_in_bytes
        return planned.training(settings, sequences), state, [added(accumulate), added(update)]

    def inference(model, method, *decoding):
        load = planned.inference_load(*decoding)
        batch = {INPUTS: rows(load, load.length), STREAM: rows(load, 2, dtype=np.uint32)}
        memory = analyse(call_method, layout, batch, static=(model, method, decoding))
        return planned.inference(*decoding), memory.argument_size_in_bytes, [added(memory)]

    calibration = CalibrationModel(*parts, recipe.objective)
    sequences = 1 + recipe.sampling.num_samples
    steps = {
        "sft": lambda: training(GeneratorModel(*parts), recipe.sft_training, 1),
        "calibrate": lambda: training(calibration, recipe.calibration_training, sequences),
        "ranker": lambda: training(RankingModel(*parts), recipe.ranker_training, 1),
        "judge": lambda: inference(RankingModel(*parts), "log_odds"),
        "sample": lambda: inference(calibration, "predict_batch_with_aux", recipe.sampling),
        "beams": lambda: inference(calibration, "predict_batch_with_aux", recipe.decoding),
    }
    with partitioner.in_force():
        estimate, state, working = steps[step]()
    return {"plan": estimate.peak, "xla": state + max(working), "state": state, "working": working}


if __name__ == "__main__":
    step, *arguments = sys.argv[1:]
    files = [one for one in arguments if "=" not in one]
    overrides = ["MODEL_DIR=unused", *(one for one in arguments if "=" in one)]
    print(json.dumps(compile_step(load_recipe(files, overrides)[0], step)))
