"""Choosing the two replies that a voter is shown next."""

import random
from collections import Counter
from itertools import chain

from tiltyard.lifecycle.history import contestants
from tiltyard.results.human_votes import pair_of
from tiltyard.store.arena_rows import PromptId
from tiltyard.store.ballots import Ballot
from tiltyard.store.queries import Queries


def next_ballot(store: Queries, voter: str) -> Ballot | None:
    """The voter's open ballot, or else a new one for the submission and the pair with the fewest votes."""
    shown = store.ballots.shown_to(voter)
    if still_open := [ballot for ballot in shown if ballot.choice is None]:
        return still_open[0]
    seen = {(ballot.prompt, pair_of(ballot)) for ballot in shown}
    states = contestants(store)
    for conversations in dict.fromkeys(state.conversations.fingerprint for state in reversed(states)):
        on_set = [state for state in states if state.conversations.fingerprint == conversations]
        baselines = {state.baseline for state in on_set}  # One from another set has replies in this one too.
        ids = list({state.id for state in on_set} | {state.id for state in states if state.id in baselines})
        random.shuffle(ids)
        votes = store.ballots.votes(conversations)
        per_id, per_pair = Counter(chain.from_iterable(map(pair_of, votes))), Counter(map(pair_of, votes))
        ids.sort(key=per_id.__getitem__)
        for place, own in enumerate(ids):
            for other in sorted(ids[place + 1 :], key=lambda other: per_pair[frozenset((own, other))]):
                if prompt := _unseen_prompt(store, conversations, own, other, seen):
                    return store.ballots.add(voter, prompt, *random.sample([own, other], 2))
    return None


def _unseen_prompt(
    store: Queries, conversations: str, own: str, other: str, seen: set[tuple[PromptId, frozenset[str]]]
) -> PromptId | None:
    """A prompt that is new to the voter. A judged one is preferred, so the vote also measures the judge."""
    ours, theirs = store.arena.replies(own), store.arena.replies(other)
    prompts = [
        prompt
        for prompt in ours.keys() & theirs.keys()
        if prompt.conversations == conversations
        and ours[prompt] != theirs[prompt]
        and (prompt, frozenset((own, other))) not in seen
    ]
    judged = {
        battle.prompt
        for judge in store.arena.judges(own, other)[:1]
        for battle in store.arena.battles(own, judge, other)
    }
    return random.choice([prompt for prompt in prompts if prompt in judged] or prompts) if prompts else None
