"""Replies of known quality, for two stored submissions before a stand-in judge."""

from support.arena import chats

CHATS = chats(24)


def plain(_):
    return "plain"


def good(_):
    return "good"


def outcomes(verdict):
    return verdict["verdict"], [line["outcome"] for line in verdict["lines"].values()]
