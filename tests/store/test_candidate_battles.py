"""Battles among a reply's candidates, in either database."""

from support.arena import answered, chats
from support.candidates import sampled
from support.duels import JUDGE
from tiltyard.arena.stored_scorers import add_scorer
from tiltyard.store.arena_rows import CandidateBattle, Judged, PromptId


def test_a_page_ends_with_a_whole_prompt_and_has_the_latest_scores(store):
    ids = [answered(store, name, lambda at: sampled(["a", f"b\0{at}", "c"]), chats(2)) for name in "xy"]
    on, judge, table = store.get(ids[0]).conversations.fingerprint, JUDGE.fingerprint, store.candidate_battles
    add_scorer(store, JUDGE)
    for one in ids:
        store.arena.add_curve(one, judge, [])
    table.put(ids[0], judge, [CandidateBattle(PromptId(on, at, 1), 1, 2, None) for at in (1, 0)])
    assert table.curves(None) == [Judged(ids[1], judge, on, False), Judged(ids[0], judge, on, True)]

    for one in ids:
        table.put(one, judge, [CandidateBattle(PromptId(on, at, 1), 1, 2, 1) for at in (1, 0)])
    after = 0
    for text in ("b\x000", "b\x001"):
        page = table.page(judge, on, None, after, 1)
        assert [(b.submission_id, b.left, b.right, b.score) for b in page] == [(i, text, "c", 1) for i in ids]
        after = page[-1].id
    assert table.page(judge, on, None, after, 1) == []
