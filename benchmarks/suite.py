"""What is timed against what, at which size, and the ratio that is aimed at."""

from typing import NamedTuple


class Peer(NamedTuple):
    """A library. All but our own other ranker run in the peers' environment."""

    name: str
    side: str
    #: Those that it is compared in, each with ours.
    precisions: tuple[tuple[str, str], ...] = (("float32", "float32"), ("bfloat16", "bfloat16"))


TRL = Peer("TRL", "cpo:TRL")
LOOP = Peer("PyTorch loop", "pytorch:LOOP")
TRANSFORMERS = Peer("transformers", "pytorch:TRANSFORMERS")
CTRANSLATE2 = Peer("CTranslate2", "ct2:CTRANSLATE2", (("float32", "float32"),))
CTRANSLATE2_INT8 = Peer("CTranslate2 int8", "ct2:CTRANSLATE2", (("bfloat16", "int8"),))
PAPERS_RANKER = Peer("the paper's ranker", "ours:PAPERS_RANKER")
PEERS = (TRL, LOOP, TRANSFORMERS, CTRANSLATE2, CTRANSLATE2_INT8, PAPERS_RANKER)


class Rival(NamedTuple):
    """A peer at one work.

    Attributes:
        batch: What it takes at a time on a CPU, at TL;DR's lengths: the fastest of two or three
            sizes for T5 small on training posts.
        target: The ratio of its time to ours that is aimed at, in float32 and in bfloat16.
        short_batch: The same as `batch`, for short inputs.
    """

    peer: Peer
    batch: int
    target: tuple[float, float] | None
    short_batch: int = 16


class Contest(NamedTuple):
    """A work, on so many items. A step takes all of them as its batch."""

    work: str
    items: int
    rivals: tuple[Rival, ...]


#: The first is the one whose memory is compared, in processes that have done nothing else.
CONTESTS = (
    Contest("calibration_step", 16, (Rival(TRL, 2, (3, 3), 8), Rival(LOOP, 2, (2, 2), 8))),
    Contest("tournament_step", 4, (Rival(TRL, 2, (10, 10)),)),
    Contest("sft_step", 16, (Rival(TRANSFORMERS, 2, (2, 2)),)),
    Contest("ranker_step", 8, (Rival(TRANSFORMERS, 2, (2, 2)),)),
    Contest("samples", 16, (Rival(TRANSFORMERS, 4, (4, 4)), Rival(CTRANSLATE2, 2, (2, 2)))),
    Contest("free_samples", 16, (Rival(CTRANSLATE2, 4, None),)),
    Contest("beams", 16, (Rival(TRANSFORMERS, 8, (4, 4)), Rival(CTRANSLATE2, 8, (2, 2)))),
    Contest("match", 32, (Rival(TRANSFORMERS, 1, (2.5, 1.7)), Rival(CTRANSLATE2, 1, (1.3, 1.3)))),
    Contest("tournament", 16, (Rival(PAPERS_RANKER, 0, (2.5, 2.5)),)),
    Contest("sample_and_rank", 16, (Rival(CTRANSLATE2_INT8, 2, (2, 2)),)),
)
WORKS = tuple(contest.work for contest in CONTESTS)


class Scene(NamedTuple):
    """A model and a kind of input, with a factor on each contest's items."""

    model: str
    inputs: str
    scale: float
    works: tuple[str, ...] = WORKS


_SMALL = "google-t5/t5-small"
_MAIN_WORKS = ("calibration_step", "samples", "beams", "match")
SCENES = (
    Scene(_SMALL, "tldr", 1),
    Scene("google/flan-t5-base", "tldr", 1 / 4),
    Scene(_SMALL, "short", 1, _MAIN_WORKS),
    Scene(_SMALL, "long", 1 / 4, _MAIN_WORKS),
)
