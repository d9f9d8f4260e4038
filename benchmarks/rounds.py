"""Taking turns, and keeping the ratios."""

import json
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from servers import ON_GPU

RESULTS = Path(__file__).with_name("results-gpu.json" if ON_GPU else "results.json")
Side = TypeVar("Side")


@dataclass(frozen=True)
class Options:
    rounds: int
    model: str
    reward: str | None
    conversations: Path | None


def alternating(sides: Sequence[Side], rounds: int) -> Iterator[Sequence[Side]]:
    """Every other round is backwards, so that a machine that drifts favours no side."""
    for number in range(rounds):
        yield sides[::-1] if number % 2 else sides


def keep(name: str, ratios: Sequence[float], detail: str) -> None:
    keep_figure(name, statistics.median(ratios), min(ratios), max(ratios), f"{len(ratios)} rounds; {detail}")


def keep_figure(name: str, ratio: float, low: float, high: float, detail: str) -> None:
    print(f"{name}: {ratio:.3f} ({low:.3f} to {high:.3f}); {detail}", flush=True)
    results = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
    results[name] = {"ratio": ratio, "low": low, "high": high}
    RESULTS.write_text(json.dumps(results, indent=2) + "\n")
