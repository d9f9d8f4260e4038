"""A model's chat template, probed with samples. Fine-tunes edit it, so the model's name is no guide."""

from collections.abc import Sequence
from itertools import groupby

from jinja2 import TemplateError

from tiltyard.chat.conversation import Turn
from tiltyard.chat.reasoning import close_reasoning
from tiltyard.chat.skeletons import Render, Skeletons
from tiltyard.chat.tokenizer import Tokenizer
from tiltyard.errors import InputError

_SYSTEM, _USER, _REPLY = Turn("system", "PERSONA"), Turn("user", "QUESTION"), Turn("assistant", "ANSWER")
_DEEPSEEK_ASSISTANT_TAG = "<\uff5cAssistant\uff5c>"
_EMPTY_REASONING = "<think>\n\n</think>\n\n"


class ModelTemplate:
    def __init__(self, tokenizer: Tokenizer, system_role: bool) -> None:
        self._tokenizer = tokenizer
        self._wants_parts = False
        if not self._keeps(_USER, _REPLY):
            self._wants_parts = True
            self._wants_parts = self._keeps(_USER, _REPLY)
        # Mistral-Nemo's template puts the system text into the last message, and only if that is the user's.
        self._keeps_system = {
            "user": system_role and self._keeps(_SYSTEM, _USER),
            "assistant": system_role and self._keeps(_SYSTEM, _USER, _REPLY),
        }
        late = self._probe(_USER, _REPLY, _SYSTEM, _USER)
        self._keeps_late_system = system_role and _SYSTEM.text in late.partition(_REPLY.text)[2]
        past = self._probe(_USER, _REPLY._replace(text=f"<think>THOUGHTS</think>{_REPLY.text}"), _USER)
        self.drops_reasoning = _REPLY.text in past and "THOUGHTS" not in past
        self._start_of_reply = self._find_start_of_reply()
        opening = self._probe(_SYSTEM, _USER, _REPLY, _USER, open_reply=True).partition(_REPLY.text)[0]
        self.moves_system_text = self._keeps_system["user"] and _SYSTEM.text not in opening
        self.draft: Render = self.render
        if self._writes_as_given('{} a\r\n\n\n  b\t"c" \u00e9'):
            self.draft = Skeletons(self.render, keeps_whitespace=self._writes_as_given("\n {}TEXT \n")).draft

    def render(self, system: str, turns: Sequence[Turn], open_reply: bool) -> str:
        """The rendered chat. With `open_reply`, the model's next token is the first of its answer."""
        arranged = self._place_system_text(system, turns)
        try:
            text = self._apply(arranged, open_reply)
        except TemplateError:
            try:
                text = self._apply(alternating(arranged), open_reply)
            except TemplateError as error:
                cause = self._tokenizer.unescape(str(error))
                raise InputError(f"The model's chat template refuses this conversation: {cause}") from None
        return text + self._start_of_reply if open_reply else text

    def _place_system_text(self, system: str, turns: Sequence[Turn]) -> list[Turn]:
        """The turns with the system text. Where the template has no place for that, it becomes user text."""
        if not self._keeps_late_system:
            turns = _without_system_role(turns)
        if not system:
            return list(turns)
        if self._keeps_system.get(turns[-1].role, True):
            return [Turn("system", system), *turns]
        if turns[0].role == "user":
            return [Turn("user", paragraphs(system, turns[0].text)), *turns[1:]]
        return [Turn("user", system), *turns]

    def _find_start_of_reply(self) -> str:
        """The text that takes a reasoning model from the end of its generation prompt to its answer."""
        prompt, answered = self._probe(_USER, open_reply=True), self._probe(_USER, _REPLY)
        start = ""
        if prompt != self._probe(_USER) and answered.startswith(prompt) and _REPLY.text in answered:
            # gpt-oss's prompt ends before the channel is chosen. A finished reply shows how answers start.
            start = answered[len(prompt) : answered.rindex(_REPLY.text)].rstrip(" ")
        start += close_reasoning(prompt + start)
        if self.drops_reasoning and (prompt + start).endswith(_DEEPSEEK_ASSISTANT_TAG):
            start += _EMPTY_REASONING  # R1-0528's template leaves <think> to the model, which always adds it.
        return start if start.strip() or prompt.endswith("</think>") else ""  # GLM answers on a new line.

    def _writes_as_given(self, pattern: str) -> bool:
        """Whether a text of this pattern is written unchanged, wherever in a chat it stands."""
        system, *texts = given = list(map(pattern.format, range(5)))
        turns = list(map(Turn, ("user", "assistant") * 2, texts))
        try:
            asking, answered = self.render(system, turns[:-1], True), self.render(system, turns, False)
        except InputError:
            return False
        return all(text in asking for text in given[:-1]) and all(text in answered for text in given)

    def _keeps(self, *turns: Turn) -> bool:
        text = self._probe(*turns, open_reply=turns[-1].role == "user")
        return all(turn.text in text for turn in turns)

    def _probe(self, *turns: Turn, open_reply: bool = False) -> str:
        try:
            return self._apply(turns, open_reply)
        except TemplateError:
            return ""

    def _apply(self, turns: Sequence[Turn], open_reply: bool) -> str:
        messages = [
            {
                "role": turn.role,
                "content": [{"type": "text", "text": turn.text}] if self._wants_parts else turn.text,
            }
            for turn in turns
        ]
        return self._tokenizer.apply_chat_template(messages, open_reply)


def alternating(turns: Sequence[Turn]) -> list[Turn]:
    """The turns, joined so that the user speaks first and roles alternate, as Mistral and Gemma require."""
    system = [turn for turn in turns[:1] if turn.role == "system"]
    spoken = [Turn("user", ""), *_without_system_role(turns[len(system) :])]
    runs = groupby(spoken, key=lambda turn: turn.role)
    return system + [Turn(role, paragraphs(*(turn.text for turn in run))) for role, run in runs]


def _without_system_role(turns: Sequence[Turn]) -> list[Turn]:
    return [turn._replace(role="user") if turn.role == "system" else turn for turn in turns]


def paragraphs(*texts: str) -> str:
    return "\n\n".join(text for text in texts if text)
