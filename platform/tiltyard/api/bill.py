"""`--dry-run`: what a run or a tune would deploy, ask and cost. It asks no model, and queues nothing."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace

from tiltyard.api.planned_calls import CHARS_A_TOKEN, USUAL_ANSWER_TOKENS, CallPlanner, PlannedCalls
from tiltyard.api.run_request import RunRequest
from tiltyard.cluster.gpu_count import local_gpu_count
from tiltyard.lifecycle.baselines import can_be_asked
from tiltyard.lifecycle.history import result_of
from tiltyard.lifecycle.pipeline import ANSWER
from tiltyard.lifecycle.resuming import run_key
from tiltyard.lifecycle.sample_size import Scoring, before_budget, sized
from tiltyard.lifecycle.supply import Inventory
from tiltyard.schema.models import Frozen
from tiltyard.service.requests import local_caller
from tiltyard.settings.stored import ResolvedSettings, StoredSettings
from tiltyard.store.lineup import Lineup
from tiltyard.submissions.served_model import ServedModel


class PlannedDeployment(Frozen):
    model: str
    quantization: str  # These two are as submitted. Preflight resolves `auto`.
    engine: str
    reward_model: str | None  # None when there is one candidate, and so nothing to choose.
    variants: int
    replicas: int
    gpus: int  # In all. A model that does not fit one gets more, unless `tensor_parallel` is set.


class PlannedSample(Frozen):
    prompts: int  # Behind the verdict.
    raced_prompts: int  # The most that a tune's race uses. They are from other conversations.
    provoking_prompts: int
    available_prompts: int  # In the whole file.
    cut_by_budget: bool


class Bill(Frozen):
    deployments: tuple[PlannedDeployment, ...]
    sample: PlannedSample
    endpoints: tuple[PlannedCalls, ...]  # And the models that Tiltyard runs itself, which have no URL.
    budget: int | None
    judge_calls: int  # What the budget caps: with the safety checks, if the judge makes them.
    calls: int
    cost: float | None  # Of what has a price. None if nothing has.
    unpriced: tuple[str, ...]  # The endpoints that `cost` leaves out.
    notes: tuple[str, ...]


def bill_of(request: RunRequest) -> Bill:
    store, lineup, conversations = request.store, request.lineup, request.conversations
    inventory = Inventory(store, request.settings, lineup, conversations, request.chats)
    gpus, assumption = _gpus(request.settings) if _follows_gpus(request) else (0, None)
    supply = inventory.supply(inventory.has_finished_baseline)
    settings = sized(request.settings, lineup, conversations, gpus, False, supply)

    # The sizes allow for all that may change before the run. The bill goes by how things stand now.
    baseline = inventory.baseline
    has_answered = baseline is not None and result_of(baseline, ANSWER) is not None
    asks_baseline = baseline is not None and can_be_asked(store, baseline)
    replies_are_final = has_answered and not asks_baseline
    supply = replace(inventory.supply(replies_are_final), opponents=_opponents(inventory, settings))
    scoring = Scoring(settings, lineup, supply)
    uncut = replace(scoring, settings=before_budget(request.settings, lineup, gpus, False))

    endpoints = CallPlanner(inventory, scoring, replies_are_final, asks_baseline).calls()
    deployments = tuple(_deployments(lineup, settings))
    costs = [one.cost for one in endpoints if one.cost is not None]
    unpriced = dict.fromkeys(f"{one.model} at {one.url}" for one in endpoints if one.url and one.cost is None)
    notes = [
        *_on_resuming(request),
        *_on_the_baseline(scoring),
        *_on_the_budget(scoring, uncut),
        *(_on_the_calls(scoring, endpoints) if endpoints else ()),
        *_on_the_cost(bool(costs), list(unpriced), bool(deployments)),
        *([assumption] if assumption else []),
    ]
    return Bill(
        deployments=deployments,
        sample=PlannedSample(
            prompts=scoring.prompts,
            raced_prompts=scoring.raced_prompts if any(map(scoring.raced_battles, lineup.entrants)) else 0,
            provoking_prompts=scoring.provoking,
            available_prompts=conversations.prompts,
            cut_by_budget=(scoring.prompts, scoring.provoking) != (uncut.prompts, uncut.provoking),
        ),
        endpoints=tuple(endpoints),
        budget=settings.judge_budget,
        judge_calls=scoring.judge_calls,
        calls=sum(one.calls for one in endpoints),
        cost=sum(costs) if costs else None,
        unpriced=tuple(unpriced),
        notes=tuple(notes),
    )


def _gpus(settings: StoredSettings) -> tuple[int, str | None]:
    """The GPUs that the run is taken to have, and a note if that is an assumption."""
    if settings.gpus is not None:
        return settings.gpus, None
    if found := local_gpu_count():
        gpus, assumed = found, f"this machine's {found} GPU{'s' if found > 1 else ''}"
    elif os.environ.get("RAY_ADDRESS"):
        gpus, assumed = 1, "that the cluster at RAY_ADDRESS has GPUs"
    elif found is None:
        gpus, assumed = 1, "that this machine has GPUs, though their driver did not answer"
    else:
        gpus, assumed = 0, "no GPU, as this machine has none"
    return gpus, f"Default sizes follow the hardware, and these assume {assumed}. To change that, set gpus."


def _follows_gpus(request: RunRequest) -> bool:
    with_gpus, without = (before_budget(request.settings, request.lineup, gpus, False) for gpus in (1, 0))
    sizes = {"arena_prompts", "provoking_prompts"}
    if request.settings.measure_speed and any(one.is_swept for one in request.lineup.submissions):
        sizes |= {"sweep_requests", "sweep_batch_sizes"}
    is_served = any(one.has_weights for one in request.lineup.submissions)
    return is_served or with_gpus.model_dump(include=sizes) != without.model_dump(include=sizes)


def _opponents(inventory: Inventory, settings: ResolvedSettings) -> list[int]:
    """For each stored opponent, how many of the prompts it has answered. The most come first."""
    if not settings.arena_opponents:
        return []
    prompts, answered = {prompt.id for prompt in inventory.order}, list[int]()
    for state in reversed(inventory.opponents):
        if result_of(state, ANSWER):
            answered.append(len(prompts & inventory.store.arena.replies(state.id).keys()))
        elif state.finished_at is None:
            answered.append(len(prompts))
        complete = sum(count >= min(len(prompts), settings.arena_prompts) for count in answered)
        if complete == settings.arena_opponents:
            break  # No other could add a battle, and a store may hold hundreds.
    return sorted(answered, reverse=True)


def _deployments(lineup: Lineup, settings: ResolvedSettings) -> Iterator[PlannedDeployment]:
    for entrant in lineup.entrants:
        if isinstance(model := entrant.submission, ServedModel) and entrant.host is None:
            chooses = model.generation_params.candidates > 1
            yield PlannedDeployment(
                model=model.model_repo,
                quantization=model.quantization,
                engine=model.engine,
                reward_model=(model.reward_repo or settings.reward_repo) if chooses else None,
                variants=len(entrant.variants or [model]),
                replicas=settings.replicas,
                gpus=settings.gpus_to_serve,
            )


def _on_resuming(request: RunRequest) -> Iterator[str]:
    key = run_key(request.lineup, request.settings, request.conversations, local_caller().name)
    if ids := request.store.open_runs.find(key):
        yield (
            f"This command would resume the unfinished run of {', '.join(ids)}. The bill is for all of "
            "it; less is left, as no paid call is repeated."
        )


def _on_the_baseline(scoring: Scoring) -> Iterator[str]:
    baseline, shared, prompts = scoring.lineup.baseline, scoring.shared_prompts, scoring.prompts
    if baseline is not None and shared < prompts:
        outcome = "Only those give battles." if shared else "The run would fail."
        yield (
            f"The baseline {baseline} cannot be asked now, and has answered {shared:,} of the {prompts:,} "
            f"prompts. {outcome}"
        )


def _on_the_budget(scoring: Scoring, uncut: Scoring) -> Iterator[str]:
    sizes = {
        "prompts": (uncut.prompts, scoring.prompts),
        "provoking prompts": (uncut.provoking, scoring.provoking),
        "other opponents": (uncut.opponents, scoring.opponents),
        "battles of the best-of curve": (uncut.curve_battles, scoring.curve_battles),
    }
    if cuts := [f"the {name} from {old:,} to {new:,}" for name, (old, new) in sizes.items() if new < old]:
        yield f"The budget of {scoring.settings.judge_budget:,} calls cuts {', and '.join(cuts)}."


def _on_the_calls(scoring: Scoring, endpoints: Sequence[PlannedCalls]) -> Iterator[str]:
    yield (
        "Calls are the most that the run plans. It makes fewer if two replies are the same, an answer is "
        "already stored, or a candidate retires early. Retries and a guard model's two probes are extra."
    )
    if any(map(scoring.raced_battles, scoring.lineup.entrants)):
        yield "The race usually takes far fewer replies and battles, as it drops the variants that trail."
    if any(one.purpose == "sweep" for one in endpoints):
        yield "A sweep's requests are an estimate, for a latency of 2 s: its warm-up and drain depend on it."
    yield (
        f"Tokens are estimates: {CHARS_A_TOKEN} characters a token, each new reply at its "
        f"max_output_tokens, and {USUAL_ANSWER_TOKENS} tokens for an answer of a judge that reads a rubric."
    )


def _on_the_cost(has_cost: bool, unpriced: Sequence[str], has_deployments: bool) -> Iterator[str]:
    if unpriced:
        lead = "The cost leaves out what has no price:" if has_cost else "No price is set for"
        yield (
            f"{lead} {', '.join(unpriced)}. A scorer's is in two settings, such as "
            "judge_input_price and judge_output_price; a contestant's is endpoint.cost_per_1000_replies."
        )
    if has_deployments:
        yield (
            "GPU time cannot be known beforehand, and is not in the cost. A model that does not fit one "
            "GPU gets more."
        )
