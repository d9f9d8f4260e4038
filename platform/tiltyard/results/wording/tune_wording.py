"""A tune's result in words, the same in the terminal, the report and the summary."""

from collections.abc import Sequence

from tiltyard.results.tuning import TuneResult, VariantResult, value_label
from tiltyard.results.verdict.comparison import Verdict
from tiltyard.results.wording.arena_wording import counted, percent, span

NO_WINNER = "There is no winner, as no race ended."
FLATTERY = "The race's figures flatter the winner, since it was chosen by them. Go by the held-out win rate."


def held_out(verdict: Verdict) -> str:
    """The winner's win rate on the conversations that the race did not use."""
    line = verdict.lines["win_rate"]
    if line.candidate is None:
        return "It has had no battle on held-out conversations, so its win rate is not known."
    figure = f"{percent(line.candidate)} ({span(line.low, line.high)})"
    battles = counted(verdict.battles, "battle")
    return f"On held-out conversations it won {figure} of {battles} with the baseline."


def labels(result: TuneResult, variant: VariantResult) -> dict[str, str]:
    """The variant's value of each parameter that was varied, as text."""
    return {
        name: value_label(name, value, [other.parameters[name] for other in result.variants])
        for name, value in variant.parameters.items()
    }


def outcome(result: TuneResult, variant: VariantResult) -> str:
    if variant.outcome == "won":
        return "winner" if variant.submission_id == result.winner_id else "finalist"
    return variant.outcome or "no result"


def ranked(result: TuneResult) -> Sequence[VariantResult]:
    """The winner, the other finalists, and then the rest by how long they lasted and how well they did."""

    def merit(variant: VariantResult) -> tuple[bool, bool, bool, int, float]:
        has_won, has_lasted = variant.outcome == "won", variant.outcome == "lasted"
        is_winner = has_won and variant.submission_id == result.winner_id
        return is_winner, has_won, has_lasted, variant.battles, variant.win_rate or 0

    return sorted(result.variants, key=merit, reverse=True)


def has_several_models(result: TuneResult) -> bool:
    return len({variant.model for variant in result.variants}) > 1


def models_of(result: TuneResult, submission_id: str) -> str:
    """The names of one race's variants' model. Files with the same weights may each give it another."""
    return " and ".join(dict.fromkeys(v.model for v in result.variants if v.submission_id == submission_id))
