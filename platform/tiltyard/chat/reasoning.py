"""Telling a reasoning model's thoughts from what it says after them."""

import re

END_OF_THOUGHTS = re.compile(r"</think>|</thinking>|\[/THINK\]", re.IGNORECASE)
_THOUGHTS = re.compile(
    r"\s*+(?:<(think|thinking)>.*?(?:</\1>|\Z)|\[THINK\].*?(?:\[/THINK\]|\Z))", re.IGNORECASE | re.DOTALL
)


def without_reasoning(text: str) -> str:
    """What follows the thoughts that the text opens with. Empty if they never end."""
    start = 0
    while thoughts := _THOUGHTS.match(text, start):
        start = thoughts.end()
    return text[start:].strip()
