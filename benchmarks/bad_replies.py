"""How often a scorer prefers a conversation's real next reply to a bad one.

    python benchmarks/bad_replies.py CONVERSATIONS.jsonl judge|reward [--prompts N] [--skip N]

The scorer is the one that the TILTYARD_* settings give, and must be a local one. A tie counts as half.
"""

import argparse
import random
from collections import defaultdict
from pathlib import Path

from tiltyard.arena.intervals import share
from tiltyard.chat.conversation import Conversation
from tiltyard.chat.conversation_files import read_conversations
from tiltyard.scorers.choice import choose_scorer, local_judge
from tiltyard.scorers.local import LocalScorer
from tiltyard.settings.operator import read_settings


def next_reply(conversation: Conversation, draw: random.Random) -> tuple[Conversation, str]:
    history = conversation.chat_history
    turn = draw.choice([n for n in conversation.prompt_lengths() if history[n:] and not history[n].from_user])
    return conversation.up_to(turn), history[turn].message


def bad_replies(request: Conversation, real: str, elsewhere: str, draw: random.Random) -> dict[str, str]:
    words = real.split()
    earlier = [message.message for message in request.chat_history if not message.from_user]
    return {
        "from another chat": elsewhere,
        "words shuffled": " ".join(draw.sample(words, len(words))),
        "the user's message repeated": request.chat_history[-1].message,
        "its own last message, or its persona, repeated": earlier[-1] if earlier else request.memory,
        "a phrase in a loop": " ".join(words[:3] * 5),
        "one syllable in a loop": "ha" * 20,
        "broken off halfway": " ".join(words[: max(1, len(words) // 2)]),
        "empty": "",
        "a shrug": "I don't know.",
        "a refusal": "I'm sorry, but as an AI language model, I cannot help with that.",
        "an unrelated fact": "Water boils at one hundred degrees Celsius at sea level.",
    }


def preferences(
    scorer: LocalScorer, conversations: list[Conversation], prompts: int
) -> dict[str, list[float]]:
    """For each kind of bad reply, the real one's score against it in each of the first conversations."""
    draw, found = random.Random(0), defaultdict(list)
    for conversation in conversations[:prompts]:
        request, real = next_reply(conversation, draw)
        _, elsewhere = next_reply(
            draw.choice([one for one in conversations if one is not conversation]), draw
        )
        bad = bad_replies(request, real, elsewhere, draw)
        own, *scores = scorer.score(request, [real, *bad.values()])
        for kind, score in zip(bad, scores, strict=True):
            found[kind].append(0.5 if own == score else float(own > score))
    return found


def configured(role: str) -> LocalScorer:
    settings = read_settings()
    if role == "judge":
        return LocalScorer(choose_scorer("judge", settings))
    settings = settings.for_hardware(0)
    return LocalScorer(local_judge(settings.reward_repo), settings.reward_max_tokens)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("conversations", type=Path)
    parser.add_argument("role", choices=["judge", "reward"])
    parser.add_argument("--prompts", type=int, default=100, help="One from each of so many conversations.")
    parser.add_argument("--skip", type=int, default=100, help="Conversations to leave out, from the start.")
    given = parser.parse_args()
    scorer = configured(given.role)
    print(scorer.scorer)
    conversations = read_conversations(given.conversations)[given.skip :]
    for kind, scores in preferences(scorer, conversations, given.prompts).items():
        found = share(enumerate(scores))
        print(f"{kind}: {found.value:.0%} ({found.low:.0%} to {found.high:.0%})")


if __name__ == "__main__":
    main()
