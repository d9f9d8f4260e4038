"""What a submission's judge, classifier and endpoint were asked, and what that cost."""

from tiltyard.results.record import Spent
from tiltyard.store.queries import Queries
from tiltyard.store.spending import Purpose, Usage
from tiltyard.store.state import SubmissionState


def spending_of(store: Queries, state: SubmissionState) -> dict[Purpose, Spent]:
    """By purpose. It includes what was spent on a stored baseline for this submission's sake."""
    return {
        purpose: Spent(**vars(usage), cost=_cost(state, purpose, usage))
        for purpose, usage in store.spending.of(state.id).items()
    }


def _cost(state: SubmissionState, purpose: Purpose, usage: Usage) -> float | None:
    if purpose != "replies":
        return state.settings.price_of(purpose, usage.input_tokens, usage.output_tokens)
    price = state.submission.cost_per_1000_replies
    return None if price is None else price * usage.calls / 1000
