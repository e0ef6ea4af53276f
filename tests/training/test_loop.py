import dataclasses
import logging
import time
from unittest import mock

import jax
import numpy as np
import optax
import orbax.checkpoint as ocp
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from slic_jax import preemption
from slic_jax.data.features import Budget, Featurizer
from slic_jax.data.synthetic import Synthetic
from slic_jax.errors import DivergedError, Preempted
from slic_jax.models.generator import GeneratorModel
from slic_jax.partitioning import Partitioner
from slic_jax.training import step as step_module
from slic_jax.training.loop import Validation, train
from slic_jax.training.settings import Training


@pytest.fixture
def fit(tiny, tmp_path):
    """Trains with dropout in a named folder. By default, later validations are better."""
    initial = tiny.computed_in("float32", dropout_rate=0.1)
    posts = Synthetic(train_posts=10).posts()["train"]
    examples = Featurizer(tiny.vocabulary, Budget(summary=16)).sft(posts)

    def run(name, *, scores=None, mesh=None, relatives=(), **settings):
        def measure(params):
            moved = -float(np.abs(np.asarray(params["encoder"]["encoder_norm"]["scale"]) - 1).sum())
            return {"score": moved if scores is None else scores.pop(0)}

        defaults = {"learning_rate": 0.03, "batch_size": 4, "steps": 6, "checkpoint_every": 2}
        return train(
            tmp_path / name,
            model=GeneratorModel(initial.network, initial.vocabulary),
            initial=initial,
            examples=examples,
            validation=Validation(measure, "score", min),
            training=Training(**defaults | settings),
            seed=0,
            partitioner=Partitioner(**mesh or {}),
            relatives=[tmp_path / relative for relative in relatives],
        )

    return run


@pytest.fixture
def steps_taken(monkeypatch, caplog):
    """The numbers of the steps taken. One that is put in `.stop_at` is interrupted, once."""

    class Taken(list):
        stop_at = None

    taken, call = Taken(), step_module.TrainStep.__call__

    def watched(self, state, micro_batches, step):
        if step == taken.stop_at:
            taken.stop_at = None
            raise KeyboardInterrupt
        taken.append(step)
        return call(self, state, micro_batches, step)

    monkeypatch.setattr(step_module.TrainStep, "__call__", watched)
    monkeypatch.setattr(logging.getLogger("slic_jax"), "propagate", True)
    caplog.set_level(logging.INFO, "slic_jax")
    return taken


def assert_identical(one, other):
    jax.tree.map(np.testing.assert_array_equal, one[0], other[0])
    assert one[1] == other[1]


def saved_steps(folder):
    return sorted(path.name for path in (folder / "checkpoints").iterdir() if path.is_dir())


def test_a_resumed_training_equals_an_unbroken_one(fit, steps_taken, caplog, tmp_path):
    unbroken = fit("unbroken", validate_every=2)
    steps_taken.clear()
    steps_taken.stop_at = 6
    with pytest.raises(KeyboardInterrupt):
        fit("broken", validate_every=2)
    (tmp_path / "broken/checkpoints/6.orbax-checkpoint-tmp").mkdir()  # A save that was cut short.

    assert_identical(fit("broken", validate_every=2), unbroken)
    assert steps_taken == [1, 2, 3, 4, 5, 5, 6]
    assert "resuming from step 4 of 6" in caplog.text
    events = EventAccumulator(str(tmp_path / "unbroken/tensorboard")).Reload()
    assert [event.step for event in events.Scalars("train/loss")] == [1, 2, 3, 4, 5, 6]
    assert [event.step for event in events.Scalars("validation/score")] == [2, 4, 6]


@pytest.mark.parametrize("during", ["a step", "validation"])
def test_a_stop_saves_the_very_step_and_loses_no_validation(fit, steps_taken, monkeypatch, during):
    settings = {"validate_every": 3, "checkpoint_every": 100}
    unbroken = fit("unbroken", **settings)
    steps_taken.clear()
    with monkeypatch.context() as patch, pytest.raises(Preempted):  # noqa: PT012
        if during == "validation":
            patch.setattr(Validation, "extend", mock.Mock(side_effect=Preempted))
        else:
            stops = mock.Mock(side_effect=[None, None, Preempted])
            patch.setattr(preemption, "stop_if_asked", stops)
        fit("broken", **settings)
    assert_identical(fit("broken", **settings), unbroken)
    assert steps_taken == [1, 2, 3, 4, 5, 6]


def test_scanned_layers_train_to_the_same_weights_under_adafactor_and_dropout(fit):
    scanned, _ = fit("scanned", mesh={"scan_layers": True, "remat": True})
    jax.tree.map(lambda *x: np.testing.assert_allclose(*x, atol=1e-4), scanned, fit("plain")[0])


def test_a_checkpoint_restores_onto_another_mesh(fit):
    saved, _ = fit("run", steps=2)
    restored, _ = fit("run", steps=2, mesh={"model": 2})
    assert not restored["token_embedder"]["embedding"].sharding.is_fully_replicated
    jax.tree.map(np.testing.assert_array_equal, saved, restored)


def test_the_best_step_is_kept(fit, tmp_path):
    params, history = fit("long", steps=7, validate_every=2, scores=[3.0, 1.0, 1.0, 2.0])
    assert history.best_step == 4
    assert [one["step"] for one in history.validations] == [2, 4, 6, 7]
    assert saved_steps(tmp_path / "long") == ["4", "7"]
    jax.tree.map(np.testing.assert_array_equal, params, fit("short", steps=4)[0])


def test_a_longer_training_starts_from_the_shorter_one(fit, steps_taken, tmp_path):
    settings = {"validate_every": 2, "warmup_steps": 4}
    fresh = fit("fresh", scores=[1.0, 2.0, 3.0], **settings)
    fit("short", steps=3, scores=[1.0, 0.0], **settings)
    fit("too long", steps=7, **settings)
    steps_taken.clear()
    continued = fit("long", scores=[2.0, 3.0], relatives=["short", "too long"], **settings)

    assert steps_taken == [4, 5, 6]
    assert_identical(continued, fresh)
    assert saved_steps(tmp_path / "short") == ["2", "3"]


@dataclasses.dataclass(frozen=True)
class RuinsStep3:
    def __call__(self, schedule):
        return optax.sgd(lambda count: jax.numpy.where(count == 2, np.inf, schedule(count)))


@pytest.mark.parametrize("period", [1, 2])
def test_divergence_stops_training_and_keeps_the_last_good_checkpoint(fit, tmp_path, period):
    with pytest.raises(DivergedError, match="at step 3"):
        fit("run", optimizer=RuinsStep3(), checkpoint_every=period)
    assert saved_steps(tmp_path / "run") == ["2"]


def test_a_failed_background_save_stops_training(fit, steps_taken, monkeypatch):
    def fail(*_):
        raise OSError("No space left on device")

    take_step = step_module.TrainStep.__call__

    def slow_step(*arguments):
        time.sleep(0.05)  # So that the test does not race the saving thread.
        return take_step(*arguments)

    monkeypatch.setattr(ocp.PyTreeCheckpointHandler, "finalize", fail)
    monkeypatch.setattr(step_module.TrainStep, "__call__", slow_step)
    with pytest.raises(OSError, match="No space left"):
        fit("run", steps=200, checkpoint_every=100)
    assert len(steps_taken) < 200


def test_a_last_save_that_fails_late_is_waited_for(fit, monkeypatch):
    def fail(*_):
        time.sleep(0.3)
        raise OSError("No space left on device")

    monkeypatch.setattr(ocp.PyTreeCheckpointHandler, "finalize", fail)
    with pytest.raises(OSError, match="No space left"):
        fit("run", steps=2, checkpoint_every=100)


def test_the_step_on_which_the_hosts_agree_to_stop_is_saved(fit, monkeypatch, tmp_path):
    agreed = mock.Mock(side_effect=[False, False, True])
    monkeypatch.setattr(preemption.multihost_utils, "reached_preemption_sync_point", agreed)
    with pytest.raises(Preempted):
        fit("run", checkpoint_every=100)
    assert saved_steps(tmp_path / "run") == ["2"]
