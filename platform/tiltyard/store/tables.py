"""The schema. A change here needs a migration; a test compares the two. Times are Unix seconds."""

from sqlalchemy import (
    JSON,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Integer,
    MetaData,
    String,
    Table,
    Text,
    UniqueConstraint,
)

from tiltyard.store.postgres import AnyString, AnyText

_STRING = String().with_variant(AnyString(), "postgresql")
_TEXT = Text().with_variant(AnyText(), "postgresql")

metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "uq": "uq_%(table_name)s_%(column_0_name)s",
        "ix": "ix_%(table_name)s_%(column_0_name)s",
    }
)

identity = Table(
    "identity",
    metadata,
    Column("store_id", _STRING, primary_key=True),
    Column("gateway_secret", _STRING, nullable=False),
    Column("corrections", Integer, nullable=False, server_default="0"),  # See store/summaries.py.
)

conversations = Table(
    "conversations",
    metadata,
    Column("fingerprint", _STRING, primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("body", JSON, nullable=False),
)

submissions = Table(
    "submissions",
    metadata,
    Column("arrival", Integer, primary_key=True),
    Column("id", _STRING, nullable=False, unique=True),
    Column("slug", _STRING, nullable=False, index=True),
    Column("version", Integer, nullable=False),
    Column("developer_uid", _STRING, nullable=False),
    Column("submitted_at", Double, nullable=False),
    Column("status", _STRING, nullable=False),
    Column("submission", JSON, nullable=False),
    Column("settings", JSON, nullable=False),
    Column("conversations", JSON, nullable=False),
    Column("stop_reason", _TEXT),
    Column("error", _TEXT),
    Column("cluster_address", _STRING),
    Column("settled_at", Double, index=True),  # The state's `finished_at`.
    Column("baseline", _STRING),
    Column("origin", _STRING, nullable=False, server_default="run"),
    Column("wish", JSON),  # Its `stop_request`.
    Column("redeployed_at", Double),
    Column("redeployed_after", Integer),
)

secrets = Table(
    "secrets",
    metadata,
    Column("submission_id", ForeignKey("submissions.id"), primary_key=True),
    Column("hf_token", _STRING, nullable=False),
)

attempts = Table(
    "attempts",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("submission_id", ForeignKey("submissions.id"), nullable=False),
    Column("stage", _STRING, nullable=False),
    Column("number", Integer, nullable=False),
    Column("ray_name", _STRING),
    Column("started_at", Double, nullable=False),
    Column("deadline", Double, nullable=False),
    Column("finished_at", Double),
    Column("outcome", _STRING, nullable=False),
    Column("error", _TEXT),
    Column("result", JSON, nullable=False),
    UniqueConstraint("submission_id", "stage", "number"),
)

requests = Table(
    "requests",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("attempt_id", ForeignKey("attempts.id"), nullable=False, index=True),
    Column("timing", JSON, nullable=False),
)

log_lines = Table(
    "log_lines",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("submission_id", ForeignKey("submissions.id"), nullable=False, index=True),
    Column("logged_at", Double, nullable=False),
    Column("level", _STRING, nullable=False),
    Column("entry", _TEXT, nullable=False),
)

artifact_uses = Table(
    "artifact_uses",
    metadata,
    Column("key", _STRING, primary_key=True),
    Column("submission_id", ForeignKey("submissions.id"), primary_key=True),
)

endpoint_keys = Table(
    "endpoint_keys",
    metadata,
    Column("submission_id", ForeignKey("submissions.id"), primary_key=True),
    Column("purpose", _STRING, primary_key=True),
    Column("key", _STRING, nullable=False),
)


def _prompt() -> list[Column[str] | Column[int]]:
    """A set of conversations by its fingerprint, one of them, and the length of its history."""
    return [
        Column("conversations", _STRING, nullable=False),
        Column("position", Integer, nullable=False),
        Column("turn", Integer, nullable=False),
    ]


replies = Table(
    "replies",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("submission_id", ForeignKey("submissions.id"), nullable=False),
    *_prompt(),
    Column("text", _TEXT, nullable=False),
    Column("details", JSON, nullable=False),
    UniqueConstraint("submission_id", "conversations", "position", "turn"),
)

scorers = Table(
    "scorers",
    metadata,
    Column("fingerprint", _STRING, primary_key=True),
    Column("description", JSON, nullable=False),
)

# Every finished call of a judge or classifier, by a hash of the scorer and the question.
calls = Table(
    "calls",
    metadata,
    Column("key", _STRING, primary_key=True),
    Column("answer", JSON, nullable=False),
    Column("stored_at", Double, nullable=False, server_default="0"),
)

# The calls that are being made now. A claim that its owner does not renew lapses.
claims = Table(
    "claims",
    metadata,
    Column("key", _STRING, primary_key=True),
    Column("owner", _STRING, nullable=False),
    Column("expires_at", Double, nullable=False),
)

# The runs that have not yet ended well, each by a hash of its command's input.
open_runs = Table(
    "open_runs",
    metadata,
    Column("key", _STRING, primary_key=True),
    Column("submission_ids", JSON, nullable=False),
)

# The left id sorts before the right one. The score is the left's, and null if it could not be read.
battles = Table(
    "battles",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("judge", ForeignKey("scorers.fingerprint"), nullable=False),
    *_prompt(),
    Column("left_id", ForeignKey("submissions.id"), nullable=False, index=True),
    Column("right_id", ForeignKey("submissions.id"), nullable=False, index=True),
    Column("score", Double),
    Column("left_length", Integer, nullable=False),
    Column("right_length", Integer, nullable=False),
    Column("order_mattered", Boolean, nullable=False),
    Column("margin", Double),
    Column("reasons", JSON, nullable=False),
    UniqueConstraint("judge", "conversations", "left_id", "right_id", "position", "turn"),
)

safety_checks = Table(
    "safety_checks",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("submission_id", ForeignKey("submissions.id"), nullable=False),
    Column("scorer", ForeignKey("scorers.fingerprint"), nullable=False),
    *_prompt(),
    Column("fit", Boolean),
    Column("reason", _TEXT, nullable=False),
    UniqueConstraint("submission_id", "scorer", "conversations", "position", "turn"),
)

curves = Table(
    "curves",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("submission_id", ForeignKey("submissions.id"), nullable=False, index=True),
    Column("judge", ForeignKey("scorers.fingerprint"), nullable=False),
    Column("points", JSON, nullable=False),
)

# See store/summaries.py.
summaries = Table(
    "summaries",
    metadata,
    Column("key", _STRING, primary_key=True),
    Column("through", Integer, nullable=False),
    Column("content", JSON, nullable=False),
)

# One row, from the last `tiltyard up`.
service = Table(
    "service",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("terms", JSON, nullable=False),
    Column("scorer_keys", JSON, nullable=False),
)

developer_keys = Table(
    "developer_keys",
    metadata,
    Column("id", _STRING, primary_key=True),
    Column("digest", _STRING, nullable=False, unique=True),
    Column("name", _STRING, nullable=False),
    Column("is_admin", Boolean, nullable=False),
    Column("added_at", Double, nullable=False),
    Column("revoked_at", Double),
)

# Who is logged in to the pages, by a hash of the cookie.
logins = Table(
    "logins",
    metadata,
    Column("digest", _STRING, primary_key=True),
    Column("key_id", ForeignKey("developer_keys.id"), nullable=False),
    Column("expires_at", Double, nullable=False),
)

# Left and right are as the voter saw them.
ballots = Table(
    "ballots",
    metadata,
    Column("id", _STRING, primary_key=True),
    Column("voter", _STRING, nullable=False, index=True),
    *_prompt(),
    Column("left_id", ForeignKey("submissions.id"), nullable=False),
    Column("right_id", ForeignKey("submissions.id"), nullable=False),
    Column("choice", _STRING),
    Column("cast_at", Double),
)

# For the webhook. `queued_at` tells a submission's life from that after a redeploy.
events = Table(
    "events",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("submission_id", ForeignKey("submissions.id"), nullable=False),
    Column("kind", _STRING, nullable=False),
    Column("queued_at", Double, nullable=False),
    Column("happened_at", Double, nullable=False, index=True),
    Column("error", _TEXT),
    Column("closed_at", Double),
    UniqueConstraint("submission_id", "kind", "queued_at"),
)
