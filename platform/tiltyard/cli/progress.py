"""Progress: the logs as they grow and, for a run on a terminal, a live line for each submission."""

import time
from collections.abc import Callable
from types import TracebackType
from typing import Self

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from tiltyard.cli.terminal import console, printable
from tiltyard.lifecycle.history import stages_of
from tiltyard.lifecycle.pipeline import RELEASE, TEARDOWN
from tiltyard.lifecycle.slots import is_waiting, places_in_queue
from tiltyard.store.logs import LogLine
from tiltyard.store.queries import Queries
from tiltyard.store.state import SubmissionState
from tiltyard.store.statuses import Status

_LEVEL_STYLES = {"INFO": "", "WARNING": "yellow", "ERROR": "red"}
_OUTCOME_STYLES = {
    "running": "bold cyan",
    "done": "green",
    "retried": "yellow",
    "stopped": "dim",
    "failed": "red",
}


class Progress:
    def __init__(self, store: Queries, after_line: int) -> None:
        self._store = store
        self._console = console(stderr=True)
        self._activity = ""
        self._states: list[SubmissionState] = []
        self._places: dict[str, int] = {}
        self._last_line = after_line
        self._spinner = Spinner("dots")
        self._live = Live(
            console=self._console, get_renderable=self._board, transient=True, redirect_stdout=False
        )

    def __enter__(self) -> Self:
        if self._console.is_terminal:
            self._live.start()
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self._live.stop()

    def watch(self, activity: str, states: list[SubmissionState]) -> None:
        self._states = states
        self._places = places_in_queue(self._store.active()) if any(map(is_waiting, states)) else {}
        for line in self._store.log_lines([state.id for state in states], after=self._last_line):
            self._last_line = line.id
            _print_line(self._console, line, is_named=len(states) > 1)
        if activity and activity != self._activity:
            _print_news(self._console, activity)
        self._activity = activity

    def _board(self) -> RenderableType:
        board = Table.grid(padding=(0, 1))
        for state in self._states:
            seconds = (state.finished_at or time.time()) - state.queued_at
            doing = state.status if state.finished_at or state.running or not state.attempts else "waiting"
            if place := self._places.get(state.id):
                doing += f", at place {place} in the queue"
            heading = Text.assemble((state.id, "bold"), f"  {doing}  {seconds:.0f} s")
            board.add_row("" if state.finished_at else self._spinner, heading)
            board.add_row("", Text(" > ", "dim").join(_stages(state)))
        return Group("", board)


class ServiceLog:
    """The service's own news, and every submission's lines as they come."""

    def __init__(self) -> None:
        self._console = console(stderr=True)

    def log(self, news: str) -> None:
        _print_news(self._console, news)

    def following(self, store: Queries) -> Callable[[], None]:
        last = store.last_log_line()

        def catch_up() -> None:
            nonlocal last
            for line in store.all_log_lines(after=last):
                last = line.id
                _print_line(self._console, line, is_named=True)

        return catch_up


def _print_news(output: Console, news: str) -> None:
    output.print(Text.assemble((_clock(time.time()), "dim"), " ", printable(news)), soft_wrap=True)


def _print_line(output: Console, line: LogLine, is_named: bool) -> None:
    first, _, rest = printable(line.entry).partition("\n")
    more = f" ... (see `tiltyard logs {line.submission_id}`)" if rest else ""
    start = f"{_clock(line.logged_at)} " + f"{line.submission_id} " * is_named
    output.print(Text.assemble((start, "dim"), (first + more, _LEVEL_STYLES[line.level])), soft_wrap=True)


def _stages(state: SubmissionState) -> list[Text]:
    shown = []
    for stage in (*stages_of(state)[:-1], RELEASE if state.status is Status.FAILED else TEARDOWN):
        attempt = stage.latest(state)
        if attempt is None:
            shown.append(Text(stage.name, "dim"))
        else:
            clock = f" {time.time() - attempt.started_at:.0f} s" if attempt.outcome == "running" else ""
            shown.append(Text(stage.name + clock, _OUTCOME_STYLES[attempt.outcome]))
    return shown


def _clock(moment: float) -> str:
    return time.strftime("%H:%M:%S", time.localtime(moment))
