"""Finished tunes, written into the store with the scores that the test chooses."""

from support.arena import add_replies, add_safety_checks, chats
from support.attempts import attempted
from support.duels import GUARD, JUDGE
from tiltyard.arena.heats import RaceResult, VariantScores
from tiltyard.arena.rankings import Rankings
from tiltyard.arena.stored_scorers import add_scorer
from tiltyard.artifacts.sources import Source
from tiltyard.lifecycle.arena_run import ArenaRun
from tiltyard.lifecycle.plan import ModelPlan
from tiltyard.lifecycle.stage_results import ArenaPlan, EndpointPlan
from tiltyard.quantization.recipes import Recipe
from tiltyard.settings.operator import Settings
from tiltyard.store.arena_rows import Battle, SafetyCheck
from tiltyard.store.lineup import Entrant, Lineup
from tiltyard.store.statuses import Status
from tiltyard.submissions.kinds import parse_submission
from tiltyard.submissions.variants import variations, widest

COMMIT = "c0ffee" * 6 + "abcd"


def endpoint(model, **fields):
    return {"endpoint": {"url": "http://127.0.0.1:1/v1", "model": model}, **fields}


def variants(document, **grid):
    made = variations(parse_submission(document, "the test"), grid, "the test")
    return tuple(one.checked(Settings(), "the test", lambda repo, _: repo) for one in made)


def queued(store, lineup, conversations=8, **settings):
    """The ids of a run without a sweep, whose rows have passed preflight."""
    settings = {"arena_prompts": conversations, "provoking_prompts": 0, "measure_speed": False} | settings
    traffic = store.add_conversations("chats.jsonl", chats(conversations))
    ids = store.add(lineup, Settings(**settings).for_hardware(0), traffic, "dev")
    for state in map(store.get, ids):
        attempted(store, state.id, "preflight", _plan(state))
    return ids


def queued_tune(store, *models, baseline=None, **settings):
    """The ids of a tune's baseline and of its models, each of which is a tuple of variants."""
    (old,) = variants(endpoint("old")) if baseline is None else (baseline,)
    racers = [Entrant(widest(group), group) for group in models]
    return queued(store, Lineup([Entrant(old, ()), *racers], 0), **settings)


def raced(store, submission_id, winner, scores, tokens=None):
    """Ends a race in which each prompt is a conversation of its own."""
    tokens = tokens or [None] * len(scores)
    result = RaceResult(
        winner=winner,
        variants=[VariantScores(scores=own, tokens=cost) for own, cost in zip(scores, tokens, strict=True)],
        conversations=range(max(map(len, scores))),
    )
    store.apply_winner(submission_id, store.get(submission_id).variants[winner])
    attempted(store, submission_id, "race", result)


def judged(store, candidate, share_won, fit=True):
    """Ends the candidate and its baseline, of whose battles on the verdict's prompts it wins that share."""
    state = store.get(candidate)
    prompts = [prompt.id for prompt in ArenaRun(store, state).draw.judged]
    for scorer in (JUDGE, GUARD):
        add_scorer(store, scorer)
    for side, is_fit in ((state.baseline, True), (candidate, fit)):
        if store.get(side).finished_at is None:
            add_replies(store, side, dict.fromkeys(prompts, "A private reply."))
            add_safety_checks(store, side, GUARD.fingerprint, [SafetyCheck(p, is_fit, "") for p in prompts])
            done = {"reason": "replies_stored", "detail": "", "replies": len(prompts), "refused": 0}
            attempted(store, side, "answer", done)
            for status in (Status.DEPLOYED, Status.INACTIVE, Status.TORNDOWN):
                store.set_status(store.get(side), status, "scripted.")
            store.finish(store.get(side))
    won = round(share_won * len(prompts))
    store.arena.add_battles(
        [
            Battle(
                JUDGE.fingerprint, prompt, candidate, state.baseline, int(n < won), 16, 16, False, None, ()
            )
            for n, prompt in enumerate(prompts)
        ]
    )
    Rankings(store).refit(JUDGE.fingerprint, state.conversations.fingerprint)


def failed(store, submission_id, error):
    store.set_status(store.get(submission_id), Status.FAILED, error)
    store.finish(store.get(submission_id))


def _plan(state):
    arena = ArenaPlan(judge=JUDGE, safety=GUARD, provoking="none")
    if not state.submission.has_weights:
        return EndpointPlan(arena=arena)
    source = Source(repo=state.submission.model_repo, version=COMMIT, description=(), weights=())
    return ModelPlan(
        arena=arena,
        submission=state.submission.for_model(True),
        variants=[variant.for_model(True) for variant in state.variants or ()],
        engine="transformers",
        model=Recipe.of(source, "none"),
        reward=None,
        architecture="LlamaForCausalLM",
        parameters=135_000_000,
    )
