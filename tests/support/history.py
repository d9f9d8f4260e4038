"""Stores with a past, written through the store's own methods."""

from tiltyard.chat.files import read_conversations
from tiltyard.settings import Settings
from tiltyard.submissions.submission import Submission


def add(store, repo="org/model", settings=None, **fields):
    traffic = store.add_conversations("starter", read_conversations()[:2])
    return store.add(Submission(model_repo=repo, **fields), settings or Settings(), traffic, "dev")
