"""The ECE in ten bins, of as many rows as the setup's batch. Each side checks its input."""

# ruff: noqa: PLC0415 (no environment has all three)

import numpy as np

from benchmarks.protocol import Setup, Side, Work


def _overconfident(setup: Setup) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    truth = rng.random(setup.batch)
    stated = truth**2 / (truth**2 + (1 - truth) ** 2)
    return stated.astype(setup.precision), (rng.random(setup.batch) < truth).astype(np.int64)


def _ours(setup: Setup) -> Work:
    from slic_jax import confidence

    columns = _overconfident(setup)
    return lambda _: [confidence.ece(*columns)]


def _netcal(setup: Setup) -> Work:
    from netcal.metrics import ECE

    columns = _overconfident(setup)
    return lambda _: [float(ECE(bins=10).measure(*columns))]


def _torchmetrics(setup: Setup) -> Work:
    import torch
    from torchmetrics.functional.classification import binary_calibration_error

    columns = [*map(torch.from_numpy, _overconfident(setup))]
    return lambda _: [float(binary_calibration_error(*columns, n_bins=10))]


OURS: Side = {"ece": _ours}
NETCAL: Side = {"ece": _netcal}
TORCHMETRICS: Side = {"ece": _torchmetrics}
