"""Checks, before any weights are downloaded, that the tokenizer and the formatter lose no text."""

from tiltyard.chat.conversation import Conversation, Message
from tiltyard.chat.formatter import Formatter
from tiltyard.chat.templates import RewardFormatterChoice, Templates
from tiltyard.chat.tokenizer import Tokenizer
from tiltyard.errors import InputError

_TEXT = "Two pears, Odo?\nThat is 12 coins."
_PERSONA, _LAST_MESSAGE = "Odo sells pears", "How much are they"
_SAMPLE = Conversation(
    memory=_PERSONA,
    chat_history=(Message("user", "Hi"), Message("Bot", "Hello"), Message("user", _LAST_MESSAGE)),
)


def check_round_trip(tokenizer: Tokenizer, repo: str) -> None:
    if (decoded := tokenizer.decode(tokenizer.encode(_TEXT)).strip()) != _TEXT:
        raise InputError(
            f"The tokenizer of {repo} does not give text back as it was: {_TEXT!r} becomes {decoded!r}. "
            "Copy in the tokenizer's files from the model that it was trained from."
        )


def check_formatter(
    formatter: Formatter, choice: RewardFormatterChoice, field: str, reply: str | None = None
) -> str | None:
    """Returns a warning, if any. Pass a `reply` to check a reward model's formatter."""
    text = formatter.join(formatter.split(_SAMPLE), reply)
    needed = {"the persona": _PERSONA, "the user's last message": _LAST_MESSAGE, "the reply": reply or ""}
    lost = [name for name, words in needed.items() if words not in text]
    if not lost:
        return None
    if not isinstance(choice, Templates):
        raise InputError(
            f"The chat template leaves {' and '.join(lost)} out of the prompt. Fix it, or set {field} to "
            "pygmalion, vicuna, chatml or five templates."
        )
    if "the user's last message" in lost:
        raise InputError(
            f"The {field} leaves the user's messages out of the prompt. Give it a user_template."
        )
    return f"No template of the {field} has {{memory}}, so the persona is left out."
