"""What is read from summaries is what every battle would say, and old battles are not read again."""

import random

import pytest
from sqlalchemy import event

import tiltyard
from support.arena import answered, chats
from support.history import add
from tiltyard.arena import rankings
from tiltyard.arena.rating import Votes, rate
from tiltyard.arena.stored_scorers import add_scorer
from tiltyard.results.human_votes import voters_on
from tiltyard.results.leaderboard import leaderboard
from tiltyard.scorers.identity import Scorer
from tiltyard.store.arena_rows import Battle, PromptId, SafetyCheck

JUDGE, OTHER = (Scorer(role="judge", kind="endpoint", model=name, url="http://127.0.0.1:1") for name in "ab")


class Arena:
    def __init__(self, store):
        self.store, self.fought, self.draw = store, [], random.Random(0)
        self.ids = [answered(store, name, lambda _: "Hi", chats(1)) for name in "xyz"]
        self.conversations = store.get(self.ids[0]).conversations.fingerprint
        for judge in (JUDGE, OTHER):
            add_scorer(store, judge)

    def fight(self, count, judge=JUDGE, ids=None):
        for _ in range(count):
            prompt = PromptId(self.conversations, len(self.fought) // 2, len(self.fought) % 2)
            pair, score = self.draw.sample(ids or self.ids, 2), self.draw.choice([1, 1, 0.5, 0, None])
            lengths = self.draw.randrange(99), self.draw.randrange(99)
            self.fought.append(Battle(judge.fingerprint, prompt, *pair, score, *lengths, False, None, ()))
        self.store.arena.add_battles(self.fought)  # Most of them for the second time.

    def rows(self, control_length=False):
        found = leaderboard(self.store, JUDGE.model, control_length, lambda _: None)
        return {row.submission_id: row.model_dump() for row in found}

    def ratings(self, control_length=False):
        own = [
            battle for battle in self.fought if battle.judge == JUDGE.fingerprint and battle.score is not None
        ]
        left, right, score, ours, theirs = (
            [getattr(battle, name) for battle in own]
            for name in ("left_id", "right_id", "score", "left_length", "right_length")
        )
        positions, lengths = (
            [battle.prompt.position for battle in own],
            (ours, theirs) if control_length else None,
        )
        return {rating.name: rating for rating in rate(Votes(left, right, score, positions, lengths))}


@pytest.fixture
def arena(store):
    with store.arena.kept_open():
        yield Arena(store)


def test_the_leaderboard_follows_each_new_battle_and_counts_none_twice(arena):
    for count, judge in ((30, JUDGE), (1, JUDGE), (5, OTHER), (0, JUDGE), (20, JUDGE)):
        arena.fight(count, judge)
        for control_length in (False, True):
            rows = arena.rows(control_length)
            for submission_id, expected in arena.ratings(control_length).items():
                found = [
                    rows[submission_id][name] for name in ("num_battles", "num_wins", "rating", "rating_low")
                ]
                assert found == pytest.approx(
                    [expected.battles, expected.wins, expected.rating, expected.low]
                )
        assert arena.store.arena.judges()[0] == (JUDGE if count not in (5, 0) else OTHER).fingerprint
    unreadable = sum(battle.score is None and battle.judge == JUDGE.fingerprint for battle in arena.fought)
    assert sum(row["num_unreadable"] for row in rows.values()) == 2 * unreadable > 0


def test_the_family_friendly_score_follows_each_new_check(arena):
    submission_id = arena.ids[0]
    for position, (scorer, fit, score) in enumerate(
        [(JUDGE, True, 1), (JUDGE, False, 0.5), (OTHER, False, 0)]
    ):
        check = SafetyCheck(PromptId(arena.conversations, position, 1), fit, "")
        arena.store.arena.add_safety_check(submission_id, scorer.fingerprint, check)
        assert [record["family_friendly_score"] for record in tiltyard.list_submissions()] == [
            score,
            None,
            None,
        ]


def test_a_second_leaderboard_reads_no_battle(arena):
    arena.fight(30)
    first, statements = arena.rows(), []
    event.listen(
        arena.store._engine, "before_cursor_execute", lambda *arguments: statements.append(arguments[2])
    )
    assert arena.rows() == first
    assert {statement.split()[1] for statement in statements if "FROM battles" in statement} == {
        "max(battles.id)"
    }


def test_a_large_ranking_is_fitted_when_battles_end_and_not_for_each_reader_meanwhile(arena, monkeypatch):
    monkeypatch.setattr(rankings, "LIVE_BATTLES", 10)
    store, (*old, new) = arena.store, arena.ids
    arena.fight(30, ids=old)
    arena.rows(), arena.rows(control_length=True)
    under_way = add(store)
    arena.fight(30)
    row = arena.rows()[new]
    assert (row["num_battles"], row["rating"]) == (arena.ratings()[new].battles, None)
    assert row["rating_flag"] == "it is rated when its battles end"

    rankings.Rankings(store).refit(JUDGE.fingerprint, arena.conversations)
    for control_length in (False, True):
        assert arena.rows(control_length)[new]["rating"] == pytest.approx(
            arena.ratings(control_length)[new].rating
        )

    arena.fight(30)  # By a stage that then fails.
    store.finish(store.get(under_way))
    assert arena.rows()[new]["rating"] == pytest.approx(arena.ratings()[new].rating)


def test_judge_agreement_does_not_depend_on_which_side_a_reply_was_shown(arena):
    x, y, z = arena.ids
    prompt = PromptId(arena.conversations, 0, 1)
    arena.store.arena.add_battles([Battle(JUDGE.fingerprint, prompt, x, y, 1, 1, 1, False, None, ())])
    for left, right, choice in ((x, y, "left"), (y, x, "right"), (y, x, "left"), (x, z, "left")):
        arena.store.ballots.cast(arena.store.ballots.add("ann", prompt, left, right).id, "ann", choice)
    (found,) = voters_on(arena.store, arena.conversations).agreements
    assert (found.agreement, found.count) == (pytest.approx(2 / 3), 3)
