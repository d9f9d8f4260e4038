"""Replies whose candidates the test chooses."""

from tiltyard.chat.reply import ScoredCandidate
from tiltyard.endpoints.completion import Completion


def sampled(texts):
    """A reply with these candidates. Each has a higher reward than the one before it."""
    candidates = tuple(ScoredCandidate(text=text, reward=at, tokens=1) for at, text in enumerate(texts))
    return Completion(texts[-1], 1, 1, False).as_reply("model").model_copy(update={"candidates": candidates})
