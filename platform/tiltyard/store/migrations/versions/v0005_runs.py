"""Runs, with their spending and their variants; claims on paid calls; corrected judgements; and logins."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("identity", sa.Column("corrections", sa.Integer, nullable=False, server_default="0"))
    op.add_column("calls", sa.Column("stored_at", sa.Double, nullable=False, server_default="0"))
    op.create_table(
        "claims",
        sa.Column("key", sa.String, primary_key=True),
        sa.Column("owner", sa.String, nullable=False),
        sa.Column("expires_at", sa.Double, nullable=False),
    )
    op.create_table(
        "open_runs",
        sa.Column("key", sa.String, primary_key=True),
        sa.Column("submission_ids", sa.JSON, nullable=False),
    )
    op.create_table(
        "logins",
        sa.Column("digest", sa.String, primary_key=True),
        sa.Column(
            "key_id", sa.String, sa.ForeignKey("developer_keys.id", name="fk_logins_key_id"), nullable=False
        ),
        sa.Column("expires_at", sa.Double, nullable=False),
    )
    _add_runs()
    # Their intervals took each copy of a chat for a conversation of its own.
    op.execute("DELETE FROM summaries")


def _add_runs() -> None:
    op.add_column("identity", sa.Column("default_baseline", sa.String))
    for name, kind in (("run", sa.String), ("variants", sa.JSON), ("host", sa.String)):
        op.add_column("submissions", sa.Column(name, kind))
    op.create_index("ix_submissions_run", "submissions", ["run"])
    op.execute("UPDATE submissions SET run = COALESCE(baseline, id)")  # Every baseline was of its own run.
    op.create_table("positional_sets", sa.Column("fingerprint", sa.String, primary_key=True))
    op.execute("INSERT INTO positional_sets SELECT DISTINCT fingerprint FROM conversations")
    op.create_table(
        "spending",
        sa.Column("submission_id", sa.String, _submission("spending"), primary_key=True),
        sa.Column("purpose", sa.String, primary_key=True),
        *_required(sa.BigInteger, "calls", "input_tokens", "output_tokens"),
    )
    judge = sa.ForeignKey("scorers.fingerprint", name="fk_candidate_battles_judge")
    places = ("position", "turn", "left_index", "right_index")
    op.create_table(
        "candidate_battles",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("submission_id", sa.String, _submission("candidate_battles"), nullable=False),
        sa.Column("judge", sa.String, judge, nullable=False),
        *_required(sa.String, "conversations"),
        *_required(sa.Integer, *places),
        sa.Column("score", sa.Double),
        sa.UniqueConstraint(
            "submission_id", "judge", "conversations", *places, name="uq_candidate_battles_submission_id"
        ),
    )


def _submission(table: str) -> sa.ForeignKey:
    return sa.ForeignKey("submissions.id", name=f"fk_{table}_submission_id")


def _required(kind: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name in names]
