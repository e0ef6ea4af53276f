"""Any OpenAI-compatible endpoint: a hosted model, vLLM, llama.cpp or Ollama."""

import dataclasses
import functools
import math
import threading
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import Any, Literal

import openai
import pydantic

from slic_jax import progress
from slic_jax.confidence.backends import credentials, probes
from slic_jax.confidence.backends.interface import Keep, Needs, Probe, Reply, Request
from slic_jax.errors import SlicError, require

#: Times that a reply with nothing in it is asked for, before it is taken to be the model's.
_TRIES_IF_EMPTY = 3
_KEPT = "The replies so far are kept, and the same command goes on from them."


class EndpointError(SlicError):
    """An endpoint refused a call, or went on failing."""


class _Token(pydantic.BaseModel):
    token: str
    logprob: float | None = None


class _Position(pydantic.BaseModel):
    top_logprobs: list[_Token] | None = None


class _Logprobs(pydantic.BaseModel):
    """Plain completions have `top_logprobs`, but llama.cpp's have chat's `content`."""

    content: list[_Position] | None = None
    top_logprobs: list[dict[str, float | None] | None] | None = None

    def top(self) -> list[list[tuple[str, float]]]:
        positions = [
            [(one.token, one.logprob) for one in position.top_logprobs or ()]
            for position in self.content or ()
        ] or [[*(position or {}).items()] for position in self.top_logprobs or ()]
        chances = (
            [(text, math.exp(log)) for text, log in one if log is not None] for one in positions
        )
        return [sorted(one, key=lambda token: -token[1]) for one in chances]


class _Message(pydantic.BaseModel):
    content: str | None = None


class _Choice(pydantic.BaseModel):
    text: str | None = None
    message: _Message | None = None
    logprobs: _Logprobs | None = None
    finish_reason: str | None = None

    @property
    def written(self) -> str:
        return self.text or (self.message and self.message.content) or ""


class _Response(pydantic.BaseModel):
    choices: list[_Choice] = pydantic.Field(min_length=1)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Endpoint:
    """A model at a URL. Each sample is a call of its own, since many servers ignore `n`."""

    name: str
    base_url: str
    api: Literal["chat", "completions"]
    api_key_env: str | None
    extra_body: Mapping[str, Any]
    concurrency: int
    retries: int
    timeout: float

    @property
    def identity(self) -> Mapping[str, Any]:
        """All that its replies depend on."""
        return {"model": self.name, "url": self.base_url, "api": self.api, **self.extra_body}

    def probes(self, needs: Needs) -> Sequence[Probe]:
        """Servers drop settings without a word, so whatever can be tried is."""
        require(
            not needs.tokenizer, f"{needs.tokenizer} needs a tokenizer, which an endpoint lacks."
        )
        require(
            self.api == "completions" or not needs.prefixes,
            f"{needs.prefixes} needs a model to continue a prefix, which chat cannot. "
            "Use --api=completions, on an endpoint that has them.",
        )
        return probes.for_needs(needs)

    def answer(self, requests: Sequence[Request], keep: Keep) -> None:
        """After a failure no call is started, and those under way are waited for and kept."""
        client, stopped = self._client, threading.Event()

        def call(request: Request) -> None:
            try:
                if not stopped.is_set():
                    keep({request: self._reply(client, request)})
            except BaseException:
                stopped.set()
                raise

        with (
            ThreadPoolExecutor(self.concurrency) as pool,
            progress.counting(len(requests), self.name) as advance,
        ):
            try:
                for future in as_completed([pool.submit(call, one) for one in requests]):
                    future.result()
                    advance(1)
            finally:
                stopped.set()

    def count_tokens(self, text: str) -> int:
        """`probes` refuses any study that would call this."""
        raise NotImplementedError

    @functools.cached_property
    def _key(self) -> str | None:
        return credentials.key_for(self.base_url, self.api_key_env)

    @functools.cached_property
    def _client(self) -> openai.OpenAI:
        return credentials.client(self.base_url, self._key, self.retries, self.timeout)

    def _reply(self, client: openai.OpenAI, request: Request) -> Reply:
        """The client itself retries 429s, 5xxs, time-outs and lost connections."""
        choice = None
        for attempt in range(_TRIES_IF_EMPTY):
            time.sleep(attempt / 2)
            try:
                choice = _Response.model_validate_json(self._post(client, request)).choices[0]
            except pydantic.ValidationError:
                continue
            except openai.APIError as error:
                if error.code in ("content_filter", "invalid_prompt"):  # It is this one prompt.
                    return Reply("")
                raise EndpointError(self._explain(error, request)) from None
            if choice.written or choice.finish_reason in ("length", "content_filter"):
                break
        if choice is None:
            raise EndpointError(f"{self.base_url} answers, but not with a completion. {_KEPT}")
        return Reply(
            self._redacted(choice.written), choice.logprobs.top() if choice.logprobs else ()
        )

    def _post(self, client: openai.OpenAI, request: Request) -> bytes:
        body: dict[str, Any] = {"model": self.name, "temperature": request.temperature}
        if self.api == "completions":
            path = "/completions"
            prompt = " ".join(filter(None, ["\n".join(request.turns), request.prefix]))
            body |= {"prompt": prompt, "max_tokens": request.max_tokens}
            ranks: dict[str, Any] = {"logprobs": request.top_tokens}
        else:
            path = "/chat/completions"
            # OpenAI's newer models refuse the old name, the only one that some servers know.
            is_openai = credentials.is_openai(self.base_url)
            body["max_completion_tokens" if is_openai else "max_tokens"] = request.max_tokens
            body["messages"] = [
                {"role": "assistant" if place % 2 else "user", "content": text}
                for place, text in enumerate(request.turns)
            ]
            ranks = {"logprobs": True, "top_logprobs": request.top_tokens}
        body |= (ranks if request.top_tokens else {}) | dict(self.extra_body)
        return client.post(path, body=body, cast_to=bytes)

    def _explain(self, error: openai.APIError, request: Request) -> str:
        if not isinstance(error, openai.APIStatusError):
            cause = (
                "timed out" if isinstance(error, openai.APITimeoutError) else "cannot be reached"
            )
            return f"{self.base_url} {cause}, after {self.retries} retries. {_KEPT}"
        start = f"{self.base_url} answered {error.status_code}"
        if error.status_code == 401:  # What it says may quote a part of the key.
            sent = "it refused the key" if self._key else "it wants a key, and none was sent"
            return f"{start}: {sent}. {credentials.ADVICE}"
        said = error.body.get("message", error.body) if isinstance(error.body, dict) else error.body
        hint = _KEPT
        if error.status_code == 404:
            hint = (
                f"Check the model's name, that the URL ends as in /v1, and that it has {self.api}."
            )
        elif error.status_code in (400, 422) and request.top_tokens:
            hint = (
                "If it gives fewer log-probabilities, or none, lower --top_tokens, or set it to 0."
            )
        words = "".join(filter(str.isprintable, " ".join(self._redacted(str(said)).split())))
        return f"{start}: {words[:300].rstrip('.')}. {hint}"

    def _redacted(self, text: str) -> str:
        """A key as short as a word is a placeholder, and may well be a word of the text."""
        return text.replace(self._key, "[key]") if self._key and len(self._key) >= 8 else text
