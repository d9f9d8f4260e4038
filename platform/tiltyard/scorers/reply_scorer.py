"""What both kinds of reward model do. Preparing takes no torch, so it can run beside the model's thread."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Generic, TypeVar

from tiltyard.chat.conversation import Conversation
from tiltyard.chat.reply import RewardScores

InputT = TypeVar("InputT")


class ReplyScorer(ABC, Generic[InputT]):
    @abstractmethod
    def prepare(self, conversation: Conversation, replies: Sequence[str]) -> InputT:
        """Formats and tokenizes a request. Any number of threads may call it at once."""

    @abstractmethod
    def run(self, inputs: Sequence[InputT]) -> list[RewardScores]:
        """Runs the model on prepared requests."""

    @abstractmethod
    def run_full_batch(self) -> None:
        """Runs the model on the batch that takes the most memory."""

    def score(self, conversation: Conversation, replies: Sequence[str]) -> RewardScores:
        return self.score_all([(conversation, replies)])[0]

    def score_all(self, requests: Sequence[tuple[Conversation, Sequence[str]]]) -> list[RewardScores]:
        return self.run([self.prepare(*request) for request in requests])
