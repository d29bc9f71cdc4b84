"""Datasets, projects, runs and models."""

import sqlalchemy as sa
from alembic import op

revision = "1"
down_revision = None

TIME = sa.DateTime(timezone=True)


def upgrade() -> None:
    op.create_table(
        "datasets",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("classes", sa.Integer, nullable=False),
        sa.Column("train_images", sa.Integer, nullable=False),
        sa.Column("test_images", sa.Integer, nullable=False),
        sa.Column("created_at", TIME, nullable=False),
    )
    op.create_table(
        "projects",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("setup", sa.JSON),
        sa.Column("dataset_id", sa.Text, sa.ForeignKey("datasets.id")),
        sa.Column("serving_version", sa.Integer),
        sa.Column("last_version", sa.Integer, nullable=False),
        sa.Column("created_at", TIME, nullable=False),
    )
    op.create_table(
        "runs",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("project", sa.Text, nullable=False, index=True),
        sa.Column("status", sa.Text, nullable=False, index=True),
        sa.Column("job", sa.JSON, nullable=False),
        sa.Column("dataset_id", sa.Text, sa.ForeignKey("datasets.id")),
        sa.Column("plan_key", sa.Text),
        sa.Column("checkpoint_key", sa.Text),
        sa.Column("iteration", sa.Integer, nullable=False),
        sa.Column("max_iter", sa.Integer),
        sa.Column("attempts", sa.Integer, nullable=False),
        sa.Column("error", sa.JSON),
        sa.Column("prepare_flow_run", sa.Text),
        sa.Column("train_flow_run", sa.Text),
        sa.Column("created_at", TIME, nullable=False, index=True),
        sa.Column("started_at", TIME),
        sa.Column("heartbeat_at", TIME),
        sa.Column("finished_at", TIME),
    )
    op.create_table(
        "measurements",
        sa.Column("run_id", sa.Text, sa.ForeignKey("runs.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("iteration", sa.Integer, primary_key=True),
        sa.Column("phase", sa.Text, primary_key=True),
        sa.Column("numbers", sa.JSON, nullable=False),
    )
    op.create_table(
        "logs",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        sa.Column("run_id", sa.Text, sa.ForeignKey("runs.id", ondelete="CASCADE"), nullable=False, index=True),
        sa.Column("at", TIME, nullable=False),
        sa.Column("level", sa.Text, nullable=False),
        sa.Column("message", sa.Text, nullable=False),
    )
    op.create_table(
        "models",
        sa.Column("project", sa.Text, sa.ForeignKey("projects.name"), primary_key=True),
        sa.Column("version", sa.Integer, primary_key=True),
        sa.Column("run_id", sa.Text, sa.ForeignKey("runs.id"), unique=True),
        sa.Column("card_key", sa.Text, nullable=False),
        sa.Column("files", sa.JSON, nullable=False),
        sa.Column("metrics", sa.JSON, nullable=False),
        sa.Column("verdict", sa.JSON, nullable=False),
        sa.Column("created_at", TIME, nullable=False),
    )
