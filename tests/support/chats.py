"""Conversations, and what a formatter makes of them."""

import copy
from functools import cache, lru_cache
from pathlib import Path

from support.models import build_tokenizer
from tiltyard.chat.conversation import Conversation
from tiltyard.chat.formatter import make_formatter
from tiltyard.chat.tokenizer import Tokenizer
from tiltyard.chat.truncation import truncate


def chat(*messages, memory="M", prompt="P", bot_name="Ann", user_name="Bo"):
    history = [{"sender": sender, "message": message} for sender, message in messages]
    return Conversation(
        memory=memory, prompt=prompt, bot_name=bot_name, user_name=user_name, chat_history=history
    )


def words(name, count):
    return " ".join(f"{name}{number}" for number in range(count))


@cache
def _trained_tokenizer():
    return build_tokenizer()


def pretrained_copy():
    """A transformers tokenizer that a test may change. Its vocabulary is trained only once."""
    return copy.deepcopy(_trained_tokenizer())


@cache
def tokenizer_with(chat_template):
    pretrained = copy.copy(_trained_tokenizer())
    pretrained.chat_template = chat_template
    return Tokenizer(pretrained)


# Making a chat template's formatter renders a dozen samples.
_cached_formatter = lru_cache(make_formatter)


def render(conversation, choice, tokenizer, budget=10_000):
    return truncate(conversation, _cached_formatter(choice, tokenizer), tokenizer, budget)


def template(name):
    """A chat template from templates/. Each is model-written, and behaves as some published one does."""
    return (Path(__file__).parent / "templates" / f"{name}.jinja").read_text(encoding="utf-8")
