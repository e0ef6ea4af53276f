"""The stage by which summaries that were made elsewhere join a run's comparison."""

from slic_jax.data import inputs, layouts
from slic_jax.data.records import Candidates, Post
from slic_jax.errors import require
from slic_jax.files import Row
from slic_jax.paths import AnyPath
from slic_jax.pipeline.prepare import Selection
from slic_jax.progress import describe, logger
from slic_jax.runs.directory import Folder
from slic_jax.runs.shards import write_shards


def import_outputs(folder: Folder, *, file: AnyPath, posts: Selection, **_resources: object) -> Row:
    """Finds each row's test post by its prompt, or with none by its id, and writes a decode."""
    test_posts = posts.read(Post)
    prompts = {one.prompt for one in test_posts}
    prompt_of = {one.id: one.prompt for one in test_posts}
    summary_of: dict[str, str] = {}

    def take(row: Row) -> None:
        name, prompt, summary = layouts.parse_output(row)
        if (found := prompt or prompt_of.get(name, "")) in prompts:
            is_alone = summary_of.setdefault(found, summary) == summary
            require(is_alone, "an earlier row has another summary of this post")

    rows = sum(1 for _ in inputs.read(file, take, keys=("id", *inputs.PROMPT_COLUMNS)))
    require(summary_of, f"{file}: none of its {rows} rows has the prompt or id of a test post.")
    decodes = [
        Candidates(**vars(post), candidates=(summary_of[post.prompt],), ended=(True,))
        for post in test_posts
        if post.prompt in summary_of
    ]
    write_shards(folder.path, "decodes", decodes, list)
    summary: Row = {"rows": rows, "test posts": len(test_posts), "with a summary": len(decodes)}
    logger.info("  %s", describe(summary))
    return summary
