"""Chosen and rejected replies, in the format that trains a reward model."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tiltyard.endpoints.request import chat_body
from tiltyard.files.outcomes import UNREADABLE
from tiltyard.results.tables import TableRow
from tiltyard.store.arena_rows import PromptId
from tiltyard.store.queries import Queries
from tiltyard.submissions.generation import GenerationParams

# Why a battle gives no pair.
TIE, IDENTICAL, DUPLICATE = "tie", "identical", "duplicate"


class JudgedPair(NamedTuple):
    prompt: PromptId
    ids: tuple[str, str]  # Of the submissions that wrote the two texts.
    texts: tuple[str, str]
    score: float | None  # The first text's.


def training_pairs(
    store: Queries, judge: str, judged: Sequence[JudgedPair]
) -> tuple[list[TableRow], Counter[str]]:
    """A row for each pair that had a winner, and the number of the others by cause.

    Each side holds the whole chat, as TRL's older RewardTrainer reads no `prompt`.
    """
    decided = [pair for pair in judged if pair.score in (0, 1)]
    chats, rows = openai_chats(store, (pair.prompt for pair in decided)), []
    for prompt, ids, texts, score in decided:
        won, lost = (0, 1) if score else (1, 0)
        chosen, rejected = ([*chats[prompt], {"role": "assistant", "content": texts[i]}] for i in (won, lost))
        sides = {"chosen": chosen, "rejected": rejected, "chosen_id": ids[won], "rejected_id": ids[lost]}
        rows.append(sides | {"judge": judge})
    undecided = (pair for pair in judged if pair.score not in (0, 1))
    return rows, Counter(UNREADABLE if pair.score is None else TIE for pair in undecided)


def distinct_pairs(judged: Iterable[JudgedPair]) -> tuple[list[JudgedPair], Counter[str]]:
    """Leaves out, and counts, the pairs of identical texts and those that a prompt has had decided."""
    kept, left_out, decided = [], Counter[str](), set()
    for pair in judged:
        texts = frozenset(pair.texts)
        if len(texts) == 1:
            left_out[IDENTICAL] += 1
        elif (pair.prompt, texts) in decided:
            left_out[DUPLICATE] += 1
        else:
            kept.append(pair)
            if pair.score in (0, 1):
                decided.add((pair.prompt, texts))
    return kept, left_out


def openai_chats(store: Queries, prompts: Iterable[PromptId]) -> dict[PromptId, list[dict[str, str]]]:
    """The chat up to each prompt as OpenAI's messages, as an endpoint would get it."""
    requests, params = store.conversations_up_to(prompts), GenerationParams()
    return {prompt: chat_body(request, params)["messages"] for prompt, request in requests.items()}
