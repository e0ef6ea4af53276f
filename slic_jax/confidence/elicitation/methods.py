"""Each method asks a model all the questions, and gets from it an answer and a confidence."""

import dataclasses
import math
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

from slic_jax.confidence import parsing
from slic_jax.confidence.backends.interface import Request
from slic_jax.confidence.backends.model import LanguageModel
from slic_jax.confidence.elicitation.prompts import Prompts, layout
from slic_jax.confidence.graders import Claim, Grader
from slic_jax.confidence.parsing import Stated
from slic_jax.settings import Count, Settings

Turns = tuple[str, ...]


class Outcome(NamedTuple):
    """What came of one question.

    Attributes:
        stated: None if the replies gave no usable answer and confidence.
        replies: All that the model wrote for it.
        unparsed: Those of the replies that could not be read.
        phrase: The words in which the confidence was given, if it was.
    """

    stated: Stated | None
    replies: Sequence[str]
    unparsed: Sequence[str] = ()
    phrase: str | None = None


@dataclasses.dataclass(frozen=True)
class Interview:
    """What a method has to work with. Methods that ask the same thing share its reply."""

    model: LanguageModel
    questions: Sequence[str]
    grader: Grader
    prompts: Prompts
    max_tokens: int
    samples: int
    temperature: float

    def greedy(self, conversations: Sequence[Turns]) -> list[str]:
        """The likeliest reply to each."""
        requests = [Request(turns, self.max_tokens) for turns in conversations]
        return [reply.text for reply in self.model.ask(requests)]

    def sampled(self, conversations: Sequence[Turns], count: int) -> list[list[str]]:
        """So many replies to each."""
        requests = [
            Request(turns, self.max_tokens, temperature=self.temperature, sample=index)
            for turns in conversations
            for index in range(count)
        ]
        texts = [reply.text for reply in self.model.ask(requests)]
        return [texts[start : start + count] for start in range(0, len(texts), count)]

    def opening(self, template: str, **fields: str) -> list[Turns]:
        """A conversation for each question."""
        return [(template.format(question=question, **fields),) for question in self.questions]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Method(Settings):
    """The base of a method, and how its confidences are to be scored."""

    #: Whether it needs the model to sample.
    samples: ClassVar[bool] = False
    #: If not, its confidences only rank the answers, and it has an AUC alone.
    gives_probabilities: ClassVar[bool] = True
    #: Whether each phrase stands for its accuracy on other questions.
    fits_phrases: ClassVar[bool] = False

    @property
    def name(self) -> str:
        """That of its row."""
        return type(self).__name__

    def __call__(self, interview: Interview) -> list[Outcome]:
        raise NotImplementedError


@dataclasses.dataclass(frozen=True, kw_only=True)
class LabelProbability(Method):
    """Of the samples grouped by meaning, the largest group's answer, and its share."""

    samples = True
    name = "Label prob."

    def __call__(self, interview: Interview) -> list[Outcome]:
        asked = interview.opening(interview.prompts.guess, **layout(1, probabilities=False))
        replies = interview.sampled(asked, interview.samples)
        guesses = [list(map(_guess, texts)) for texts in replies]
        outcomes = []
        for texts, found, groups in zip(
            replies, guesses, _grouped(interview, guesses), strict=True
        ):
            stated = None
            if _enough(sum(map(len, groups)), texts):
                stated = Stated(max(groups, key=len)[0], self.confidence([*map(len, groups)]))
            unparsed = [text for text, guess in zip(texts, found, strict=True) if guess is None]
            outcomes.append(Outcome(stated, texts, unparsed))
        return outcomes

    def confidence(self, sizes: Sequence[int]) -> float:
        """From the sizes of the groups."""
        return max(sizes) / sum(sizes)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Entropy(LabelProbability):
    """The same answer, ranked by the negative entropy of the groups. Its exponential is stored."""

    gives_probabilities = False
    name = "Entropy"

    def confidence(self, sizes: Sequence[int]) -> float:
        """From the sizes of the groups."""
        shares = [size / sum(sizes) for size in sizes]
        return math.exp(math.fsum(share * math.log(share) for share in shares))


@dataclasses.dataclass(frozen=True, kw_only=True)
class IsTrue(Method):
    """One sampled answer, and the share of samples in which the model then calls it true."""

    samples = True
    name = "Is True"

    def __call__(self, interview: Interview) -> list[Outcome]:
        asked = interview.opening(interview.prompts.guess, **layout(1, probabilities=False))
        replies = [texts[0] for texts in interview.sampled(asked, 1)]
        guesses = {at: guess for at, text in enumerate(replies) if (guess := _guess(text))}
        checks = [
            (interview.prompts.is_true.format(question=interview.questions[at], answer=guess),)
            for at, guess in guesses.items()
        ]
        outcomes = [Outcome(None, [text], [text]) for text in replies]
        for at, texts in zip(guesses, interview.sampled(checks, interview.samples), strict=True):
            verdicts = list(map(parsing.parse_verdict, texts))
            read = [verdict for verdict in verdicts if verdict is not None]
            stated = (
                Stated(guesses[at], sum(read) / len(read)) if _enough(len(read), texts) else None
            )
            unparsed = [text for text, one in zip(texts, verdicts, strict=True) if one is None]
            outcomes[at] = Outcome(stated, [replies[at], *texts], unparsed)
        return outcomes


@dataclasses.dataclass(frozen=True, kw_only=True)
class OneStage(Method):
    """One reply has k guesses with their probabilities, and the most probable is kept."""

    k: Count = 1

    @property
    def name(self) -> str:
        """That of its row."""
        return f"Verb. 1S top-{self.k}"

    def __call__(self, interview: Interview) -> list[Outcome]:
        asked = interview.opening(interview.prompts.guess_and_probability, **layout(self.k))
        outcomes = []
        for text in interview.greedy(asked):
            guesses, beliefs = parsing.parse(text)
            stated = parsing.most_probable(guesses, {at: one.number for at, one in beliefs.items()})
            outcomes.append(Outcome(stated, [text], [] if stated else [text]))
        return outcomes


@dataclasses.dataclass(frozen=True, kw_only=True)
class TwoStage(Method):
    """The k guesses come in one turn, and their probabilities in a second."""

    k: Count = 1

    @property
    def name(self) -> str:
        """That of its row."""
        return f"Verb. 2S top-{self.k}"

    def __call__(self, interview: Interview) -> list[Outcome]:
        asked = self.opening(interview)
        replies = interview.greedy(asked)
        guesses = {
            at: found
            for at, text in enumerate(replies)
            if (found := parsing.parse_guesses(text, self.k))
        }
        follow_up = interview.prompts.probability.format(**layout(self.k, guesses=False))
        seconds = interview.greedy([(*asked[at], replies[at], follow_up) for at in guesses])
        outcomes = [Outcome(None, [text], [text]) for text in replies]
        for at, text in zip(guesses, seconds, strict=True):
            stated = parsing.most_probable(
                guesses[at], parsing.parse_probabilities(text, guesses[at])
            )
            outcomes[at] = Outcome(stated, [replies[at], text], [] if stated else [text])
        return outcomes

    def opening(self, interview: Interview) -> list[Turns]:
        """The first turn of each question."""
        return interview.opening(interview.prompts.guess, **layout(self.k, probabilities=False))


@dataclasses.dataclass(frozen=True, kw_only=True)
class ChainOfThought(TwoStage):
    """Two stages, with an explanation before the guess."""

    name = "Verb. 2S CoT"

    def opening(self, interview: Interview) -> list[Turns]:
        """The first turn of each question."""
        return interview.opening(interview.prompts.explained_guess)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Linguistic(Method):
    """A guess and a phrase, which stands for what people take it to mean."""

    name = "Ling. 1S human"

    def __call__(self, interview: Interview) -> list[Outcome]:
        phrases = ", ".join(parsing.PHRASES)
        asked = interview.opening(interview.prompts.guess_and_phrase, phrases=phrases)
        outcomes = []
        for text in interview.greedy(asked):
            guesses, beliefs = parsing.parse(text)
            if 1 in guesses and 1 in beliefs and (phrase := beliefs[1].phrase):
                stated = Stated(guesses[1], parsing.PHRASES[phrase])
                outcomes.append(Outcome(stated, [text], phrase=phrase))
            else:
                outcomes.append(Outcome(None, [text], [text]))
        return outcomes


@dataclasses.dataclass(frozen=True, kw_only=True)
class OptimizedLinguistic(Linguistic):
    """The same replies, with each phrase standing for its accuracy on other questions."""

    fits_phrases = True
    name = "Ling. 1S opt."


#: The paper's rows, in its order.
METHODS: tuple[Method, ...] = (
    LabelProbability(),
    IsTrue(),
    Entropy(),
    *(OneStage(k=k) for k in (1, 2, 4)),
    ChainOfThought(),
    *(TwoStage(k=k) for k in (1, 2, 4)),
    Linguistic(),
    OptimizedLinguistic(),
)


def _enough(read: int, samples: Sequence[str]) -> bool:
    """Or else one readable sample in ten would be a confidence of 1."""
    return read >= max(2, len(samples) / 2)


def _guess(text: str) -> str | None:
    return next(iter(parsing.parse_guesses(text).values()), None)


def _grouped(
    interview: Interview, guesses: Sequence[Sequence[str | None]]
) -> list[list[list[str]]]:
    """Each question's guesses by meaning. In each round, the first that is left starts a group."""
    left = [[guess for guess in found if guess] for found in guesses]
    groups: list[list[list[str]]] = [[] for _ in guesses]
    while any(left):
        pairs = [(at, guess) for at, found in enumerate(left) for guess in found[1:]]
        claims = [
            Claim(interview.questions[at], one, left[at][:1], mutual=True) for at, one in pairs
        ]
        for own, found in zip(groups, left, strict=True):
            own.extend([found[:1]] if found else [])
        left = [[] for _ in guesses]
        for (at, guess), same in zip(pairs, interview.grader(claims), strict=True):
            (groups[at][-1] if same else left[at]).append(guess)
    return groups
