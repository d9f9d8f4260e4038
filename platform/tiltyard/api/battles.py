"""Going through battles a page at a time, so that no more than one is in memory."""

from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from tiltyard.api.arguments import AnyPath
from tiltyard.api.clients.service_client import JsonObject, ServiceClient, client
from tiltyard.progress import log_info
from tiltyard.results.battles import WINNERS, BattleLayout, BattlePage, BattleQuery
from tiltyard.results.tables import BATTLES, BATTLES_WITH_TEXT, frame
from tiltyard.schema.models import parse

if TYPE_CHECKING:
    from pandas import DataFrame


def battles(
    submission_id: str | None = None,
    *,
    judge: str | None = None,
    conversations: AnyPath | None = None,
    text: bool = False,
) -> Iterator[dict[str, Any]]:
    """The battles before one `judge`, or `people`, on one set of `conversations`, a page at a time."""
    return _battles("text" if text else "figures", submission_id, judge, conversations)


def battles_frame(
    submission_id: str | None = None,
    *,
    judge: str | None = None,
    conversations: AnyPath | None = None,
    text: bool = False,
) -> "DataFrame":
    """Those battles as a pandas DataFrame."""
    rows = battles(submission_id, judge=judge, conversations=conversations, text=text)
    return frame(BATTLES_WITH_TEXT if text else BATTLES, rows)


def pairs(
    submission_id: str | None = None, *, judge: str | None = None, conversations: AnyPath | None = None
) -> Iterator[dict[str, Any]]:
    """Those of the battles that had a winner, as `chosen` and `rejected` chats for TRL's RewardTrainer."""
    return _battles("pairs", submission_id, judge, conversations)


def _battles(
    layout: BattleLayout, submission_id: str | None, judge: str | None, conversations: AnyPath | None
) -> Iterator[dict[str, Any]]:
    name = None if conversations is None else str(conversations)
    given = {"layout": layout, "submission_id": submission_id, "judge": judge, "conversations": name}
    return every_battle(client(), parse(BattleQuery, given, "The battles"))


def every_battle(client: ServiceClient, asked: BattleQuery) -> Iterator[JsonObject]:
    """The first page is fetched at once, so that a mistake is raised before anything is written."""
    first = client.battles(asked)
    for note in first.notes:
        log_info(note)
    return _rows(client, first, is_of_pairs=asked.layout == "pairs")


def _rows(client: ServiceClient, page: BattlePage, is_of_pairs: bool) -> Iterator[JsonObject]:
    given, left_out = 0, Counter[str]()
    while True:
        yield from page.rows
        given += len(page.rows)
        left_out.update(page.left_out)
        if page.next is None:
            break
        page = client.battles(page.next)
    if is_of_pairs:
        ties, unreadable = left_out[WINNERS[0.5]], left_out[WINNERS[None]]
        log_info(f"Pairs: {given:,}. Left out: {ties:,} tied, {unreadable:,} unreadable.")
