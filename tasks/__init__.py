"""Thin Prefect tasks: load by id, call the library, store."""
