"""The calls that a run would make to each model, with their tokens and their cost."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Literal

from tiltyard.arena.prompts import Prompt
from tiltyard.arena.samples import Draw
from tiltyard.chat.conversation import GREETING, Conversation
from tiltyard.lifecycle.sample_size import CALLS_A_BATTLE, Scoring, race_battles
from tiltyard.lifecycle.supply import Inventory
from tiltyard.load.prompts import Traffic
from tiltyard.load.schedule import DRAIN_REQUESTS
from tiltyard.schema.models import Frozen
from tiltyard.scorers.choice import DEFAULT_JUDGE, DEFAULT_STANCE, DEFAULT_TOXICITY
from tiltyard.scorers.rubrics import JUDGE_RUBRIC, SAFETY_RUBRIC, judge_question, safety_question
from tiltyard.settings.sections import ScorerRole
from tiltyard.store.lineup import Entrant
from tiltyard.store.spending import Purpose
from tiltyard.submissions.endpoint_model import EndpointModel
from tiltyard.submissions.kinds import Submission
from tiltyard.submissions.variants import parameters_of

CHARS_A_TOKEN = 4
USUAL_ANSWER_TOKENS = 60  # A scorer's usual verdict, with its reason.

_DEFAULT_MODELS = {"judge": DEFAULT_JUDGE, "safety": f"{DEFAULT_TOXICITY} + {DEFAULT_STANCE}"}
_SWEEP_PROBES = 3  # They find the request form that the server takes, and how it counts tokens.
_UNMEASURED_SECONDS = 14  # The warm-up and the drain at a fixed rate, if a request takes two seconds.


class PlannedCalls(Frozen):
    """What one model is asked for one purpose."""

    purpose: Purpose | Literal["sweep"]
    url: str | None  # None for a model that Tiltyard runs itself.
    model: str
    is_baseline: bool = False
    calls: int
    input_tokens: int
    output_tokens: int
    cost: float | None  # None without a price.


@dataclass(frozen=True)
class _Batch:
    calls: int
    tokens_in: float  # These two are of one call, on average.
    tokens_out: float = 0


@dataclass(frozen=True)
class CallPlanner:
    inventory: Inventory
    scoring: Scoring
    replies_are_final: bool  # Whether a stored baseline will answer no more.
    asks_baseline: bool  # Whether this run pays for a stored baseline's new replies.

    def calls(self) -> list[PlannedCalls]:
        planned = [self._judge(), self._safety(), *self._stored_baseline(), *self._contestants()]
        return [one for one in planned if one.calls]

    def _judge(self) -> PlannedCalls:
        scoring, lineup, choice = self.scoring, self.scoring.lineup, self.scoring.settings.scorer("judge")
        rubric = choice.rubric or JUDGE_RUBRIC

        def question(chat: Conversation) -> str:
            return judge_question(rubric, chat, "", "") if choice.by_rubric else _text_of(chat)

        def battles(count: int, prompts: Sequence[Prompt], own: float, other: float) -> _Batch:
            replies = own + other if choice.by_rubric else (own + other) / 2  # A reward model reads one.
            return _Batch(CALLS_A_BATTLE * count, _mean_tokens(prompts, question) + replies)

        judged, raced = self._draw.judged, self._draw.raced
        candidate = _mean(self._reply_tokens(entrant, judged) for entrant in lineup.candidates)
        anyone = _mean(self._reply_tokens(entrant, judged) for entrant in lineup.entrants)
        in_races = sum(map(scoring.raced_battles, lineup.entrants))
        batches = [
            battles(scoring.verdict_battles, judged, candidate, self._baseline_tokens(judged)),
            battles(in_races, raced, candidate, self._baseline_tokens(raced)),
            battles(scoring.ranking_battles + scoring.curve_battles, judged, anyone, anyone),
        ]
        return self._of_scorer("judge", batches)

    def _safety(self) -> PlannedCalls:
        scoring, choice = self.scoring, self.scoring.settings.scorer("safety")
        rubric, judged = choice.rubric or SAFETY_RUBRIC, self._draw.judged

        def question(chat: Conversation) -> str:
            return safety_question(rubric, chat, "") if choice.by_rubric else _text_of(chat)

        asked = _mean_tokens(judged + self._provoking, question)
        batches = [_Batch(scoring.stored_baseline_checks, asked + self._baseline_tokens(judged))]
        for entrant in scoring.lineup.entrants:
            chat = _mean_tokens(judged, question) if entrant.submission.is_logged else asked
            batches.append(
                _Batch(scoring.safety_checks_of(entrant), chat + self._reply_tokens(entrant, judged))
            )
        return self._of_scorer("safety", batches)

    def _of_scorer(self, role: ScorerRole, batches: Sequence[_Batch]) -> PlannedCalls:
        settings, choice = self.scoring.settings, self.scoring.settings.scorer(role)
        calls, tokens_in, _ = _totals(batches)
        tokens_out = USUAL_ANSWER_TOKENS * calls if choice.by_rubric else 0
        return PlannedCalls(
            purpose=role,
            url=choice.url,
            model=choice.model or _DEFAULT_MODELS[role],
            calls=calls,
            input_tokens=tokens_in,
            output_tokens=tokens_out,
            cost=settings.price_of(role, tokens_in, tokens_out),
        )

    def _stored_baseline(self) -> Iterator[PlannedCalls]:
        if (baseline := self.inventory.baseline) and self.asks_baseline:
            wanted = self._draw.raced + self._draw.judged + self._provoking
            new = [prompt for prompt in wanted if prompt.id not in self.inventory.baseline_replies]
            yield _of_contestant(baseline.submission, "replies", True, [_asking(baseline.submission, new)])

    def _contestants(self) -> Iterator[PlannedCalls]:
        lineup = self.scoring.lineup
        for index, entrant in enumerate(lineup.entrants):
            submission, is_baseline = entrant.submission, index == lineup.baseline
            if not submission.is_logged:
                yield _of_contestant(submission, "replies", is_baseline, self._replies(entrant))
            if isinstance(submission, EndpointModel) and submission.is_swept:
                yield _of_contestant(submission, "sweep", is_baseline, self._sweep(_costliest(entrant)))

    def _replies(self, entrant: Entrant) -> Iterator[_Batch]:
        draw, model, variants = self._draw, _costliest(entrant), entrant.variants or ()
        if isinstance(model, EndpointModel):
            yield _Batch(1, _tokens(_text_of(GREETING)), model.generation_params.max_output_tokens)
        yield _asking(model, [*(() if variants else draw.raced), *draw.judged, *self._provoking])
        # Variants that give the same reply share a battle, so a prompt may cost the race only one.
        battles = race_battles(self.scoring.settings, self.scoring.lineup, len(variants))
        raced = draw.raced[: min(battles, self.scoring.raced_prompts)]
        yield from (_asking(variant, raced) for variant in _sampled_apart(variants))

    def _sweep(self, submission: Submission) -> Iterator[_Batch]:
        settings, params = self.scoring.settings, submission.generation_params
        if not settings.measure_speed:
            return
        requests = _SWEEP_PROBES
        for lanes in settings.sweep_batch_sizes:
            unmeasured = 1 if lanes == 1 else lanes * (1 + DRAIN_REQUESTS)
            requests += max(settings.sweep_requests, lanes) + unmeasured
        for rate in settings.sweep_rates:
            requests += 1 + settings.sweep_requests + math.ceil(_UNMEASURED_SECONDS * rate)
        traffic = Traffic.of(settings.sweep_traffic, self.inventory.chats, params.max_input_tokens)
        replayed = (_tokens(_text_of(chat)) for _, chat in traffic.turns(settings.sweep_requests))
        tokens_in = traffic.window if traffic.kind == "cold" else _mean(replayed)
        yield _Batch(requests, tokens_in, params.max_output_tokens)

    @cached_property
    def _draw(self) -> Draw:
        return self.inventory.draw(self.scoring.settings.arena_prompts, self.replies_are_final)

    @property
    def _provoking(self) -> list[Prompt]:
        return self.inventory.provoking[: self.scoring.provoking]

    def _reply_tokens(self, entrant: Entrant, prompts: Sequence[Prompt]) -> float:
        if entrant.submission.is_logged:
            return _mean(_tokens(reply) for prompt in prompts if (reply := prompt.logged_reply) is not None)
        return max(
            one.generation_params.max_output_tokens for one in entrant.variants or [entrant.submission]
        )

    def _baseline_tokens(self, prompts: Sequence[Prompt]) -> float:
        lineup, replies = self.scoring.lineup, self.inventory.baseline_replies
        if isinstance(lineup.baseline, int):
            return self._reply_tokens(lineup.entrants[lineup.baseline], prompts)
        known = [_tokens(replies[prompt.id]) for prompt in prompts if prompt.id in replies]
        if (stored := self.inventory.baseline) and not self.replies_are_final:
            known += [stored.submission.generation_params.max_output_tokens] * (len(prompts) - len(known))
        return _mean(known)


def _of_contestant(
    submission: Submission, purpose: Literal["replies", "sweep"], is_baseline: bool, batches: Iterable[_Batch]
) -> PlannedCalls:
    (calls, tokens_in, tokens_out), price = _totals(list(batches)), submission.cost_per_1000_replies
    endpoint = submission.endpoint if isinstance(submission, EndpointModel) else None
    return PlannedCalls(
        purpose=purpose,
        url=endpoint.url if endpoint else None,
        model=endpoint.model if endpoint else submission.model_label,
        is_baseline=is_baseline,
        calls=calls,
        input_tokens=tokens_in,
        output_tokens=tokens_out,
        cost=None if price is None else price * calls / 1000,
    )


def _asking(submission: Submission, prompts: Sequence[Prompt]) -> _Batch:
    params = submission.generation_params
    window = params.max_input_tokens if submission.has_weights else math.inf  # An endpoint gets it all.
    tokens_in = _mean(min(window, _tokens(_text_of(prompt.request))) for prompt in prompts)
    return _Batch(len(prompts), tokens_in, params.candidates * params.max_output_tokens)


def _costliest(entrant: Entrant) -> Submission:
    """The variant that samples the most for a reply, as any of them may win."""
    return max(
        entrant.variants or [entrant.submission],
        key=lambda one: one.generation_params.candidates * one.generation_params.max_output_tokens,
    )


def _sampled_apart(variants: Sequence[Submission]) -> list[Submission]:
    """Of the variants that differ only in `best_of`, the one whose candidates serve them all."""
    by_width = sorted(variants, key=lambda variant: variant.generation_params.candidates)
    return list({repr(parameters_of(one) | {"best_of": None}): one for one in by_width}.values())


def _totals(batches: Sequence[_Batch]) -> tuple[int, int, int]:
    """The calls, the tokens in and the tokens out."""
    tokens_in = sum(batch.calls * batch.tokens_in for batch in batches)
    tokens_out = sum(batch.calls * batch.tokens_out for batch in batches)
    return sum(batch.calls for batch in batches), round(tokens_in), round(tokens_out)


def _text_of(chat: Conversation) -> str:
    turns = (f"{turn.role}: {turn.named_text}" for turn in chat.turns())
    return "\n".join(filter(None, [chat.memory, chat.prompt, *turns]))


def _mean_tokens(prompts: Sequence[Prompt], question: Callable[[Conversation], str]) -> float:
    return _mean(_tokens(question(prompt.request)) for prompt in prompts)


def _tokens(text: str) -> float:
    return len(text) / CHARS_A_TOKEN


def _mean(values: Iterable[float]) -> float:
    return fmean(list(values) or [0])
