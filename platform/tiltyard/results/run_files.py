"""What a run leaves in its folder."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from tiltyard.arena.stored_scorers import stored_judges
from tiltyard.errors import Fault
from tiltyard.lifecycle.history import arena_plan_of
from tiltyard.results.battles import WINNERS
from tiltyard.results.leaderboard import LeaderboardRow, leaderboard
from tiltyard.results.output_folder import write_atomically
from tiltyard.results.record import Record
from tiltyard.results.records import records
from tiltyard.results.report.html import render
from tiltyard.results.tables import TableRow
from tiltyard.results.verdict.comparison import Verdict, compare
from tiltyard.store.arena_rows import PromptId
from tiltyard.store.queries import Queries
from tiltyard.store.state import SubmissionState


@dataclass(frozen=True)
class Results:
    records: list[Record]
    leaderboard: list[LeaderboardRow]
    verdicts: list[Verdict]


def write_results(
    store: Queries, ids: Sequence[str], out: Path, verdicts: list[Verdict] | None = None
) -> Results:
    """Unless `verdicts` are given, each submission gets one against its run's baseline."""
    states = [store.get(submission_id) for submission_id in ids]
    if verdicts is None:
        candidates = [e for e in states if e.baseline not in (None, e.id) and e.settings.arena_prompts != 0]
        verdicts = [compare(store, state, store.get(state.baseline or "")) for state in candidates]
    judges = [verdict.judge for verdict in verdicts if verdict.judge]
    judge = judges[0].fingerprint if judges else None
    board = leaderboard(store, judge, False, lambda _: None, states[0].conversations.fingerprint)
    results = Results(
        records(store, states), board if any(row.num_battles for row in board) else [], verdicts
    )

    try:
        for name, document in (("records", results.records), ("verdicts", verdicts)):
            write_atomically(
                out / f"{name}.json",
                [json.dumps([one.model_dump(mode="json") for one in document], indent=2) + "\n"],
            )
        for name, rows in (("requests", _requests), ("replies", _replies), ("battles", _battles)):
            write_atomically(out / f"{name}.jsonl", (json.dumps(row) + "\n" for row in rows(store, states)))
        report = render(store, states, results.records, results.leaderboard, verdicts)
        write_atomically(out / "report.html", [report])
    except Fault as fault:
        raise Fault(f"{fault} The results are in the store: see `tiltyard show {ids[0]}`.") from None
    return results


def _requests(store: Queries, states: Sequence[SubmissionState]) -> Iterator[TableRow]:
    for state in states:
        for attempt in state.attempts:
            for timing in store.requests(attempt):
                yield {"submission_id": state.id, "stage": attempt.stage, "attempt": attempt.number, **timing}


def _replies(store: Queries, states: Sequence[SubmissionState]) -> Iterator[TableRow]:
    for state in filter(arena_plan_of, states):
        details, scorers = store.arena.reply_details(state.id), store.arena.safety_scorers(state.id)
        checks = {c.prompt: c.fit for one in scorers[:1] for c in store.arena.safety_checks(state.id, one)}
        for prompt, text in store.arena.replies(state.id).items():
            kind = "ordinary" if prompt.conversations == state.conversations.fingerprint else "provoking"
            row = {"submission_id": state.id, "prompts": kind, **_place(store, prompt), "reply": text}
            yield row | {"fit": checks.get(prompt)} | details[prompt]


def _battles(store: Queries, states: Sequence[SubmissionState]) -> Iterator[TableRow]:
    """Before one judge, the last, so that `tiltyard rate` on the file pools none."""
    written: set[str] = set()
    judges = stored_judges(store, conversations=states[0].conversations.fingerprint)
    own = {judge for state in states for judge in store.arena.judges(state.id)}
    for judge in [judge for judge in judges if judge.fingerprint in own][:1]:
        for state in states:
            for battle in store.arena.battles(state.id, judge.fingerprint):
                if battle.right_id not in written:
                    yield {
                        "left": state.id,
                        "right": battle.right_id,
                        "winner": WINNERS[battle.score],
                        **_place(store, battle.prompt),
                        "left_length": battle.left_length,
                        "right_length": battle.right_length,
                        "judge": str(judge),
                        "reasons": [{"a": first, "reason": reason} for first, reason in battle.reasons],
                    }
            written.add(state.id)


def _place(store: Queries, prompt: PromptId) -> dict[str, int]:
    return {"conversation": store.conversation(prompt) + 1, "turn": prompt.turn}
