"""A back end and its cache, as the studies use them."""

import dataclasses
from collections.abc import Mapping, Sequence

from slic_jax.confidence.backends.cache import ReplyCache
from slic_jax.confidence.backends.interface import Backend, Needs, Reply, Request
from slic_jax.errors import InputError


@dataclasses.dataclass
class LanguageModel:
    """Asks its back end once for each distinct request, ever.

    Attributes:
        dry_run: Only count. What is not cached gets a stand-in reply that leads to the most calls.
        calls: The requests that were not in the cache.
        cached: Those that were.
    """

    backend: Backend
    cache: ReplyCache = dataclasses.field(default_factory=ReplyCache)
    dry_run: bool = False
    calls: set[Request] = dataclasses.field(default_factory=set, repr=False)
    cached: set[Request] = dataclasses.field(default_factory=set, repr=False)

    def require(self, needs: Needs) -> None:
        """Refuses, before a study starts, a back end that lacks what it needs."""
        for requests, fault in self.backend.probes(needs):
            found, missing = self._look_up(requests)
            if missing and not self.dry_run:
                # Only a probe that passes is kept, so that a mended server is asked again.
                self.backend.answer(missing, found.update)
                if problem := fault([found[request] for request in requests]):
                    raise InputError(f"{self.backend.name}: {problem}")
                self.cache.write(self.backend.identity, found)

    def ask(self, requests: Sequence[Request]) -> list[Reply]:
        """The reply to each request, in order."""
        found, missing = self._look_up(requests)

        def keep(replies: Mapping[Request, Reply]) -> None:
            self.cache.write(self.backend.identity, replies)
            found.update(replies)

        if self.dry_run:
            found |= {request: _stand_in(request) for request in missing}
        elif missing:
            self.backend.answer(missing, keep)
        return [found[request] for request in requests]

    def _look_up(self, requests: Sequence[Request]) -> tuple[dict[Request, Reply], list[Request]]:
        distinct = dict.fromkeys(requests)
        found = self.cache.read(self.backend.identity, distinct)
        missing = [request for request in distinct if request not in found]
        self.cached |= found.keys() - self.calls
        self.calls.update(missing)
        return found, missing


def _stand_in(request: Request) -> Reply:
    """It can be parsed, and is unlike every other reply and every gold answer."""
    text = f"Guess: x{abs(hash(request))}\nProbability: 0.5, about even\nNote: false"
    digits = [(str(rank), 0.1) for rank in range(1, min(request.top_tokens + 1, 10))]
    return Reply(text, [digits] if digits else ())
