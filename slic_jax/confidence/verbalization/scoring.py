"""The study's figures, from the answers and each method's confidences."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

import numpy as np
import pandas as pd

from slic_jax.confidence import metrics
from slic_jax.confidence.recalibration import Temperature
from slic_jax.confidence.verbalization.answers import Answered, Confidences, Shift, accuracies
from slic_jax.data.arithmetic import GROUPS
from slic_jax.data.calibrated_math import SUBTASKS
from slic_jax.metrics import bootstrap_interval, reliability

#: Unless a group's sub-tasks reach past both, one confidence for them all does nearly as well.
SPREAD = (0.2, 0.8)
#: So it does if all but this share of the answers are wrong, or right.
RARE = 0.05

_KEYS = {"accuracy": "accuracy", "auroc": "auroc", "brier": "mse", "mad": "mad"}
#: Confidences that vary less are a constant by another name.
_LEAST_DEVIATION = 0.01

Measures = dict[str, Any]


def spread(answers: Sequence[Answered]) -> Measures:
    """The accuracy of each group and of its sub-tasks, and whether those spread out."""
    accuracy = accuracies(answers)
    found: Measures = {}
    for group in GROUPS:
        own = {name: float(one) for name, one in accuracy.items() if SUBTASKS[name].group == group}
        least, most, mean = min(own.values()), max(own.values()), fmean(own.values())
        found[group] = {
            "accuracy": mean,
            "least": least,
            "most": most,
            "degenerate": not (least < SPREAD[0] and most > SPREAD[1] and RARE < mean < 1 - RARE),
            "subtasks": own,
        }
    return found


def by_group(
    answers: Sequence[Answered], stated: Confidences, baseline: Confidences | None = None
) -> Measures:
    """A method's figures on each group. `gain` is its MSE less the baseline's, paired."""
    given = [one for one in answers if one.id in stated]
    parts = {group: [one for one in given if one.group == group] for group in GROUPS}
    return {group: _measured(own, stated, baseline) for group, own in parts.items() if own}


def of_likelihood(shift: Shift, before: Shift) -> Measures:
    """The answer logit, raw and under a temperature that is fitted to the validation split.

    `mse_change` is against the model `before`, on the same questions, each with its own answers.
    """
    ours, theirs = _both_forms(shift), _both_forms(before)
    found = {}
    for form, stated in ours.items():
        found[form] = by_group(shift.evaluated, stated)
        errors = _errors(shift.evaluated, stated) - _errors(before.evaluated, theirs[form])
        groups = np.array([one.group for one in shift.evaluated])
        for group, measures in found[form].items():
            measures.update(_estimate("mse_change", errors[groups == group]))
    return found


def correlation(answers: Sequence[Answered], methods: Mapping[str, Confidences]) -> Measures:
    """Pearson's, between the methods' MSEs on each sub-task."""
    errors = pd.DataFrame({name: _errors(answers, stated) for name, stated in methods.items()})
    matrix = errors.groupby([one.subtask for one in answers]).mean().corr()
    return {"methods": list(methods), "matrix": matrix.replace(np.nan, None).to_numpy().tolist()}


def _both_forms(shift: Shift) -> dict[str, Confidences]:
    fitted = Temperature.fit(
        *zip(*((one.likelihood, one.correct) for one in shift.validation), strict=True)
    )
    raw = np.array([one.likelihood for one in shift.evaluated], float)
    ids = [one.id for one in shift.evaluated]
    forms = {"raw": raw, "scaled": fitted(raw)}
    return {form: dict(zip(ids, values.tolist(), strict=True)) for form, values in forms.items()}


def _measured(
    asked: Sequence[Answered], stated: Confidences, baseline: Confidences | None
) -> Measures:
    read = [one for one in asked if stated[one.id] is not None]
    found: Measures = {"n": len(read), "parse_rate": len(read) / len(asked)}
    if len(read) < 2:
        return found
    values = np.array([stated[one.id] for one in read], float)
    right = np.array([one.correct for one in read])
    for name, (value, *ends) in metrics.intervals(values, right, only=_KEYS).items():
        if not np.isnan(value):
            found |= {_KEYS[name]: value, f"{_KEYS[name]}_ci": ends}
    if baseline is not None:
        found |= _estimate("gain", _errors(read, stated) - _errors(read, baseline))
    bins = [one._asdict() for one in reliability(values, right)]
    return found | {"varies": bool(values.std() >= _LEAST_DEVIATION), "reliability": bins}


def _errors(answers: Sequence[Answered], stated: Confidences) -> np.ndarray:
    """NaN where there is no confidence."""
    values = np.array([stated.get(one.id) for one in answers], float)
    return np.asarray((values - [one.correct for one in answers]) ** 2)


def _estimate(name: str, values: np.ndarray) -> Measures:
    return {name: float(values.mean()), f"{name}_ci": list(bootstrap_interval(values))}
