"""Where a study's replies come from."""

import dataclasses
from pathlib import Path
from typing import Annotated, Any, Literal

import pydantic

from slic_jax.confidence.backends.cache import ReplyCache
from slic_jax.confidence.backends.interface import Backend
from slic_jax.confidence.backends.model import LanguageModel
from slic_jax.errors import require
from slic_jax.settings import Natural, Positive, Seed, Settings, Text

DEFAULT_MODEL = "google/flan-t5-small"


@dataclasses.dataclass(frozen=True, kw_only=True)
class Source(Settings):
    """A T5 that `slic_jax.load` takes; or, with a `base_url`, a model of an endpoint.

    Attributes:
        dtype: That of a T5's products.
        seed: That of a T5's samples.
        api_key_env: The variable that holds the endpoint's key. OPENAI_API_KEY goes unasked only
            to OPENAI_BASE_URL, or if that is not set, to OpenAI.
        extra_body: More fields for each call, such as a server's own settings for sampling.
        concurrency: The most calls that are under way at once.
        timeout: Seconds, for each try of a call.
    """

    model: Text = DEFAULT_MODEL
    dtype: Literal["float32", "bfloat16"] = "float32"
    seed: Seed = 0
    base_url: str | None = dataclasses.field(default=None, repr=False)
    api: Literal["chat", "completions"] = "chat"
    api_key_env: str | None = dataclasses.field(default=None, repr=False)
    extra_body: dict[str, Any] = dataclasses.field(default_factory=dict, repr=False)
    concurrency: Annotated[int, pydantic.Field(gt=0, le=512)] = 8
    retries: Natural = 6
    timeout: Positive = 120.0

    def open(self, cache: str | Path | None = None, *, dry_run: bool = False) -> LanguageModel:
        """The model, with its replies kept in the file `cache`, or else only in memory."""
        backend, path = self.backend(), None if cache is None else Path(cache).expanduser()
        return LanguageModel(backend, ReplyCache(path), dry_run)

    def backend(self) -> Backend:
        """The model, with no cache."""
        # Each imports what the other has no use for: JAX, or the client.
        if self.base_url is None:
            require(
                not (self.api_key_env or self.extra_body),
                "A key and an extra body are for an endpoint: give its --base_url.",
            )
            from slic_jax.confidence.backends.t5 import T5Backend  # noqa: PLC0415

            return T5Backend.open(self.model, self.dtype, self.seed)

        from slic_jax.confidence.backends import credentials, endpoint  # noqa: PLC0415

        return endpoint.Endpoint(
            name=self.model,
            base_url=credentials.checked_url(self.base_url),
            api=self.api,
            api_key_env=self.api_key_env,
            extra_body=self.extra_body,
            concurrency=self.concurrency,
            retries=self.retries,
            timeout=self.timeout,
        )
