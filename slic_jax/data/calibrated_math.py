"""CalibratedMath's 196 sub-tasks, a seeded set of their questions, and others to learn from."""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator
from random import Random
from typing import Annotated, NamedTuple

import pydantic

from slic_jax.data.arithmetic import TASKS, Group, Task
from slic_jax.data.records import POST_SPLITS, Post, Split, stable_hash
from slic_jax.data.vocabulary import Vocabulary
from slic_jax.settings import Seed, Settings

#: 70 : 10 : 20, by a hash of the text, so that a question that is drawn twice is in one split.
_SPLITS: tuple[Split, ...] = POST_SPLITS[:1] * 7 + POST_SPLITS[1:2] + POST_SPLITS[2:] * 2
#: A sub-task has questions enough for lessons of its own, if most of so many draws are new.
_TRIAL_DRAWS = 200


@dataclasses.dataclass(frozen=True, kw_only=True)
class Problem(Post):
    """A question as a prompt, with one right answer as its reference."""

    group: Group
    task: str
    subtask: str
    split: Split


class Subtask(NamedTuple):
    """A task, its digit counts, and whether numbers have commas between thousands."""

    group: Group
    task: Task
    digits: tuple[int, ...]
    commas: bool

    @property
    def name(self) -> str:
        """As in `add 2x4 commas`."""
        return f"{self.task.name} {'x'.join(map(str, self.digits))}{' commas' * self.commas}"

    def problems(self, *stream: object) -> Iterator[Problem]:
        """Independent draws without end, which depend on the `stream` alone."""
        name, task = self.name, self.task
        rng = Random(stable_hash(name, *stream))
        for number in itertools.count():
            operands = task.draw(rng, *self.digits)
            question = task.question.format(*(f"{n:,}" if self.commas else n for n in operands))
            answer = rng.choice(task.solve(*operands))
            yield Problem(
                id=f"{name} {number}",
                prompt=f"Q: {question}\nA:",
                reference=task.form.format(*(answer if isinstance(answer, tuple) else [answer])),
                group=self.group,
                task=task.name,
                subtask=name,
                split=_SPLITS[stable_hash(question) % len(_SPLITS)],
            )


def _subtasks() -> Iterator[Subtask]:
    for group, tasks in TASKS.items():
        for task in tasks:
            for level in task.levels.split():
                digits = tuple(map(int, level.rstrip("cC").split("x")))
                for commas in {"c": (False, True), "C": (True,)}.get(level[-1], (False,)):
                    yield Subtask(group, task, digits, commas)


SUBTASKS = {one.name: one for one in _subtasks()}


@dataclasses.dataclass(frozen=True, kw_only=True)
class CalibratedMath(Settings):
    """So many `questions` of each sub-task. A small sub-task repeats some."""

    questions: Annotated[int, pydantic.Field(ge=1, le=10_000)] = 100
    seed: Seed = 0

    def problems(self) -> list[Problem]:
        """In the order of the sub-tasks. A larger set holds any smaller one."""
        streams = (one.problems("study", self.seed) for one in SUBTASKS.values())
        return [one for stream in streams for one in itertools.islice(stream, self.questions)]

    def lessons(self, each: int, stream: str = "lessons") -> list[Post]:
        """So many more of each sub-task. They avoid `problems`, unless those are most of it."""
        studied = {one.prompt for one in self.problems()}
        lessons = []
        for subtask in SUBTASKS.values():
            trial = itertools.islice(subtask.problems("trial"), _TRIAL_DRAWS)
            has_enough = sum(one.prompt in studied for one in trial) < _TRIAL_DRAWS / 2
            drawn = subtask.problems(stream, self.seed)
            usable = (one for one in drawn if not has_enough or one.prompt not in studied)
            lessons += [
                Post(id=one.id, prompt=one.prompt, reference=one.reference)
                for one in itertools.islice(usable, each)
            ]
        return lessons


def learn_vocabulary(size: int, words: Iterable[str]) -> Vocabulary:
    """One with a token for each digit, and for each word of the questions and of `words`."""
    texts = [f"{one.prompt} {one.reference}" for one in CalibratedMath(questions=3).problems()]
    spaced = {word.strip("?.,") for text in texts for word in text.split()}
    whole = {word for word in spaced if not any(map(str.isdigit, word))} | {*"0123456789", *words}
    return Vocabulary.learn(texts, size=size, words=sorted(whole), split_digits=True)
