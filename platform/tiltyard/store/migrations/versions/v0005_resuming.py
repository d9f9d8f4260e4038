"""Runs that can be resumed, claims on paid calls, corrected judgements, and logins."""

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
    # Their intervals took each copy of a chat for a conversation of its own.
    op.execute("DELETE FROM summaries")
