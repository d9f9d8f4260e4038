"""Baselines in the service, from this machine and over HTTP, and the verdicts that they lead to."""

import json

import pytest

import tiltyard
from support.arena import answered, chats
from support.attempts import attempted, begin
from support.commands import write_endpoint
from support.duels import CHATS, good, plain
from support.servers import serving
from tiltyard.chat.conversation import Conversation
from tiltyard.results import own_verdict
from tiltyard.service.voting import next_ballot
from tiltyard.service.webhook import Webhook
from tiltyard.settings.operator import Settings
from tiltyard.store.state import ServiceConfig
from tiltyard.store.statuses import Status
from tiltyard.store.store import Store
from tiltyard.web import submit_form

MODEL = {"model_repo": "org/new"}
LOG = [
    Conversation(chat_history=[{"sender": "user", "message": "Hi"}, {"sender": "Bot", "message": "Hello"}])
]


@pytest.fixture(params=["local", "remote"])
def service(request, api, monkeypatch, tmp_path):
    if request.param == "remote":
        monkeypatch.setenv("TILTYARD_HOME", str(tmp_path / "elsewhere"))
        monkeypatch.setenv("TILTYARD_URL", api.url)
        monkeypatch.setenv("TILTYARD_KEY", api.keys["root"])
    return api


@pytest.fixture
def old(store):
    return answered(store, "old", plain, CHATS)


def baselines(store):
    return {state.id: state.baseline for state in store.all()}


def fail(store, submission_id):
    store.set_status(store.get(submission_id), Status.FAILED, "It broke.")


def candidate_of(store, baseline, conversations=CHATS):
    new = answered(store, "new", good, conversations)
    store._update(new, baseline=baseline)
    return new


def delivered(store):
    bodies = []
    with serving(lambda handler: (bodies.append(json.loads(handler.body)) or 200, {}, {})) as url:
        Webhook(store, url).flush()
    return bodies


def test_a_new_baseline_is_queued_first_in_the_same_run_and_the_candidates_id_is_printed(service, cli, store):
    assert cli("submit", "org/new", "--baseline", "org/old")[:2] == (0, "org-new_v1\n")
    assert [(state.id, state.baseline, state.run) for state in store.active()] == [
        ("org-old_v1", "org-old_v1", "org-old_v1"),
        ("org-new_v1", "org-old_v1", "org-old_v1"),
    ]


def test_a_stored_baseline_is_not_queued_again_though_a_folder_has_its_name(
    service, store, old, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / old).mkdir()
    record = tiltyard.submit("org/new", baseline=old)
    assert (record["baseline"], record["verdict"], store.ids()) == (old, None, [old, "org-new_v1"])


def test_a_baseline_that_cannot_serve_queues_nothing(service, cli, store, old):
    fail(store, broken := service.submit())
    status, _, stderr = cli("submit", "org/new", "--baseline", "old_v2")
    assert (status, stderr) == (2, "There is no submission old_v2. Did you mean old_v1?\n")
    assert "has stored no replies. It failed: It broke." in cli("submit", "org/new", "--baseline", broken)[2]
    service.configure(arena_prompts=0)
    assert "arena_prompts is 0" in cli("submit", "org/new", "--baseline", old)[2]
    assert store.ids() == [old, broken]


def test_logged_replies_need_conversations_that_hold_some(service, cli, store, tmp_path):
    (logged := tmp_path / "logged.yaml").write_text("replies: logged")
    for arguments in ([logged], ["org/new", "--baseline", logged]):
        assert "in chats.jsonl no message of a user is followed" in cli("submit", *arguments)[2]
    stored = store.add_conversations("log.jsonl", LOG)
    store.open_service(ServiceConfig(url=None, settings=Settings(), conversations=stored))
    assert tiltyard.submit("org/new", baseline=logged)["baseline"] == "logged_v1"


def test_a_baselines_key_comes_from_the_submitters_machine(service, store, tmp_path, monkeypatch):
    monkeypatch.setenv("OLD_KEY", "SECRET")
    service.configure(api_endpoints=[url := f"{service.url}/v1"])
    baseline = write_endpoint(tmp_path / "old.json", url, "old", api_key_env="OLD_KEY")
    tiltyard.submit("org/new", baseline=baseline)
    assert store.endpoint_key("old_v1", "contestant") == "SECRET"


@pytest.mark.parametrize(
    ("baseline", "status", "cause"),
    [
        ({"model_repo": "/models/old"}, 403, "The baseline: model_repo"),
        ({"endpoint": {"url": "http://127.0.0.1:1/v1", "model": "old"}}, 403, "api_endpoints"),
        ({"model_repo": "org/old", "formater": "chatml"}, 422, "The baseline: unknown field formater"),
        ({"model_repo": "org/old"}, 429, "counts as two"),
        ("org/old", 404, "There is no submission org/old"),
        (["org/old"], 422, "baseline must be a submission, or the id"),
    ],
)
def test_a_pair_is_admitted_whole_or_not_at_all(api, store, baseline, status, cause):
    api.configure(api_submissions_limit=1)
    answer = api("/api/runs", {"submission": MODEL, "baseline": baseline})
    assert (answer[0], cause in answer[1]["error"], store.ids()) == (status, True, [])


def test_the_default_is_shown_set_and_cleared(service, cli, old):
    assert cli("baseline") == (0, "", "The service has no default baseline.\n")
    assert cli("baseline", old)[:2] == cli("baseline")[:2] == (0, f"{old}\n")
    assert cli("baseline", old, "--clear")[0] == cli("baseline", "")[0] == cli("baseline", "old_v2")[0] == 2
    assert tiltyard.baseline() == {"baseline": old}
    assert json.loads(cli("baseline", "--clear", "--json")[1]) == {"baseline": None}


def test_only_an_admin_changes_the_default(api, old):
    assert api("/api/baseline", {"baseline": old}, by="root") == (200, {"baseline": old})
    assert api("/api/baseline", {"baseline": None})[0] == 403
    assert api("/api/baseline", {"base": old}, by="root")[0] == 422
    assert api("/api/baseline") == (200, {"baseline": old})


def test_the_default_applies_by_every_route_as_it_is_when_each_is_queued(api, store, home, old):
    before = api.submit()
    tiltyard.baseline(old)
    api.configure()  # As a restart does.
    assert Store(home).default_baseline() == old
    answers = api("/models/submit", MODEL), api("/api/submissions", MODEL), api("/submit", b"model_repo=a/b")
    unnamed = [answer["submission_id"] for _, answer in answers]
    unnamed.append(tiltyard.submit("org/new")["submission_id"])
    named = tiltyard.submit("org/new", baseline=before)["submission_id"]
    tiltyard.baseline(clear=True)
    after = api.submit()
    assert baselines(store) == dict.fromkeys([old, before, after]) | dict.fromkeys(unnamed, old) | {
        named: before
    }


def test_a_default_that_has_since_failed_is_named_as_the_cause(api, store):
    tiltyard.baseline(default := api.submit())
    fail(store, default)
    status, answer = api("/api/submissions", MODEL)
    assert (status, "default baseline" in answer["error"], "It broke." in answer["error"]) == (
        409,
        True,
        True,
    )


def test_a_record_and_compare_give_the_verdict_on_its_own_baseline(
    service, cli, store, old, endpoint, monkeypatch
):
    new = candidate_of(store, old)
    (judged,) = judged_here(store, [old, new])
    summary = tiltyard.show(new)["verdict"]
    assert (judged["verdict"], summary["verdict"]) == ("ship", "undecided")  # The caller's margin is wider.
    assert (summary["baseline"], summary["lines"]["win_rate"]["outcome"]) == (old, "pass")
    assert [record["verdict"] for record in tiltyard.list_submissions()] == [None, summary]
    assert tiltyard.compare(new) == judged
    assert f"Verdict on {new} against {old}: undecided" in cli("show", new)[1]
    monkeypatch.delenv("TILTYARD_SAFETY_MARGIN")
    assert summary.items() <= tiltyard.compare(new).items()
    assert cli("compare", old)[::2] == (
        2,
        f"{old} was queued without a baseline. Name the submission to compare it with.\n",
    )


def judged_here(store, ids):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TILTYARD_HOME", str(store.home))
        return tiltyard.judge(ids)


def test_a_verdict_is_worked_out_again_only_after_work_on_its_own_run(store, old, endpoint, monkeypatch):
    new, compared, compare = candidate_of(store, old), [], own_verdict.compare
    monkeypatch.setattr(
        own_verdict, "compare", lambda *given: compared.append(given[1].id) or compare(*given)
    )
    assert not tiltyard.show(new)["verdict"]["finished"]
    tiltyard.judge([old, new])
    first = tiltyard.show(new)["verdict"]
    tiltyard.judge([old, later := candidate_of(store, old)])
    assert (first["finished"], tiltyard.list_submissions()[1]["verdict"]) == (True, first)
    assert compared == [new, new, later]


def test_a_candidate_that_ends_before_its_baseline_has_not_finished_until_that_has(api, store, monkeypatch):
    new = tiltyard.submit("org/new", baseline="org/old")["submission_id"]
    attempted(store, new, "answer", {"reason": "replies_stored", "detail": "", "replies": 0, "refused": 0})
    store.events.add(store.get(new), "finished")
    store.finish(store.get(new))
    news = api(f"/api/submissions/{new}/news")[1]
    assert (tiltyard.show(new)["verdict"], news["has_results"], news["awaits_verdict"]) == (None, False, True)

    (event,) = store.events.open_since(0)
    for hours in (20, 40):  # Longer than an event is retried for.
        monkeypatch.setattr("time.time", lambda hours=hours: event.happened_at + hours * 3600)
        assert delivered(store) == []
    begin(store, "org-old_v1", "chat")
    (body,) = delivered(store)
    assert (body["event"], body["verdict"]) == ("finished", "undecided")
    assert body["text"] == f"{new} has finished. Verdict against org-old_v1: undecided."


def test_waiting_goes_on_past_deployment_until_the_verdict(store, old, monkeypatch):
    steps = [
        lambda state: store.set_status(state, Status.DEPLOYED, "it is up."),
        lambda state: None,
        lambda state: begin(store, state.id, "chat"),
    ]
    monkeypatch.setattr("time.sleep", lambda _: steps.pop(0)(store.get("org-new_v1")))
    assert tiltyard.submit("org/new", baseline=old, wait=True)["verdict"]["baseline"] == old


def test_a_failed_candidate_is_held_without_waiting_for_its_baseline(api, store):
    fail(store, new := tiltyard.submit("org/new", baseline="org/old")["submission_id"])
    verdict = tiltyard.show(new)["verdict"]
    assert (verdict["verdict"], verdict["reasons"]) == ("hold", ["It failed: It broke."])


def test_a_baseline_from_other_conversations_is_voted_on_and_the_pages_show_it(api, store, old, endpoint):
    new = candidate_of(store, old, grown := chats(len(CHATS) + 1))
    tiltyard.judge([old, new])
    ballot = next_ballot(store, "ann")
    assert {ballot.left_id, ballot.right_id} == {old, new}
    assert ballot.prompt.conversations == store.add_conversations("grown", grown).fingerprint
    assert "good" in api("/vote")[1]
    store.ballots.cast(ballot.id, "ann", "left")
    assert [api(path)[0] for path in ("/?judge=people", f"/submissions/{new}")] == [200, 200]


def test_a_log_has_a_page_and_can_be_resubmitted(api, store):
    stored = store.add_conversations("log.jsonl", LOG)
    store.open_service(ServiceConfig(url=None, settings=Settings(), conversations=stored))
    logged = store.get(api("/api/submissions", {"replies": "logged"})[1]["submission_id"])
    assert [api(path)[0] for path in (f"/submissions/{logged.id}", f"/submit?like={logged.id}")] == [200, 200]
    assert submit_form.read_form(submit_form.filled_in(logged)) == logged.submission
