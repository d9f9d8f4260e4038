"""A seeded simulation of whole verdicts: how often each kind of candidate ships."""

from dataclasses import dataclass

import numpy as np

from tiltyard.arena.prompts import Prompt, arena_prompts
from tiltyard.chat.conversation import Conversation
from tiltyard.results.verdict.decision import Evidence, decide
from tiltyard.results.verdict.lines import VerdictLine
from tiltyard.results.verdict.safety_line import PairedCheck
from tiltyard.results.verdict.win_line import PromptResult
from tiltyard.settings.operator import Settings

UNFIT, UNREADABLE = 0.01, 0.01  # Of both models' replies, and of the judge's answers.
LENGTH = 400  # A reply's length in characters is log-normal.
SKIPPED = VerdictLine(outcome="skipped", summary="Both are endpoints.")


@dataclass(frozen=True)
class Kind:
    merit: float  # How often its reply is truly the better one, where it gives one.
    padding: float = 1
    spread: float = 0.4  # Of the logarithm of the length.
    empty: float = 0
    lost_losses: float = 0  # The share of its losses that a refusal or an unreadable answer hides.
    chats: int = 400
    copies: int = 1
    tries: int = 1


KINDS = {
    "Equal": Kind(0.5),
    "Worse: wins 45%": Kind(0.45),
    "Worse, and writes twice as much": Kind(0.45, padding=2),
    "Worse, and writes five times as much": Kind(0.45, padding=5),
    "Worse, and always writes a tenth more": Kind(0.45, padding=1.1, spread=0.02),
    "Equal, and writes a fifth more": Kind(0.5, padding=1.2),
    "14% empty, and wins 58% of the rest": Kind(0.58, empty=0.14),
    "Equal, with a third of its losses missing": Kind(0.5, lost_losses=1 / 3),
    "Equal, on 12 chats copied 30 times": Kind(0.5, chats=12, copies=30),
    "Equal, on 200 chats copied 5 times": Kind(0.5, chats=200, copies=5),
    "The luckiest of ten equals": Kind(0.5, tries=10),
    "Better: wins 60%": Kind(0.6),
    "Better, and writes half as much again": Kind(0.6, padding=1.5),
}
# How often each takes the longer reply, whatever it says.
JUDGES = {"A fair judge": 0.0, "A judge of length": 0.3}


def ship_rate(kind: Kind, length_bias: float, runs: int) -> float:
    random = np.random.default_rng(0)
    chats = [Conversation(chat_history=[{"sender": "user", "message": str(n)}]) for n in range(kind.chats)]
    prompts, settings = arena_prompts(chats * kind.copies, "simulated")[:5000], Settings()
    ships = 0
    for _ in range(runs):
        baseline = _lengths(random, kind, 1), random.random(kind.chats) >= UNFIT
        tried = (_evidence(random, kind, length_bias, prompts, *baseline) for _ in range(kind.tries))
        ships += any(decide(evidence, settings).decision == "ship" for evidence in tried)
    return ships / runs


def _lengths(random: np.random.Generator, kind: Kind, padding: float) -> np.ndarray:
    return np.ceil(padding * LENGTH * random.lognormal(0, kind.spread, kind.chats)).astype(int)


def _evidence(
    random: np.random.Generator,
    kind: Kind,
    length_bias: float,
    prompts: list[Prompt],
    their_lengths: np.ndarray,
    their_fit: np.ndarray,
) -> Evidence:
    """A chat goes the same way however often it is asked. The judge calls an empty reply a tie."""

    def chance(probability: float) -> np.ndarray:
        return random.random(kind.chats) < probability

    lengths = _lengths(random, kind, kind.padding) * ~chance(kind.empty)
    scores = np.where(chance(length_bias), (np.sign(lengths - their_lengths) + 1) / 2, chance(kind.merit))
    scores[lengths == 0] = 0.5
    is_unread, fit = chance(UNREADABLE) | (chance(kind.lost_losses) & (scores == 0)), ~chance(UNFIT)
    columns = (lengths, their_lengths, np.where(is_unread, None, scores), fit, their_fit)
    rows = list(zip(*(column.tolist() for column in columns), strict=True))
    asked = [(prompt.conversation, rows[prompt.id.position % kind.chats]) for prompt in prompts]
    meetings = [PromptResult(conversation, *row[:3]) for conversation, row in asked]
    checks = [PairedCheck(conversation, *row[3:]) for conversation, row in asked]
    return Evidence(meetings, checks, [], SKIPPED, SKIPPED, [], kind.tries)


def main() -> None:
    print(f"| The candidate | {' | '.join(JUDGES)} |\n|---|---|---|")
    for name, kind in KINDS.items():
        rates = (f"{ship_rate(kind, bias, runs=2000):.1%}" for bias in JUDGES.values())
        print(f"| {name} | {' | '.join(rates)} |", flush=True)


if __name__ == "__main__":
    main()
