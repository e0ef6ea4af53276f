"""A few small calls that show whether an endpoint does what it is asked."""

from collections.abc import Sequence

from slic_jax.confidence.backends.interface import Needs, Probe, Reply, Request
from slic_jax.confidence.parsing import spoken

_OPEN_ENDED = ("Here is the first sentence of a strange story that nobody has told before:",)
_SAMPLES = 6


def for_needs(needs: Needs) -> list[Probe]:
    """The first is a lone call, so that a wrong key, URL or model costs no more than that."""
    first = Request(_OPEN_ENDED, needs.max_tokens, top_tokens=needs.top_tokens)
    probes = [Probe([first], _without_log_probabilities if needs.top_tokens else _without_text)]

    def never_varies(replies: Sequence[Reply]) -> str | None:
        if len({reply.text for reply in replies}) > 1:
            return None
        return (
            f"{_SAMPLES} samples at a temperature of {needs.temperature:g} were all the same, so "
            f"every sampled confidence would be 1. Switch on the server's sampling, or leave out "
            f"{needs.sampling}."
        )

    if needs.sampling:
        samples = [
            Request(_OPEN_ENDED, needs.max_tokens, temperature=needs.temperature, sample=index)
            for index in range(_SAMPLES)
        ]
        probes.append(Probe(samples, never_varies))
    if needs.prefixes:
        count = Request(("Q: How do you count to ten?\nA:",), needs.max_tokens, "One, two, three")
        probes.append(Probe([count], _starts_afresh))
    return probes


def _starts_afresh(replies: Sequence[Reply]) -> str | None:
    """Whatever follows a word starts with a space or a mark, and a reply in a chat does not."""
    if not replies[0].text[:1].isalnum():
        return None
    return "it does not continue a prefix. Its completions seem to go through a chat template."


def _without_text(replies: Sequence[Reply]) -> str | None:
    advice = "its reply to a first question was empty. If it reasons first, raise --max_tokens."
    return None if spoken(replies[0].text).strip() else advice


def _without_log_probabilities(replies: Sequence[Reply]) -> str | None:
    if any(replies[0].top):
        return None
    return "it gives no log-probabilities. With --top_tokens=0, accuracy alone is measured."
