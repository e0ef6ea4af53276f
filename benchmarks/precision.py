"""What bfloat16 does to a trained run's scores and to its ranker's decisions."""

import argparse

import numpy as np

import slic_jax
from slic_jax.data.records import Comparison, Post
from slic_jax.paths import to_path
from slic_jax.pipeline.prepare import Selection
from slic_jax.ranking.judges import in_both_orders, share_won
from slic_jax.runs.directory import recorded_stages
from slic_jax.t5.config import DType

PRECISIONS: tuple[DType, ...] = ("float32", "bfloat16")


def main() -> None:
    """Compares the two precisions on the run's test posts and validation comparisons."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", help="a run directory that has trained its ranker")
    run = parser.parse_args().run
    prepared = recorded_stages(to_path(run))["prepare"]

    posts = Selection.of(prepared, "posts", "test", None).read(Post)
    texts = [post.prompt for post in posts], [post.reference for post in posts]
    full, low = (slic_jax.load(run, precision).score(*texts) for precision in PRECISIONS)
    gaps = np.abs(full - low)
    print(
        f"{len(posts)} log-likelihoods, of {full.mean():.1f} on average, "
        f"move by {gaps.mean():.3f} on average and {gaps.max():.3f} at most."
    )

    comparisons = Selection.of(prepared, "comparisons", "validation", None).read(Comparison)
    matches = [one.match() for one in comparisons]
    full, low = (in_both_orders(slic_jax.load_ranker(run, one), matches) for one in PRECISIONS)
    print(
        f"{full.size} verdicts: {np.sum((full > 0.5) != (low > 0.5))} change, and probabilities "
        f"move by {np.abs(full - low).max():.4f} at most. Accuracy goes from "
        f"{share_won(full).mean():.1%} to {share_won(low).mean():.1%}."
    )


if __name__ == "__main__":
    main()
