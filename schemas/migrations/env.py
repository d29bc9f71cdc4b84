"""Alembic's entry point. It runs inside the transaction that `netbrew.storage.database` hands it."""

from alembic import context

from netbrew.schemas.tables import Base

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=Base.metadata,
    render_as_batch=True,  # SQLite alters a table by copying it
)
context.run_migrations()
