"""The schema of the first release, and the store's identity."""

import secrets
from typing import Any

from alembic import op
from sqlalchemy import JSON, Boolean, Column, Double, ForeignKey, Integer, String, Text, UniqueConstraint

revision = "0004"
down_revision = None


def _required(**types: Any) -> list[Column[Any]]:
    return [Column(name, kind, nullable=False) for name, kind in types.items()]


def _optional(**types: Any) -> list[Column[Any]]:
    return [Column(name, kind) for name, kind in types.items()]


def _key(name: str = "id", kind: Any = Integer) -> Column[Any]:
    return Column(name, kind, primary_key=True)


def _submission(table: str, name: str = "submission_id", **options: Any) -> Column[Any]:
    reference = ForeignKey("submissions.id", name=f"fk_{table}_{name}")
    return Column(name, String, reference, nullable=False, **options)


def _scorer(table: str, name: str) -> Column[Any]:
    return Column(name, String, ForeignKey("scorers.fingerprint", name=f"fk_{table}_{name}"), nullable=False)


def _prompt() -> list[Column[Any]]:
    return _required(conversations=String, position=Integer, turn=Integer)


def upgrade() -> None:
    identity = op.create_table("identity", _key("store_id", String), *_required(gateway_secret=String))
    op.bulk_insert(identity, [{"store_id": secrets.token_hex(3), "gateway_secret": secrets.token_hex(32)}])
    op.create_table("conversations", _key("fingerprint", String), _key("position"), *_required(body=JSON))
    _create_driver_tables()
    _create_arena_tables()
    _create_service_tables()


def _create_driver_tables() -> None:
    op.create_table(
        "submissions",
        _key("arrival"),
        *_required(id=String),
        Column("slug", String, nullable=False, index=True),
        *_required(version=Integer, developer_uid=String, submitted_at=Double, status=String),
        *_required(submission=JSON, settings=JSON, conversations=JSON),
        *_optional(stop_reason=Text, error=Text, cluster_address=String),
        Column("settled_at", Double, index=True),
        *_optional(baseline=String),
        Column("origin", String, nullable=False, server_default="run"),
        *_optional(wish=JSON, redeployed_at=Double, redeployed_after=Integer),
        UniqueConstraint("id", name="uq_submissions_id"),
    )
    op.create_table("secrets", _submission("secrets", primary_key=True), *_required(hf_token=String))
    op.create_table(
        "endpoint_keys",
        _submission("endpoint_keys", primary_key=True),
        _key("purpose", String),
        *_required(key=String),
    )
    op.create_table(
        "attempts",
        _key(),
        _submission("attempts"),
        *_required(stage=String, number=Integer, started_at=Double, deadline=Double, outcome=String),
        *_optional(ray_name=String, finished_at=Double, error=Text),
        *_required(result=JSON),
        UniqueConstraint("submission_id", "stage", "number", name="uq_attempts_submission_id"),
    )
    attempt = ForeignKey("attempts.id", name="fk_requests_attempt_id")
    attempt_id = Column("attempt_id", Integer, attempt, nullable=False, index=True)
    op.create_table("requests", _key(), attempt_id, *_required(timing=JSON))
    line = _required(logged_at=Double, level=String, entry=Text)
    op.create_table("log_lines", _key(), _submission("log_lines", index=True), *line)
    op.create_table("artifact_uses", _key("key", String), _submission("artifact_uses", primary_key=True))


def _create_arena_tables() -> None:
    prompt = ("conversations", "position", "turn")
    op.create_table("scorers", _key("fingerprint", String), *_required(description=JSON))
    op.create_table("calls", _key("key", String), *_required(answer=JSON))
    op.create_table("summaries", _key("key", String), *_required(through=Integer, content=JSON))
    op.create_table(
        "replies",
        _key(),
        _submission("replies"),
        *_prompt(),
        *_required(text=Text, details=JSON),
        UniqueConstraint("submission_id", *prompt, name="uq_replies_submission_id"),
    )
    op.create_table(
        "battles",
        _key(),
        _scorer("battles", "judge"),
        *_prompt(),
        _submission("battles", "left_id", index=True),
        _submission("battles", "right_id", index=True),
        *_required(left_length=Integer, right_length=Integer, order_mattered=Boolean, reasons=JSON),
        *_optional(score=Double, margin=Double),
        UniqueConstraint(
            "judge", "conversations", "left_id", "right_id", *prompt[1:], name="uq_battles_judge"
        ),
    )
    op.create_table(
        "safety_checks",
        _key(),
        _submission("safety_checks"),
        _scorer("safety_checks", "scorer"),
        *_prompt(),
        *_optional(fit=Boolean),
        *_required(reason=Text),
        UniqueConstraint("submission_id", "scorer", *prompt, name="uq_safety_checks_submission_id"),
    )
    owner, judge = _submission("curves", index=True), _scorer("curves", "judge")
    op.create_table("curves", _key(), owner, judge, *_required(points=JSON))


def _create_service_tables() -> None:
    op.create_table("service", _key(), *_required(terms=JSON, scorer_keys=JSON))
    op.create_table(
        "developer_keys",
        _key("id", String),
        *_required(digest=String, name=String, is_admin=Boolean, added_at=Double),
        *_optional(revoked_at=Double),
        UniqueConstraint("digest", name="uq_developer_keys_digest"),
    )
    op.create_table(
        "ballots",
        _key("id", String),
        Column("voter", String, nullable=False, index=True),
        *_prompt(),
        _submission("ballots", "left_id"),
        _submission("ballots", "right_id"),
        *_optional(choice=String, cast_at=Double),
    )
    op.create_table(
        "events",
        _key(),
        _submission("events"),
        *_required(kind=String, queued_at=Double),
        Column("happened_at", Double, nullable=False, index=True),
        *_optional(error=Text, closed_at=Double),
        UniqueConstraint("submission_id", "kind", "queued_at", name="uq_events_submission_id"),
    )
