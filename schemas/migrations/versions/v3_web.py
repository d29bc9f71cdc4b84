"""Passwords, notes on tokens, browsers' sessions, and ElasticThought's records."""

import sqlalchemy as sa
from alembic import op

revision = "3"
down_revision = "2"

TIME = sa.DateTime(timezone=True)


def upgrade() -> None:
    op.add_column("tokens", sa.Column("note", sa.Text, nullable=False, server_default=""))
    op.create_table(
        "passwords",
        sa.Column("user_name", sa.Text, sa.ForeignKey("users.name"), primary_key=True),
        sa.Column("argon2", sa.Text, nullable=False),
    )
    op.create_table(
        "sessions",
        sa.Column("sha256", sa.Text, primary_key=True),
        sa.Column("user_name", sa.Text, sa.ForeignKey("users.name"), nullable=False, index=True),
        sa.Column("token_sha256", sa.Text, sa.ForeignKey("tokens.sha256", ondelete="CASCADE")),
        sa.Column("expires_at", TIME, nullable=False),
    )
    op.create_table(
        "elastic_records",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("owner", sa.Text, sa.ForeignKey("users.name"), nullable=False, index=True),
        sa.Column("record", sa.JSON, nullable=False),
        sa.Column("state", sa.Text, nullable=False, index=True),
        sa.Column("cause", sa.Text, nullable=False),
        sa.Column("unfetched_url", sa.Text),
        sa.Column("attempts", sa.Integer, nullable=False),
        sa.Column("heartbeat_at", TIME),
        sa.Column("created_at", TIME, nullable=False),
    )
