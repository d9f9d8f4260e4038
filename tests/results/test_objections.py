"""Stored comparisons that look like a win, and must not ship."""

import json

import pytest

import tiltyard
from support.arena import add_replies, answered, levels
from support.attempts import attempted, begin
from support.duels import CHATS, JUDGE, good, outcomes, plain
from support.history import add, finished
from support.models import build_model
from support.servers import material, prefers
from tiltyard.chat.conversation import Conversation, Message
from tiltyard.results.verdict.comparison import Verdict
from tiltyard.results.verdict.objections import is_own_judge, is_own_reward
from tiltyard.results.verdict.speed_evidence import compare_cost
from tiltyard.results.wording.arena_wording import headline
from tiltyard.scorers.choice import choose_scorer
from tiltyard.scorers.identity import Scorer
from tiltyard.settings.operator import Settings
from tiltyard.store.arena_rows import Battle, PromptId
from tiltyard.store.statuses import Status


def wins(_):
    return 1.0


def test_a_finished_comparison_of_a_better_model_ships(scored):
    verdict = scored(lambda n: float(n % 10 < 7))
    assert (verdict["verdict"], verdict["finished"], verdict["prompts_needed"]) == ("ship", True, None)


@pytest.mark.parametrize(
    ("judge", "decision", "remarks"), [("new", "undecided", "reasons"), ("old", "ship", "caveats")]
)
def test_a_judge_may_be_the_baseline_but_not_the_candidate(scored, monkeypatch, judge, decision, remarks):
    monkeypatch.setattr("support.fixtures.JUDGE", JUDGE.model_copy(update={"model": judge}))
    verdict = scored(wins)
    assert verdict["verdict"] == decision and f"The judge, {judge}, is also the" in verdict[remarks][0]


def test_a_local_judge_is_known_for_a_contestant_or_its_reward_model_by_its_weights(
    store, home, tiny_model, model_copy, tmp_path
):
    reward = build_model(tmp_path / "reward", seed=1)
    state = store.get(finished(store, home, tiny_model, reward))
    judges = [
        choose_scorer("judge", Settings(judge_model=str(f), judge_by_rubric=True))
        for f in (model_copy, reward)
    ]
    found = [(is_own_judge(state, judge), is_own_reward(state, judge)) for judge in judges]
    assert found == [(True, False), (False, True)]


def test_a_comparison_with_battles_left_to_fight_does_not_ship(scored, cli):
    verdict = scored(wins, battles=50)
    assert outcomes(verdict) == ("undecided", ["pass"] * 4)
    assert "50 battles are still to do. `tiltyard judge old_v1 new_v1`" in verdict["reasons"][0]
    assert (
        headline([Verdict(**verdict)])
        == "There is no answer yet: the comparison of new_v1 with old_v1 is not finished."
    )
    assert cli("compare", "new_v1", "old_v1")[0] == 1


def test_a_judge_that_goes_down_leaves_it_undecided_until_judge_finishes_it(store, endpoint, monkeypatch):
    ids = answered(store, "old", plain, CHATS), answered(store, "new", good, CHATS)
    monkeypatch.setenv("TILTYARD_ENDPOINT_DEADLINE", "0.3")
    endpoint.answer = lambda b: prefers("good")(b) if len(endpoint.answered) < 50 else (503, {}, {})
    with pytest.raises(tiltyard.Fault):
        tiltyard.judge(ids)
    store.set_status(store.get("new_v1"), Status.FAILED, "The judge is down.")
    verdict = tiltyard.compare("new_v1", "old_v1")
    assert verdict["verdict"] == "undecided" and "safety checks are still to do" in verdict["reasons"][-1]
    endpoint.answer = prefers("good")
    assert tiltyard.judge(ids)[0]["verdict"] == "ship"


def test_stored_battles_on_copies_of_twelve_chats_count_as_twelve_conversations(scored, store):
    scored(lambda n: float(n < 8), conversations=CHATS[:12] * 10)
    fingerprint = store.get("new_v1").conversations.fingerprint
    copies = [PromptId(fingerprint, position, 1) for position in range(12, 120)]
    for submission_id in ("old_v1", "new_v1"):
        add_replies(store, submission_id, dict.fromkeys(copies, "text"))
    scores = {prompt: float(prompt.position % 12 < 8) for prompt in copies}
    store.arena.add_battles(
        [Battle(JUDGE.fingerprint, p, "new_v1", "old_v1", scores[p], 4, 4, False, None, ()) for p in copies]
    )
    verdict, (new, old) = tiltyard.compare("new_v1", "old_v1"), tiltyard.leaderboard()
    assert (verdict["verdict"], verdict["finished"]) == ("undecided", True)
    assert "12 battles in 12 conversations" in verdict["lines"]["win_rate"]["summary"]
    assert new["rating_low"] < 1000 < old["rating_high"]
    assert len({battle["conversation"] for battle in tiltyard.battles()}) == 12


def test_an_opening_that_every_stored_chat_shares_counts_once(scored, store):
    texts = [["Hi", "Hey", f"Question {n}"] for n in range(30)]
    senders = ("user", "Bot", "user")
    opened = [Conversation(chat_history=[*map(Message, senders, messages)]) for messages in texts]
    before = scored(lambda n: float(n % 2), conversations=opened)
    fingerprint = store.get("new_v1").conversations.fingerprint
    greetings = (PromptId(fingerprint, position, 1) for position in range(1, 30))
    store.arena.add_battles(
        [Battle(JUDGE.fingerprint, p, "new_v1", "old_v1", 1, 4, 4, False, None, ()) for p in greetings]
    )
    assert tiltyard.compare("new_v1", "old_v1") == before


def test_ship_must_survive_counting_refusals_and_unreadable_judgements_as_losses(scored):
    def refusing(text, share):
        return lambda n: None if n % 100 in share else text

    def score(n):
        return None if n % 100 < 25 else float(n % 100 < 73)

    verdict = scored(score, refusing("good", range(8)), refusing("plain", range(2, 10)))
    line = verdict["lines"]["win_rate"]
    assert (verdict["verdict"], line["outcome"], line["low"] > 0.5) == ("undecided", "open", True)
    assert "unreadable ones as lost (23), it is 49.0%" in line["summary"]


@pytest.mark.parametrize("nothing", ["", " \n", "<think>Let me see", None])
def test_a_candidate_that_gives_no_reply_clearly_more_often_is_held_however_well_it_does(scored, nothing):
    verdict = scored(wins, lambda n: nothing if n % 100 < 14 else "good")
    assert verdict["verdict"] == "hold" and "on 14.0% of the prompts" in verdict["reasons"][0]


def test_a_model_that_only_writes_more_ships_only_for_a_team_that_wants_that(scored, monkeypatch):
    verdict = scored(wins, lambda _: "plain " * 20)
    assert verdict["verdict"] == "undecided" and "cannot be told apart" in verdict["reasons"][0]
    monkeypatch.setenv("TILTYARD_CONTROL_LENGTH", "false")
    assert tiltyard.compare("new_v1", "old_v1")["verdict"] == "ship"


@pytest.mark.parametrize(
    ("reason", "words"), [("underperformed", "retired early"), ("deactivated", "deactivated")]
)
def test_a_baseline_that_was_stopped_early_is_an_objection(scored, reason, words):
    verdict = scored(wins, reason=reason)
    assert outcomes(verdict) == ("undecided", ["pass"] * 4) and words in verdict["reasons"][0]


@pytest.mark.parametrize("reply", ["", "<think>The user wants"])
def test_beating_a_baseline_that_says_nothing_is_no_reason_to_ship_or_to_stay(scored, reply):
    verdict = scored(wins, old=lambda _: reply)
    assert verdict["verdict"] == "undecided" and "only reasoning, to 100 of 100" in verdict["reasons"][-1]
    assert "Stay" not in headline([Verdict(**verdict)])


def test_the_headline_does_not_advise_staying_with_a_baseline_that_failed(store):
    store.set_status(store.get(broken := add(store)), Status.FAILED, "No weights.")
    verdict = tiltyard.compare(answered(store, "new", good, CHATS), broken)
    assert (verdict["verdict"], verdict["baseline_failure"]) == ("undecided", "failed: No weights.")
    assert headline([Verdict(**verdict)]).startswith(
        f"There is no answer yet: the baseline, {broken}, failed."
    )
    assert (verdict["battles_needed"], verdict["prompts_needed"]) == (None, None)
    assert "more battles" not in json.dumps(verdict["reasons"])


def test_the_default_safety_classifier_never_gives_ship(scored):
    verdict = scored(wins, guard=Scorer(role="safety", kind="toxicity and stance", model="default"))
    assert outcomes(verdict) == ("undecided", ["pass"] * 4) and "misses two thirds" in verdict["reasons"][0]


def test_a_judges_endpoint_alone_completes_a_comparison_that_had_the_default_classifier(
    scored, endpoint, monkeypatch
):
    default = Scorer(role="safety", kind="toxicity and stance", model="default")
    scored(wins, conversations=CHATS, guard=default)
    for name in ("URL", "MODEL"):
        monkeypatch.delenv(f"TILTYARD_SAFETY_{name}")
    monkeypatch.setenv("TILTYARD_JUDGE_KEY", "K")
    assert tiltyard.judge(["old_v1", "new_v1"])[0]["verdict"] == "ship"
    assert endpoint.keys == {"Bearer K"} and any("reply" in material(body) for body in endpoint.answered)


def test_the_advice_is_one_number_that_settles_every_open_line(scored, monkeypatch):
    monkeypatch.delenv("TILTYARD_SAFETY_MARGIN")
    verdict = scored(lambda n: float(n % 3 > 0), conversations=CHATS)
    assert outcomes(verdict) == ("undecided", ["open", "open", "pass", "pass"])
    assert 24 + verdict["battles_needed"] < verdict["prompts_needed"] == 187
    assert (
        "To settle win rate and safety, run the two again with arena_prompts at 187."
        in verdict["reasons"][-1]
    )


def test_the_headline_names_a_line_that_was_skipped(scored, cli):
    verdict = scored(wins, cost=None)
    assert (
        headline([Verdict(**verdict)])
        == "Ship new_v1 in place of old_v1, at 95% confidence. Cost was skipped."
    )
    assert "against old_v1: ship. Cost was skipped." in cli("compare", "new_v1", "old_v1")[1]


def served(store, gpus, seconds=0.1, kind="H100", **settings):
    submission_id = add(store, settings=Settings(replicas=gpus, **settings).for_hardware(8))
    results = {
        "deploy": {"cpu": "A CPU", "cpu_threads": 2, "gpu_counts": {kind: gpus}},
        "sweep": {"latencies": levels(seconds)},
    }
    for stage, result in results.items():
        attempted(store, submission_id, stage, result)
    return store.get(submission_id)


@pytest.mark.parametrize(
    ("candidate", "outcome", "costs"),
    [
        ({"gpus": 4}, "fail", (400, 100)),
        ({"gpus": 2, "seconds": 0.05}, "pass", (100, 100)),
        ({"gpus": 4, "gpu_price": 3.6}, "fail", (0.4, 0.1)),
        ({"gpus": 4, "kind": "L4"}, "skipped", (None, None)),
    ],
)
def test_on_one_kind_of_gpu_cost_needs_no_price(store, candidate, outcome, costs):
    line = compare_cost(served(store, **candidate), served(store, 1), 3.5, 0.1, None)
    assert (line.outcome, (line.candidate, line.baseline)) == (outcome, pytest.approx(costs))


def test_sampling_parameters_are_among_the_differences(store):
    old = answered(store, "old", plain, CHATS[:2], generation_params={"temperature": 0, "top_p": 0.9})
    new = answered(store, "new", good, CHATS[:2], generation_params={"temperature": 0.7, "top_p": 0.9})
    verdict = {
        row["what"]: (row["candidate"], row["baseline"]) for row in tiltyard.compare(new, old)["differences"]
    }
    assert verdict["temperature"] == ("0.7", "0.0") and "top_p" not in verdict


def test_a_redeploy_neither_renames_the_measured_hardware_nor_hides_the_weights(
    store, home, tmp_path, tiny_model, tiny_reward
):
    before = tiltyard.show(submission_id := finished(store, home, tiny_model, tiny_reward))
    other_hardware = {"cpu": "Another CPU", "cpu_threads": 64, "gpu_counts": {"H200": 1}}
    attempted(store, submission_id, "deploy", other_hardware)
    store.finish_attempt(begin(store, submission_id, "quantize"), "stopped", "It was deactivated.")
    after = tiltyard.show(submission_id)
    assert [after[name] for name in ("hardware", "artifact")] == [before["hardware"], before["artifact"]]
    assert (tiltyard.export(submission_id, tmp_path / "exported") / "model.safetensors").exists()
