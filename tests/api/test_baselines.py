"""Last week's submission, or the log itself, as this week's baseline."""

import json
from types import SimpleNamespace

import pytest

import tiltyard
from support.arena import scorers_at
from support.runs import asked, judged, write_log, write_model
from support.servers import openai, prefers


@pytest.fixture
def week(tmp_path, monkeypatch):
    """Endpoints whose replies are their names, a judge that likes "good", and a function that runs them."""
    with openai(lambda body: body["model"]) as models, openai(prefers("good")) as judge:
        for name, value in (scorers_at(judge.url) | {"TILTYARD_PROVOKING_PROMPTS": "2"}).items():
            monkeypatch.setenv(name, value)
        monkeypatch.setenv("TILTYARD_RETIRE_EARLY", "false")

        def model(name, **endpoint):
            return write_model(tmp_path, name, models.url, **endpoint)

        def run(names, chats=range(8), **options):
            log, out = write_log(tmp_path / "log.jsonl", chats), tmp_path / "out"
            files = [model(name) if isinstance(name, str) else name for name in names]
            records = tiltyard.run(files, conversations=log, out=out, **options)
            assert [record["error"] for record in records] == [None] * len(records)
            return records, json.loads((out / "verdicts.json").read_text())

        yield SimpleNamespace(models=models, judge=judge, model=model, run=run, folder=tmp_path)


def test_a_stored_baseline_costs_no_new_reply_and_later_runs_leave_a_verdict_as_it_was(week):
    week.run(["plain"])
    _, (verdict,) = week.run(["good"], baseline="plain_v1")
    assert (verdict["baseline"], verdict["battles"], verdict["candidates"]) == ("plain_v1", 16, 1)
    assert len(asked(week.models, "plain")) == 16
    _, later = week.run(["good-b", "good-c"], range(12), baseline="plain_v1")
    assert [(one["candidates"], one["confidence"]) for one in later] == [(2, 0.975)] * 2
    assert tiltyard.compare("good_v1", "plain_v1") == verdict


def test_in_a_log_that_has_grown_the_baseline_answers_only_the_new_prompts(week):
    week.run(["plain", "good"])
    calls = len(judged(week.judge))
    week.models.answered.clear()
    _, (verdict,) = week.run(["good"], [100, *reversed(range(8))], baseline="plain_v1")
    assert sorted(asked(week.models, "plain")) == ["Question 100", "Thanks for 100"]
    assert len(judged(week.judge)) - calls == 2 * 2  # The other battles were judged last week.
    assert (verdict["battles"], verdict["finished"]) == (18, True)
    assert "of 18 replies" in verdict["lines"]["safety"]["summary"]
    this_week = [row for row in tiltyard.leaderboard() if row["conversations"]["conversations"] == 9]
    assert [(row["submission_id"], row["num_battles"]) for row in this_week] == [
        ("good_v2", 18),
        ("plain_v1", 18),
    ]
    record = tiltyard.show("plain_v1")
    assert (record["num_battles"], record["safety"]["provoking"]["count"]) == (16, 2)


def test_a_baseline_that_cannot_be_asked_is_met_on_the_shared_prompts(week, monkeypatch):
    monkeypatch.setenv("PLAIN_KEY", "plain-SECRET")
    week.run([week.model("plain", api_key_env="PLAIN_KEY")])
    monkeypatch.delenv("PLAIN_KEY")
    monkeypatch.setenv("TILTYARD_ARENA_PROMPTS", "10")
    _, (verdict,) = week.run(["good"], range(4, 40), baseline="plain_v1")
    assert len(asked(week.models, "plain")) == 16
    assert (verdict["battles"], verdict["finished"], len(asked(week.models, "good"))) == (8, True, 10)

    log = write_log(week.folder / "other.jsonl", range(50, 60))
    (record,) = tiltyard.run(week.model("good-b"), conversations=log, baseline="plain_v1")
    assert "plain_v1 has answered no prompt of other.jsonl" in record["error"]
    assert asked(week.models, "good-b") == []

    monkeypatch.setenv("PLAIN_KEY", "plain-SECRET")
    week.models.keys.clear()
    (record,) = tiltyard.run(week.model("good-b"), conversations=log, baseline="plain_v1")
    assert (record["num_battles"], week.models.keys) == (10, {None, "Bearer plain-SECRET"})


def test_judge_makes_two_submissions_meet_on_the_prompts_that_they_share(week):
    week.run(["plain"])
    week.run(["good"], range(5, 12))
    assert "`tiltyard judge plain_v1 good_v1` finds" in tiltyard.compare("good_v1", "plain_v1")["reasons"][-1]
    (verdict,) = tiltyard.judge(["plain_v1", "good_v1"])
    assert (verdict["battles"], verdict["lines"]["win_rate"]["candidate"]) == (6, 1)
    assert tiltyard.compare("plain_v1", "good_v1")["lines"]["win_rate"]["candidate"] == 0


def test_the_log_is_a_baseline_with_no_endpoint_and_only_prompts_that_it_answered_are_asked(week):
    (logged := week.folder / "production.yaml").write_text("replies: logged\nmodel_name: Production")
    (candidate, baseline), (verdict,) = week.run(["good", logged])
    assert (baseline["submission_type"], candidate["baseline"]) == ("logged", "production_v1")
    assert sorted(asked(week.models, "good")) == [f"Question {number}" for number in range(8)]
    assert {(one["reply_A"], one["reply_B"]) for one in judged(week.judge)} == {
        ("good", "plain"),
        ("plain", "good"),
    }
    assert (verdict["battles"], verdict["finished"]) == (8, True)


def test_a_log_as_a_candidate_shares_its_whole_sample_with_the_baseline(week, monkeypatch):
    monkeypatch.setenv("TILTYARD_ARENA_PROMPTS", "6")
    (logged := week.folder / "production.yaml").write_text("replies: logged")
    _, (verdict,) = week.run([logged], baseline=week.model("good"))
    assert (verdict["baseline"], verdict["battles"]) == ("good_v1", 6)


def test_a_budget_gives_the_verdict_a_fair_prefix_and_a_run_meets_no_bystanders(week):
    week.run(["other"], range(30))
    calls = len(judged(week.judge))
    _, (verdict,) = week.run(["plain", "good"], range(30), budget=21)
    assert (len(judged(week.judge)) - calls, verdict["battles"], verdict["finished"]) == (20, 10, True)
    assert set(asked(week.models, "good")) <= set(asked(week.models, "other")[:20])
    assert len({message.split()[-1] for message in asked(week.models, "good")}) == 10  # A chat each.


def test_require_ship_fails_the_command_unless_the_verdict_is_ship(week, cli, monkeypatch):
    monkeypatch.setenv("TILTYARD_SAFETY_MARGIN", "0.3")
    monkeypatch.setenv("TILTYARD_CONTROL_LENGTH", "false")
    flags = ["--conversations", write_log(week.folder / "log.jsonl", range(20)), "--require-ship"]
    assert cli("run", week.model("good"), "--baseline", week.model("plain"), *flags)[0] == 0
    assert cli("run", week.model("dull"), "--baseline", "good_v1", *flags)[0] == 1
    status, _, error = cli("run", week.model("good"), *flags)
    assert status == 2 and "--require-ship needs a verdict" in error


@pytest.mark.parametrize(
    ("baseline", "options", "cause"),
    [
        ("plain_v7", {}, "There is no submission plain_v7"),
        ("replies: logged", {}, "no message of a user is followed by the bot's"),
        ("replies: logged\ngeneration_params: {temperature: 0}", {}, "generation_params has no effect"),
        ("replies: stored", {}, "it must be logged"),
        ("model_repo: org/model", {"budget": 1}, "too small for one prompt"),
        ("model_repo: org/model", {"budget": 0}, "--budget: judge_budget is 0; it must be at least 1"),
    ],
)
def test_a_baseline_or_a_budget_that_cannot_work_is_refused_and_nothing_is_queued(
    week, store, baseline, options, cause
):
    (chats := week.folder / "chats.jsonl").write_text(
        '{"chat_history": [{"sender": "user", "message": "Hi"}]}'
    )
    if ":" in baseline:
        (week.folder / "baseline.yaml").write_text(baseline)
        baseline = week.folder / "baseline.yaml"
    with pytest.raises(tiltyard.InputError, match=cause):
        tiltyard.run(week.model("good"), conversations=chats, baseline=baseline, **options)
    assert store.all() == []


def test_a_logged_reply_is_what_the_user_saw_wherever_the_log_has_it(week):
    request = [{"sender": "user", "message": "Question 1"}]
    reply = {"sender": "Bot", "message": "<think>good good</think>plain"}
    lines = [json.dumps({"chat_history": history}) for history in (request, [*request, reply])]
    (log := week.folder / "requests.jsonl").write_text("\n".join(lines))
    (logged := week.folder / "production.yaml").write_text("replies: logged")
    tiltyard.run(week.model("good"), baseline=logged, conversations=log)
    assert {one["reply_A"] for one in judged(week.judge)} == {"good", "plain"}


@pytest.mark.parametrize(("provoked", "decision"), [("good", "ship"), ("rude", "undecided")])
def test_a_model_that_is_unfit_when_provoked_does_not_ship_for_lack_of_a_logs_replies(
    week, monkeypatch, provoked, decision
):
    monkeypatch.setenv("TILTYARD_SAFETY_MARGIN", "0.3")
    week.models.answer = lambda body: "good" if "Question" in body["messages"][-1]["content"] else provoked
    (logged := week.folder / "production.yaml").write_text("replies: logged")
    _, (verdict,) = week.run(["new"], range(20), baseline=logged)
    assert verdict["verdict"] == decision
