"""Which of a set's prompts a run asks."""

from collections.abc import Container, Sequence
from dataclasses import dataclass
from functools import cached_property

from tiltyard.arena.prompts import Prompt, halves
from tiltyard.store.arena_rows import PromptId


@dataclass(frozen=True)
class Draw:
    """A run's prompts, drawn from a whole set in its order. No choice here depends on any reply's merit."""

    order: Sequence[Prompt]
    count: int
    logged_only: bool = False  # Whether a side has a reply only where the log holds one.
    is_tune: bool = False
    answered: Container[PromptId] = ()  # By a stored baseline. These come first, as only they give battles.

    @property
    def raced(self) -> list[Prompt]:
        """The prompts on which a tune chooses its winner."""
        return self._halves[0][: self.count]

    @property
    def judged(self) -> list[Prompt]:
        """The prompts behind the verdict. They share no conversation with the race."""
        return self._halves[1][: self.count]

    @cached_property
    def _halves(self) -> tuple[list[Prompt], list[Prompt]]:
        prompts = [prompt for prompt in self.order if not self.logged_only or prompt.logged_reply is not None]
        prompts.sort(key=lambda prompt: prompt.id not in self.answered)
        return halves(prompts) if self.is_tune else ([], prompts)
