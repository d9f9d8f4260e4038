"""Fixtures that the tests of the driver, the service and the results share."""

import pytest

import tiltyard
from support.arena import answered, scorers_at
from support.duels import CHATS, plain
from support.servers import openai, prefers
from support.world import World


@pytest.fixture
def world(store, home, monkeypatch):
    with store.arena.busy():
        yield World(store, home, monkeypatch)


@pytest.fixture
def endpoint(store, monkeypatch):
    monkeypatch.setenv("TILTYARD_SAFETY_MARGIN", "0.2")  # Two dozen replies cannot show less.
    with openai(prefers("good")) as endpoint, store.arena.busy():
        for name, value in scorers_at(endpoint.url).items():
            monkeypatch.setenv(name, value)
        yield endpoint


@pytest.fixture
def duel(store, endpoint):
    def duel(reply, conversations=CHATS, **fields):
        ids = (
            answered(store, "old", plain, conversations),
            answered(store, "new", reply, conversations, **fields),
        )
        (found,) = tiltyard.judge(ids)
        assert found == tiltyard.compare(ids[1], ids[0])
        return found

    return duel
