"""What a run leaves in its folder."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import JsonValue

from tiltyard.arena.stored_scorers import stored_judges
from tiltyard.errors import Fault
from tiltyard.lifecycle.history import arena_plan_of
from tiltyard.results.battles import WINNERS
from tiltyard.results.leaderboard import LeaderboardRow, leaderboard
from tiltyard.results.output_folder import remove, write_atomically
from tiltyard.results.record import Record
from tiltyard.results.records import records
from tiltyard.results.report.html import render
from tiltyard.results.summary_file import summary_markdown
from tiltyard.results.tuning import TuneResult, tune_result
from tiltyard.results.verdict.comparison import Verdict, compare
from tiltyard.results.winner_file import winner_yaml
from tiltyard.store.arena_rows import PromptId
from tiltyard.store.queries import Queries
from tiltyard.store.state import SubmissionState

_JsonLine = dict[str, JsonValue]


@dataclass(frozen=True)
class Results:
    records: list[Record]
    leaderboard: list[LeaderboardRow]
    verdicts: list[Verdict]
    tune: TuneResult | None  # None for any other run.


def write_results(
    store: Queries, ids: Sequence[str], out: Path, verdicts: list[Verdict] | None = None
) -> Results:
    """Writes a run's files. Unless `verdicts` are passed, each submission gets one against its baseline."""
    states = [store.get(submission_id) for submission_id in ids]
    if verdicts is None:
        candidates = [state for state in states if state.is_candidate]
        verdicts = [compare(store, state, store.get(state.baseline or "")) for state in candidates]
    judges = [verdict.judge for verdict in verdicts if verdict.judge]
    judge = judges[0].fingerprint if judges else None
    board = leaderboard(store, judge, False, lambda _: None, states[-1].conversations.fingerprint)
    has_battles = any(row.num_battles for row in board)
    tune = tune_result(store, states, verdicts)
    results = Results(records(store, states), board if has_battles else [], verdicts, tune)

    try:
        if tune:
            _write_tune(tune, out)
        for name, models in (("records", results.records), ("verdicts", verdicts)):
            document = [model.model_dump(mode="json") for model in models]
            write_atomically(out / f"{name}.json", [json.dumps(document, indent=2), "\n"])
        for name, rows in (("requests", _requests), ("replies", _replies), ("battles", _battles)):
            write_atomically(out / f"{name}.jsonl", (json.dumps(row) + "\n" for row in rows(store, states)))
        write_atomically(out / "summary.md", [summary_markdown(results.records, verdicts, tune)])
        report = render(store, states, results.records, results.leaderboard, verdicts, tune)
        write_atomically(out / "report.html", [report])
    except Fault as fault:
        raise Fault(f"{fault} The results are in the store: see `tiltyard show {ids[0]}`.") from None
    return results


def _write_tune(tune: TuneResult, out: Path) -> None:
    write_atomically(out / "tune.json", [json.dumps(tune.model_dump(mode="json"), indent=2), "\n"])
    if tune.winner and tune.verdict:
        write_atomically(out / "winner.yaml", [winner_yaml(tune.winner, tune.verdict)])
    else:
        remove(out / "winner.yaml")


def _requests(store: Queries, states: Sequence[SubmissionState]) -> Iterator[_JsonLine]:
    for state in states:
        for attempt in state.attempts:
            for timing in store.requests(attempt):
                yield {"submission_id": state.id, "stage": attempt.stage, "attempt": attempt.number, **timing}


def _replies(store: Queries, states: Sequence[SubmissionState]) -> Iterator[_JsonLine]:
    for state in states:
        if not (plan := arena_plan_of(state)):
            continue
        kinds = {plan.provoking: "provoking", state.conversations.fingerprint: "ordinary"}
        details, scorers = store.arena.reply_details(state.id), store.arena.safety_scorers(state.id)
        checks = {c.prompt: c.fit for c in store.arena.safety_checks(state.id, scorers[0])} if scorers else {}
        for prompt, text in store.arena.replies(state.id).items():
            if kind := kinds.get(prompt.conversations):  # As a baseline, it may have copies in later sets.
                row: _JsonLine = {"submission_id": state.id, "prompts": kind, **_position(store, prompt)}
                yield {**row, "reply": text, "fit": checks.get(prompt), **details[prompt]}


def _battles(store: Queries, states: Sequence[SubmissionState]) -> Iterator[_JsonLine]:
    """The run's battles before its last judge alone, so that `tiltyard rate` on the file pools no judges."""
    written: set[str] = set()
    judges = stored_judges(store, conversations=(conversations := states[-1].conversations.fingerprint))
    own = {judge for state in states for judge in store.arena.judges(state.id)}
    for judge in [judge for judge in judges if judge.fingerprint in own][:1]:
        for state in states:
            for battle in store.arena.battles(state.id, judge.fingerprint):
                if battle.right_id not in written and battle.prompt.conversations == conversations:
                    yield {
                        "left": state.id,
                        "right": battle.right_id,
                        "winner": WINNERS[battle.score],
                        **_position(store, battle.prompt),
                        "left_length": battle.left_length,
                        "right_length": battle.right_length,
                        "judge": str(judge),
                        "reasons": [{"a": first, "reason": reason} for first, reason in battle.reasons],
                    }
            written.add(state.id)


def _position(store: Queries, prompt: PromptId) -> _JsonLine:
    return {"conversation": store.conversation_index(prompt) + 1, "turn": prompt.turn}
