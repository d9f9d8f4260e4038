"""What a tune found: how each variant did in its race, and the finalist that is the winner."""

import json
from collections.abc import Sequence
from typing import Literal

from pydantic import JsonValue

from tiltyard.arena.heats import RaceResult
from tiltyard.arena.intervals import share
from tiltyard.lifecycle.history import result_of
from tiltyard.lifecycle.pipeline import RACE
from tiltyard.lifecycle.plan import plan_of
from tiltyard.results.run_spending import judge_calls_of
from tiltyard.results.spending import spending_of
from tiltyard.results.verdict.comparison import Verdict
from tiltyard.schema.models import Frozen
from tiltyard.store.queries import Queries
from tiltyard.store.state import SubmissionState
from tiltyard.submissions.variants import PARAMETERS, parameters_of

RaceOutcome = Literal["won", "lasted", "dropped"]

_DECISIONS = ("hold", "undecided", "ship")  # From the worst.


class VariantResult(Frozen):
    """A variant's figures in its model's race. They flatter the winner, which was chosen by them."""

    submission_id: str  # Of the submission that raced it.
    model: str  # The model's name. It is `submission_id` if it has none of its own.
    name: str
    parameters: dict[str, JsonValue]  # Those that were varied.
    outcome: RaceOutcome | None = None  # None if its race did not end. Each model has one variant that won.
    battles: int = 0  # With the baseline. A model's only variant has no race, and so has none.
    win_rate: float | None = None
    low: float | None = None  # These two are its 95% interval.
    high: float | None = None
    tokens: float | None = None  # Sampled for one reply, on average.


class TuneResult(Frozen):
    winner: dict[str, JsonValue] | None  # A whole submission, as in winner.yaml. None if no race ended.
    winner_id: str | None
    variants: list[VariantResult]  # By model, in the order in which they were given.
    judge_calls: int
    verdict: Verdict | None  # The winner's, on conversations that no race used.

    @property
    def winning_variant(self) -> VariantResult | None:
        return next(
            (v for v in self.variants if (v.submission_id, v.outcome) == (self.winner_id, "won")), None
        )


def tune_result(
    store: Queries, states: Sequence[SubmissionState], verdicts: Sequence[Verdict]
) -> TuneResult | None:
    """None unless these are all of one tune's models, each with a verdict against the tune's baseline."""
    if not (racers := [state for state in states if state.variants]):
        return None
    run = store.run_of(racers[0])
    judged = {verdict.candidate: verdict for verdict in verdicts if verdict.baseline == racers[0].baseline}
    if not {state.id for state in run if state.variants} == {state.id for state in racers} <= judged.keys():
        return None
    finalists = [state for state in racers if result_of(state, RACE)]
    best = max(finalists, key=lambda state: _merit(judged[state.id]), default=None)
    return TuneResult(
        winner=_document(best) if best else None,
        winner_id=best.id if best else None,
        variants=_variants(racers),
        judge_calls=sum(judge_calls_of(spending_of(store, state), state.settings) for state in run),
        verdict=judged[best.id] if best else None,
    )


def value_label(name: str, value: JsonValue, among: Sequence[JsonValue]) -> str:
    """A parameter's value in a few characters. Formatters without a name are numbered, in `among`'s order."""
    if value is None:
        return "default" if name == "formatter" else "not set"
    if isinstance(value, dict):
        custom = list(dict.fromkeys(json.dumps(other) for other in among if isinstance(other, dict)))
        return "custom" if len(custom) == 1 else f"custom {custom.index(json.dumps(value)) + 1}"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _document(state: SubmissionState) -> dict[str, JsonValue]:
    """The submission as its file would have it, at the Hub commit that was measured. It has no secret."""
    submission, plan = state.submission, plan_of(state)
    document = submission.document() | {"formatter": parameters_of(submission)["formatter"]}
    if plan and plan.model.source.is_on_hub:
        document["revision"] = plan.model.source.version
    if isinstance(endpoint := document.get("endpoint"), dict):
        endpoint.pop("all_params_written", None)  # Reading the file works it out again.
    return _without_nulls(dict.fromkeys(("model_name", submission.tag, "revision")) | document)


def _without_nulls(fields: dict[str, JsonValue]) -> dict[str, JsonValue]:
    return {
        name: _without_nulls(value) if isinstance(value, dict) else value
        for name, value in fields.items()
        if value is not None
    }


def _merit(verdict: Verdict) -> tuple[int, float]:
    win_rate = verdict.lines["win_rate"].candidate
    return _DECISIONS.index(verdict.verdict), -1 if win_rate is None else win_rate


def _variants(racers: Sequence[SubmissionState]) -> list[VariantResult]:
    values = {state.id: [parameters_of(variant) for variant in state.variants or ()] for state in racers}
    varied = [name for name in PARAMETERS if any(_is_varied(name, own) for own in values.values())]
    columns = {name: [one[name] for own in values.values() for one in own] for name in varied}
    models = _model_names(racers)
    is_one_model = len({model for own in models.values() for model in own}) == 1
    results = []
    for state in racers:
        race = result_of(state, RACE)
        for index, (model, own) in enumerate(zip(models[state.id], values[state.id], strict=True)):
            words = [f"{name}={value_label(name, own[name], columns[name])}" for name in varied]
            variant = VariantResult(
                submission_id=state.id,
                model=model,
                name=" ".join(words if words and is_one_model else [model, *words]),
                parameters={name: own[name] for name in varied},
            )
            results.append(_with_figures(variant, race, index) if race else variant)
    return results


def _is_varied(name: str, variants: Sequence[dict[str, JsonValue]]) -> bool:
    """Whether one model's variants differ in it. Stop words that only follow the formatter do not count."""
    return any(
        one[name] != other[name] and (name != "stopping_words" or one["formatter"] == other["formatter"])
        for one in variants
        for other in variants
    )


def _model_names(racers: Sequence[SubmissionState]) -> dict[str, list[str]]:
    """For each variant, the name in its file, unless another model has that too."""
    given = {state.id: [variant.model_name for variant in state.variants or ()] for state in racers}
    return {
        own: [name if name and sum(name in names for names in given.values()) == 1 else own for name in names]
        for own, names in given.items()
    }


def _with_figures(variant: VariantResult, race: RaceResult, index: int) -> VariantResult:
    own = race.variants[index]
    has_lasted = len(own.scores) == len(race.conversations)
    outcome = "won" if index == race.winner else "lasted" if has_lasted else "dropped"
    figures: dict[str, object] = {"outcome": outcome, "battles": len(own.scores), "tokens": own.tokens}
    if wins := share(zip(race.conversations, own.scores, strict=False)):
        figures |= {"win_rate": wins.value, "low": wins.low, "high": wins.high}
    return variant.model_copy(update=figures)
