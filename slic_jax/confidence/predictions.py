"""Reads a table of confidences, each with whether its answer was right."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from slic_jax.data.inputs import data_files
from slic_jax.data.sheets import column_key, read_sheet
from slic_jax.errors import InputError, require
from slic_jax.paths import AnyPath

_NUMBER = r"\+?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?"
_RIGHT = ("1", "1.0", "1,0", "true", "t", "yes", "y", "correct", "right")
_WRONG = ("0", "0.0", "0,0", "false", "f", "no", "n", "incorrect", "wrong")
_NO_GROUP = "(empty)"


class Predictions(NamedTuple):
    """The columns of such a table. `groups` is None if the rows are not grouped."""

    confidence: np.ndarray
    correct: np.ndarray
    groups: pd.Series | None


def read_predictions(
    path: AnyPath, confidence: str = "confidence", correct: str = "correct", by: Sequence[str] = ()
) -> Predictions:
    """The named columns. A confidence is from 0 to 1, or a percentage with its sign."""
    require(
        column_key(confidence) != column_key(correct),
        f"{confidence!r} cannot be both the confidence and the correctness.",
    )
    stated, right, groups = zip(
        *(_read(file, confidence, correct, by) for file, _ in data_files(path)), strict=True
    )
    return Predictions(
        np.concatenate(stated), np.concatenate(right), pd.concat(groups) if by else None
    )


def _read(path: AnyPath, confidence: str, correct: str, by: Sequence[str]) -> Predictions:
    sheet = read_sheet(path, [[name] for name in (confidence, correct, *by)])
    stated, right, *parts = (sheet[column_key(name)] for name in (confidence, correct, *by))

    values = _probabilities(stated)
    advice = "it should be from 0 to 1, or a percentage such as 85%"
    _require_all(path, stated, (values >= 0) & (values <= 1), advice)

    codes, spellings = _text(right).factorize()
    spellings = spellings.str.lower()
    known = spellings.isin(_RIGHT + _WRONG)[codes]
    _require_all(path, right, known, "it should be 1 or 0, true or false, or yes or no")

    names = [_text(part).replace("", _NO_GROUP) for part in parts]
    groups = names[0].str.cat(names[1:], sep=", ") if len(names) > 1 else next(iter(names), None)
    return Predictions(values, spellings.isin(_RIGHT)[codes], groups)


def _probabilities(cells: pd.Series) -> np.ndarray:
    """NaN for any cell that is not a number."""
    if isinstance(cells.dtype, np.dtype) and cells.dtype.kind == "f":
        return np.asarray(cells)
    text = _text(cells)
    digits = text.str.removesuffix("%").str.rstrip().str.replace(",", ".")
    numbers = digits.where(digits.str.fullmatch(_NUMBER), "nan").astype("float64[pyarrow]")
    values = numbers.to_numpy(float, na_value=np.nan, copy=True)
    percent = text.str.endswith("%").to_numpy(bool)
    values[percent] = np.round(values[percent] / 100, 14)  # So that 33.3% ties with 0.333.
    return np.asarray(values)


def _text(cells: pd.Series) -> pd.Series:
    return cells.astype("string[pyarrow]").fillna("").str.strip()


def _require_all(path: AnyPath, cells: pd.Series, usable: np.ndarray, advice: str) -> None:
    if not usable.all():
        first = _text(cells[~usable][:1])
        found = repr(first.iloc[0][:40]) if first.iloc[0] else "missing"
        count = np.count_nonzero(~usable)
        more = f" {count} rows have such a fault." if count > 1 else ""
        raise InputError(f"{path}, row {first.index[0]}: {cells.name} is {found}: {advice}.{more}")
