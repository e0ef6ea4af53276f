"""The tables of SLiC-HF (Zhao et al. 2023, arXiv 2305.10425) as reported, and their recipes."""

import dataclasses
from typing import NamedTuple


class Figures(NamedTuple):
    """A published row, under the names of `results.json`."""

    words: float
    rouge1: float | None
    rouge2: float | None
    rougeL: float | None  # noqa: N815
    ranker_win_rate: float


REFERENCE = Figures(27.11, None, None, None, 50.0)


class PaperRow(NamedTuple):
    """What a row is called, and what the paper found. Its recipe is `paper/NAME.gin`."""

    label: str
    figures: Figures


ROWS = {
    "sft": PaperRow("SFT", Figures(23.57, 35.1, 12.87, 26.81, 44.96)),
    "continued_positives": PaperRow(
        "Continued SFT, human positives", Figures(31.22, 33.02, 11.27, 24.57, 51.65)
    ),
    "continued_reward": PaperRow(
        "Continued SFT, best by reward", Figures(27.69, 35.31, 12.41, 26.21, 63.24)
    ),
    "continued_ranking": PaperRow(
        "Continued SFT, best by ranking", Figures(28.26, 35.39, 12.69, 26.56, 65.43)
    ),
    "direct": PaperRow("SLiC-HF direct", Figures(41.03, 33.76, 11.58, 24.72, 82.92)),
    "reward": PaperRow("SLiC-HF by reward", Figures(38.44, 33.87, 11.48, 24.81, 82.42)),
    "reward_best": PaperRow(
        "SLiC-HF by reward, y_ref best decode", Figures(38.58, 34.07, 11.59, 24.92, 83.52)
    ),
    "ranking": PaperRow("SLiC-HF by ranking", Figures(37.96, 34.49, 11.92, 25.35, 86.21)),
    "ranking_best": PaperRow(
        "SLiC-HF by ranking, y_ref best decode", Figures(37.5, 34.69, 12.03, 25.54, 85.51)
    ),
    "larger_sft": PaperRow("SFT, larger model", Figures(24.07, 36.45, 14.11, 28.38, 62.34)),
    "more_candidates": PaperRow(
        "SLiC-HF, more candidates", Figures(40.53, 34.14, 11.7, 25.11, 86.41)
    ),
    "larger_ranking": PaperRow("SLiC-HF, larger model", Figures(36.9, 35.83, 12.87, 26.63, 96.1)),
}


@dataclasses.dataclass(frozen=True)
class PaperTable:
    """Rows, and the contrasts among them that the table is there to show, as (better, worse)."""

    title: str
    rows: tuple[str, ...]
    ordering: tuple[tuple[str, str], ...]


TABLES = {
    "table1": PaperTable(
        "Table 1: ways to learn from the same feedback",
        tuple(ROWS)[:9],
        (
            ("continued_positives", "sft"),
            ("continued_reward", "continued_positives"),
            ("continued_ranking", "continued_reward"),
            ("direct", "continued_positives"),
            ("reward", "continued_reward"),
            ("ranking", "continued_ranking"),
            ("ranking", "sft"),
            ("ranking", "direct"),
            ("ranking", "reward"),
            ("reward_best", "reward"),
            ("ranking", "ranking_best"),
        ),
    ),
    "table4": PaperTable(
        "Table 4: model size and the number of candidates",
        ("sft", "larger_sft", "ranking", "more_candidates", "larger_ranking"),
        (
            ("larger_sft", "sft"),
            ("ranking", "larger_sft"),
            ("more_candidates", "ranking"),
            ("larger_ranking", "ranking"),
        ),
    ),
}

#: The paper's scale, in round numbers. Posts and comparisons are the release's.
SCALE = {
    "generator parameters": 770e6,
    "larger generator parameters": 11e9,
    "ranker parameters": 11e9,
    "posts for SFT": 117_000,
    "comparisons for the ranker": 64_000,
    "prompts for calibration": 117_000,
    "candidates": 8,
    "more candidates": 64,
    "test posts": 6_000,
    "prompt tokens": 512,
}
