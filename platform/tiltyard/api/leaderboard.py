"""`tiltyard leaderboard`: the ranking, as rows or as a DataFrame."""

from typing import TYPE_CHECKING, Any

from tiltyard.api.clients.service_client import open_client
from tiltyard.results.tables import LEADERBOARD, frame, leaderboard_rows

if TYPE_CHECKING:
    from pandas import DataFrame


def leaderboard(*, judge: str | None = None, control_length: bool = False) -> list[dict[str, Any]]:
    """The ranking by a `judge`, or by `people`, best first. The default is the latest judge."""
    return open_client().leaderboard(judge, control_length)


def leaderboard_frame(*, judge: str | None = None, control_length: bool = False) -> "DataFrame":
    """The leaderboard as a pandas DataFrame, with the columns of its CSV."""
    return frame(LEADERBOARD, leaderboard_rows(leaderboard(judge=judge, control_length=control_length)))
