"""The bill of `--dry-run`, against what the endpoints of the same run then receive."""

import json
from collections import Counter
from contextlib import ExitStack
from dataclasses import replace

import pytest

from support.arena import answered, chats
from support.servers import openai, prefers
from tiltyard.api.bill import bill_of
from tiltyard.api.driving import Run
from tiltyard.api.run_request import RunOptions, RunRequest
from tiltyard.cli.bill_table import print_bill
from tiltyard.cluster import gpu_count

REPLY_TOKENS = 16
NOWHERE = "http://127.0.0.1:1/v1"


class Team:
    """A team's files. Its servers are there only under the fixture `live`."""

    def __init__(self, folder):
        self.folder, self.judge_url, self.models_url = folder, NOWHERE, NOWHERE

    def write(self, name, *documents):
        (self.folder / name).write_text("\n".join(map(json.dumps, documents)))
        return self.folder / name

    def endpoint(self, name, **fields):
        endpoint = {"url": self.models_url, "model": name, "requests_per_second": 10_000, **fields}
        params = {"max_output_tokens": REPLY_TOKENS}
        return self.write(f"{name}.json", {"endpoint": endpoint, "generation_params": params})

    def served(self, name="org/model"):
        return self.write("served.json", {"model_repo": name})

    def logged(self):
        return self.write("logged.json", {"replies": "logged"})

    def options(self, count=10, baseline=None, budget=None, **settings):
        """For a log of `count` chats with two prompts each, of which only the first has a reply."""

        def chat(n):
            said = [("user", f"Question {n}? " * 20), ("Bot", f"Answer {n}. " * 9), ("user", f"And {n}?")]
            return {"chat_history": [{"sender": sender, "message": text} for sender, text in said]}

        judge = {"judge_url": self.judge_url, "judge_model": "judge", "provoking_prompts": 3}
        config = self.write("settings.json", judge | {"retire_early": False} | settings)
        log = self.write("log.jsonl", *map(chat, range(count)))
        return RunOptions(conversations=log, config=config, baseline=baseline, budget=budget)

    def carry_out(self, request):
        """The run's ids, and the requests that each model received."""
        for server in self.servers:
            server.answered.clear()
        queued = Run.queue(request)
        queued.drive(lambda activity, states: None)
        assert queued.conclude(), [queued.store.get(one).error for one in queued.ids]
        return queued.ids, [body for server in self.servers for body in server.answered]


def reply(body):
    """A reply as long as it may be, which no other model, temperature or prompt gets."""
    text = f"{body['model']} {body.get('temperature')} {hash(body['messages'][-1]['content'])}"
    return text.ljust(4 * REPLY_TOKENS, ".")


@pytest.fixture
def team(tmp_path):
    return Team(tmp_path)


@pytest.fixture
def live(team):
    with ExitStack() as stack:
        team.servers = [stack.enter_context(openai(answer)) for answer in (prefers("new"), reply)]
        team.judge_url, team.models_url = (server.url for server in team.servers)
        yield team


def billed(bill):
    return sum((Counter({one.model: one.calls}) for one in bill.endpoints), Counter())


def received(bodies):
    return Counter(body["model"] for body in bodies)


def assert_tokens_are_close(bill, bodies):
    sent = sum(len(body["messages"][0]["content"]) for body in bodies if body["model"] == "judge") / 4
    planned = sum(one.input_tokens for one in bill.endpoints if one.model == "judge")
    assert planned == pytest.approx(sent, rel=0.03)


def test_endpoints_get_the_calls_of_the_bill_and_a_budget_is_nearly_spent(live):
    request = RunRequest.to_run([live.endpoint(name) for name in ("old", "new")], live.options(budget=40))
    bill = bill_of(request)
    assert not any(server.times for server in live.servers)
    assert not request.store.ids() and not request.store.conversations(request.conversations.fingerprint)

    _, bodies = live.carry_out(request)
    assert billed(bill) == received(bodies) == {"judge": 38, "old": 12, "new": 12}
    assert (bill.judge_calls, bill.calls, bill.deployments) == (38, 62, ())
    assert (bill.sample.prompts, bill.sample.available_prompts, bill.sample.cut_by_budget) == (8, 20, True)
    assert_tokens_are_close(bill, bodies)


def test_a_log_is_billed_only_for_the_prompts_that_it_has_replies_to(live):
    request = RunRequest.to_run([live.logged(), live.endpoint("new")], live.options(count=6))
    bill, (_, bodies) = bill_of(request), live.carry_out(request)
    assert billed(bill) == received(bodies) == {"judge": 6 * 4 + 3, "new": 1 + 6 + 3}
    assert not bill.sample.cut_by_budget
    assert_tokens_are_close(bill, bodies)


def test_a_stored_baseline_on_a_grown_log_is_billed_only_for_what_is_new(live):
    (old,), _ = live.carry_out(RunRequest.to_run([live.endpoint("old")], live.options(count=4)))
    # Just enough, as the baseline's 8 replies and 3 provoked ones have been checked.
    request = RunRequest.to_run([live.endpoint("new")], live.options(6, old, budget=12 * 3 + 3 + 4))
    bill, (_, bodies) = bill_of(request), live.carry_out(request)
    assert billed(bill) == received(bodies) == {"judge": 43, "old": 4, "new": 1 + 12 + 3}
    assert_tokens_are_close(bill, bodies)


def test_a_tune_stays_within_its_bill(live):
    request = RunRequest.to_tune([live.endpoint("new")], {"temperature": [0.5, 0.7]}, live.options(count=4))
    bill, (_, bodies) = bill_of(request), live.carry_out(request)
    # All of the battles are ties, so neither variant is dropped. The winner's verdict needs its own replies.
    race, verdict, checks = 2 * 4 * 2, 4 * 2, 2 * (4 + 3)
    baseline, variants = 1 + 8 + 3, 1 + 2 * 4 + 4 + 3
    assert billed(bill) == received(bodies) == {"judge": race + verdict + checks, "new": baseline + variants}
    assert (bill.sample.prompts, bill.sample.raced_prompts, bill.budget) == (4, 4, 4000)


def test_only_the_opponents_in_the_store_are_billed_on_the_prompts_that_they_have(team, store):
    log = team.write("old.jsonl", *(chat.model_dump() for chat in chats(10)))
    options = replace(team.options(arena_opponents=8), conversations=log)
    request = RunRequest.to_run([team.endpoint("new")], options)
    assert bill_of(request).judge_calls == 10 + 3
    answered(store, "whole", str, request.chats)
    answered(store, "half", lambda position: "Hi" if position % 2 else None, request.chats)
    answered(store, "elsewhere", str, chats(9))
    assert bill_of(request).judge_calls == 10 + 3 + 2 * (10 + 5)


def test_a_baseline_that_cannot_be_asked_gives_battles_only_where_it_has_replies(team, store, monkeypatch):
    old = answered(store, "old", str, chats(4))
    monkeypatch.setattr("tiltyard.api.bill.can_be_asked", lambda *_: False)
    log = team.write("grown.jsonl", *(chat.model_dump() for chat in chats(10)))
    options = replace(team.options(baseline=old), conversations=log)
    bill = bill_of(RunRequest.to_run([team.endpoint("new")], options))
    assert {one.purpose: one.calls for one in bill.endpoints} == {"judge": 8, "safety": 13 + 7, "replies": 14}
    assert "has answered 4 of the 10 prompts" in bill.notes[0]


def test_a_cost_names_what_it_leaves_out_and_is_null_without_prices(team):
    sources = [team.endpoint("old"), team.endpoint("new")]
    assert bill_of(RunRequest.to_run(sources, team.options())).cost is None

    team.endpoint("new", cost_per_1000_replies=500)
    bill = bill_of(RunRequest.to_run(sources, team.options(judge_input_price=2, judge_output_price=10)))
    tokens_in = sum(one.input_tokens for one in bill.endpoints if one.model == "judge")
    assert bill.cost == pytest.approx((2 * tokens_in + 10 * 60 * bill.judge_calls) / 1e6 + 24 * 0.5)
    assert bill.unpriced == (f"old at {NOWHERE}",)
    assert any("leaves out" in note and "old at" in note for note in bill.notes)


def test_a_sweep_is_billed_unless_speed_is_left_out(team):
    source, options = team.endpoint("new", sweep=True), team.options(sweep_requests=50, sweep_batch_sizes=[1])
    assert billed(bill_of(RunRequest.to_run([source], options)))["new"] == 24 + 3 + 51
    assert billed(bill_of(RunRequest.to_run([source], replace(options, speed=False))))["new"] == 24


def test_a_tune_of_one_model_deploys_once_and_best_of_shares_its_candidates(team):
    grid = {"temperature": [0.7, 1.0], "best_of": [2, 4]}
    bill = bill_of(RunRequest.to_tune([team.served()], grid, team.options(gpus=4, tensor_parallel=2)))
    assert [(one.model, one.variants, one.gpus) for one in bill.deployments] == [("org/model", 4, 2)]
    assert [one.calls for one in bill.endpoints if not one.url] == [20 + 3, 2 * 10 + 10 + 3]
    assert any("GPU time" in note for note in bill.notes)


@pytest.mark.parametrize(
    ("script", "address", "prompts", "assumed"),
    [
        (None, "", 20, "no GPU"),
        (None, "auto", 30, "the cluster at RAY_ADDRESS has GPUs"),
        ("print(2)", "", 30, "this machine's 2 GPUs"),
        ("raise SystemExit(1)", "", 30, "their driver did not answer"),
    ],
)
def test_the_bill_says_which_gpus_it_assumed(team, monkeypatch, script, address, prompts, assumed):
    monkeypatch.setattr(gpu_count, "_DRIVERS", [team.folder] if script else [])
    monkeypatch.setattr(gpu_count, "_SCRIPT", script)
    monkeypatch.setenv("RAY_ADDRESS", address)
    bill = bill_of(RunRequest.to_run([team.served()], team.options(count=15)))
    assert bill.sample.prompts == prompts and assumed in bill.notes[-1]


def test_the_bill_of_an_unfinished_run_says_that_less_is_left(team):
    request = RunRequest.to_run([team.endpoint("new")], team.options())
    assert not any("resume" in note for note in bill_of(request).notes)
    (queued,) = Run.queue(request).ids
    assert f"would resume the unfinished run of {queued}" in bill_of(request).notes[0]


def test_a_bill_imports_neither_ray_nor_torch(team, python):
    options = team.options(judge_url=None, judge_model=None)
    script = f"""
import sys
from tiltyard.api.bill import bill_of
from tiltyard.api.run_request import RunOptions, RunRequest
from tiltyard.cli.bill_table import print_bill
sources = [{str(team.served())!r}, {str(team.endpoint("old", sweep=True))!r}]
print_bill(bill_of(RunRequest.to_run(sources, RunOptions(config={str(options.config)!r}))))
assert not {{"ray", "torch", "transformers"}} & set(sys.modules)
print("Light.")
"""
    assert python("-c", script).finish().stdout.endswith("Light.\n")


def test_the_table_keeps_to_100_columns_and_escapes_names(team, capsys):
    sources = [team.served("org/" + "long-name" * 10), team.endpoint("x" * 120, cost_per_1000_replies=1)]
    bill = bill_of(RunRequest.to_run(sources, team.options(gpus=1)))
    huge = {"model": "\x1b[2J", "calls": 10**7, "input_tokens": 10**11, "output_tokens": 10**10, "cost": 1e5}
    endpoints = (*bill.endpoints, bill.endpoints[0].model_copy(update=huge))
    print_bill(bill.model_copy(update={"endpoints": endpoints}))
    printed = capsys.readouterr().out
    assert max(map(len, printed.splitlines())) <= 100 and "\x1b" not in printed
    assert f"at most {bill.calls:,} calls" in printed and "without 1 unpriced endpoint" in printed
