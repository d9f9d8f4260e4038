"""Separates a reasoning model's reasoning from its answer."""

import re
from collections.abc import Collection

END_OF_REASONING = re.compile(r"</think>|</thinking>|\[/THINK\]", re.IGNORECASE)
_LEADING_REASONING = re.compile(
    r"\s*+(?:<(think|thinking)>.*?(?:</\1>|\Z)|\[THINK\].*?(?:\[/THINK\]|\Z))", re.IGNORECASE | re.DOTALL
)
# The opening and closing tags of reasoning, in text that was decoded with its special tokens.
_TAGS = {
    "<think>": "</think>",  # DeepSeek, Qwen3, GLM, Nemotron
    "[THINK]": "[/THINK]",  # Magistral
    "<seed:think>": "</seed:think>",  # Seed-OSS
    "<|channel>": "<channel|>",  # Gemma 4
    "<|channel|>analysis<|message|>": "<|channel|>final<|message|>",  # gpt-oss
}


def without_reasoning(text: str) -> str:
    """The text after the reasoning that it opens with. Empty if the reasoning never ends."""
    start = 0
    while reasoning := _LEADING_REASONING.match(text, start):
        start = reasoning.end()
    return text[start:].strip()


def close_reasoning(prompt: str) -> str:
    """The text that closes the reasoning if the prompt has just opened it. Otherwise empty."""
    closings = [closing for opening, closing in _TAGS.items() if prompt.rstrip().endswith(opening)]
    return f"\n{closings[0]}\n\n" if closings else ""


def reasoning_tags(tokens: Collection[str]) -> dict[str, str]:
    """The reasoning tags for which a model has tokens. From any other model they may be plain words."""
    return {opening: closing for opening, closing in _TAGS.items() if closing.startswith(tuple(tokens))}


def outside_tags(text: str, tags: dict[str, str]) -> str:
    """The text outside these tags. Reasoning may lack its opening tag, or end before its closing tag."""
    for opening, closing in tags.items():
        text = re.sub(f"{re.escape(opening)}.*?({re.escape(closing)}|\\Z)", "", text, flags=re.DOTALL)
        text = text.rpartition(closing)[2]
    return text
