"""The first tables, and the store's identity."""

import secrets

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def _submission_id(table: str, primary_key: bool = False, index: bool = False) -> sa.Column[str]:
    reference = sa.ForeignKey("submissions.id", name=f"fk_{table}_submission_id")
    return sa.Column(
        "submission_id", sa.String, reference, nullable=False, primary_key=primary_key, index=index
    )


def upgrade() -> None:
    identity = op.create_table(
        "identity",
        sa.Column("store_id", sa.String, primary_key=True),
        sa.Column("gateway_secret", sa.String, nullable=False),
    )
    op.bulk_insert(identity, [{"store_id": secrets.token_hex(3), "gateway_secret": secrets.token_hex(32)}])
    op.create_table(
        "conversations",
        sa.Column("fingerprint", sa.String, primary_key=True),
        sa.Column("position", sa.Integer, primary_key=True),
        sa.Column("body", sa.JSON, nullable=False),
    )
    op.create_table(
        "submissions",
        sa.Column("arrival", sa.Integer, primary_key=True),
        sa.Column("id", sa.String, nullable=False),
        sa.Column("slug", sa.String, nullable=False, index=True),
        sa.Column("version", sa.Integer, nullable=False),
        sa.Column("developer_uid", sa.String, nullable=False),
        sa.Column("submitted_at", sa.Double, nullable=False),
        sa.Column("status", sa.String, nullable=False),
        sa.Column("submission", sa.JSON, nullable=False),
        sa.Column("settings", sa.JSON, nullable=False),
        sa.Column("conversations", sa.JSON, nullable=False),
        sa.Column("stop_reason", sa.Text),
        sa.Column("error", sa.Text),
        sa.Column("cluster_address", sa.String),
        sa.Column("settled_at", sa.Double, index=True),
        sa.UniqueConstraint("id", name="uq_submissions_id"),
    )
    op.create_table(
        "secrets",
        _submission_id("secrets", primary_key=True),
        sa.Column("hf_token", sa.String, nullable=False),
    )
    op.create_table(
        "attempts",
        sa.Column("id", sa.Integer, primary_key=True),
        _submission_id("attempts"),
        sa.Column("stage", sa.String, nullable=False),
        sa.Column("number", sa.Integer, nullable=False),
        sa.Column("ray_name", sa.String),
        sa.Column("started_at", sa.Double, nullable=False),
        sa.Column("deadline", sa.Double, nullable=False),
        sa.Column("finished_at", sa.Double),
        sa.Column("outcome", sa.String, nullable=False),
        sa.Column("error", sa.Text),
        sa.Column("result", sa.JSON, nullable=False),
        sa.UniqueConstraint("submission_id", "stage", "number", name="uq_attempts_submission_id"),
    )
    attempt = sa.ForeignKey("attempts.id", name="fk_requests_attempt_id")
    op.create_table(
        "requests",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("attempt_id", sa.Integer, attempt, nullable=False, index=True),
        sa.Column("timing", sa.JSON, nullable=False),
    )
    op.create_table(
        "log_lines",
        sa.Column("id", sa.Integer, primary_key=True),
        _submission_id("log_lines", index=True),
        sa.Column("logged_at", sa.Double, nullable=False),
        sa.Column("level", sa.String, nullable=False),
        sa.Column("entry", sa.Text, nullable=False),
    )
    op.create_table(
        "artifact_uses",
        sa.Column("key", sa.String, primary_key=True),
        _submission_id("artifact_uses", primary_key=True),
    )
