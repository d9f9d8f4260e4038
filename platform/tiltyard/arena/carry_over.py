"""Finding a submission's replies again in another set of conversations, such as a log that has grown."""

from collections.abc import Sequence

from tiltyard.arena.prompts import Prompt
from tiltyard.store.arena_rows import PromptId
from tiltyard.store.queries import Queries


def known_replies(store: Queries, submission_id: str, prompts: Sequence[Prompt]) -> dict[PromptId, PromptId]:
    """For each prompt that the submission has answered in any set, the prompt that holds the reply."""
    replies, sets = store.arena.replies(submission_id), {prompt.id.conversations for prompt in prompts}
    elsewhere = store.conversations_up_to(old for old in replies if old.conversations not in sets)
    by_digest = {request.prompt_digests()[old.turn]: old for old, request in elsewhere.items()}
    found = ((p.id, p.id if p.id in replies else by_digest.get(p.digest)) for p in prompts)
    return {new: old for new, old in found if old}


def carry_over(store: Queries, submission_id: str, prompts: Sequence[Prompt]) -> int:
    """Files the submission's replies under these prompts too. Returns how many of them it has answered."""
    known = known_replies(store, submission_id, prompts)
    store.arena.copy_replies(submission_id, {new: old for new, old in known.items() if new != old})
    return len(known)
