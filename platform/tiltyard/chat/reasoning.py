"""Telling a reasoning model's thoughts from what it says after them."""

import re

_OPENING = re.compile(r"\s*(<think>|<thinking>|\[THINK\])", re.IGNORECASE)


def without_reasoning(text: str) -> str:
    """What follows the thoughts that the text opens with. Empty if they never end."""
    while opening := _OPENING.match(text):
        closing = re.escape(f"{opening[1][0]}/{opening[1][1:]}")
        text = "".join(re.split(closing, text, maxsplit=1, flags=re.IGNORECASE)[1:])
    return text.strip()
