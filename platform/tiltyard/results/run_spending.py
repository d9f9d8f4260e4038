"""What a run spent, over all of its submissions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self, get_args

from tiltyard.results.record import Record, Spent
from tiltyard.settings.stored import StoredSettings
from tiltyard.store.spending import Purpose


@dataclass(frozen=True)
class RunSpending:
    purposes: dict[str, Spent]  # Those that had a call. A cost leaves out the calls that have no price.
    partly_priced: frozenset[str]  # The purposes of which some calls have a price, and some have none.
    judge_calls: int  # Those that count against the budget.
    budget: int | None  # None without one, and for submissions of several runs.
    gpu_seconds: float
    gpu_cost: float | None

    @classmethod
    def of(cls, records: Sequence[Record]) -> Self:
        parts = {
            purpose: [spent for record in records if (spent := record.spending.get(purpose)) and spent.calls]
            for purpose in get_args(Purpose)
        }
        budgets = [record.settings.judge_budget for record in records if record.settings.judge_budget]
        on_gpus = [
            (record.gpu_seconds, record.settings.gpu_price) for record in records if record.gpu_seconds
        ]
        gpu_costs = [seconds * price / 3600 for seconds, price in on_gpus if price is not None]
        return cls(
            purposes={purpose: _total(own) for purpose, own in parts.items() if own},
            partly_priced=frozenset(p for p, own in parts.items() if len({s.cost is None for s in own}) > 1),
            judge_calls=sum(judge_calls_of(record.spending, record.settings) for record in records),
            budget=budgets[0] if budgets and len({record.run for record in records}) == 1 else None,
            gpu_seconds=sum(seconds for seconds, _ in on_gpus),
            gpu_cost=sum(gpu_costs) if on_gpus and len(gpu_costs) == len(on_gpus) else None,
        )

    @property
    def judge_checks_safety(self) -> bool:
        return self.judge_calls > (self.purposes["judge"].calls if "judge" in self.purposes else 0)

    @property
    def cost(self) -> float | None:
        """Of all that has a price. None if nothing has."""
        known = [cost for cost in self._costs if cost is not None]
        return sum(known) if known else None

    @property
    def is_all_priced(self) -> bool:
        return None not in self._costs and not self.partly_priced

    @property
    def _costs(self) -> list[float | None]:
        return [spent.cost for spent in self.purposes.values()] + (
            [self.gpu_cost] if self.gpu_seconds else []
        )


def judge_calls_of(spending: Mapping[str, Spent] | Mapping[Purpose, Spent], settings: StoredSettings) -> int:
    """A submission's calls to the judge, which checks safety too unless that has a model of its own."""
    purposes = ("judge", "safety") if settings.scorer("safety").owner == "judge" else ("judge",)
    return sum(spent.calls for purpose, spent in spending.items() if purpose in purposes)


def _total(parts: Sequence[Spent]) -> Spent:
    costs = [part.cost for part in parts if part.cost is not None]
    return Spent(
        calls=sum(part.calls for part in parts),
        input_tokens=sum(part.input_tokens for part in parts),
        output_tokens=sum(part.output_tokens for part in parts),
        cost=sum(costs) if costs else None,
    )
