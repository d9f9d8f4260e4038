"""What a run spent, in words. Money is in the currency of the prices that were set."""

from tiltyard.results.run_spending import RunSpending
from tiltyard.results.wording.arena_wording import UNKNOWN, counted
from tiltyard.results.wording.record_wording import duration

_TITLES = {"judge": "Judging battles", "safety": "Checking safety", "replies": "Endpoints' replies"}


def money(amount: float | None, is_whole: bool = True) -> str:
    if amount is None:
        return UNKNOWN
    figure = f"{amount:,.2f}" if amount >= 0.01 or not amount else f"{amount:.4f}"
    return figure if is_whole else f"at least {figure}"


def judge_calls(spending: RunSpending) -> str:
    budget = f" (the budget is {spending.budget:,})" if spending.budget else ""
    return counted(spending.judge_calls, "judge call") + budget


def sentence(spending: RunSpending) -> str | None:
    """None if nothing was spent."""
    spent = spending.purposes
    calls = {purpose: spent[purpose].calls if purpose in spent else 0 for purpose in _TITLES}
    classified = calls["judge"] + calls["safety"] - spending.judge_calls
    tokens = sum(one.input_tokens + one.output_tokens for one in spent.values())
    parts = {
        judge_calls(spending): spending.judge_calls,
        counted(classified, "safety check"): classified,
        f"{counted(calls['replies'], 'call')} for replies": calls["replies"],
        counted(tokens, "token"): tokens,
        f"{duration(spending.gpu_seconds)} of GPU time": spending.gpu_seconds,
    }
    if not (listed := ", ".join(words for words, amount in parts.items() if amount)):
        return None
    if spending.cost is None:
        return f"Spent: {listed}."
    return f"Spent: {listed}. At your prices that is {money(spending.cost, spending.is_all_priced)}."


def rows(spending: RunSpending) -> list[tuple[str, str, str, str, str]]:
    """What it was for, how much was used, the input and output tokens, and the cost."""
    gpus = ("GPUs", duration(spending.gpu_seconds), UNKNOWN, UNKNOWN, money(spending.gpu_cost))
    calls = [
        (
            _TITLES[purpose],
            counted(spent.calls, "call"),
            f"{spent.input_tokens:,}" if spent.input_tokens else UNKNOWN,
            f"{spent.output_tokens:,}" if spent.output_tokens else UNKNOWN,
            money(spent.cost, purpose not in spending.partly_priced),
        )
        for purpose, spent in spending.purposes.items()
    ]
    return [*calls, gpus] if spending.gpu_seconds else calls
