"""The ways to lay a conversation out as text: five templates, or the model's own chat template."""

import string
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from tiltyard import limits
from tiltyard.chat.conversation import Conversation, Turn
from tiltyard.chat.model_template import ModelTemplate, paragraphs
from tiltyard.chat.reasoning import close_reasoning, without_reasoning
from tiltyard.chat.skeletons import Render
from tiltyard.chat.templates import ChatTemplate, FormatterChoice, Templates
from tiltyard.chat.tokenizer import Tokenizer
from tiltyard.errors import InputError

FORMATTING_VERSION = 2  # Raise it when a model or a reward model would get other tokens for the same chat.


@dataclass(frozen=True)
class Parts:
    """A conversation as the pieces of escaped text that truncation may shorten."""

    memory: str
    prompt: str
    turns: tuple[Turn, ...]
    bot_name: str
    user_name: str
    is_group: bool = False

    @classmethod
    def of(cls, conversation: Conversation, tokenizer: Tokenizer) -> "Parts":
        escape = tokenizer.escape
        turns = [Turn(role, escape(text), name and escape(name)) for role, text, name in conversation.turns()]
        return cls(
            memory=escape(conversation.memory),
            prompt=escape(conversation.prompt),
            turns=tuple(turns),
            bot_name=escape(conversation.bot_name),
            user_name=escape(conversation.user_name),
            is_group=any(turn.speaker for turn in turns),
        )


class Formatter(Protocol):
    whole_messages: bool
    step: float
    tokens_around_a_turn: int  # An estimate of the markup tokens that a turn adds to those of its text.

    def split(self, conversation: Conversation) -> Parts: ...

    def join(self, parts: Parts, reply: str | None = None) -> str:
        """The prompt up to where the reply starts. With an escaped `reply`, the text for a scorer."""

    def encode(self, text: str) -> list[int]: ...

    def estimate(self, parts: Parts, reply: str | None = None) -> int:
        """The tokens of `join`, from caches. It is exact, unless a template rewrites what users wrote."""


def make_formatter(choice: FormatterChoice, tokenizer: Tokenizer) -> Formatter:
    if isinstance(choice, Templates):
        return TemplateFormatter(choice, tokenizer)
    options = choice if isinstance(choice, ChatTemplate) else ChatTemplate(name=choice)
    return ChatTemplateFormatter(options, tokenizer)


class TemplateFormatter:
    """Chaiverse's five templates. The history may be cut anywhere, so `split` already formats each turn."""

    tokens_around_a_turn = 0

    def __init__(self, templates: Templates, tokenizer: Tokenizer) -> None:
        self._templates = templates
        self._tokenizer = tokenizer
        self._by_role = {
            "user": templates.user_template,
            "assistant": templates.bot_template,
            "system": templates.memory_template if "{memory}" in templates.memory_template else "{memory}\n",
        }
        self._reasoning_end = close_reasoning(templates.response_template)
        self.whole_messages = templates.truncate_by_message
        self.step = templates.truncation_step

    def split(self, conversation: Conversation) -> Parts:
        parts = Parts.of(conversation, self._tokenizer)
        if (characters := self._formatted_length(parts)) > limits.FORMATTED_CHARACTERS:
            raise InputError(
                f"The formatter makes {characters:,} characters of this conversation; it may make at most "
                f"{limits.FORMATTED_CHARACTERS:,}. Shorten the names, the memory or the history."
            )
        return replace(parts, turns=tuple(Turn(turn.role, self.line(turn, parts)) for turn in parts.turns))

    def line(self, turn: Turn, parts: Parts) -> str:
        return self._by_role[turn.role].format(**_placeholder_values(parts, turn))

    def _formatted_length(self, parts: Parts) -> int:
        """The formatted length, without building the text: a long name in each message can make gigabytes."""
        templates = self._templates
        once = (templates.memory_template, templates.prompt_template, templates.response_template)
        length = sum(_filled_length(template, [_placeholder_values(parts)]) for template in once)
        for role, template in self._by_role.items():
            fillings = [_placeholder_values(parts, turn) for turn in parts.turns if turn.role == role]
            length += _filled_length(template, fillings)
        return length

    def join(self, parts: Parts, reply: str | None = None) -> str:
        templates, values = self._templates, _placeholder_values(parts)
        text = (
            templates.memory_template.format(**values)
            + templates.prompt_template.format(**values)
            + "".join(turn.text for turn in parts.turns)
            + templates.response_template.format(**values)
            + self._reasoning_end
        )
        if not reply:
            return text
        return text + reply if text[-1:].isspace() or not text else f"{text} {reply}"

    def encode(self, text: str) -> list[int]:
        return self._tokenizer.encode_from_start(text)

    def estimate(self, parts: Parts, reply: str | None = None) -> int:
        text = self.join(parts, reply)
        return self._tokenizer.lacks_bos(text) + self._tokenizer.counts.in_pieces(text)


def _placeholder_values(parts: Parts, turn: Turn = Turn("", "")) -> dict[str, str]:  # noqa: B008
    """The placeholders' values for a turn. A system message in the history fills {memory}."""
    return {
        "bot_name": turn.speaker or parts.bot_name,
        "user_name": parts.user_name,
        "memory": turn.text if turn.role == "system" else parts.memory,
        "prompt": parts.prompt,
        "message": turn.text,
    }


def _filled_length(template: str, fillings: Sequence[dict[str, str]]) -> int:
    """The total characters of the template when it is filled once with each set of values."""
    pieces = list(string.Formatter().parse(template))
    length = len(fillings) * sum(len(literal) for literal, *_ in pieces)
    for name, uses in Counter(name for _, name, _, _ in pieces if name).items():
        length += uses * sum(len(values[name]) for values in fillings)
    return length


class ChatTemplateFormatter:
    """The model's chat template. The memory and prompt are the system message. Only groups use names."""

    whole_messages = False

    def __init__(self, options: ChatTemplate, tokenizer: Tokenizer) -> None:
        if not tokenizer.has_chat_template:
            raise InputError(
                "The formatter is chat_template, but the model has none. "
                "Use pygmalion, vicuna, chatml or five templates."
            )
        self._tokenizer = tokenizer
        self._template = ModelTemplate(tokenizer, options.system_role)
        self.step, self.moves_persona = options.truncation_step, self._template.moves_system_text
        short = Parts("", "", (Turn("user", "Hi"),), "", "")
        longer = replace(short, turns=(*short.turns, Turn("assistant", "Hi"), *short.turns))
        added = len(self.encode(self.join(longer))) - len(self.encode(self.join(short)))
        self.tokens_around_a_turn = max(0, added // 2 - tokenizer.count("Hi"))

    def split(self, conversation: Conversation) -> Parts:
        parts = Parts.of(conversation, self._tokenizer)
        if self._template.drops_reasoning:  # The template cannot see the tags once they are escaped.
            return replace(parts, turns=tuple(map(self._strip_reasoning, parts.turns)))
        return parts

    def _strip_reasoning(self, turn: Turn) -> Turn:
        """The turn without reasoning. A logged reply lacks the opening tag if its prompt held the tag."""
        text = self._tokenizer.unescape(turn.text)
        answer = without_reasoning(text.rpartition("</think>")[2])
        if turn.role != "assistant" or answer == text.strip():
            return turn
        return turn._replace(text=self._tokenizer.escape(answer))

    def join(self, parts: Parts, reply: str | None = None) -> str:
        return self._join(self._template.render, parts, reply)

    def estimate(self, parts: Parts, reply: str | None = None) -> int:
        return self._tokenizer.counts.in_pieces(self._join(self._template.draft, parts, reply))

    def _join(self, render: Render, parts: Parts, reply: str | None) -> str:
        speaker = parts.bot_name if parts.is_group else ""
        turns = list(parts.turns) or [Turn("user", "")]
        if reply is not None:
            turns.append(Turn("assistant", reply, speaker))
        if parts.is_group:
            turns = [Turn(turn.role, turn.named_text) for turn in turns]
        text = render(paragraphs(parts.memory, parts.prompt), turns, reply is None)
        return f"{text}{speaker}:" if speaker and reply is None else text

    def encode(self, text: str) -> list[int]:
        return self._tokenizer.encode(text)  # A chat template writes the BOS itself, if it wants one.
