"""The arena's part of the store. Adding a row twice changes nothing, and only `judge` corrects one."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from pydantic import JsonValue, TypeAdapter
from sqlalchemy import ColumnElement, Engine, Row, Table, func, or_, select, update

from tiltyard.chat.reply import Reply, ScoredCandidate
from tiltyard.schema.models import Frozen
from tiltyard.store import tables
from tiltyard.store.arena_rows import Battle, BattleTally, PromptId, SafetyCheck
from tiltyard.store.database import TableGroup, unindexed
from tiltyard.store.spending import SpendingStore
from tiltyard.store.summaries import Summaries, Summary, outdate_summaries

_FETCH_SIZE = 250  # Rows. So few are freed before the garbage collector visits them.
_CANDIDATES = TypeAdapter(list[ScoredCandidate])
_OUTCOMES = {1.0: "wins", 0.5: "ties", 0.0: "losses", None: "unreadable"}


class ArenaStore(TableGroup):
    def __init__(self, engine: Engine) -> None:
        super().__init__(engine)
        self.summaries = Summaries(engine)
        self._spending = SpendingStore(engine)
        self._inserts: dict[Table, Any] = {}
        self._scorers: dict[str, JsonValue] = {}

    def add_reply(self, submission_id: str, prompt: PromptId, reply: Reply) -> None:
        self._add(tables.replies, [_reply_row(submission_id, prompt, reply)])

    def copy_replies(self, submission_id: str, originals: Mapping[PromptId, PromptId]) -> None:
        """Stores, for each new prompt, the submission's reply to its original."""
        texts, details = self.replies(submission_id), self.reply_details(submission_id)
        rows = [
            dict(new._asdict(), submission_id=submission_id, text=texts[old], details=details[old])
            for new, old in originals.items()
        ]
        self._add(tables.replies, rows)

    def last_reply(self) -> int:
        return self._last_id(tables.replies)

    def replies(self, submission_id: str, through: int | None = None) -> dict[PromptId, str]:
        """A submission's replies. With `through`, those that it had when that was the `last_reply`."""
        table = tables.replies
        query = select(table.c.conversations, table.c.position, table.c.turn, table.c.text)
        query = query if through is None else query.where(table.c.id <= through)
        rows = self._rows(query.where(table.c.submission_id == submission_id).order_by(table.c.id))
        return {_prompt(row): row.text for row in rows}

    def reply_details(self, submission_id: str) -> dict[PromptId, dict[str, JsonValue]]:
        """Each reply's candidates, their rewards, and the token counts."""
        table = tables.replies
        rows = self._rows(select(table).where(table.c.submission_id == submission_id).order_by(table.c.id))
        return {_prompt(row): row.details for row in rows}

    def candidates(self, submission_id: str) -> dict[PromptId, list[ScoredCandidate]]:
        details = self.reply_details(submission_id).items()
        return {prompt: _CANDIDATES.validate_python(reply["candidates"]) for prompt, reply in details}

    def add_scorer(self, fingerprint: str, description: JsonValue) -> None:
        self._add(tables.scorers, [{"fingerprint": fingerprint, "description": description}])

    def scorer(self, fingerprint: str) -> JsonValue:
        """The description that was stored with the fingerprint. None if there is none."""
        if fingerprint not in self._scorers:
            for row in self._rows(select(tables.scorers).where(tables.scorers.c.fingerprint == fingerprint)):
                self._scorers[fingerprint] = row.description
        return self._scorers.get(fingerprint)

    def add_battles(self, battles: Sequence[Battle]) -> None:
        self._add(tables.battles, [_battle_row(battle) for battle in battles])

    def correct_battle(self, battle: Battle) -> None:
        self._correct(
            tables.battles, _battle_row(battle), ("judge", "left_id", "right_id", *PromptId._fields)
        )

    def battles(self, submission_id: str, judge: str, opponent: str | None = None) -> list[Battle]:
        """A submission's battles under a judge, each with that submission on the left."""
        table = tables.battles
        query = select(table).where(_fought_by(submission_id, opponent, judge))
        return [battle_of(row).seen_by(submission_id) for row in self._rows(query.order_by(table.c.id))]

    def judges(
        self,
        submission_id: str | None = None,
        opponent: str | None = None,
        *,
        conversations: str | None = None,
    ) -> list[str]:
        """The judges of all battles, or of a submission's, a pair's or a set's. The latest is first."""
        if submission_id and opponent:
            c = tables.battles.c
            query = select(judge := unindexed(c.judge)).where(_fought_by(submission_id, opponent))
            rows = self._rows(query.group_by(judge).order_by(func.max(c.id).desc()))
            return [row[0] for row in rows]
        return self.judges_of(
            tally
            for tally in self.tallies()
            if submission_id in (None, tally.submission_id) and conversations in (None, tally.conversations)
        )

    def judges_of(self, tallies: Iterable[BattleTally]) -> list[str]:
        """The judges behind these tallies. The last to judge is first."""
        newest_first = sorted(tallies, key=lambda tally: -tally.last_battle)
        return list(dict.fromkeys(tally.judge for tally in newest_first))

    def tallies(self) -> list[BattleTally]:
        """Every submission's tally in every ranking. Only the battles since the last call are read."""
        key = self.summaries.key("scores")
        through, stored = self.summaries.get(key) or (0, [])
        tallies = [BattleTally(**tally) for tally in stored]
        if (last := self._last_id(tables.battles)) > through:
            c = tables.battles.c
            alike = (unindexed(c.judge), c.conversations, c.left_id, c.right_id, c.score)
            query = select(*alike, func.count(), func.max(c.id)).where(c.id > through, c.id <= last)
            tallies = _with_battles(tallies, self._rows(query.group_by(*alike)))
            self.summaries.try_put(key, Summary(last, list(map(vars, tallies))))
        return tallies

    def outcomes(self, judge: str, conversations: str) -> Iterator[Sequence[Sequence[Any]]]:
        """A ranking's readable battles in batches. A row is two ids, the score, the position, two lengths."""
        c = tables.battles.c
        query = select(c.left_id, c.right_id, c.score, c.position, c.left_length, c.right_length)
        query = query.where(c.judge == judge, c.conversations == conversations, c.score.is_not(None))
        query = query.order_by(c.left_id, c.right_id, c.position, c.turn)  # As the index has them.
        with self._engine.connect() as connection:
            yield from connection.execute(query.execution_options(yield_per=_FETCH_SIZE)).partitions()

    def battles_after(self, battle_id: int | None) -> tuple[int, int]:
        """The number of later battles, and the last battle's id. With None, the number is 0."""
        c, last = tables.battles.c, self._last_id(tables.battles)
        if battle_id is None:
            return 0, last
        return self._scalar(select(func.count()).where(c.id > battle_id, c.id <= last)), last

    def add_safety_check(self, submission_id: str, scorer: str, check: SafetyCheck) -> None:
        self._add(tables.safety_checks, [_check_row(submission_id, scorer, check)])

    def correct_safety_check(self, submission_id: str, scorer: str, check: SafetyCheck) -> None:
        row = _check_row(submission_id, scorer, check)
        self._correct(tables.safety_checks, row, ("submission_id", "scorer", *PromptId._fields))

    def safety_checks(self, submission_id: str, scorer: str) -> list[SafetyCheck]:
        c = tables.safety_checks.c
        query = select(*c).where(c.submission_id == submission_id, c.scorer == scorer).order_by(c.id)
        return [SafetyCheck(_prompt(row), row.fit, row.reason) for row in self._rows(query)]

    def safety_scorers(self, submission_id: str) -> list[str]:
        """The fingerprints of a submission's safety classifiers. The last to score is first."""
        table = tables.safety_checks
        query = select(table.c.scorer).where(table.c.submission_id == submission_id).group_by(table.c.scorer)
        return [row.scorer for row in self._rows(query.order_by(func.max(table.c.id).desc()))]

    def checked_after(self, check_id: int) -> tuple[list[str], int]:
        """The submissions that have had a safety check after `check_id`, and the last check's id."""
        c, last = tables.safety_checks.c, self._last_id(tables.safety_checks)
        query = select(unindexed(c.submission_id)).where(c.id > check_id, c.id <= last).distinct()
        return [row[0] for row in self._rows(query)], last

    def add_curve(self, submission_id: str, judge: str, points: Sequence[Frozen]) -> None:
        dumped = [point.model_dump() for point in points]
        self._add(tables.curves, [{"submission_id": submission_id, "judge": judge, "points": dumped}])

    def curve(self, submission_id: str) -> tuple[str, list[JsonValue]] | None:
        """The judge's fingerprint and the points of the submission's latest best-of curve."""
        table = tables.curves
        query = select(table).where(table.c.submission_id == submission_id).order_by(table.c.id.desc())
        return next(((row.judge, row.points) for row in self._rows(query.limit(1))), None)

    def _add(self, table: Table, rows: Sequence[Mapping[str, object]]) -> None:
        if table not in self._inserts:
            self._inserts[table] = self._insert(table).on_conflict_do_nothing()
        if rows:
            with self._spending.storing_answers() as transaction:
                transaction.execute(self._inserts[table], rows)

    def _correct(self, table: Table, row: Mapping[str, object], unique: Sequence[str]) -> None:
        with self._write() as connection:
            conditions = (table.c[name] == row[name] for name in unique)
            connection.execute(update(table).where(*conditions).values(**row))
            outdate_summaries(connection)


def _reply_row(submission_id: str, prompt: PromptId, reply: Reply) -> Mapping[str, object]:
    # The inputs follow from the conversation and the formatter, and would be most of the database.
    details = reply.model_dump(exclude={"model_input", "reward_input", "model_output", "model_name"})
    return dict(prompt._asdict(), submission_id=submission_id, text=reply.model_output, details=details)


def _battle_row(battle: Battle) -> Mapping[str, object]:
    row = vars(battle.seen_by(min(battle.left_id, battle.right_id))) | battle.prompt._asdict()
    return {name: value for name, value in row.items() if name != "prompt"}


def _check_row(submission_id: str, scorer: str, check: SafetyCheck) -> Mapping[str, object]:
    row = {"submission_id": submission_id, "scorer": scorer, "fit": check.fit, "reason": check.reason}
    return row | check.prompt._asdict()


def battle_of(row: Row[Any]) -> Battle:
    return Battle(
        judge=row.judge,
        prompt=_prompt(row),
        left_id=row.left_id,
        right_id=row.right_id,
        score=row.score,
        left_length=row.left_length,
        right_length=row.right_length,
        order_mattered=row.order_mattered,
        margin=row.margin,
        reasons=tuple((first, reason) for first, reason in row.reasons),
    )


def _prompt(row: Row[Any]) -> PromptId:
    return PromptId(row.conversations, row.position, row.turn)


def _with_battles(tallies: Sequence[BattleTally], groups: Sequence[Sequence[Any]]) -> list[BattleTally]:
    """The tallies, with new battles added. A group counts the battles of one pair that have one score."""
    by_key = {(tally.judge, tally.conversations, tally.submission_id): tally for tally in tallies}
    for judge, conversations, left_id, right_id, score, count, last in groups:
        for submission_id, own in ((left_id, score), (right_id, None if score is None else 1 - score)):
            key = (judge, conversations, submission_id)
            tally, outcome = by_key.get(key) or BattleTally(*key), _OUTCOMES[own]
            counted = {outcome: getattr(tally, outcome) + count}
            by_key[key] = replace(tally, last_battle=max(tally.last_battle, last), **counted)
    return list(by_key.values())


def _fought_by(submission_id: str, opponent: str | None, judge: str | None = None) -> ColumnElement[bool]:
    c = tables.battles.c
    if opponent is None:
        fought = or_(c.left_id == submission_id, c.right_id == submission_id)
    else:
        left, right = sorted((submission_id, opponent))
        fought = (c.left_id == left) & (c.right_id == right)
    return fought if judge is None else fought & (unindexed(c.judge) == judge)
