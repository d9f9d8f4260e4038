"""Progress: the logs as they grow and, for a run on a terminal, a live line for each submission."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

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


class RunProgress:
    def __init__(self, store: Queries, after_line: int) -> None:
        self._store = store
        self._console = console(stderr=True)
        self._activity = ""
        self._states: list[SubmissionState] = []
        self._places: dict[str, int] = {}
        self._last_line = after_line
        self._spinner = Spinner("dots")

    def live(self) -> AbstractContextManager[object]:
        """Shows the live lines while it is entered, if standard error is a terminal."""
        if not self._console.is_terminal:
            return nullcontext()
        return Live(console=self._console, get_renderable=self._board, transient=True, redirect_stdout=False)

    def watch(self, activity: str, states: list[SubmissionState]) -> None:
        self._states = states
        self._places = places_in_queue(self._store.active()) if any(map(is_waiting, states)) else {}
        for line in self._store.log_lines([state.id for state in states], after=self._last_line):
            self._last_line = line.id
            _print_log_line(self._console, line, with_id=len(states) > 1)
        if activity and activity != self._activity:
            print_with_time(self._console, activity)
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


def follow_all_logs(store: Queries, output: Console) -> Callable[[], None]:
    """A function that prints every submission's log lines since its last call."""
    last_line = store.last_log_line()

    def catch_up() -> None:
        nonlocal last_line
        for line in store.all_log_lines(after=last_line):
            last_line = line.id
            _print_log_line(output, line, with_id=True)

    return catch_up


def print_with_time(output: Console, text: str) -> None:
    output.print(Text.assemble((_clock(time.time()), "dim"), " ", printable(text)), soft_wrap=True)


def _print_log_line(output: Console, line: LogLine, with_id: bool) -> None:
    first, _, rest = printable(line.entry).partition("\n")
    more = f" ... (see `tiltyard logs {line.submission_id}`)" if rest else ""
    start = f"{_clock(line.logged_at)} {line.submission_id} " if with_id else f"{_clock(line.logged_at)} "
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


def _clock(timestamp: float) -> str:
    return time.strftime("%H:%M:%S", time.localtime(timestamp))
