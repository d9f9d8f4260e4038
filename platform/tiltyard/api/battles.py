"""`tiltyard battles`: a ranking's battles, read a page at a time so that they need little memory."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from pandas import DataFrame

from tiltyard.api.arguments import AnyPath
from tiltyard.api.clients.service_client import JsonObject, ServiceClient, open_client
from tiltyard.files.outcomes import UNREADABLE
from tiltyard.progress import log_info
from tiltyard.results.battles import BattleLayout, BattlePage, BattleQuery
from tiltyard.results.pairs import DUPLICATE, IDENTICAL, TIE
from tiltyard.results.tables import BATTLES, BATTLES_WITH_TEXT, frame
from tiltyard.schema.models import parse

# What each kind of pair leaves out, and the word for it.
_LEFT_OUT: dict[BattleLayout, dict[str, str]] = {
    "pairs": {TIE: "tied", UNREADABLE: "unreadable"},
    "candidates": {TIE: "tied", UNREADABLE: "unreadable", IDENTICAL: "identical", DUPLICATE: "duplicate"},
}


def battles(
    submission_id: str | None = None,
    *,
    judge: str | None = None,
    conversations: AnyPath | None = None,
    text: bool = False,
) -> Iterator[dict[str, Any]]:
    """The battles that one `judge`, or `people`, decided on one set of `conversations`, a page at a time."""
    return _battles("text" if text else "figures", submission_id, judge, conversations)


def battles_frame(
    submission_id: str | None = None,
    *,
    judge: str | None = None,
    conversations: AnyPath | None = None,
    text: bool = False,
) -> DataFrame:
    """The rows of `battles` as a pandas DataFrame."""
    rows = battles(submission_id, judge=judge, conversations=conversations, text=text)
    return frame(BATTLES_WITH_TEXT if text else BATTLES, rows)


def pairs(
    submission_id: str | None = None,
    *,
    judge: str | None = None,
    conversations: AnyPath | None = None,
    candidates: bool = False,
) -> Iterator[dict[str, Any]]:
    """The battles that had a winner, as `chosen` and `rejected` chats for TRL's RewardTrainer.

    With `candidates`, the battles are those among one model's own best-of candidates.
    """
    return _battles("candidates" if candidates else "pairs", submission_id, judge, conversations)


def _battles(
    layout: BattleLayout, submission_id: str | None, judge: str | None, conversations: AnyPath | None
) -> Iterator[dict[str, Any]]:
    name = None if conversations is None else str(conversations)
    query = {"layout": layout, "submission_id": submission_id, "judge": judge, "conversations": name}
    return every_battle(open_client(), parse(BattleQuery, query, "The battles"))


def every_battle(client: ServiceClient, query: BattleQuery) -> Iterator[JsonObject]:
    """The rows of every page. The first is fetched now, so that bad input fails before any is printed."""
    first = client.battles(query)
    for note in first.notes:
        log_info(note)
    return _rows(client, first, query.layout)


def _rows(client: ServiceClient, page: BattlePage, layout: BattleLayout) -> Iterator[JsonObject]:
    count, left_out = 0, Counter[str]()
    while True:
        yield from page.rows
        count += len(page.rows)
        left_out.update(page.left_out)
        if page.next is None:
            break
        page = client.battles(page.next)
    if causes := _LEFT_OUT.get(layout):
        counts = ", ".join(f"{left_out[cause]:,} {word}" for cause, word in causes.items())
        log_info(f"Pairs: {count:,}. Left out: {counts}.")
