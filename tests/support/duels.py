"""Replies of known quality, for two stored submissions before a stand-in judge."""

from support.arena import chats

CHATS = chats(24)


def plain(_):
    return "plain"


def good(_):
    return "good"


def outcomes(found):
    return found["verdict"], [line["outcome"] for line in found["lines"].values()]
