"""The macros of character cards, which stand for the names of the character and the user."""

import re
from itertools import takewhile

from tiltyard.chat.conversation import DEFAULT_BOT_NAME, Conversation, Message

# <USER> counts only in capitals and with no closing tag, as <user> is common in XML and in commands.
# {{ user }}, with spaces, is Jinja and no macro.
_MACRO = re.compile(r"(?i:\{\{(char|bot|user)\}\})|<(CHAR|BOT|USER)>(?!.*</\2>)", re.DOTALL)


def fill_macros(chat: Conversation) -> Conversation:
    if not _has_character(chat):
        return chat
    texts = (chat.memory, chat.prompt, *(message.message for message in chat.chat_history))
    if not any(("{{" in text or "<" in text) and _MACRO.search(text) for text in texts):
        return chat

    def fill(text: str, character: str) -> str:
        return _MACRO.sub(lambda macro: chat.user_name if _is_user_macro(macro) else character, text)

    history = tuple(
        Message(sender=message.sender, message=fill(turn.text, turn.speaker or chat.bot_name))
        for message, turn in zip(chat.chat_history, chat.turns(), strict=True)
    )
    memory, prompt = fill(chat.memory, chat.bot_name), fill(chat.prompt, chat.bot_name)
    return chat.model_copy(update={"memory": memory, "prompt": prompt, "chat_history": history})


def _is_user_macro(macro: re.Match[str]) -> bool:
    return (macro[1] or macro[2]).lower() == "user"


def _has_character(chat: Conversation) -> bool:
    """Whether the chat has a character. Without one, {{user}} is somebody's question about a template."""
    greetings = takewhile(lambda message: not message.from_user, chat.chat_history)
    card = (chat.memory, chat.prompt, *(greeting.message for greeting in greetings))
    macros = (macro for text in card for macro in _MACRO.finditer(text))
    return chat.bot_name != DEFAULT_BOT_NAME or not all(map(_is_user_macro, macros))
