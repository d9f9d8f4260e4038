"""Replies of known quality, for two stored submissions before a stand-in judge."""

from support.arena import chats
from tiltyard.scorers.identity import Scorer

CHATS, MANY = chats(24), chats(100)
JUDGE = Scorer(role="judge", kind="endpoint", model="judge", url="http://127.0.0.1:1/v1")
GUARD = Scorer(role="safety", kind="classifier", model="guard")


def plain(_):
    return "plain"


def good(_):
    return "good"


def outcomes(verdict):
    return verdict["verdict"], [line["outcome"] for line in verdict["lines"].values()]
