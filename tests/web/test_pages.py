"""The pages, in real Chromium."""

import os
import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

import tiltyard
from support.arena import answered, chats, scorers_at
from support.chats import chat
from support.history import finished
from support.servers import openai, prefers, serving
from tiltyard.chat.reply import ScoredCandidate
from tiltyard.errors import Fault
from tiltyard.store.statuses import Status

MARKUP = "<script>alert(1)</script><img src=x onerror=alert(2)>$x$"
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic", "--disable-sync"]
expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("Chromium is not on the PATH.")
    with sync_playwright() as playwright:
        loopback_only = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        yield playwright.chromium.launch(executable_path=program, args=[*QUIET, loopback_only])


@pytest.fixture
def anonymous(browser, api):
    """No page may fail in its script, break its own policy, run a user's markup, or load from outside."""
    page, problems = browser.new_page(base_url=api.url), []
    page.on("pageerror", lambda error: problems.append(error))
    page.on(
        "console", lambda message: "Content Security Policy" in message.text and problems.append(message.text)
    )
    page.on(
        "request", lambda request: request.url.startswith("http://127.0.0.1") or problems.append(request.url)
    )
    page.on(
        "dialog",
        lambda dialog: (dialog.type == "confirm" or problems.append(dialog.message), dialog.accept()),
    )
    yield page
    page.close()
    assert problems == []


def log_in(page, key):
    page.get_by_label("Developer key").fill(key)
    page.keyboard.press("Enter")


@pytest.fixture
def page(anonymous, api):
    anonymous.goto("/submit")
    log_in(anonymous, api.keys["ann"])
    expect(anonymous.locator(".who")).to_contain_text("ann")
    return anonymous


def shows_as_text(page, selector):
    expect(page.locator(selector).first).to_contain_text(MARKUP)
    assert page.locator("main img, main script").count() == 0


@pytest.fixture
def ranked(store, monkeypatch):
    """The judge likes "good". From best to worst: top, middle and low."""
    goods = {"top": [0, *[2] * 5], "middle": [1] * 6, "low": [2, *[0] * 5]}
    ids = [
        answered(
            store,
            name,
            [f"{MARKUP} {'good ' * count}" for count in counts].__getitem__,
            chats(6),
            cost=cost,
            model_name=MARKUP,
        )
        for (name, counts), cost in zip(goods.items(), (10, 0.5, 2), strict=True)
    ]
    with openai(prefers("good")) as judge:
        for name, value in scorers_at(judge.url).items():
            monkeypatch.setenv(name, value)
        tiltyard.judge(ids)
    return ids


def test_a_login_leads_back_opens_no_api_route_and_ends_with_its_key(anonymous, api, store):
    model_id = api.submit("deployed")
    assert anonymous.goto(f"/submissions/{model_id}").status == 401
    log_in(anonymous, "wrong")
    expect(anonymous.get_by_role("alert")).to_contain_text("unknown")
    log_in(anonymous, api.keys["ann"])
    expect(anonymous.locator("h1")).to_contain_text(model_id)
    assert api.keys["ann"][12:] not in repr(anonymous.context.cookies())
    assert anonymous.goto(f"/models/{model_id}/teardown").status == 401

    with serving(lambda _: (200, "", {"Content-Type": "text/html"})) as other_site:
        anonymous.goto(other_site)
        anonymous.set_content(
            f"<form method=post action={api.url}/submissions/{model_id}/teardown><button>Go"
        )
        anonymous.get_by_role("button").click()
        expect(anonymous.get_by_role("alert")).to_contain_text("another site")
    assert store.get(model_id).stop_request is None

    anonymous.goto("/submissions")
    anonymous.get_by_role("button", name="Log out").click()
    anonymous.goto("/login?next=//127.0.0.1:1/")
    log_in(anonymous, api.keys["ann"])
    expect(anonymous.locator("h1")).to_have_text("Leaderboard")
    store.keys.revoke("ann")
    assert anonymous.goto("/").status == 401


def test_swagger_ui_lists_the_routes_and_shows_an_example(anonymous, api):
    anonymous.goto("/docs")
    log_in(anonymous, api.keys["ann"])
    expect(anonymous.locator("main")).to_contain_text("/v1/chat/completions")
    anonymous.locator('[data-path="/models/submit"]').click()
    expect(anonymous.locator(".body-param__example")).to_contain_text("SmolLM2")


def test_the_leaderboard_sorts_by_number_with_the_unknown_last_and_plots_rating_against_cost(
    ranked, page, store
):
    unrated = answered(store, "unrated", str, chats(6), cost=None)
    page.goto("/")

    def order():
        return [link.get_attribute("href").rpartition("/")[2] for link in page.locator("tbody a").all()]

    top, middle, low = ranked
    assert order() == [top, middle, low, unrated]
    for expected in ([middle, low, top], [top, low, middle]):
        page.get_by_role("button", name="Cost").click()
        assert order() == [*expected, unrated]
    expect(page.locator("tbody tr").first).to_contain_text(re.compile(r"\d+ to \d+"))
    expect(page.locator("figure")).to_contain_text("Cost of 1,000 replies")
    expect(page.locator("figure")).to_contain_text(MARKUP[:30])
    shows_as_text(page, "tbody")


def test_a_voter_sees_each_speaker_and_system_message_as_the_models_did(page, store):
    group = chat(("Ann", "Pears?"), ("Ilse", "Rope?"), ("system", "It rains."), ("user", "Rope."))
    for name in ("old", "new"):
        answered(store, name, lambda _, name=name: f"A {name} reply", [group])
    page.goto("/vote")
    expect(page.locator(".message")).to_have_text(
        ["Ann: Pears?", "Ilse: Rope?", "System: It rains.", "Rope."]
    )


def test_votes_by_keyboard_are_blind_and_make_their_own_ranking_beside_the_judges(ranked, page, store):
    page.goto("/vote")
    shows_as_text(page, "#left")
    with page.expect_navigation():
        page.keyboard.press("s")
    for count in range(1, 10):
        assert not any(model_id in page.content() for model_id in ranked)
        left, right = (page.locator(side).inner_text().count("good") for side in ("#left", "#right"))
        page.keyboard.press("t" if count == 1 else "ArrowLeft" if left < right else "ArrowRight")
        expect(page.locator("#cast")).to_have_text(str(count))
        page.wait_for_load_state()
    page.get_by_role("link", name="People's ranking").click()
    expect(page.locator("main")).to_contain_text("By 9 votes from 1 person")
    # They voted against the judge every time, and a tie is left out.
    expect(page.locator("main")).to_contain_text(
        re.compile(r"agrees with people on 0\.0% \(0\.0% to .*, n=8\)")
    )
    assert sum(row["num_battles"] for row in tiltyard.leaderboard(judge="people")) == 2 * 9
    assert sum(row["num_battles"] for row in tiltyard.leaderboard()) == 2 * 18


def test_the_form_shows_its_error_and_the_page_then_follows_the_log_and_resubmits_the_same(page, store):
    page.get_by_label("Repo on the").fill("org/model")
    page.get_by_label("Name").fill(MARKUP)
    page.get_by_label("Hub token").fill("hf_SECRET")
    page.get_by_label("Top p").fill("1.5")
    page.get_by_text("More fields").click()
    page.locator("textarea").fill(
        'formatter: {bot_template: "A: {message}\\n"}\ngeneration_params: {stopping_words: [END]}'
    )
    page.get_by_role("button", name="Submit").click()
    expect(page.get_by_role("alert")).to_contain_text("top_p is 1.5; it must be above 0 and at most 1")
    page.get_by_label("Top p").fill("0.9")
    page.get_by_role("button", name="Submit").click()
    shows_as_text(page, "h1")
    expect(page.locator("main")).to_contain_text("at place 1 in the queue")

    first = store.get("org-model_v1")
    store.set_status(first, Status.FAILED, MARKUP)
    shows_as_text(page, "#log .ERROR")
    expect(page.locator("h1 .status")).to_have_text("failed")
    page.get_by_role("button", name="Tear down").click()
    expect(page.locator("#log")).to_contain_text("Asked by ann: teardown")

    page.get_by_role("link", name="Resubmit").click()
    expect(page.locator("h1")).to_have_text("Resubmit")
    assert "SECRET" not in page.content()
    page.get_by_role("button", name="Submit").click()
    page.wait_for_url("**/org-model_v2")
    assert store.get("org-model_v2").submission == first.submission
    page.goto("/submissions")
    shows_as_text(page, "tbody")


def test_a_finished_submissions_page_has_its_timeline_curves_and_replies(
    page, store, home, tiny_model, tiny_reward
):
    page.goto(f"/submissions/{finished(store, home, tiny_model, tiny_reward, reply=MARKUP)}")
    for words in ("Seconds since it was submitted", "Latency (s)", "Throughput (requests/s)"):
        expect(page.locator("figure").get_by_text(words, exact=True)).to_be_visible()
    shows_as_text(page, "#figures")


def test_a_chat_shows_each_candidate_with_its_reward_and_loses_no_message_to_an_error(page, api):
    candidates = (ScoredCandidate(text="Worse", reward=-1), ScoredCandidate(text=MARKUP, reward=2))
    api.reply = reply = api.reply.model_copy(update={"model_output": MARKUP, "candidates": candidates})
    page.goto(f"/submissions/{api.submit('deployed')}")
    page.locator("main").get_by_role("link", name="Chat").click()
    message = page.get_by_label("Message")
    page.wait_for_load_state()
    message.fill(MARKUP)
    message.press("Enter")
    expect(page.locator(".candidate")).to_have_text([f"{MARKUP}2.000", "Worse-1.000"])
    expect(page.locator(".message")).to_have_text([MARKUP, MARKUP])
    shows_as_text(page, ".chosen")

    api.reply = Fault("The replica was lost.", transient=True)
    message.fill("Again")
    message.press("Enter")
    expect(page.get_by_role("alert")).to_have_text("The replica was lost.")
    api.reply = reply
    message.press("Enter")
    expect(page.locator(".message")).to_have_text([MARKUP, MARKUP, "Again", MARKUP])
    assert [sent.from_user for sent in api.requests[-1][1].chat_history] == [True, False, True]
