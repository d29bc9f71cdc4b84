"""Prefect flows: the order in which tasks run."""
