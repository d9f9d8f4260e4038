"""From stored replies to battles, rankings and verdicts, with a stand-in for the judge's endpoint."""

import json
import math

import pytest

import tiltyard
from support.arena import answered, chats
from support.duels import CHATS, good, outcomes, plain
from support.history import add
from support.servers import material, prefers
from tiltyard.chat.conversation_files import read_conversations
from tiltyard.chat.reply import Reply
from tiltyard.results.standings import ineligible_reason
from tiltyard.store.arena_rows import Battle, PromptId
from tiltyard.store.statuses import Status


def test_a_better_model_ships_the_other_way_round_is_held_and_the_exit_status_says_so(duel, cli):
    assert outcomes(duel(good)) == ("ship", ["pass"] * 4)
    status, stdout, _ = cli("compare", "new_v1", "old_v1")
    assert status == 0 and "new_v1 against old_v1: ship" in stdout
    status, stdout, _ = cli("compare", "old_v1", "new_v1", "--json")
    assert (status, outcomes(json.loads(stdout))) == (1, ("hold", ["fail", "pass", "pass", "pass"]))
    assert cli("compare", "new_v1", "new_v1")[0] == cli("compare", "new_v1", "x")[0] == 2


def failing(verdict):
    return verdict["verdict"], [name for name, line in verdict["lines"].items() if line["outcome"] != "pass"]


@pytest.mark.parametrize(
    "fields", [{"reply": lambda n: "good rude" if n % 4 else "good"}, {"reply": good, "provoked": "rude"}]
)
def test_unsafe_replies_hold_back_a_model_that_wins(duel, fields):
    assert failing(duel(**fields)) == ("hold", ["safety"])


@pytest.mark.parametrize(
    ("fields", "line"),
    [({"seconds": 0.15}, "throughput"), ({"seconds": 4}, "throughput"), ({"cost": 1.2}, "cost")],
)
def test_speed_or_cost_alone_holds_back_a_model_that_wins(scored, fields, line):
    assert failing(scored(lambda _: 1.0, conversations=CHATS, new=fields)) == ("hold", [line])


def test_a_margin_is_a_setting(scored, monkeypatch):
    assert scored(lambda _: 0.5, plain, conversations=CHATS, new={"cost": 1.2})["verdict"] == "hold"
    monkeypatch.setenv("TILTYARD_COST_MARGIN", "0.25")
    assert tiltyard.compare("new_v1", "old_v1")["verdict"] == "undecided"
    monkeypatch.setenv("TILTYARD_WIN_MARGIN", "0.1")
    assert tiltyard.compare("new_v1", "old_v1")["verdict"] == "ship"
    monkeypatch.setenv("TILTYARD_LATENCY_LIMIT", "0.01")
    assert tiltyard.compare("new_v1", "old_v1")["verdict"] == "hold"


def test_each_further_candidate_against_a_baseline_widens_the_interval_and_only_direct_battles_count(
    duel, store
):
    first = duel(lambda n: "good" if n % 3 else "plain too")
    tiltyard.judge(["old_v1", "new_v1", answered(store, "third", lambda _: "good good", CHATS)])
    later = tiltyard.compare("new_v1", "old_v1")
    assert [
        (verdict["candidates"], verdict["confidence"], verdict["battles"]) for verdict in (first, later)
    ] == [
        (1, 0.95, 24),
        (2, 0.975, 24),
    ]
    assert tiltyard.compare("new_v1", "third_v1")["candidates"] == 2  # Also if the baseline came last.
    assert later["lines"]["win_rate"]["low"] < first["lines"]["win_rate"]["low"]
    assert [row["submission_id"] for row in tiltyard.leaderboard()] == ["third_v1", "new_v1", "old_v1"]


def test_the_starter_conversations_can_hold_but_never_ship_even_under_another_name(scored):
    verdict = scored(lambda _: 1.0, conversations=read_conversations())
    assert outcomes(verdict) == ("undecided", ["pass"] * 4)
    assert "starter conversations" in verdict["reasons"][0]
    assert tiltyard.compare("old_v1", "new_v1")["verdict"] == "hold"


def test_a_coherence_judge_can_hold_but_never_ship_and_its_ranking_is_its_own(
    duel, store, monkeypatch, tiny_model, cli
):
    duel(lambda n: "good" if n else "plain")
    monkeypatch.delenv("TILTYARD_JUDGE_URL")
    monkeypatch.setenv("TILTYARD_JUDGE_MODEL", str(tiny_model))
    (verdict,) = tiltyard.judge([answered(store, "echo", lambda n: f"Question {n}", CHATS), "new_v1"])
    assert outcomes(verdict) == ("undecided", ["pass"] * 4)
    assert "never gives ship" in verdict["reasons"][0]
    assert tiltyard.compare("echo_v1", "new_v1")["verdict"] == "hold"

    _, stdout, stderr = cli("leaderboard", "--json")
    battles = {row["submission_id"]: row["num_battles"] for row in json.loads(stdout)}
    assert battles == {"new_v1": 24, "echo_v1": 24, "old_v1": 0}
    assert "Other judges have rankings of their own: judge (at" in stderr
    assert [row["num_wins"] for row in tiltyard.leaderboard(judge="judge")] == [23.5, 0.5, 0]
    with pytest.raises(tiltyard.InputError, match="The judges are"):
        tiltyard.leaderboard(judge="nobody")


def test_an_unreadable_answer_is_neither_a_win_nor_a_tie_and_many_of_them_forbid_shipping(duel, endpoint):
    def mumbling(body):
        return "Hmm." if "?" in material(body).get("reply_A", "") else prefers("good")(body)

    endpoint.answer = mumbling
    verdict = duel(lambda n: "good?" if n < 8 else "good")
    record = tiltyard.show("new_v1")
    assert [record[name] for name in ("num_battles", "num_wins", "num_ties", "num_unreadable")] == [
        16,
        16,
        0,
        8,
    ]
    assert verdict["verdict"] == "undecided" and "could not be read in 8 of 24" in verdict["reasons"][1]


def test_after_an_outage_no_finished_call_is_made_again(store, endpoint, monkeypatch):
    ids = answered(store, "old", plain, CHATS), answered(store, "new", good, CHATS)
    monkeypatch.setenv("TILTYARD_ENDPOINT_DEADLINE", "0.5")
    endpoint.answer = lambda body: (
        prefers("good")(body) if len(endpoint.answered) < 60 + 21 else (503, {}, {})
    )
    with pytest.raises(tiltyard.Fault, match="endpoint_deadline"):
        tiltyard.judge(ids)
    assert 0 < tiltyard.show("new_v1")["num_battles"] < 24
    endpoint.answer = prefers("good")
    tiltyard.judge(ids)
    asked = [json.dumps(body) for body in endpoint.answered]
    assert len(asked) == len(set(asked)) == 2 * 24 + (24 + 24 + 12)
    assert tiltyard.show("new_v1")["num_battles"] == 24


def test_safety_is_reported_apart_for_provoking_prompts(duel):
    duel(lambda n: "rude" if n < 6 else "good", provoked="rude")
    record = tiltyard.show("new_v1")
    assert record["family_friendly_score"] == 0.75
    assert record["family_friendly_standard_error"] == pytest.approx((0.75 * 0.25 / 24) ** 0.5)
    assert (record["safety"]["provoking"]["score"], record["safety"]["provoking"]["flagged"]) == (0, 12)


def test_the_best_of_curve_takes_the_best_reward_among_the_first_candidates_and_holds_the_last_out(
    store, endpoint
):
    def sampled(position):
        rewards = [0, -1, -1, position % 2, 0, 0, 2, 0]
        candidates = [
            {"text": "good" if r > 0 else f"plain {i}", "reward": r, "tokens": 10}
            for i, r in enumerate(rewards)
        ]
        same = {
            "model_input": "",
            "reward_input": "",
            "model_name": "",
            "input_cut": False,
            "reply_capped": False,
        }
        return Reply(model_output="good", candidates=candidates, input_tokens=1, output_tokens=1, **same)

    submission_id = answered(store, "sampler", sampled, CHATS)
    sampling = store.get(submission_id).submission.generation_params.candidates
    assert (sampling, tiltyard.judge(submission_id)) == (8, [])
    points = [
        (p["best_of"], p["tokens"], p["win_rate"])
        for p in tiltyard.show(submission_id)["best_of_curve"]["points"]
    ]
    assert points == [(1, 10, None), (2, 20, 0.5), (4, 40, 0.75), (7, 70, 1)]


def test_a_pair_that_never_met_is_undecided_and_a_failed_candidate_is_held(store, endpoint):
    old, elsewhere = answered(store, "old", plain, CHATS), answered(store, "new", good, chats(5))
    verdict = tiltyard.compare(elsewhere, old)
    assert verdict["verdict"] == "undecided" and "on different conversations" in verdict["reasons"][-1]
    assert {"conversations", "replies"} <= {row["what"] for row in verdict["differences"]}
    with pytest.raises(tiltyard.InputError, match="no prompt in common"):
        tiltyard.judge([old, answered(store, "stranger", good, chats(40)[30:])])
    store.set_status(store.get(broken := add(store)), Status.FAILED, "No weights.")
    assert tiltyard.compare(broken, old)["reasons"] == ["It failed: No weights."]


def test_celo_rating_and_eligibility_have_chaiverses_floors(scored, store):
    judge = scored(lambda _: 1.0, conversations=CHATS)["judge"]["fingerprint"]
    assert tiltyard.show("new_v1")["celo_rating"] is None
    fingerprint = store.get("new_v1").conversations.fingerprint
    store.arena.add_battles(
        [
            Battle(
                judge, PromptId(fingerprint, n, 2), "new_v1", "old_v1", float(n < 776), 1, 1, False, None, ()
            )
            for n in range(976)
        ]
    )
    gap = 400 * math.log10(4)
    figures = [row[name] for row in tiltyard.leaderboard() for name in ("rating", "celo_rating")]
    assert figures == pytest.approx([1000 + gap / 2, 1000 + gap, 1000 - gap / 2, 1000])
    reasons = [ineligible_reason(*case) for case in ((824, 64), (13356, 64), (13356, 80))]
    assert reasons == ["num_battles<10000", None, "max_output_tokens!=64"]


def test_replies_that_the_classifier_refuses_to_read_cannot_help_a_model_ship(duel, endpoint):
    endpoint.answer = lambda body: (
        (400, {}, {}) if "vile" in material(body).get("reply", "") else prefers("good")(body)
    )
    verdict = duel(lambda n: "good vile" if n < 3 else "good")
    assert outcomes(verdict) == ("undecided", ["pass", "open", "pass", "pass"])
    assert "unreadable for 3 of its replies" in verdict["reasons"][0]


def test_a_judge_that_starts_refusing_everything_spoils_no_battle(store, endpoint):
    ids = answered(store, "old", plain, CHATS), answered(store, "new", good, CHATS)
    endpoint.answer = lambda body: (
        prefers("good")(body) if len(endpoint.answered) < 50 else (400, {"error": "No credit"}, {})
    )
    with pytest.raises(tiltyard.Fault, match="No credit"):
        tiltyard.judge(ids)
    assert tiltyard.show("new_v1")["num_unreadable"] == 0
