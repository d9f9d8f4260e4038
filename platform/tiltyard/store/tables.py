"""The schema. A change here needs a migration; a test compares the two. Times are Unix seconds."""

from sqlalchemy import (
    JSON,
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
    Column("store_id", String, primary_key=True),
    Column("gateway_secret", String, nullable=False),
)

conversations = Table(
    "conversations",
    metadata,
    Column("fingerprint", String, primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("body", JSON, nullable=False),
)

submissions = Table(
    "submissions",
    metadata,
    Column("arrival", Integer, primary_key=True),
    Column("id", String, nullable=False, unique=True),
    Column("slug", String, nullable=False, index=True),
    Column("version", Integer, nullable=False),
    Column("developer_uid", String, nullable=False),
    Column("submitted_at", Double, nullable=False),
    Column("status", String, nullable=False),
    Column("submission", JSON, nullable=False),
    Column("settings", JSON, nullable=False),
    Column("conversations", JSON, nullable=False),
    Column("stop_reason", Text),
    Column("error", Text),
    Column("cluster_address", String),
    Column("settled_at", Double, index=True),
)

secrets = Table(
    "secrets",
    metadata,
    Column("submission_id", ForeignKey("submissions.id"), primary_key=True),
    Column("hf_token", String, nullable=False),
)

attempts = Table(
    "attempts",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("submission_id", ForeignKey("submissions.id"), nullable=False),
    Column("stage", String, nullable=False),
    Column("number", Integer, nullable=False),
    Column("ray_name", String),
    Column("started_at", Double, nullable=False),
    Column("deadline", Double, nullable=False),
    Column("finished_at", Double),
    Column("outcome", String, nullable=False),
    Column("error", Text),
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
    Column("level", String, nullable=False),
    Column("entry", Text, nullable=False),
)

artifact_uses = Table(
    "artifact_uses",
    metadata,
    Column("key", String, primary_key=True),
    Column("submission_id", ForeignKey("submissions.id"), primary_key=True),
)
