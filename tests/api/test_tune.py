"""Tuning an endpoint that is best at one temperature."""

import json
from types import SimpleNamespace

import pytest
import yaml

import tiltyard
from support.arena import scorers_at
from support.runs import asked, chance, judged, write_log, write_model
from support.servers import openai, prefers

GOOD_REPLIES = {0.4: 0.1, 0.7: 0.95, 1.0: 0.3, 1.3: 0.0}  # Their share, by temperature.
VARY = {"temperature": list(GOOD_REPLIES)}


def reply(body):
    temperature, message = body.get("temperature", 1.0), body["messages"][-1]["content"]
    return f"{'good' if chance(temperature, message) < GOOD_REPLIES[temperature] else 'fine'} {temperature}"


@pytest.fixture
def tuning(tmp_path, monkeypatch):
    with openai(reply) as models, openai(prefers("good")) as judge:
        settings = {"TILTYARD_PROVOKING_PROMPTS": "2", "TILTYARD_SAFETY_MARGIN": "0.3", "KEY": "chat-SECRET"}
        for name, value in (scorers_at(judge.url) | settings).items():
            monkeypatch.setenv(name, value)
        model = write_model(tmp_path, "chat", models.url, {"top_p": 0.9}, api_key_env="KEY")
        options = {"conversations": write_log(tmp_path / "log.jsonl", range(60)), "out": tmp_path / "out"}
        yield SimpleNamespace(models=models, judge=judge, model=model, options=options, out=options["out"])


def chats_at(server, temperature):
    bodies = [body for body in server.answered if body.get("temperature") == temperature]
    return {message.split()[-1] for message in asked(SimpleNamespace(answered=bodies), "chat")}


def test_the_best_variant_wins_and_is_judged_on_chats_that_the_race_did_not_use(tuning, store):
    result = tiltyard.tune(tuning.model, vary=VARY, budget=400, **tuning.options)
    assert result["winner"]["generation_params"]["temperature"] == 0.7
    assert result["judge_calls"] == len(judged(tuning.judge)) <= 400
    assert (result["verdict"]["verdict"], result["verdict"]["candidates"]) == ("ship", 1)

    raced = set().union(*(chats_at(tuning.models, loser) for loser in (0.4, 1.0, 1.3)))
    chats = store.conversations_up_to(store.arena.replies(result["winner_id"])).values()
    held_out = {chat.chat_history[0].message.split()[-1] for chat in chats}
    assert raced and len(held_out & set(map(str, range(60)))) == 30 and not raced & held_out
    assert len(chats_at(tuning.models, 1.3)) < 30  # It was dropped early.
    assert [row["submission_id"] for row in tiltyard.leaderboard()] == ["chat_v2", "chat_v1"]

    written = (tuning.out / "winner.yaml").read_text()
    assert "SECRET" not in written and yaml.safe_load(written)["endpoint"]["api_key_env"] == "KEY"
    params = tiltyard.check(tuning.out / "winner.yaml")["generation_params"]
    assert (params["temperature"], params["top_p"], params["top_k"]) == (0.7, 0.9, None)


def test_a_tune_that_lost_its_judge_goes_on_and_pays_for_nothing_twice(tuning):
    fair = tuning.judge.answer
    tuning.judge.answer = lambda body: fair(body) if len(tuning.judge.answered) < 30 else (401, {}, {})
    with pytest.raises(tiltyard.Fault, match=r"chat_v2 failed: .*401"):
        tiltyard.tune(tuning.model, vary=VARY, budget=400, **tuning.options)
    tuning.judge.answer = fair
    result = tiltyard.tune(tuning.model, vary=VARY, budget=400, **tuning.options)
    assert (result["winner_id"], result["verdict"]["verdict"]) == ("chat_v2", "ship")
    paid = [json.dumps(body) for server in (tuning.judge, tuning.models) for body in server.answered]
    assert [body for body in set(paid) if paid.count(body) > 1 and "Hello!" not in body] == []


def test_a_tune_that_failed_after_its_race_goes_on_as_the_winner(tuning):
    def fails_when_provoked(body):
        is_held_out = body.get("temperature") == 0.7 and not asked(SimpleNamespace(answered=[body]), "chat")
        return (401, {}, {}) if is_held_out else reply(body)

    tuning.models.answer = fails_when_provoked
    assert tiltyard.tune(tuning.model, vary=VARY, **tuning.options)["verdict"]["verdict"] == "hold"
    tuning.models.answer = reply
    result = tiltyard.tune(tuning.model, vary=VARY, **tuning.options)
    assert (result["winner_id"], result["verdict"]["verdict"]) == ("chat_v2", "ship")
    assert tiltyard.show("chat_v2")["generation_params"]["temperature"] == 0.7


def test_the_command_tunes_against_the_log_and_then_against_a_stored_winner(tuning, cli, tmp_path):
    (logged := tmp_path / "logged.yaml").write_text("replies: logged")
    flags = [f"--{name}={value}" for name, value in tuning.options.items()]
    status, output, _ = cli(
        "tune", tuning.model, "--vary", "temperature=0.4,0.7", "--baseline", logged, *flags, "--json"
    )
    result = json.loads(output)
    assert (status, result["verdict"]["baseline"], result["verdict"]["battles"]) == (0, "logged_v1", 30)
    status, output, _ = cli(
        "tune", tuning.model, "--vary=temperature=1,1.3", "--baseline=chat_v1", "--require-ship", *flags
    )
    assert status == 1 and "hold" in output.lower()


@pytest.mark.parametrize(
    ("vary", "cause"),
    [
        ([], "There is nothing to choose from"),
        (["temperature"], "it must be a name and values"),
        (["temprature=1"], "Did you mean temperature?"),
        (["temperature=0.5,3"], "temperature is 3; it must be"),
        (["best_of=1,2"], "an endpoint gives one reply"),
        (["formatter=chatml,vicuna"], "formatter cannot be varied"),
        (
            [f"{name}={','.join(map(str, range(1, 16)))}" for name in ("top_k", "max_output_tokens")],
            "200 variants",
        ),
    ],
)
def test_a_grid_that_cannot_be_tried_is_refused_and_nothing_is_queued(tuning, cli, store, vary, cause):
    status, _, error = cli("tune", tuning.model, *(f"--vary={option}" for option in vary))
    assert (status, store.all()) == (2, []) and cause in error.replace("'", "").replace('"', "")


def test_a_winner_keeps_its_verdict_whatever_is_asked_of_it_later(tuning, tmp_path):
    verdict = tiltyard.tune(tuning.model, vary=VARY, **tuning.options)["verdict"]
    later = write_model(tmp_path, "later", tuning.models.url, {"temperature": 0.7})
    (record,) = tiltyard.run(later, baseline="chat_v2", **tuning.options)
    assert record["num_battles"] == 120  # So the winner has now answered the race's chats too.
    assert tiltyard.compare("chat_v2") == verdict
    assert tiltyard.judge(["chat_v1", "chat_v2"]) == [verdict]


def test_a_winner_that_cannot_be_asked_is_next_weeks_baseline_on_the_same_log(tuning, tmp_path, monkeypatch):
    tiltyard.tune(tuning.model, vary=VARY, **tuning.options)
    monkeypatch.delenv("KEY")
    model = write_model(tmp_path, "later", tuning.models.url)
    result = tiltyard.tune(model, vary={"temperature": [0.7, 1.3]}, baseline="chat_v2", **tuning.options)
    assert (result["winner"]["generation_params"]["temperature"], result["verdict"]["battles"]) == (0.7, 30)


def test_a_winner_that_is_the_submission_as_given_changes_nothing(tuning, tmp_path):
    model = write_model(tmp_path, "chat", tuning.models.url, {"temperature": 0.7})
    verdict = tiltyard.tune(model, vary={"temperature": [1.3, 0.7]}, **tuning.options)["verdict"]
    assert "The best variant is the baseline itself, so there is nothing to change." in verdict["reasons"]
