"""Exporting the battles of a stored baseline, which has some on the conversations of later runs."""

import pytest

import tiltyard
from support.arena import answered, chats
from support.duels import good, plain
from tiltyard.store.arena_rows import PromptId


@pytest.fixture
def weeks(store, endpoint):
    """old_v1 meets peer_v1 on its own two chats, then new_v1 on a longer log. lone_v1 meets no one."""
    old = answered(store, "old", plain, chats(2))
    tiltyard.judge([old, answered(store, "peer", plain, chats(2))])
    tiltyard.judge([old, answered(store, "new", good, chats(3)[::-1], set_name="grown.jsonl")])
    answered(store, "lone", good, chats(4), set_name="other.jsonl")


def opponents(*arguments, **choices):
    return [row["right"] for row in tiltyard.battles(*arguments, **choices)]


def test_a_baselines_battles_are_found_on_every_set_and_never_pooled(weeks, cli):
    assert opponents("old_v1") == opponents("old_v1", conversations="grown.jsonl") == ["new_v1"] * 2
    assert opponents("old_v1", conversations="chats.jsonl") == ["peer_v1"] * 2
    _, _, stderr = cli("battles", "old_v1")
    assert "(--conversations): chats.jsonl" in stderr and "other.jsonl" not in stderr
    assert [pair["rejected"][-1]["content"] for pair in tiltyard.pairs("old_v1")] == ["plain"] * 2
    with pytest.raises(
        tiltyard.InputError, match=r"The sets are: grown.jsonl \(\w+\); chats.jsonl \(\w+\)\.$"
    ):
        tiltyard.battles("old_v1", conversations="other.jsonl")


def test_votes_on_a_baseline_come_from_the_newest_set_where_it_has_some(weeks, store):
    def vote(left, right):
        prompt = PromptId(store.get(right).conversations.fingerprint, 1, 1)
        store.ballots.cast(store.ballots.add("ann", prompt, left, right).id, "ann", "left")

    vote("old_v1", "peer_v1")
    vote("new_v1", answered(store, "other", good, chats(3)[::-1], set_name="grown.jsonl"))
    assert opponents("old_v1", judge="people") == ["peer_v1"]
    vote("old_v1", "new_v1")
    assert opponents("old_v1", judge="people", text=True) == ["new_v1"]
    assert opponents("old_v1", judge="people", conversations="chats.jsonl") == ["peer_v1"]
