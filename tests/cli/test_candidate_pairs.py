"""`battles --pairs --candidates`: what the judge preferred among one model's own candidates."""

import json

import pytest

import tiltyard
from support.arena import answered, chats
from support.candidates import sampled
from support.servers import prefers
from tiltyard.arena.labels import read_preferences
from tiltyard.arena.stored_scorers import add_scorer
from tiltyard.results import battles
from tiltyard.scorers.choice import choose_scorer
from tiltyard.settings.operator import read_settings

# Rewards rise, so best of 2, 4 and 7 are the second, fourth and seventh. The eighth is held out.
CANDIDATES = [
    ["a", "dull", "c", "good", "e", "f", "good good", "good too"],  # A loss, a tie and a win.
    ["a", "same", "c", "same", "e", "f", "good", "same"],  # Two identical, and a win.
    ["a", "good", "c", "good", "e", "f", "good", "dull"],  # One win, three times over.
]
PAIRS = [
    ("Question 0", "good too", "dull"),
    ("Question 0", "good good", "good too"),
    ("Question 1", "good", "same"),
    ("Question 2", "good", "dull"),
]


@pytest.fixture(autouse=True)
def small_pages(monkeypatch):
    """Smaller than one prompt's battles."""
    monkeypatch.setattr(battles, "_ON_A_PAGE", dict.fromkeys(battles._ON_A_PAGE, 2))


def judged(store, name, candidates=CANDIDATES, **fields):
    submission_id = answered(
        store, name, lambda at: sampled(candidates[at]), chats(len(candidates)), **fields
    )
    tiltyard.judge(submission_id)
    return submission_id


def texts(pairs):
    return [
        (p["chosen"][0]["content"], p["chosen"][-1]["content"], p["rejected"][-1]["content"]) for p in pairs
    ]


def exported(cli, *arguments):
    status, stdout, stderr = cli("battles", "--pairs", "--candidates", *arguments)
    assert status == 0, stderr
    return [json.loads(line) for line in stdout.splitlines()], stderr


def test_a_model_with_no_opponent_gives_the_judges_preferences_and_counts_the_rest(
    store, endpoint, cli, tmp_path
):
    judged(store, "solo")
    pairs, stderr = exported(cli)
    assert texts(pairs) == PAIRS
    assert stderr.endswith("Pairs: 4. Left out: 1 tied, 0 unreadable, 2 identical, 2 duplicate.\n")
    question = {"role": "user", "content": "Question 2"}
    assert pairs[-1] == {
        "chosen": [question, {"role": "assistant", "content": "good"}],
        "rejected": [question, {"role": "assistant", "content": "dull"}],
        "chosen_id": "solo_v1",
        "rejected_id": "solo_v1",
        "judge": tiltyard.show("solo_v1")["best_of_curve"]["judge"]["fingerprint"],
    }
    assert list(tiltyard.pairs("solo_v1", candidates=True)) == pairs
    assert list(tiltyard.pairs()) == list(tiltyard.battles()) == []
    # Both orders of the five different pairs of texts, which the curve needs.
    assert sum(body["model"] == "judge" for body in endpoint.answered) == 10

    (path := tmp_path / "pairs.jsonl").write_text("\n".join(map(json.dumps, pairs)))
    assert [example.replies for example in read_preferences(path)] == [pair[1:] for pair in PAIRS]


def test_two_submissions_that_wrote_the_same_two_texts_give_one_pair(store, endpoint, cli):
    judged(store, "first")
    judged(store, "second", [["a", "dull", "good too"], ["a", "good 2", "same"], ["a", "dull", "good"]])
    pairs, stderr = exported(cli)
    assert texts(pairs) == [*PAIRS[:3], ("Question 1", "good 2", "same"), PAIRS[3]]
    assert "4 duplicate" in stderr
    assert [pair["chosen_id"] for pair in exported(cli, "second_v1")[0]] == ["second_v1"] * 3


def test_judges_and_sets_are_never_pooled(store, endpoint, cli, monkeypatch):
    judged(store, "first")
    judged(store, "later", [["a", "good", "dull"]], set_name="later.jsonl")
    pairs, stderr = exported(cli)
    assert texts(pairs) == [("Question 0", "good", "dull")] and "(--conversations): chats.jsonl" in stderr

    endpoint.answer = prefers("dull")
    monkeypatch.setenv("TILTYARD_JUDGE_MODEL", "contrary")
    tiltyard.judge("later_v1")
    pairs, stderr = exported(cli)
    assert texts(pairs) == [("Question 0", "dull", "good")] and "(--judge): judge" in stderr
    assert texts(exported(cli, "later_v1", "--judge", "judge")[0]) == [("Question 0", "good", "dull")]
    assert texts(exported(cli, "--conversations", "chats.jsonl")[0]) == PAIRS


def test_an_unreadable_battle_gives_a_pair_once_it_is_judged_again(store, endpoint, cli):
    endpoint.answer = lambda _: "Hmm."
    judged(store, "solo", [["a", "good", "dull"]])
    pairs, stderr = exported(cli)
    assert pairs == [] and "0 tied, 1 unreadable" in stderr
    endpoint.answer = prefers("good")
    tiltyard.judge("solo_v1")
    pairs, stderr = exported(cli)
    assert len(pairs) == 1 and "0 unreadable" in stderr


def with_bare_curve(store, texts, **fields):
    """A submission with a curve and no battles, as release 871728a stored it. Returns the judge."""
    add_scorer(store, judge := choose_scorer("judge", read_settings(None)))
    store.arena.add_curve(
        answered(store, "old", lambda _: sampled(texts), chats(1), **fields), judge.fingerprint, []
    )
    return judge


def test_a_curve_without_its_battles_says_so_and_judge_fills_it_in(store, endpoint, cli):
    with_bare_curve(store, ["first", "b", "c", "good"])
    for arguments in ([], ["old_v1"], ["--judge", "judge"]):
        pairs, stderr = exported(cli, *arguments)
        assert pairs == [] and "`tiltyard judge old_v1` fills them in" in stderr

    assert cli("judge", "old_v1")[0] == 0
    pairs, stderr = exported(cli)
    assert {pair[1] for pair in texts(pairs)} == {"good"} and "tiltyard judge" not in stderr


def test_a_higher_best_of_prompts_adds_pairs(store, endpoint, cli, monkeypatch):
    monkeypatch.setenv("TILTYARD_BEST_OF_PROMPTS", "1")
    judged(store, "solo", [["a", "good", "dull"]] * 3)
    assert len(exported(cli)[0]) == 1
    monkeypatch.setenv("TILTYARD_BEST_OF_PROMPTS", "3")
    tiltyard.judge("solo_v1")
    assert len(exported(cli)[0]) == 3


def test_best_of_two_gives_no_pairs_and_says_why(store, endpoint, cli):
    with_bare_curve(store, ["dull", "good"], generation_params={"best_of": 2})
    tiltyard.judge("old_v1")
    pairs, stderr = exported(cli, "old_v1")
    assert pairs == [] and "best_of of at least 3" in stderr and "tiltyard judge" not in stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "--candidates needs --pairs"),
        (["--csv"], "--candidates needs --pairs"),
        (["--pairs", "--judge", "people"], "People vote between submissions"),
        (["--pairs", "nobody_v1"], "There is no submission nobody_v1"),
    ],
)
def test_bad_arguments_are_refused_with_their_cause(cli, arguments, cause):
    status, stdout, stderr = cli("battles", "--candidates", *arguments)
    assert (status, stdout, cause in stderr) == (2, "", True)


def test_a_service_gives_the_same_pairs(store, endpoint, api, cli, monkeypatch, tmp_path):
    judged(store, "solo")
    here = exported(cli)
    for name, value in {"HOME": tmp_path / "elsewhere", "URL": api.url, "KEY": api.keys["ann"]}.items():
        monkeypatch.setenv(f"TILTYARD_{name}", str(value))
    assert exported(cli) == exported(cli, "solo_v1") == here
    following = api("/api/battles?layout=candidates")[1]["next"]
    query = f"layout=candidates&judge={following['judge']}&conversations={following['conversations']}"
    assert api(f"/api/battles?{query}&after=999")[0] == 422
