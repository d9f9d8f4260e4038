"""The bill of `--dry-run` in the terminal."""

import textwrap
from collections.abc import Sequence

from tiltyard.api.bill import Bill, PlannedDeployment, PlannedSample
from tiltyard.api.planned_calls import PlannedCalls
from tiltyard.cli.terminal import print_line, print_table, printable

_WIDTH = 100
_HEADINGS = ("Purpose", "Model", "Calls", "Tokens in", "Tokens out", "Cost")
_GAP = 3  # Between two columns.


def print_bill(bill: Bill) -> None:
    for deployment in bill.deployments:
        _print_wrapped(_deployment(deployment))
    if not bill.deployments:
        print_line("Deploy: nothing.")
    _print_wrapped(_sample(bill.sample))
    print_line("")
    if bill.endpoints:
        _print_endpoints(bill.endpoints)
    _print_wrapped(_total(bill))
    print_line("")
    for note in bill.notes:
        _print_wrapped(f"- {note}")


def _print_endpoints(endpoints: Sequence[PlannedCalls]) -> None:
    """Names are wrapped here, as a table that goes to a pipe is as wide as its cells."""
    others = [[_HEADINGS[0], *_HEADINGS[2:]], *([one.purpose, *_figures(one)] for one in endpoints)]
    room = _WIDTH - sum(max(map(len, column)) + _GAP for column in zip(*others, strict=True))
    rows = ([one.purpose, _model(one, room), *_figures(one)] for one in endpoints)
    print_table(_HEADINGS, rows)


def _print_wrapped(text: str) -> None:
    print_line(textwrap.fill(printable(text), _WIDTH, subsequent_indent="  ", break_on_hyphens=False))


def _deployment(one: PlannedDeployment) -> str:
    place = _counted(one.gpus, "GPU") if one.gpus else "the CPU"
    parts = [_counted(one.variants, "variant")] if one.variants > 1 else []
    parts += [f"quantization {one.quantization}", f"engine {one.engine}"]
    parts += [f"reward model {one.reward_model}"] if one.reward_model else []
    return f"Deploy: {one.model}, {_counted(one.replicas, 'replica')} on {place} ({', '.join(parts)})."


def _sample(sample: PlannedSample) -> str:
    raced = f", up to {sample.raced_prompts:,} others for the race," if sample.raced_prompts else ""
    cut = " The budget cut it." if sample.cut_by_budget else ""
    return (
        f"Sample: {sample.prompts:,} of {_counted(sample.available_prompts, 'prompt')}{raced} "
        f"and {_counted(sample.provoking_prompts, 'provoking prompt')}.{cut}"
    )


def _model(one: PlannedCalls, width: int) -> str:
    names = [f"{one.model} (baseline)" if one.is_baseline else one.model, one.url or "run by Tiltyard"]
    return "\n".join(textwrap.fill(printable(name), width) for name in names)


def _figures(one: PlannedCalls) -> list[str]:
    cost = _money(one.cost) if one.cost is not None else "no price" if one.url else ""
    return [f"{one.calls:,}", f"{one.input_tokens:,}", f"{one.output_tokens:,}", cost]


def _total(bill: Bill) -> str:
    budget = f" (budget {bill.budget:,})" if bill.budget else ""
    total = (
        f"Total: at most {_counted(bill.calls, 'call')}, {bill.judge_calls:,} of them to the judge{budget}."
    )
    if bill.cost is None:
        return total
    left_out = f", without {_counted(len(bill.unpriced), 'unpriced endpoint')}" if bill.unpriced else ""
    return f"{total} Cost: about {_money(bill.cost)}{left_out}."


def _money(amount: float) -> str:
    return f"{amount:,.4f}" if 0 < amount < 0.1 else f"{amount:,.2f}"


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
