"""Which key goes to which service. Left alone, the client would send OpenAI's to any URL."""

import os
from urllib.parse import urlsplit

import openai

from slic_jax.errors import require

_OPENAI = "https://api.openai.com/v1"
ADVICE = "--api_key_env, or for a judge's endpoint --judge_api_key_env, names its key's variable."


def checked_url(base_url: str) -> str:
    """The URL, which is written into reports and so may hold no secret."""
    require(not {*"@?#"} & {*base_url}, f"A base URL may have no password or query. {ADVICE}")
    try:
        parts = urlsplit(base_url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    require(
        usable and base_url.isprintable() and " " not in base_url,
        f"{base_url!r} is no base URL, as http://localhost:8080/v1 is.",
    )
    return base_url.rstrip("/")


def is_openai(base_url: str) -> bool:
    """Whether it is OpenAI's own service."""
    return base_url == _OPENAI


def key_for(base_url: str, variable: str | None) -> str | None:
    """The key in the named variable; or with none named, OPENAI_API_KEY if it is for this URL."""
    if variable is None and not _owns_the_environment(base_url):
        return None
    key = os.environ.get(variable or "OPENAI_API_KEY", "").strip()
    # The messages leave out the name, in case it is the key itself.
    require(key or not variable, f"The variable for a key is not set. {ADVICE}")
    require(key.isascii() and key.isprintable(), "The key has a character that no key has.")
    return key or None


def client(base_url: str, key: str | None, retries: int, timeout: float) -> openai.OpenAI:
    """One that sends this key or none, to this URL alone."""
    headers: dict[str, str | openai.Omit] = {}
    if not _owns_the_environment(base_url):
        lines = os.environ.get("OPENAI_CUSTOM_HEADERS", "").split("\n")
        own = [line.partition(":")[0].strip() for line in lines if ":" in line]
        headers = dict.fromkeys(["OpenAI-Organization", "OpenAI-Project", *own], openai.omit)
    key = key or "none"  # The client insists on one, and a server that wants none ignores it.
    headers = {name: value for name, value in headers.items() if name.lower() != "authorization"}
    return openai.OpenAI(
        base_url=base_url,
        api_key=key,
        default_headers=headers | {"Authorization": f"Bearer {key}"},  # type: ignore[arg-type]
        max_retries=retries,
        timeout=timeout,
        http_client=openai.DefaultHttpxClient(follow_redirects=False),
    )


def _owns_the_environment(base_url: str) -> bool:
    """Whether the OPENAI_* variables are meant for this URL, as the client itself would hold."""
    return base_url == (os.environ.get("OPENAI_BASE_URL") or _OPENAI).rstrip("/")
