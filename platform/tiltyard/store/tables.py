"""The schema. A change here needs a migration; a test compares the two. Times are Unix seconds."""

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Integer,
    MetaData,
    Table,
    UniqueConstraint,
)

from tiltyard.store.postgres import STRING, TEXT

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
    Column("store_id", STRING, primary_key=True),
    Column("gateway_secret", STRING, nullable=False),
    Column("corrections", Integer, nullable=False, server_default="0"),  # See store/summaries.py.
    Column("default_baseline", STRING),  # For the service's submissions that name none.
)

conversations = Table(
    "conversations",
    metadata,
    Column("fingerprint", STRING, primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("body", JSON, nullable=False),
)

# The sets that release 871728a stored. Their submissions answered them in an order drawn by position.
positional_sets = Table("positional_sets", metadata, Column("fingerprint", STRING, primary_key=True))

submissions = Table(
    "submissions",
    metadata,
    Column("arrival", Integer, primary_key=True),
    Column("id", STRING, nullable=False, unique=True),
    Column("slug", STRING, nullable=False, index=True),
    Column("version", Integer, nullable=False),
    Column("developer_uid", STRING, nullable=False),
    Column("submitted_at", Double, nullable=False),
    Column("status", STRING, nullable=False),
    Column("submission", JSON, nullable=False),
    Column("settings", JSON, nullable=False),
    Column("conversations", JSON, nullable=False),
    Column("stop_reason", TEXT),
    Column("error", TEXT),
    Column("cluster_address", STRING),
    Column("settled_at", Double, index=True),  # The state's `finished_at`.
    Column("baseline", STRING),
    Column("origin", STRING, nullable=False, server_default="run"),
    Column("wish", JSON),  # Its `stop_request`.
    Column("redeployed_at", Double),
    Column("redeployed_after", Integer),
    Column("run", STRING, index=True),
    Column("variants", JSON(none_as_null=True)),
    Column("host", STRING),
)

secrets = Table(
    "secrets",
    metadata,
    Column("submission_id", ForeignKey("submissions.id"), primary_key=True),
    Column("hf_token", STRING, nullable=False),
)

attempts = Table(
    "attempts",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("submission_id", ForeignKey("submissions.id"), nullable=False),
    Column("stage", STRING, nullable=False),
    Column("number", Integer, nullable=False),
    Column("ray_name", STRING),
    Column("started_at", Double, nullable=False),
    Column("deadline", Double, nullable=False),
    Column("finished_at", Double),
    Column("outcome", STRING, nullable=False),
    Column("error", TEXT),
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
    Column("level", STRING, nullable=False),
    Column("entry", TEXT, nullable=False),
)

artifact_uses = Table(
    "artifact_uses",
    metadata,
    Column("key", STRING, primary_key=True),
    Column("submission_id", ForeignKey("submissions.id"), primary_key=True),
)

endpoint_keys = Table(
    "endpoint_keys",
    metadata,
    Column("submission_id", ForeignKey("submissions.id"), primary_key=True),
    Column("purpose", STRING, primary_key=True),
    Column("key", STRING, nullable=False),
)


def _prompt() -> list[Column[str] | Column[int]]:
    """The columns of a `PromptId`."""
    return [
        Column("conversations", STRING, nullable=False),
        Column("position", Integer, nullable=False),
        Column("turn", Integer, nullable=False),
    ]


replies = Table(
    "replies",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("submission_id", ForeignKey("submissions.id"), nullable=False),
    *_prompt(),
    Column("text", TEXT, nullable=False),
    Column("details", JSON, nullable=False),
    UniqueConstraint("submission_id", "conversations", "position", "turn"),
)

scorers = Table(
    "scorers",
    metadata,
    Column("fingerprint", STRING, primary_key=True),
    Column("description", JSON, nullable=False),
)

# Every finished call of a judge or classifier, by a hash of the scorer and the question.
calls = Table(
    "calls",
    metadata,
    Column("key", STRING, primary_key=True),
    Column("answer", JSON, nullable=False),
    Column("stored_at", Double, nullable=False, server_default="0"),
)

# The calls that are being made now. A claim that its owner does not renew lapses.
claims = Table(
    "claims",
    metadata,
    Column("key", STRING, primary_key=True),
    Column("owner", STRING, nullable=False),
    Column("expires_at", Double, nullable=False),
)

# See store/spending.py.
spending = Table(
    "spending",
    metadata,
    Column("submission_id", ForeignKey("submissions.id"), primary_key=True),
    Column("purpose", STRING, primary_key=True),
    Column("calls", BigInteger, nullable=False),
    Column("input_tokens", BigInteger, nullable=False),
    Column("output_tokens", BigInteger, nullable=False),
)

# The runs that have not yet succeeded, each by a hash of its command's input.
open_runs = Table(
    "open_runs",
    metadata,
    Column("key", STRING, primary_key=True),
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
    Column("reason", TEXT, nullable=False),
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

# Battles between two candidates of one reply, by their places in it. The score is as in `battles`.
candidate_battles = Table(
    "candidate_battles",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("submission_id", ForeignKey("submissions.id"), nullable=False),
    Column("judge", ForeignKey("scorers.fingerprint"), nullable=False),
    *_prompt(),
    Column("left_index", Integer, nullable=False),
    Column("right_index", Integer, nullable=False),
    Column("score", Double),
    UniqueConstraint(
        "submission_id", "judge", "conversations", "position", "turn", "left_index", "right_index"
    ),
)

# See store/summaries.py.
summaries = Table(
    "summaries",
    metadata,
    Column("key", STRING, primary_key=True),
    Column("through", Integer, nullable=False),
    Column("content", JSON, nullable=False),
)

# One row, from the last `tiltyard up`.
service = Table(
    "service",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("terms", JSON, nullable=False),  # A `ServiceConfig`.
    Column("scorer_keys", JSON, nullable=False),
)

developer_keys = Table(
    "developer_keys",
    metadata,
    Column("id", STRING, primary_key=True),
    Column("digest", STRING, nullable=False, unique=True),
    Column("name", STRING, nullable=False),
    Column("is_admin", Boolean, nullable=False),
    Column("added_at", Double, nullable=False),
    Column("revoked_at", Double),
)

# Who is logged in to the pages, by a hash of the cookie.
logins = Table(
    "logins",
    metadata,
    Column("digest", STRING, primary_key=True),
    Column("key_id", ForeignKey("developer_keys.id"), nullable=False),
    Column("expires_at", Double, nullable=False),
)

# Left and right are as the voter saw them.
ballots = Table(
    "ballots",
    metadata,
    Column("id", STRING, primary_key=True),
    Column("voter", STRING, nullable=False, index=True),
    *_prompt(),
    Column("left_id", ForeignKey("submissions.id"), nullable=False),
    Column("right_id", ForeignKey("submissions.id"), nullable=False),
    Column("choice", STRING),
    Column("cast_at", Double),
)

# For the webhook. `queued_at` tells a submission's life from that after a redeploy.
events = Table(
    "events",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("submission_id", ForeignKey("submissions.id"), nullable=False),
    Column("kind", STRING, nullable=False),
    Column("queued_at", Double, nullable=False),
    Column("happened_at", Double, nullable=False, index=True),
    Column("error", TEXT),
    Column("closed_at", Double),
    UniqueConstraint("submission_id", "kind", "queued_at"),
)
