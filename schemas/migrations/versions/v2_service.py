"""Users, uploads, schedules, and what recovery needs to know of a run."""

import uuid

import sqlalchemy as sa
from alembic import op

revision = "2"
down_revision = "1"

TIME = sa.DateTime(timezone=True)


def upgrade() -> None:
    installation = op.create_table("installation", sa.Column("id", sa.Text, primary_key=True))
    op.bulk_insert(installation, [{"id": uuid.uuid4().hex}])
    op.create_table(
        "users",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("is_operator", sa.Boolean, nullable=False),
        sa.Column("created_at", TIME, nullable=False),
    )
    op.create_table(
        "tokens",
        sa.Column("sha256", sa.Text, primary_key=True),
        sa.Column("user_name", sa.Text, sa.ForeignKey("users.name"), nullable=False, index=True),
        sa.Column("created_at", TIME, nullable=False),
    )
    with op.batch_alter_table("projects") as projects:
        projects.add_column(sa.Column("served_before", sa.JSON, nullable=False, server_default="[]"))
        projects.add_column(sa.Column("owner", sa.Text))
        projects.add_column(sa.Column("schedule", sa.Text))
        projects.add_column(sa.Column("scheduled_data", sa.Text))
        projects.add_column(sa.Column("inbox_stamp", sa.Text))
        projects.add_column(sa.Column("setup_beneath", sa.JSON))
        projects.create_foreign_key("fk_projects_owner", "users", ["owner"], ["name"])
    op.add_column("runs", sa.Column("pooled", sa.Boolean, nullable=False, server_default=sa.false()))
    op.add_column("runs", sa.Column("restarts", sa.Integer, nullable=False, server_default="0"))
    op.add_column("runs", sa.Column("crashes", sa.Integer, nullable=False, server_default="0"))
    op.add_column("runs", sa.Column("settled", sa.Boolean, nullable=False, server_default=sa.false()))
    op.create_index("ix_runs_settled", "runs", ["settled"])
    op.create_table(
        "uploads",
        sa.Column("project", sa.Text, primary_key=True),
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("etag", sa.Text, primary_key=True),
        sa.Column("stamp", sa.Text, nullable=False),
        sa.Column("size", sa.BigInteger, nullable=False),
        sa.Column("run_id", sa.Text, sa.ForeignKey("runs.id"), nullable=False, unique=True),
        sa.Column("created_at", TIME, nullable=False),
    )
    op.create_table(
        "notices",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        sa.Column("project", sa.Text, nullable=False),
        sqlite_autoincrement=True,
    )
