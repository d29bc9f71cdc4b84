"""Bursts of uploads that share a run, and what each upload added to a project, so that it can be withdrawn."""

import sqlalchemy as sa
from alembic import op

revision = "4"
down_revision = "3"

TIME = sa.DateTime(timezone=True)


def upgrade() -> None:
    op.add_column("projects", sa.Column("quiet_seconds", sa.Double, nullable=False, server_default="0"))
    op.add_column("projects", sa.Column("former_labels", sa.JSON, nullable=False, server_default="[]"))
    op.add_column("runs", sa.Column("due_at", TIME))
    op.create_index("ix_runs_due_at", "runs", ["due_at"])
    with op.batch_alter_table("uploads") as uploads:
        uploads.drop_constraint("uq_uploads_run_id", type_="unique")
        uploads.add_column(sa.Column("copy", sa.Text))
        uploads.add_column(sa.Column("error", sa.Text))
        uploads.add_column(sa.Column("withdrawn_at", TIME))
        uploads.create_index("ix_uploads_run_id", ["run_id"])
    op.create_table(
        "additions",
        sa.Column("project", sa.Text, sa.ForeignKey("projects.name"), primary_key=True),
        sa.Column("source", sa.Text, primary_key=True),
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("run_id", sa.Text, sa.ForeignKey("runs.id")),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("withdrawn_at", TIME),
    )
