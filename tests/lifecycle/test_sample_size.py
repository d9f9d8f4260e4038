"""A run's sizes under a budget: never over it, and with none of it set aside for work that cannot happen."""

import random
import re
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.arena import answered, chats
from tiltyard.arena.pairing import Contestant, assign_opponents
from tiltyard.arena.prompts import arena_prompts
from tiltyard.errors import InputError
from tiltyard.lifecycle.sample_size import Scoring, before_budget, check_budget, race_battles, sized
from tiltyard.lifecycle.supply import RunSupply, supply_for
from tiltyard.settings.operator import Settings
from tiltyard.store.lineup import Entrant, Lineup
from tiltyard.store.state import ConversationSet
from tiltyard.submissions.endpoint_model import EndpointModel
from tiltyard.submissions.logged_replies import LoggedReplies
from tiltyard.submissions.served_model import ServedModel

ONE_REPLY = {"generation_params": {"best_of": 1}}
ENDPOINT = EndpointModel(endpoint={"url": "http://127.0.0.1:1/v1", "model": "m"}, **ONE_REPLY)
LOG, SERVED = LoggedReplies(replies="logged", **ONE_REPLY), ServedModel(model_repo="org/model")
JUDGE = {"judge_url": "http://127.0.0.1:1/v1", "judge_model": "judge"}
PROMPTS = arena_prompts(chats(30), "f")


def set_of(prompts):
    return ConversationSet(name="log", fingerprint="f", conversations=prompts, prompts=prompts)


def tune_of(*variants):
    return Lineup([Entrant(ENDPOINT, ()), *(Entrant(ENDPOINT, (ENDPOINT,) * count) for count in variants)], 0)


def drawn_run(seed):
    """Any settings, lineup and supply."""
    draw = random.Random(seed)
    pick, prompts = draw.choice, draw.choice([2, 7, 60, 900, 20_000])
    stored = pick([False, True])
    if pick([False, False, True]):
        racers = [Entrant(SERVED, (SERVED,) * pick([1, 2, 3, 12, 200])) for _ in range(pick([1, 1, 3]))]
        lineup = Lineup(racers, "old") if stored else Lineup([Entrant(pick([LOG, SERVED]), ()), *racers], 0)
    else:
        submissions = [pick([ENDPOINT, LOG, SERVED]) for _ in range(pick([1, 1, 2, 3, 6]))]
        lineup = Lineup.of(submissions, "old" if stored else 0 if len(submissions) > 1 else None)
    judged = draw.randint(1, prompts // 2) if lineup.is_tune else draw.randint(1, prompts)
    supply = RunSupply(
        conversations=prompts,
        judged=judged,
        raced=draw.randint(1, prompts - judged) if lineup.is_tune else 0,
        provoking=40,
        shared=pick([None, draw.randint(1, judged)]) if stored else None,
        opponents=[judged] * pick([0, 0, 1, 3, 20]),
        checked=sorted(draw.sample(range(judged), draw.randint(0, min(judged, 500)))) if stored else (),
        checked_provoking=range(pick([0, 6, 40])) if stored else (),
    )
    chosen = Settings(
        **pick([JUDGE, {}]),
        judge_budget=int(10 ** draw.uniform(0, 5)),
        arena_prompts=pick([None, None, 1, 50]),
        provoking_prompts=pick([None, 0, 3, 500]),
        arena_opponents=pick([None, 0, 1, 8]),
        arena_battles=pick([10_000, 0, 25]),
        best_of_prompts=pick([300, 0, 5]),
        retire_early=pick([True, False]),
    )
    return chosen, lineup, set_of(prompts), pick([0, 1]), pick([False, True]), supply


@settings(max_examples=400)
@given(st.integers())
def test_any_run_keeps_to_its_budget_and_could_afford_no_more(seed):
    chosen, lineup, conversations, gpus, is_service, supply = drawn_run(seed)
    result, budget = sized(chosen, lineup, conversations, gpus, is_service, supply), chosen.judge_budget
    scoring = Scoring(result, lineup, supply)
    wanted = Scoring(before_budget(chosen, lineup, gpus, is_service), lineup, supply)

    assert scoring.judge_calls <= budget
    assert sized(result, lineup, conversations, gpus, is_service, supply) == result
    blind = sized(chosen, lineup, conversations, gpus, is_service)
    assert Scoring(blind, lineup, supply).judge_calls <= budget
    assert Scoring(blind, lineup, supply).prompts <= scoring.prompts
    if wanted.judge_calls <= budget:
        assert scoring.judge_calls == wanted.judge_calls and scoring.prompts == wanted.prompts
    if scoring.prompts < wanted.prompts:  # Then nothing that matters less has taken a prompt's place.
        more = result.arena_prompts + 1
        bare = scoring.changed(
            arena_prompts=more,
            provoking_prompts=min(more, wanted.provoking),
            arena_opponents=0 if lineup.candidates else min(1, wanted.opponents),
            best_of_prompts=0,
        )
        assert bare.judge_calls > budget
    if result.arena_prompts and scoring.provoking < wanted.provoking:
        assert scoring.changed(provoking_prompts=scoring.provoking + 1).judge_calls > budget


@settings(max_examples=150)
@given(st.integers())
def test_the_arenas_own_pairing_fights_no_more_battles_than_were_planned(seed):
    draw = random.Random(seed)
    count, opponents, most = draw.randint(1, 30), draw.choice([0, 1, 2, 8]), draw.choice([0, 20, 50, 10_000])

    def contestant(name, prompts):
        return Contestant(name, {prompt.id: name for prompt in PROMPTS[:prompts]})

    sizes = sorted((draw.randint(1, 30) for _ in range(draw.randint(0, 4))), reverse=True)
    stored = [contestant(f"stored {n}", size) for n, size in enumerate(sizes)]
    baseline, *candidates = [contestant(str(n), count) for n in range(draw.randint(2, 5))]
    fought = set()
    for own in [baseline, *candidates]:
        rivals = [] if own is baseline else [baseline]
        pool = stored + [other for other in candidates if rivals and other is not own]
        others = draw.sample(pool, min(opponents, len(pool)))
        for prompt, met in assign_opponents(PROMPTS[:count], own, rivals, others, most):
            fought |= {(prompt.id, frozenset((own.id, other.id))) for other in met}

    chosen = Settings(arena_prompts=count, arena_opponents=opponents, arena_battles=most).for_hardware(1)
    lineup = Lineup.of([ENDPOINT] * (1 + len(candidates)), 0)
    planned = Scoring(chosen, lineup, RunSupply(30, 30, 0, opponents=sizes)).battles
    assert len(fought) <= planned
    if opponents == 8 and most == 10_000:
        assert len(fought) == planned


@pytest.mark.parametrize(
    ("lineup", "supply", "prompts"),
    [
        # A prompt costs a battle and two checks, and a provoking one is checked for the endpoint alone.
        (Lineup.of([LOG, ENDPOINT], 0), {}, (1000 - 40) // 4),
        (Lineup.of([ENDPOINT], "a log"), {"checked_provoking": range(40)}, (1000 - 40) // 4),
        (Lineup.of([ENDPOINT], "old"), {"checked": range(5000), "checked_provoking": range(40)}, 960 // 3),
        (Lineup.of([ENDPOINT]), {"opponents": []}, 1000 - 40),
        (Lineup.of([ENDPOINT]), {"opponents": [5000]}, (1000 - 40) // 3),
        # Two variants on ten prompts are 40 calls, not the race's 650.
        (tune_of(2), {"raced": 10}, (1000 - 40 - 80) // 4),
        (tune_of(12), {"raced": 5000}, (1000 - 650 - 80) // 4),
    ],
    ids=["log", "stored log", "checked baseline", "no opponent", "an opponent", "small race", "large race"],
)
def test_the_verdict_gets_every_call_that_nothing_else_can_use(lineup, supply, prompts):
    supply = replace(RunSupply(5000, 5000, 0, provoking=40), **supply)
    result = sized(Settings(**JUDGE, judge_budget=1000), lineup, set_of(5000), 0, False, supply)
    assert (result.arena_prompts, result.provoking_prompts) == (prompts, 40)


def test_a_small_log_leaves_the_rest_of_the_budget_to_the_provoking_prompts():
    result = sized(Settings(**JUDGE, judge_budget=80), Lineup.of([ENDPOINT] * 2, 0), set_of(5), 0, False)
    assert result.arena_prompts >= 5 and result.provoking_prompts == (80 - 5 * 4) // 2


@pytest.mark.parametrize("lineup", [Lineup.of([ENDPOINT] * 2, 0), tune_of(12), tune_of(2, 7, 1)])
def test_a_budget_that_is_too_small_is_refused_with_the_least_that_will_do(lineup):
    with pytest.raises(InputError, match="A budget of 3 calls is too small") as refusal:
        check_budget(Settings(**JUDGE, judge_budget=3), lineup, set_of(100))
    least = int(re.search(r"--budget (\d+)", str(refusal.value))[1])
    with pytest.raises(InputError):
        check_budget(Settings(**JUDGE, judge_budget=least - 1), lineup, set_of(100))

    check_budget(enough := Settings(**JUDGE, judge_budget=least), lineup, set_of(100))
    assert sized(enough, lineup, set_of(100), 0, False).arena_prompts
    sizes = [len(entrant.variants) for entrant in lineup.entrants if len(entrant.variants or ()) > 1]
    assert all(race_battles(enough, lineup, size) >= size for size in sizes)


def test_what_arrives_after_a_run_was_queued_changes_none_of_its_sizes(store):
    log = chats(20)
    answered(store, "earlier", str, log)
    answered(store, "elsewhere", str, chats(19))
    chosen = Settings(**JUDGE, judge_budget=200, arena_opponents=8)
    first, second = store.add(
        Lineup.of([ENDPOINT] * 2, 0), chosen, store.add_conversations("log", log), "dev"
    )
    supply = supply_for(store, store.get(first))
    answered(store, "later", str, log)
    assert supply_for(store, store.get(second)) == supply
    assert supply.opponents == [20]
