"""Drafts of what a chat template makes of a chat, at a fraction of the cost of rendering it.

A skeleton is the template's markup around placeholders. A draft takes a chat's two ends from one skeleton,
and the markup between any two turns in its middle from another, so a few serve all chats. A template that
looks into the texts or counts the turns writes something else, which is why truncation checks its result.
"""

import re
import time
from collections.abc import Callable, Collection, Sequence
from functools import lru_cache
from typing import NamedTuple

from tiltyard.chat.conversation import Turn

Render = Callable[[str, Sequence[Turn], bool], str]  # From the system text, the turns and `open_reply`.
_Shape = tuple[str, str]  # A turn's role, and its text with an x in place of all but its outer whitespace.

_PLACEHOLDER = re.compile("\ue000Text(\\d+)\ue001")
_EXCHANGE = (("user", "x"), ("assistant", "x"))
_MAX_SKELETONS = 1024
_MAX_CHARACTERS = 200  # Of a skeleton's shapes. With the above, it bounds the memory.


class _Skeleton(NamedTuple):
    markup: list[str]  # Before each text, and after the last.
    order: list[int]  # The texts as they appear. The system text is number 0.


class Skeletons:
    def __init__(self, render: Render, keeps_whitespace: bool) -> None:
        self._render, self._keeps_whitespace = render, keeps_whitespace
        self._skeleton = lru_cache(_MAX_SKELETONS)(self._make_skeleton)
        self._between = lru_cache(_MAX_SKELETONS)(self._find_between)

    def draft(self, system: str, turns: Sequence[Turn], open_reply: bool) -> str:
        roles, texts, _ = zip(Turn("system", system), *turns, strict=True)
        cores = list(texts if self._keeps_whitespace else map(str.strip, texts))
        shapes = list(zip(roles, map(_masked, texts, cores), strict=True))
        draft = self._assemble(shapes, cores, open_reply) if _are_small(set(shapes)) else None
        return self._render(system, turns, open_reply) if draft is None else draft

    def _assemble(self, shapes: list[_Shape], cores: list[str], open_reply: bool) -> str | None:
        first, last = _middle([role for role, _ in shapes])
        between = list(map(self._between, shapes[first:last], shapes[first + 1 : last + 1]))
        skipped = max(0, last - first - 1)
        ends = (*shapes[: first + 1], *shapes[first + 1 + skipped :])
        if None in between or not _are_small(ends):
            return None
        if not (skeleton := self._skeleton(ends, open_reply, time.localtime().tm_yday)):
            return None
        pieces: list[str] = []
        for markup, number in zip(skeleton.markup, skeleton.order, strict=False):
            if number == first + 1 and skipped:
                pieces += map("{}{}".format, between, cores[first + 1 : last + 1])
            else:
                pieces += (markup, cores[number + skipped * (number > first)])
        return "".join(pieces) + skeleton.markup[-1]

    def _find_between(self, earlier: _Shape, later: _Shape) -> str | None:
        """The markup between two neighbours in the middle of a chat."""
        shapes = (("system", ""), *_EXCHANGE, earlier, later, *_EXCHANGE, _EXCHANGE[0])
        skeleton = self._make_skeleton(shapes, True, 0)
        return skeleton.markup[3] if skeleton and skeleton.order == list(range(1, len(shapes))) else None

    def _make_skeleton(self, shapes: tuple[_Shape, ...], open_reply: bool, today: int) -> _Skeleton | None:
        """None unless each text appears once. `today` is a key, for templates that write the date."""
        system, *turns = (
            Turn(role, mask.replace("x", f"\ue000Text{number}\ue001"))
            for number, (role, mask) in enumerate(shapes)
        )
        pieces = _PLACEHOLDER.split(self._render(system.text, turns, open_reply))
        order = list(map(int, pieces[1::2]))
        expected = [number for number, (_, mask) in enumerate(shapes) if "x" in mask]
        return _Skeleton(pieces[::2], order) if sorted(order) == expected else None


def _masked(text: str, core: str) -> str:
    return text.replace(core, "x", 1) if core else text


def _are_small(shapes: Collection[_Shape]) -> bool:
    return sum(len(mask) + 1 for _, mask in shapes) <= _MAX_CHARACTERS


def _middle(roles: Sequence[str]) -> tuple[int, int]:
    """The indices of the first reply and of the user's last turn but one. (0, 0) in a short chat."""
    last = len(roles)
    for wanted in ("user", "assistant", "user"):
        last = next((index for index in range(last - 1, 0, -1) if roles[index] == wanted), 0)
    return (roles.index("assistant"), last) if "assistant" in roles[:last] else (0, 0)
